"""The ways in which columns become units. Each takes the cells of its own `columns`, as a matrix of numbers."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array

KNEE = 2.0  # in spreads from the centre: where a heavy tail starts to be drawn in
FARTHEST = 1e12  # in spreads from the centre; its square fits float32


class Coded(NamedTuple):
    states: Array
    known: Array  # for each cell: false where it is missing, or a value that has no unit
    log_density: Any = 0.0  # of each cell, given its units' states


@dataclass
class Probabilities:
    """A bit for each column, on with the probability value / top."""

    kind: ClassVar[str] = "bernoulli"
    columns: Array
    top: float = 1.0
    strict: bool = True  # values out of range are an error, and are not clipped

    def encode(self, cells: Array) -> Coded:
        return Coded(np.clip(cells.astype(np.float32) / np.float32(self.top), 0, 1), cells == cells)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return states * self.top

    def expect(self, means: Array) -> Array:
        return means * self.top

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self.expect(means if has_fractions else np.round(means))


@dataclass
class Pairs:
    """A bit for each column of two values, or of one."""

    kind: ClassVar[str] = "bernoulli"
    columns: Array
    off: Array
    on: Array

    def encode(self, cells: Array) -> Coded:
        is_off, is_on = cells == self.off, cells == self.on
        return Coded((is_on & ~is_off).view(np.uint8), is_on | is_off)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return np.where(states, self.on, self.off)

    def expect(self, means: Array) -> Array:
        return self.off + means * (self.on - self.off)

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return np.where(means > 0.5, self.on, self.off)


def one_hot(levels: Array, size: int) -> Array:
    states = np.zeros((len(levels), size), np.uint8)
    states[np.arange(len(levels)), levels] = 1
    return states


@dataclass
class Categories:
    """A group of units for one column: one for each of its sorted `values`."""

    kind: ClassVar[str] = "categorical"
    columns: Array
    values: Array

    @property
    def size(self) -> int:
        return len(self.values)

    def encode(self, cells: Array) -> Coded:
        levels = np.searchsorted(self.values[:-1], cells[:, 0])
        return Coded(one_hot(levels, self.size), self.values[levels, None] == cells)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.values[states.argmax(axis=1), None]

    def expect(self, means: Array) -> Array:
        return means @ self.values[:, None]

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self.values[means.argmax(axis=1), None]


@dataclass
class Reals:
    """A Gaussian unit for each column, of (value - centre) / spread. Results stay within the range that was seen."""

    kind: ClassVar[str] = "gaussian"
    columns: Array
    centre: Array
    spread: Array
    heavy: Array  # its tails are drawn in by arcsinh, or else a few wild values would flatten all the others
    whole: Array
    low: Array
    high: Array

    def encode(self, cells: Array) -> Coded:
        values = np.clip((cells - self.centre) / self.spread, -FARTHEST, FARTHEST)
        log_slope = -np.log(self.spread)
        if self.heavy.any():
            log_slope = log_slope - self.heavy * np.log1p((values / KNEE) ** 2) / 2
            values = np.where(self.heavy, KNEE * np.arcsinh(values / KNEE), values)
        return Coded(values.astype(np.float32), cells == cells, log_slope)

    def unclipped(self, states: Array) -> Array:
        values = np.where(self.heavy, KNEE * np.sinh(np.clip(states.astype(np.float64) / KNEE, -50, 50)), states)
        return self.centre + self.spread * values

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.guess(states, False)

    def expect(self, means: Array) -> Array:
        return np.clip(self.unclipped(means), self.low, self.high)

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return np.where(self.whole, np.round(self.expect(means)), self.expect(means))
