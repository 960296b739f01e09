"""Blocks of cells to states and back, with all the columns of one kind in one pass."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask, Numbers
from beliefnet.caching import cached
from beliefnet.models.batch import Batch
from beliefnet.tables import kernels
from beliefnet.tables.bins import Bins
from beliefnet.tables.intervals import few_at_a_time
from beliefnet.tables.kinds import Categories, Pairs, Probabilities, Reals
from beliefnet.tables.quantiles import Quantiles

Part: TypeAlias = Probabilities | Pairs | Categories | Bins | Reals | Quantiles

ALL_KNOWN = np.empty((0, 0), np.uint8)


def as_index(columns: Indices) -> Indices | slice:
    """Turn consecutive columns into a slice, which copies nothing."""
    is_run = np.array_equal(columns, np.arange(columns[0], columns[0] + len(columns)))
    return slice(columns[0], columns[0] + len(columns)) if is_run else columns


class Translation:
    """The `parts` are in the order of their units: Probabilities, Pairs, groups, Reals, Quantiles."""

    def __init__(self, parts: Sequence[Part], means: Floats, n_columns: int) -> None:
        edges = list(accumulate((getattr(part, "size", len(part.columns)) for part in parts), initial=0))
        self.spans = [(part, slice(first, end)) for part, first, end in zip(parts, edges, edges[1:], strict=False)]
        self.n_units, self.n_columns, self.means = edges[-1], n_columns, np.resize(means, edges[-1])
        self.others = [(x, as_index(x.columns), span) for x, span in self.spans if not isinstance(x, Categories)]
        self.numbers = [(x, columns, span) for x, columns, span in self.others if isinstance(x, Probabilities | Reals)]
        self.discrete = [(part, span) for part, span in self.spans if isinstance(part, Pairs | Categories | Bins)]
        self.mapped = [(x, columns, span) for x, columns, span in self.others if isinstance(x, Quantiles)]

    def encode(self, cells: Numbers) -> Batch:
        cells = kernels.as_floats(cells)
        levels = self.levels(cells) if self.discrete else None
        has_numbers = bool(self.numbers or self.mapped)
        has_missing = (levels is not None and levels.min() < 0) or (has_numbers and np.isnan(cells.min()))
        shape, dtype = (len(cells), self.n_units), np.float32 if has_missing or has_numbers else np.uint8
        states: Array = (np.zeros if self.discrete else np.empty)(shape, dtype)
        known = np.ones(shape, np.uint8) if has_missing else ALL_KNOWN
        for part, columns, span in self.numbers:
            values = np.ascontiguousarray(cells[:, columns])
            kernels.scale(*kernels.job(values), values, part.line, span.start, self.means, states, known)
            if isinstance(part, Reals) and len(part.heavy_places):
                heavy = span.start + part.heavy_places
                drawn = part.drawn_in(states[:, heavy])
                states[:, heavy] = np.where(known[:, heavy], drawn, states[:, heavy]) if has_missing else drawn
        for mapped, columns, span in self.mapped:
            for rows in few_at_a_time(len(cells), len(mapped.columns)):
                states[rows, span] = points = mapped.intervals(cells[rows, columns]).means()
                if has_missing:
                    known[rows, span] = is_known = points == points
                    states[rows, span] = np.where(is_known, points, self.means[span])
        if levels is not None:
            kernels.one_hot(*kernels.job(levels), levels, *self._cell_edges, self.means, states, known)
        return Batch(states, known.view(bool) if has_missing else None)

    def levels(self, cells: Numbers) -> Indices:
        """Find the level of each cell of the `discrete_columns`: -1 where it is missing, or has no unit."""
        levels = np.empty((len(cells), len(self.discrete_columns)), np.int32)
        kernels.find_levels(*kernels.job(cells), kernels.as_floats(cells), *self._lookup, levels)
        return levels

    def new_cells(self, cells: Numbers) -> Mask:
        is_new = np.zeros(cells.shape, bool)
        if self.discrete and (levels := self.levels(cells)).min() < 0:
            is_new[:, self.discrete_columns] = levels < 0
            is_new &= cells == cells
        return is_new

    def decode(self, states: Array, decode: Callable[[Any, Array], Array], wants_mean: Mask | bool = False) -> Array:
        """Each of the Categories gives its likeliest value or, if it `wants_mean`, that."""
        if len(self.spans) == len(self.others) == 1:
            return decode(self.others[0][0], states)
        cells = np.empty((len(states), self.n_columns))
        for part, columns, span in self.others:
            cells[:, columns] = decode(part, states[:, span])
        if len(self.others) < len(self.spans):
            places, values = self._groups
            places = np.column_stack([places, np.broadcast_to(wants_mean, self.n_columns)[places[:, 0]]])
            kernels.read_groups(*kernels.job(states), np.ascontiguousarray(states), places, values, cells)
        return cells

    @cached
    def discrete_columns(self) -> Indices:
        return np.concat([part.columns for part, _ in self.discrete])

    @cached
    def _lookup(self) -> tuple[Indices, Doubles]:
        arrays = [array for part, _ in self.discrete for pair in part.levels() for array in pair]
        ends = np.cumsum([0, *map(len, arrays)])
        places = np.column_stack([self.discrete_columns, ends[:-1:2], ends[1::2], ends[2::2]])
        return places, np.concat(arrays, dtype=float)

    @cached
    def _cell_edges(self) -> tuple[Array, int]:
        firsts = [span.start + place for part, span in self.discrete for place in range(len(part.columns))]
        n_pairs = sum(len(part.columns) for part, _ in self.discrete if isinstance(part, Pairs))
        return np.array([*firsts, self.discrete[-1][1].stop]), n_pairs

    @cached
    def _groups(self) -> tuple[Indices, Doubles]:
        values, places = np.zeros(self.n_units), []
        for part, span in self.spans:
            if isinstance(part, Categories):
                values[span] = part.values
                places.append((part.columns[0], span.start, span.stop))
        return np.array(places), values
