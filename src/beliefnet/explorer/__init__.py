"""A marimo app for teaching. Every probability that it shows comes from the library."""
