"""The probability of each cell given all the others under an RBM, from the free energies of its alternatives."""

import math

import numpy as np

from beliefnet.backends.primitives import Array, stretch
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.models.network import Network
from beliefnet.models.units.whitened import Whitened

GRID_REACH, GRID_MARGIN = 6, 5  # in standard deviations: of the column, and then of the unit
LEAST_SHARE = 1e-30  # stands for none, and has a logarithm


class Alternatives:
    def __init__(self, network: Network) -> None:
        self.backend, self.layout, self.up = network.backend, network.architecture.visible, network.upward[0]
        self.weights, self.bias = self.backend.array(self.up.matrix()), network.downward[0].bias
        log_scale, self.shifted = network.units.log_scale, self.up.units.shifted_log_normalizers
        self.log_scales = [] if log_scale is None else self.backend.numpy(log_scale).tolist()
        self.whitened = units if isinstance(units := network.units, Whitened) else None

    def log_probabilities(self, states: Array, known: Array | None = None, left_out: Array | None = None) -> Array:
        """With shape (n_rows, n_cells). Exact: a Gaussian's density is smooth on the scale of its grid.

        A range for each Gaussian, from its own value, may be `left_out` of the total: (n_rows, n_gaussians, 2).
        """
        xp, layout, field = self.backend.xp, self.layout, self.backend.values(self.up.field(states))
        states, actual = xp.asarray(states, dtype=xp.float32), self.up.units.log_normalizer(field)[:, None]
        results = [self._bits(field, states) + actual] if layout.n_bits else []
        for first, size in zip(layout.first_units[layout.n_bits :].tolist(), layout.group_sizes, strict=False):
            results.append(self._group(field, states, slice(first, first + size)) + actual)
        for number in range(len(self.log_scales)):
            ends = None if left_out is None else stretch(xp, left_out[:, number], len(states))
            results.append(self._gaussian(field, states, ends, *self._line(number, known)) + actual)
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

    def _line(self, number: int, known: Array | None) -> tuple[slice, Array, float]:
        """The units that move with one Gaussian's value, how fast they do, and the most that rows spread along that.

        Missing values move along with it, as they would follow it: held still, they could give it away.
        """
        first, scales = self.layout.n_discrete_units, self.log_scales
        if (units := self.whitened) is None:
            speed = self.backend.array(np.exp([[scales[number]]], dtype=np.float32))
            return slice(first + number, first + number + 1), speed, math.exp(scales[number])
        xp, triangle = self.backend.xp, units.triangle
        speeds = xp.asarray(triangle.forward[number] / units.spreads, dtype=xp.float32)
        along = self.backend.numpy(speeds)[0]
        if known is not None:
            is_held = known[:, first:] | self.backend.array(np.arange(len(scales)) == number)
            speeds = triangle.likeliest(speeds, units.spreads, is_held)[0]
        return slice(first, None), speeds, float(np.abs(along) @ np.exp(scales) / np.linalg.norm(along))

    def _gaussian(
        self, field: Array, states: Array, ends: Array | None, span: slice, speeds: Array, spread: float
    ) -> Array:
        xp, reach = self.backend.xp, math.ceil(GRID_REACH * spread) + GRID_MARGIN
        grid = self.backend.array(np.arange(-reach, reach + 1, dtype=np.float32))
        speeds = speeds if len(speeds) == 1 else stretch(xp, speeds, len(states))
        speed = xp.sqrt((speeds**2).sum(axis=1, keepdims=True))
        place, bias = ((speeds / speed * x).sum(axis=1, keepdims=True) for x in (states[:, span], self.bias[span]))
        shift = speeds / speed @ self.weights[span]
        if len(shift) == 1:
            others = self.shifted(field - place * shift, grid[:, None] * shift, xp.ones_like(grid[None]))
        else:
            others = xp.stack([self.up.units.log_normalizer(field + (x - place) * shift) for x in grid], axis=1)
        if ends is not None:
            covered = (place + speed * ends)[:, :, None] - grid + 0.5
            others = others + xp.log((1 - covered[:, 1].clip(0, 1) + covered[:, 0].clip(0, 1)).clip(LEAST_SHARE, None))
        return place * (bias - place / 2) + xp.log(speed) - self._log_total(others + grid * (bias - grid / 2))

    def _log_total(self, log_weights: Array) -> Array:
        return log_mean_exp(log_weights, self.backend.xp)[:, None] + math.log(log_weights.shape[1])
