"""What `given` asks of the columns of a sample: a value, one of several, or a range."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from beliefnet.arrays import Doubles, Mask, Numbers
from beliefnet.backends.randomness import seeded_noise
from beliefnet.models.batch import Batch
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.intervals import Intervals, at_points
from beliefnet.tables.labels import numbers_of
from beliefnet.tables.source import LARGEST_VALUE, Form, is_time


class Given:
    """`ranges` has the lowest and highest cell of each range that a column may lie in, of shape (n_ranges, 2).

    A single value is a range with equal ends.
    """

    def __init__(self, encoding: Encoding, given: Mapping[Any, Any]) -> None:
        if not isinstance(given, Mapping):
            raise ValueError(f"given must map columns to values, such as {{0: 1}}, not {given!r}.")
        self.encoding, form, kinds = encoding, encoding.form, encoding.kinds() if given else []
        columns = {form.position(key, encoding.n_columns): value for key, value in given.items()}
        if len(columns) < len(given):
            raise ValueError(f"given names a column twice, by its name and by its position: {list(given)!r:.200}.")
        self.ranges = {column: self._parsed(column, value, kinds[column]) for column, value in columns.items()}
        self.values = np.full((1, encoding.n_columns), np.nan)  # of the columns that have just one
        for column, ranges in self.ranges.items():
            self.values[0, column] = ranges[0, 0] if ranges.min() == ranges.max() else np.nan
        # Only a map can aim at a range, so other numbers are drawn until they fall into theirs.
        self.unaimed = [j for j, x in self.ranges.items() if kinds[j] != "quantile" and x[0, 0] < x[0, 1]]
        self.is_wide = np.zeros(encoding.n_columns, bool)  # whether its value is a wide interval
        if given and encoding.quantiles:
            self.is_wide[encoding.quantiles.columns] = encoding.intervals(self.values).are_wide[0]
        self.has_points = any(  # which no draw is going to hit
            not (self.is_wide[j] or kinds[j] == "categorical" or j in encoding.levels)
            and not (kinds[j] == "bernoulli" and self.values[0, j] in (0, 1))
            for j in np.flatnonzero(self.values[0] == self.values[0]).tolist()
        )

    def names(self, columns: list[int]) -> str:
        return ", ".join(map(self.encoding.form.name, columns))

    def implausible_columns(self) -> list[int]:
        """Those that are given a value, or a whole range, past all that their maps make plausible."""
        if (quantiles := self.encoding.quantiles) is None or not self.ranges:
            return []
        ends = zip(quantiles.columns.tolist(), *quantiles.plausible_range(), strict=True)
        asked = ((j, self.ranges[j], least, most) for j, least, most in ends if j in self.ranges)
        return [j for j, x, least, most in asked if np.any((x[:, 0] > most) | (x[:, 1] < least))]

    def holds(self, cells: Numbers, columns: list[int]) -> Mask:
        """Whether each row lies in the ranges of these columns."""
        holds = np.ones(len(cells), bool)
        for column in columns:
            lows, highs = self.ranges[column].T
            holds &= cells[:, column] <= np.append(highs, -np.inf)[np.searchsorted(lows, cells[:, column], "right") - 1]
        return holds

    def proposals(self, n_rows: int, rng: np.random.Generator) -> tuple[Doubles, Batch, Doubles]:
        """Rows that know only the given cells: as cells, as states, and minus the log of the density that drew them."""
        encoding, (lows, highs) = self.encoding, np.full((2, n_rows, self.encoding.n_columns), np.nan)
        for column in sorted(self.ranges.keys() - self.unaimed):
            ranges = self.ranges[column].clip(-LARGEST_VALUE, LARGEST_VALUE)
            lows[:, column], highs[:, column] = ranges[
                rng.permutation(np.arange(n_rows) + rng.integers(len(ranges))) % len(ranges)
            ].T
        batch, log_weights = (
            encoding.encode(lows),
            encoding.log_density(np.where(lows == highs, lows, np.nan)).sum(axis=1),
        )
        if (quantiles := encoding.quantiles) is None:
            return lows, batch, log_weights
        ends, columns = (
            np.stack([encoding.intervals(lows).ends[0], encoding.intervals(highs).ends[1]]),
            quantiles.columns,
        )
        points, log_ratios = Intervals(ends).stratified(1, seeded_noise(int(rng.integers(2**63))))
        drawn = quantiles.draw(np.nan_to_num(points), rng)
        lows[:, columns] = np.clip(drawn, lows[:, columns], highs[:, columns])
        return lows, at_points(batch, points, np), log_weights + log_ratios.sum(axis=(1, 2))

    def fits_types(self) -> bool:
        """Whether the given values fit their columns' types, as a fraction or 300 does not fit a byte."""
        for column, ranges in self.ranges.items():
            if (name := self.encoding.form.type(column)).startswith(("int", "uint")):
                (lows, highs), limits = ranges.T, np.iinfo(name)
                if np.any((lows > limits.max) | (highs < limits.min) | ((lows == highs) & (lows != np.rint(lows)))):
                    return False
        return True

    def _parsed(self, column: int, value: Any, kind: str) -> Doubles:
        encoding, form = self.encoding, self.encoding.form
        refusal = f"{form.title(column)} cannot be given {value!r:.200}"
        if isinstance(value, tuple) and column not in form.labels:
            ends = [
                sign * math.inf if end is None else _cell(end, column, form)
                for sign, end in zip((-1, 1), value, strict=False)
            ]
            if len(value) != 2 or not ends[0] <= ends[1]:
                raise ValueError(
                    f"{refusal}. A range is a tuple (low, high), with None for no end; values go in a list."
                )
            if len(ranges := self._within(column, ends[0], ends[1], kind)) == 0:
                raise ValueError(f"{refusal}, since no value that it can take lies in that range.")
            return ranges
        values = list(value) if isinstance(value, set | frozenset) or np.ndim(value) == 1 else [value]
        if not values:
            raise ValueError(f"{refusal}. List at least one value.")
        cells = np.full((len(values), encoding.n_columns), np.nan)
        cells[:, column] = [_cell(each, column, form) for each in values]
        is_new = ~(abs(cells[:, column]) <= LARGEST_VALUE)
        if kind in ("bernoulli", "categorical"):
            is_new |= encoding.new_cells(cells)[:, column]
        if is_new.any():
            choices = f" Its labels are {form.labels[column]!r:.300}." if column in form.labels else ""
            new = values[int(is_new.argmax())]
            raise ValueError(f"{form.title(column)} cannot be given {new!r}, which training never showed.{choices}")
        return np.unique(cells[:, column])[:, None].repeat(2, axis=1)

    def _within(self, column: int, low: float, high: float, kind: str) -> Doubles:
        """The values of a range if they are few, or else the outermost ones. It has no rows if there are none."""
        if kind in ("bernoulli", "categorical"):
            levels = np.array(self.encoding.levels.get(column, (0, 1)), float)
            return levels[(low <= levels) & (levels <= high), None].repeat(2, axis=1)
        if kind == "quantile" and (quantiles := self.encoding.quantiles):
            low, high = quantiles.within(column, low, high)
        return np.array([[low, high]] * (low <= high)).reshape(-1, 2)


def _cell(value: Any, column: int, form: Form) -> float:
    """NaN for what the column cannot hold."""
    if column in form.labels:
        return numbers_of([value], form.labels[column], learn=False)[0]
    if is_time(form.type(column)):
        from beliefnet.tables.times import parsed_time

        return parsed_time(value, form.type(column))
    return float(value) if isinstance(value, Real | np.bool_) or type(value).__name__ == "Decimal" else math.nan
