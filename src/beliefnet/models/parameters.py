"""A network as plain NumPy arrays."""

from typing import NamedTuple

from beliefnet.backends.primitives import Array
from beliefnet.models.units.interface import Whitening


class LateralParameters(NamedTuple):
    """What lateral links add to a visible layer. Its field has an entry for each unit, then one for each spread."""

    weights: Array  # (n_units, n_units + n_gaussians)
    biases: Array  # these add to b[0] and the spreads' own
    spread_weights: Array  # (n_gaussians, n_1), like W[0]
    spread_biases: Array


class Parameters(NamedTuple):
    """Layer 0 is visible; W[l] and R[l] have shape (n_l, n_l+1)."""

    weights: list[Array]  # W[l]
    biases: list[Array]  # b[l], of layer l
    recognition_weights: list[Array]  # R[l]; an RBM on top is its own recognition layer
    recognition_biases: list[Array]  # c[l], of layer l + 1
    log_scale: Array | None = None  # of the Gaussian units of a table
    reservoir: Array | None = None  # of an RBM on top
    whitening: Whitening | None = None  # the Gaussians' states are their whitened values times exp(log_scale)
    lateral: LateralParameters | None = None  # of a directed visible layer
    top_lateral: Array | None = None  # [parent, child] among the top layer's units, where that is no RBM
    hidden_shape: Array | None = None  # of an RBM's hidden units, if their type learns one
