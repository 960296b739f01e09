"""Tables on disk, as people save them. See docs/command-line.md."""
