"""Lossless bits-back coding under a Helmholtz machine. See docs/compression.md."""
