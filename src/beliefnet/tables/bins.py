"""A numeric column that no Gaussian suits, because much of it is one value."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from beliefnet.arrays import Array, Doubles, Indices, Numbers, States

ATOM_SHARE = 0.1
MOST_INTERVALS = 16
LOGISTIC_DEVIATION = math.pi / math.sqrt(3)


@dataclass
class Bins:
    """A group of units: one for each frequent value, an atom, and one for each interval of the others.

    Within an interval, values follow a logistic distribution that is cut off at its ends. The outer
    intervals have no end, so every number has a density; or a probability, if the column is whole.
    """

    kind: ClassVar[str] = "binned"
    columns: Indices
    atoms: Array
    edges: Doubles  # from -inf to inf
    centres: Doubles
    spreads: Doubles
    whole: bool
    low: Array  # the range of the values that are not atoms
    high: Array

    @classmethod
    def of(cls, column: int, values: Array, whole: bool) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        atoms = distinct[counts >= max(ATOM_SHARE * len(values), 2)]
        others = np.sort(values[~np.isin(values, atoms)])
        others = others if len(others) else distinct
        n_intervals = int(np.clip(math.sqrt(len(others)) / 4, 1, MOST_INTERVALS))
        firsts = np.unique(np.searchsorted(others, others[np.arange(n_intervals) * len(others) // n_intervals]))
        inner = (others[firsts[1:] - 1] + others[firsts[1:]]) / 2
        parts = np.split(others, firsts[1:])
        least = 0.25 if whole else max(np.ptp(distinct), 1e-30) / 100 / len(parts)
        centres = np.array([part.mean() for part in parts])
        spreads = np.array([max(part.std() / LOGISTIC_DEVIATION, least) for part in parts])
        edges = np.concat([[-np.inf], np.floor(inner) + 0.5 if whole else inner, [np.inf]])
        return cls(np.array([column]), atoms, edges, centres, spreads, whole, others[:1], others[-1:])

    @property
    def size(self) -> int:
        return len(self.atoms) + len(self.centres)

    def levels(self) -> list[tuple[Array, Array]]:
        return [(self.atoms, self.edges[:-1])]

    def log_density(self, cells: Numbers) -> Doubles:
        values = np.nan_to_num(cells.astype(np.float64))
        interval = self._interval(values)
        log_density = self._log_logistic(values, interval) - np.log(self._masses())[interval]
        return np.where(np.isin(values, self.atoms), 0, log_density)

    def draw(self, states: States, rng: np.random.Generator) -> Array:
        levels = states.argmax(axis=1)
        interval = np.maximum(levels - len(self.atoms), 0)
        shares = rng.uniform(*(ends[interval] for ends in self._ends()))
        values = np.clip(self.centres[interval] + self.spreads[interval] * logit(shares), self.low, self.high)
        atoms = np.append(self.atoms, np.nan).take(levels, mode="clip")
        return self._rounded(np.where(levels < len(self.atoms), atoms, values))[:, None]

    def expect(self, means: Array) -> Array:
        return means @ np.concat([self.atoms, self.centres])[:, None]

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self._rounded(self.expect(means))

    def _rounded(self, values: Array) -> Array:
        return np.round(values) if self.whole else values

    def _interval(self, values: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], values)

    def _ends(self) -> list[Array]:
        return [expit((ends - self.centres) / self.spreads) for ends in (self.edges[:-1], self.edges[1:])]

    def _masses(self) -> Doubles:
        """The mass of each interval's logistic distribution, between its ends and off the atoms."""
        lower, upper = self._ends()
        where = self._interval(self.atoms)
        taken = np.bincount(where, np.exp(self._log_logistic(self.atoms, where)), len(lower)) if self.whole else 0
        return upper - lower - taken

    def _log_logistic(self, values: Array, interval: Array) -> Array:
        """The density or, for whole numbers, the probability within a half of the value."""
        step = 1 / self.spreads[interval]
        middle, half = (values - self.centres[interval]) * step, step / 2 * self.whole
        scale = np.log(-np.expm1(-step)) if self.whole else np.log(step)
        return log_expit(middle + half) + log_expit(half - middle) + scale
