"""A network as plain NumPy arrays."""

from typing import NamedTuple

from beliefnet.backends.primitives import Array


class Parameters(NamedTuple):
    """Layer 0 is visible; W[l] and R[l] have shape (n_l, n_l+1)."""

    weights: list[Array]  # W[l]
    biases: list[Array]  # b[l], of layer l
    recognition_weights: list[Array]  # R[l]; an RBM on top is its own recognition layer
    recognition_biases: list[Array]  # c[l], of layer l + 1
    log_scale: Array | None = None  # of the Gaussian units of a table
    reservoir: Array | None = None  # of an RBM on top
