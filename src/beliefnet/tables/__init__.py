"""Between users' tables and the units of a model."""
