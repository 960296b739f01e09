"""The ways in which columns become units. A method takes the states or cells of its `columns` alone."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from beliefnet.arrays import Array, Doubles, Indices, Mask, Numbers
from beliefnet.caching import cached
from beliefnet.tables import kernels

KNEE = 2.0  # in spreads from the centre: where a heavy tail starts to be drawn in
FARTHEST = 1e12  # in spreads from the centre; its square fits float32
NO_EDGES = np.empty(0)


@dataclass
class Probabilities:
    """A bit for each column, on with the probability value / top."""

    kind: ClassVar[str] = "bernoulli"
    columns: Indices
    top: float = 1.0
    strict: bool = True  # values out of range are an error, and are not clipped

    @cached
    def line(self) -> Doubles:
        """The centre, factor and limits of each column, as `kernels.scale` takes them."""
        low, high = (-FARTHEST, FARTHEST) if self.strict else (0, 1)
        return np.repeat([[0], [1 / self.top], [low], [high]], len(self.columns), axis=1)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.expect(states)

    def expect(self, means: Array) -> Array:
        return means if self.top == 1 else means * self.top

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self.expect(means if has_fractions else np.round(means))


@dataclass
class Pairs:
    """A bit for each column of two values, or of one."""

    kind: ClassVar[str] = "bernoulli"
    columns: Indices
    off: Array
    on: Array

    def levels(self) -> list[tuple[Array, Array]]:
        """For each column, the values that have a level of their own, and the edges of any intervals that do."""
        return [(values[: 1 + (values[0] < values[1])], NO_EDGES) for values in np.column_stack([self.off, self.on])]

    def along(self, cells: Numbers) -> Array:
        """How far each number lies on the way from off to on."""
        return ((cells - self.off) / np.where(self.on > self.off, self.on - self.off, np.inf)).clip(-FARTHEST, FARTHEST)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return np.where(states, self.on, self.off)

    def expect(self, means: Array) -> Array:
        return self.off + means * (self.on - self.off)

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return np.where(means > 0.5, self.on, self.off)


@dataclass
class Categories:
    """A group of units for one column: one for each of its sorted `values`. A table's groups are read all at once."""

    kind: ClassVar[str] = "categorical"
    columns: Indices
    values: Array

    @property
    def size(self) -> int:
        return len(self.values)

    def levels(self) -> list[tuple[Array, Array]]:
        return [(self.values, NO_EDGES)]


@dataclass
class Reals:
    """A Gaussian unit for each column, of (value - centre) / spread. Results stay within the range that was seen."""

    kind: ClassVar[str] = "gaussian"
    columns: Indices
    centre: Doubles
    spread: Doubles
    heavy: Mask  # its tails are drawn in by arcsinh, or else a few wild values would flatten all the others
    whole: Mask
    low: Array
    high: Array

    @cached
    def line(self) -> Array:
        farthest = np.full(len(self.columns), FARTHEST)
        return np.stack([self.centre, 1 / self.spread, -farthest, farthest])

    @cached
    def heavy_places(self) -> Indices:
        return np.flatnonzero(self.heavy)

    def drawn_in(self, heavy_states: Array) -> Array:
        return KNEE * np.arcsinh(heavy_states / KNEE)

    def log_density(self, cells: Numbers) -> Array:
        """The log of the slope from each cell to its state. Where it is the same in all rows, there is one row."""
        log_slope = -np.log(self.spread)
        if not len(heavy := self.heavy_places):
            return log_slope
        values = np.clip((cells[:, heavy] - self.centre[heavy]) / self.spread[heavy], -FARTHEST, FARTHEST)
        log_slope = np.tile(log_slope, (len(cells), 1))
        log_slope[:, heavy] -= np.log1p((values / KNEE) ** 2) / 2
        return log_slope

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.guess(states, False)

    def expect(self, means: Array) -> Array:
        return self._values(means, np.zeros_like(self.whole))

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self._values(means, self.whole)

    def _values(self, states: Array, rounded: Mask) -> Doubles:
        if len(heavy := self.heavy_places):
            states = states.astype(np.float64)
            states[:, heavy] = KNEE * np.sinh(np.clip(states[:, heavy] / KNEE, -50, 50))
        line, cells = np.array([self.centre, self.spread, self.low, self.high, rounded], float), np.empty(states.shape)
        kernels.unscale(*kernels.job(states), kernels.as_floats(states), line, cells)
        return cells
