"""The probability of each cell given all the others under an RBM, from the free energies of its alternatives."""

import math

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.models.network import Network

GRID_REACH, GRID_MARGIN = 6, 5  # in standard deviations: of the column, and then of the unit


class Alternatives:
    def __init__(self, network: Network) -> None:
        self.backend, self.layout, self.up = network.backend, network.architecture.visible, network.upward[0]
        self.weights, self.bias = self.backend.array(self.up.matrix()), network.downward[0].bias
        log_scale, self.shifted = network.units.log_scale, self.up.units.shifted_log_normalizers
        self.log_scales = [] if log_scale is None else self.backend.numpy(log_scale).tolist()

    def log_probabilities(self, states: Array) -> Array:
        """With shape (n_rows, n_cells). Exact: a Gaussian's density is smooth on the scale of its grid."""
        xp, layout, field = self.backend.xp, self.layout, self.backend.values(self.up.field(states))
        states, actual = xp.asarray(states, dtype=xp.float32), self.up.units.log_normalizer(field)[:, None]
        results = [self._bits(field, states) + actual] if layout.n_bits else []
        for first, size in zip(layout.first_units[layout.n_bits :].tolist(), layout.group_sizes, strict=False):
            results.append(self._group(field, states, slice(first, first + size)) + actual)
        for unit, log_scale in enumerate(self.log_scales, start=layout.n_discrete_units):
            results.append(self._gaussian(field, states, slice(unit, unit + 1), log_scale) + actual)
        return xp.concat(results, axis=1)

    def _bits(self, field: Array, states: Array) -> Array:
        """Like the others, it leaves out the hidden units' part in the row's weight."""
        span = slice(self.layout.n_bits)
        changes = -states[:, span], 1 - states[:, span]
        off, on = (self.shifted(field, self.weights[span], x) + x * self.bias[span] for x in changes)
        xp = self.backend.xp
        return -xp.maximum(off, on) - xp.log1p(xp.exp(xp.asarray(-abs(on - off), dtype=xp.float32)))

    def _group(self, field: Array, states: Array, span: slice) -> Array:
        rest, ones = field - states[:, span] @ self.weights[span], self.backend.xp.ones_like(states[:1, span])
        others = self.shifted(rest, self.weights[span], ones) + self.bias[span]
        return (states[:, span] @ self.bias[span])[:, None] - self._log_total(others)

    def _gaussian(self, field: Array, states: Array, span: slice, log_scale: float) -> Array:
        reach = math.ceil(GRID_REACH * math.exp(log_scale)) + GRID_MARGIN
        grid = self.backend.array(np.arange(-reach, reach + 1, dtype=np.float32))
        shifts, ones = grid[:, None] * self.weights[span], self.backend.xp.ones_like(grid[None])
        others = self.shifted(field - states[:, span] * self.weights[span], shifts, ones)
        present = states[:, span] * (self.bias[span] - states[:, span] / 2) + log_scale
        return present - self._log_total(others + grid * (self.bias[span] - grid / 2))

    def _log_total(self, log_weights: Array) -> Array:
        return log_mean_exp(log_weights, self.backend.xp)[:, None] + math.log(log_weights.shape[1])
