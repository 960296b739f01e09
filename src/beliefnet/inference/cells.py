"""The probability of each cell given all the others under an RBM, from the free energies of its alternatives."""

import math

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.models.mixed import gaussians_in
from beliefnet.models.network import Network

GRID_REACH, GRID_MARGIN = 6, 5  # in standard deviations: of the column, and then of the unit


class Alternatives:
    def __init__(self, network: Network) -> None:
        self.backend, self.layout, self.up = network.backend, network.architecture.visible, network.upward[0]
        self.weights, self.bias = self.backend.array(self.up.matrix()), network.downward[0].bias
        gaussians = gaussians_in(network.units)
        self.log_scales = self.backend.numpy(gaussians.log_scale).tolist() if gaussians else []

    def log_probabilities(self, states: Array) -> Array:
        """With shape (n_rows, n_cells). Exact: a Gaussian's density is smooth on the scale of its grid."""
        xp, layout, field = self.backend.xp, self.layout, self.backend.values(self.up.field(states))
        states, actual = xp.asarray(states, dtype=xp.float32), self.backend.softplus_sum(field)[:, None]
        results = [self._bits(field, states) + actual] if layout.n_bits else []
        for first, size in zip(layout.first_units[layout.n_bits :].tolist(), layout.group_sizes, strict=False):
            results.append(self._group(field, states, slice(first, first + size)) + actual)
        for unit, log_scale in enumerate(self.log_scales, start=layout.n_discrete_units):
            results.append(self._gaussian(field, states, slice(unit, unit + 1), log_scale) + actual)
        return xp.concat(results, axis=1)

    def _bits(self, field: Array, states: Array) -> Array:
        """Like the others, it leaves out the hidden units' part in the row's own weight."""
        own = slice(self.layout.n_bits)
        changes = -states[:, own], 1 - states[:, own]
        off, on = (self.backend.softplus_sums(field, self.weights[own], x) + x * self.bias[own] for x in changes)
        xp = self.backend.xp
        return -xp.maximum(off, on) - xp.log1p(xp.exp(xp.asarray(-abs(on - off), dtype=xp.float32)))

    def _group(self, field: Array, states: Array, own: slice) -> Array:
        rest, ones = field - states[:, own] @ self.weights[own], self.backend.xp.ones_like(states[:1, own])
        others = self.backend.softplus_sums(rest, self.weights[own], ones) + self.bias[own]
        return (states[:, own] @ self.bias[own])[:, None] - self._log_total(others)

    def _gaussian(self, field: Array, states: Array, own: slice, log_scale: float) -> Array:
        reach = math.ceil(GRID_REACH * math.exp(log_scale)) + GRID_MARGIN
        grid = self.backend.array(np.arange(-reach, reach + 1, dtype=np.float32))
        shifts, ones = grid[:, None] * self.weights[own], self.backend.xp.ones_like(grid[None])
        others = self.backend.softplus_sums(field - states[:, own] * self.weights[own], shifts, ones)
        present = states[:, own] * (self.bias[own] - states[:, own] / 2) + log_scale
        return present - self._log_total(others + grid * (self.bias[own] - grid / 2))

    def _log_total(self, log_weights: Array) -> Array:
        return log_mean_exp(log_weights, self.backend.xp)[:, None] + math.log(log_weights.shape[1])
