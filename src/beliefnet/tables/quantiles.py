"""Numbers as Gaussian units behind monotone maps."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from beliefnet.arrays import Array, Doubles, Indices, Numbers
from beliefnet.tables import calendars, kernels
from beliefnet.tables.intervals import NO_DOUBLES, Intervals
from beliefnet.tables.knots import NEVER, RECURRING, Knots, fit_knots, tamed
from beliefnet.tables.lattice import SLACK, find_lattice
from beliefnet.tables.quantile_kernels import to_intervals, to_values
from beliefnet.tables.regimes import Regimes, find_regimes, some_rows
from beliefnet.tables.sentinels import find_sentinels, likeliest_mean
from beliefnet.tables.source import Form

PLAUSIBLE_SCORE, PLAUSIBLE_TAIL = 4.5, 1.5  # the second is in scores past the last knot


@dataclass
class Quantiles:
    """A Gaussian unit for each column, of its normal score. A value is the interval of scores that round to it.

    Each column has its `Knots` and its `Lattice`, which count in the days or months of its calendar if it has one.
    """

    kind: ClassVar[str] = "quantile"
    columns: Indices
    starts: Indices  # of each column's knots, and then their end
    values: Doubles
    scores: Doubles
    tails: Doubles  # (n_columns, 2)
    origins: Doubles
    steps: Doubles
    scales: Doubles
    calendars: Indices
    sentinels: Doubles = field(default_factory=lambda: np.empty((0, 4)))  # its column's place, then as they are found

    @classmethod
    def of(cls, columns: Indices, samples: Iterable[Array], form: Form, cells: Numbers) -> Self:
        """From the sorted values of each column, and some rows of the whole table."""
        maps, lattices, kinds, sentinels = [], [], [], []
        by_column = zip(columns.tolist(), samples, _regimes(cells, columns), strict=True)
        for place, (column, sample, regimes) in enumerate(by_column):
            distinct, counts = _counted(sample.astype(np.float64) if len(sample) else np.zeros(1))
            kinds.append(calendars.find_calendar(distinct, form.type(column)))
            distinct = calendars.counted(distinct, kinds[-1])
            lattices.append(lattice := find_lattice(distinct, counts))
            distinct = lattice.nearest(distinct, keeps_bits=counts >= RECURRING)  # any spike is among those
            distinct, counts = _counted(np.repeat(distinct, counts))
            maps.append(fit_knots(distinct, counts, lattice, regimes if kinds[-1] == calendars.NONE else None))
            sentinels += [[place, *found] for found in find_sentinels(distinct, counts)]
        origins, steps, scales = np.array(lattices).T.copy()
        fields = {"origins": origins, "steps": steps, "scales": scales, "calendars": np.array(kinds)}
        return cls(columns, **_joined(maps) | fields, sentinels=np.reshape(sentinels, (-1, 4)))

    def is_sound(self) -> bool:
        n_columns, by_column = len(self.columns), (self.origins, self.steps, self.scales, self.calendars)
        return (
            all(array.shape == (n_columns,) for array in by_column)
            and (self.starts.shape, self.tails.shape) == ((n_columns + 1,), (n_columns, 2))
            and self.starts.dtype.kind == "i"
            and self.values.shape == self.scores.shape == (self.starts[-1],)
            and self.starts[0] == 0
            and bool(np.all(np.diff(self.starts) > 1) and np.all(self.tails > 0))
            and set(self.calendars.tolist()) <= set(calendars.CALENDARS)
            and self.sentinels.shape[1:] == (4,)
            and set(self.sentinels[:, 0].tolist()) <= set(range(n_columns))
        )

    def intervals(self, cells: Numbers) -> Intervals:
        return self._measured(cells, NO_DOUBLES)

    def within(self, column: int, low: float, high: float) -> tuple[float, float]:
        """The lowest and the highest value in this range that the column can take."""
        place, ends = self.columns.tolist().index(column), np.array([low, high])
        if not (step := self.steps[place]):
            return low, high
        is_finite, origin, rows = np.isfinite(ends), self.origins[place], np.zeros((2, len(self.columns)))
        counts = (calendars.counted(np.where(is_finite, ends, 0), self.calendars[place]) - origin) / step
        rows[:, place] = origin + step * np.array([np.ceil(counts[0] - SLACK), np.floor(counts[1] + SLACK)])
        return tuple(np.where(is_finite, self.rounded(rows, self.steps)[:, place], ends).tolist())

    def log_density(self, cells: Numbers) -> Doubles:
        """The log of each interval's width; or where a value is a point, of the slope from it to its score."""
        self._measured(cells, widths := np.empty(cells.shape))
        return np.log(widths, out=widths)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.rounded(self.unmapped(states), self.steps)

    def expect(self, means: Array) -> Array:
        """The value of the mean score, which is a median. Only a date is rounded."""
        values = self.unmapped(means)
        return np.where(self.calendars != calendars.NONE, self.rounded(values, self.steps), values)

    def guess(self, means: Array, has_fractions: bool) -> Array:
        return self.mean(means[:, None])

    def mean(self, scores: Array) -> Doubles:
        """Over the middle axis, mixing in no sentinel. It keeps its decimals, but only a date keeps its steps."""
        draws = self.unmapped(scores.reshape(-1, scores.shape[2])).reshape(scores.shape)
        values, places = draws.mean(axis=1), self.sentinels[:, 0].astype(int)
        for place in np.unique(places).tolist():
            values[:, place] = likeliest_mean(draws[:, :, place], self.sentinels[places == place, 1:])
        return self.rounded(values, self.steps * (self.calendars != calendars.NONE))

    def plausible_range(self) -> Doubles:
        """The least and the most of each column, past which its normal scores leave about one row in a million."""
        ends = self.scores[np.array([self.starts[:-1], self.starts[1:] - 1])]
        reach = np.where(abs(ends) >= NEVER, abs(ends), np.maximum(abs(ends) + PLAUSIBLE_TAIL, PLAUSIBLE_SCORE))
        return self.rounded(self.unmapped(reach * [[-1], [1]]), self.steps)

    def tamed(self, n_rows: int) -> Self:
        """The maps without the stretch to a few wild values among so many rows, which would dwarf every mean."""
        spans = zip(self.starts, self.starts[1:], self.tails, strict=False)
        maps = [tamed(Knots(self.values[a:b], self.scores[a:b], tuple(tails)), n_rows) for a, b, tails in spans]
        return replace(self, **_joined(maps))

    def unmapped(self, scores: Array) -> Doubles:
        """The inverse of each map: values that are not yet on their lattices, or in their calendars."""
        scores, values = kernels.as_floats(scores), np.empty(scores.shape)
        to_values(kernels.job(values)[0], 10 * values.size, scores, *self._maps, values)
        return values

    def rounded(self, unmapped: Doubles, steps: Doubles) -> Doubles:
        sizes, scales = (np.where(array > 0, array, 1) for array in (steps, self.scales))
        values = np.where(steps > 0, self.origins + np.rint((unmapped - self.origins) / sizes) * sizes, unmapped)
        values = np.where(self.scales > 0, np.rint(values * scales) / scales + 0.0, values)
        for place in np.flatnonzero((steps > 0) & (self.scales == 0)).tolist():  # rescaled, so sums miss the last bit
            knots, column = self.values[self.starts[place] : self.starts[place + 1]], values[:, place]
            for spike in knots[1:][knots[1:] == knots[:-1]]:
                column[abs(column - spike) < SLACK * steps[place]] = spike
        for place in np.flatnonzero(self.calendars).tolist():
            values[:, place] = calendars.dated(values[:, place], self.calendars[place])
        return values

    @property
    def _maps(self) -> tuple[Indices, Doubles, Doubles, Doubles]:
        return self.starts, self.values, self.scores, self.tails

    def _measured(self, cells: Numbers, widths: Doubles) -> Intervals:
        cells = np.array(cells, float, order="C") if self.calendars.any() else kernels.as_floats(cells)
        for place in np.flatnonzero(self.calendars).tolist():
            cells[:, place] = calendars.counted(cells[:, place], self.calendars[place])
        ends = np.empty((2, *cells.shape), np.float32)
        to_intervals(kernels.job(cells)[0], 20 * cells.size, cells, *self._maps, self.steps, ends, widths)
        return Intervals(ends)


def _regimes(cells: Numbers, columns: Indices) -> list[Regimes | None]:
    """A sentinel says nothing of a row's regime. A lone column has none, since no sample could mix them."""
    if cells.shape[1] == 1:
        return [None]
    readings = some_rows(cells)[:, columns]
    for values in readings.T:
        for _, low, high in find_sentinels(*np.unique(values[values == values], return_counts=True)):
            values[(low < values) & (values < high)] = np.nan
    return find_regimes(readings)


def _joined(maps: list[Knots]) -> dict[str, Any]:
    values, scores, tails = zip(*maps, strict=True)
    starts = np.cumsum([0, *map(len, values)])
    return {"starts": starts, "values": np.concat(values), "scores": np.concat(scores), "tails": np.array(tails)}


def _counted(ordered: Doubles) -> tuple[Doubles, Indices]:
    firsts = np.flatnonzero(np.concat([[True], ordered[1:] > ordered[:-1]]))
    return ordered[firsts], np.diff(firsts, append=len(ordered))
