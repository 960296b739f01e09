"""Cells as intervals of their Gaussian units, and points that stand for them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import uniform
from beliefnet.models.batch import Batch
from beliefnet.tables import kernels
from beliefnet.tables.quantile_kernels import NARROW, to_points

CELLS_AT_ONCE = 2**17
NO_DOUBLES, NO_RATIOS = np.empty((0, 0)), np.empty((0, 0), np.float32)


class Intervals(NamedTuple):
    """For the last units of each row. Points within them follow the standard normal density, as the scores do."""

    ends: Floats  # (2, n_rows, n_units): the lowest and the highest score, or NaN where the cell is missing

    def at(self, rows: Indices | slice) -> "Intervals":
        return Intervals(self.ends[:, rows].copy() if isinstance(rows, slice) else self.ends.take(rows, axis=1))

    @property
    def are_wide(self) -> Mask:
        """Whether one point cannot stand for each cell."""
        return self.ends[1] - self.ends[0] > NARROW

    def means(self) -> Floats:
        return self._points(NO_DOUBLES, NO_RATIOS)

    def draw(self, noise: Noise) -> Floats:
        return self._points(uniform(noise, *self.ends.shape[1:]), NO_RATIOS)

    def stratified(self, n_points: int, noise: Noise) -> tuple[Floats, Floats]:
        """Points for each row in turn, and each cell's log importance ratio, of shape (n_rows, n_points, n_units).

        The mean over a row's points of a density times their ratios estimates its mean over the intervals, without
        bias. They are a Latin hypercube under a random shift, folded so that the error falls as 1 / n_points².
        """
        _, n_rows, n_units = self.ends.shape
        shifted = _hypercube(n_points, n_units) + uniform(noise, n_rows, n_units)[:, None]
        shifted -= shifted >= 1
        log_ratios = np.empty((n_rows * n_points, n_units), np.float32)
        points = self._points((1 - abs(2 * shifted - 1)).reshape(log_ratios.shape), log_ratios)
        return points, log_ratios.reshape(shifted.shape)

    def _points(self, shares: Doubles, log_ratios: Floats) -> Floats:
        points = np.empty((len(shares) or self.ends.shape[1], self.ends.shape[2]), np.float32)
        to_points(kernels.job(points)[0], 10 * points.size, self.ends, shares, points, log_ratios)
        return points


def few_at_a_time(n_rows: int, n_units: int) -> Iterator[slice]:
    """Blocks of rows, since an interval on its way to a point takes ten times the memory of a state."""
    size = 1 + CELLS_AT_ONCE // n_units
    return (slice(first, first + size) for first in range(0, n_rows, size))


def at_points(batch: Batch, points: Array, xp: Any) -> Batch:
    """Move the last units of the batch to these points, in place. A missing cell keeps its state."""
    last = batch.states[:, -points.shape[1] :]
    last[...] = points if batch.known is None else xp.where(points == points, points, last)
    return batch


@lru_cache(4)
def _hypercube(n_points: int, n_units: int) -> Doubles:
    return np.random.default_rng(0).permuted(np.tile(np.arange(n_points)[:, None] / n_points, n_units), axis=0)
