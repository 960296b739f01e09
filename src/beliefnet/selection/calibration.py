"""Temperature scaling: how far to trust what a predictor says beyond the base rate, judged on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar

from beliefnet.backends.primitives import Array
from beliefnet.selection.holdout import hold_out
from beliefnet.tables.targets import log_shares

N_PARTS, ENOUGH_GROUPS = 5, 250  # to cross-validate on; a row alone is a group
GAINS = 1e-3, 10.0  # above zero, so that the rows keep their ranks
TINY = 1e-12
SHIFT_STEPS = 5
LUCK = 1.0  # nats in all, that the best of a few trials saves by chance


def folds(
    weights: Array, rng: np.random.Generator, groups: Array | None, strata: Array | None
) -> Iterator[tuple[Array, Array]]:
    """Weights for training and for validation, a new fifth of the rows each time, until enough have been held out.

    The last fifth never is. A fold that would take a whole stratum, as a group can, is left out.
    """
    rest: Any = weights
    enough = ENOUGH_GROUPS * rows_in_a_group(groups, weights)
    for n_parts in range(N_PARTS, 1, -1):
        if np.count_nonzero(weights - rest) < enough:
            rest, held = hold_out(len(weights), 1 / n_parts, rng, rest, groups, strata)
            if held is not None and (strata is None or np.isin(strata[held > 0], strata[weights > held]).all()):
                yield weights - held, held


def rows_in_a_group(groups: Array | None, weights: Array) -> float:
    return 1.0 if groups is None else np.count_nonzero(weights) / len(np.unique(groups[weights > 0]))


def log_base_rates(labels: Array, weights: Array) -> Array:
    """The log of each class's share in each output, from class numbers with shape (n_rows, n_outputs)."""
    shares = np.concat([np.bincount(column, weights) for column in labels.T]) / weights.sum()
    return np.log(np.maximum(shares, TINY))


class HeldOut(NamedTuple):
    """The output layer's field for rows that it did not learn from."""

    fields: Array  # (n_rows, n_units)
    targets: Array  # (n_rows, n_units): one-hot labels, or standardised numbers
    weights: Array  # (n_rows,)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concat, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Calibration:
    """A gain is an inverse temperature: the field comes to lie that many times as far from `base`."""

    base: Array  # the field of a model that ignores its inputs
    class_counts: tuple[int, ...]  # of each output; none in a regression
    rows_in_a_group: float = 1.0  # which count as one piece of evidence
    label_smoothing: float = 0.0

    def scaled(self, fields: Array, gains: Array | float) -> Array:
        return self.base + gains * (fields - self.base)

    def loss(self, gains: Array | float, rows: HeldOut) -> float:
        """The mean log-loss or squared error."""
        fields, counts = self.scaled(rows.fields, gains), self.class_counts
        losses = -self._targets(rows) * log_softmaxes(fields, counts) if counts else (rows.targets - fields) ** 2
        return float(np.average(losses.sum(axis=1), weights=rows.weights))

    def shift(self, gains: Array, rows: HeldOut) -> Array:
        """What to add to the scaled field so that each class is predicted as often as it occurs in these rows.

        A gain alone moves those rates unless the classes are balanced.
        """
        fields, shift = self.scaled(rows.fields, gains), np.zeros(len(gains))
        for _ in range(SHIFT_STEPS if self.class_counts else 0):
            predicted = rows.weights @ np.exp(log_softmaxes(fields + shift, self.class_counts))
            shift += np.log((rows.weights @ self._targets(rows) + TINY) / (predicted + TINY))
        return shift

    def _targets(self, rows: HeldOut) -> Array:
        even = 1 / np.repeat(self.class_counts, self.class_counts)
        return rows.targets + self.label_smoothing * (even - rows.targets)

    def gains(self, rows: HeldOut) -> Array:
        """The gain of each unit, which is that of its output."""
        gains = np.empty(len(self.base))
        for units in output_slices(self.class_counts or (1,) * len(gains)):
            output = replace(self, base=self.base[units], class_counts=self.class_counts and (len(gains[units]),))
            gains[units] = output.gain(HeldOut(rows.fields[:, units], rows.targets[:, units], rows.weights))
        return gains

    def gain(self, rows: HeldOut) -> float:
        """The gain of the least loss, shrunk as by James and Stein: to nothing where luck explains what it saves."""
        if self.class_counts:  # as Platt does: n rows without an error show only that errors are under 1 in n
            rows = rows._replace(targets=rows.targets + (np.exp(self.base) - rows.targets) / (self._count(rows) + 1))
        # One extreme target can ask for any gain, though the final fit has seen that row and needs none.
        best = minimize_scalar(self.loss, bounds=GAINS if self.class_counts else (GAINS[0], 1.0), args=(rows,))
        saved = self.nats_saved(self.loss(0.0, rows), best.fun, rows)
        return float(max(best.x * (1 - LUCK / max(saved, LUCK)), GAINS[0]))

    def untested_gain(self, rows: HeldOut) -> float:
        """The gain where no row could be held out: by Laplace's rule, as if each class had one more row."""
        n_classes = max(self.class_counts)
        doubtful = replace(self, label_smoothing=max(self.label_smoothing, n_classes / (n_classes + self._count(rows))))
        return float(minimize_scalar(doubtful.loss, bounds=(GAINS[0], 1.0), args=(rows,)).x)

    def nats_saved(self, before: float, after: float, rows: HeldOut) -> float:
        """The nats that all these rows save when their mean loss falls from `before` to `after`."""
        return self._count(rows) * (before - after) / (1 if self.class_counts else 2 * after + TINY)

    def _count(self, rows: HeldOut) -> float:
        """The number of independent rows of equal weight that would say as much."""
        return float(rows.weights.sum() ** 2 / np.sum(rows.weights**2) / self.rows_in_a_group)


def log_softmaxes(fields: Array, class_counts: tuple[int, ...]) -> Array:
    """The log-probabilities of the classes of each output, side by side."""
    return np.hstack([log_shares(fields[:, units]) for units in output_slices(class_counts)])


def output_slices(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
