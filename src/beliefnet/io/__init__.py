"""Whatever is on disk: model files and their migrations, and the readers and writers of tables."""
