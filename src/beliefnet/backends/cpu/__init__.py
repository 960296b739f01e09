"""Numba kernels that add up only the weights of the units that are on."""
