"""A whole table's columns as the units of a visible layer, and back."""

import math
from dataclasses import dataclass, field, fields, replace
from types import UnionType
from typing import Any, Self

import numpy as np
from scipy.special import entr

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask, Numbers
from beliefnet.caching import cached
from beliefnet.models.batch import Batch
from beliefnet.models.units.layout import Layout
from beliefnet.tables.bins import Bins
from beliefnet.tables.intervals import Intervals
from beliefnet.tables.kinds import Categories, Pairs, Probabilities, Reals
from beliefnet.tables.labels import warn_of_unseen
from beliefnet.tables.quantiles import Quantiles
from beliefnet.tables.source import CELLS_AT_ONCE, Form, Source, is_time
from beliefnet.tables.translation import Part, Translation

FINEST_SCORE = 1e-3  # the least spread of a normal score, which float32 can still resolve
FINEST_SPREAD = 0.1  # that of a column that is only standardised, whose ties would otherwise draw it to zero
FINEST_STEPS = 0.6  # the same in steps of a whole column, whose densities then add up to 1 within 0.2%
ROWS_TO_COVER = 500
_ORDER = {Probabilities: 0, Pairs: 1, Categories: 2, Bins: 2, Reals: 3, Quantiles: 4}  # of their units
# Files hold these names and those of the fields, and checkpoints a checksum of them in order. A test pins them all.
_STORED_PARTS = {
    "Probabilities": Probabilities,
    "Pairs": Pairs,
    "Categories": Categories,
    "Bins": Bins,
    "Reals": Reals,
    "Quantiles": Quantiles,
}
_STORED_FIELDS = {"has_missing": "has_gaps"}


def _as_tree(value: "Encoding | Form | Part") -> dict[str, Any]:
    return {_STORED_FIELDS.get(name, name): getattr(value, name) for name in value.__match_args__}


def _is_sound(part: Part) -> bool:
    if isinstance(part, Quantiles):
        return part.is_sound()
    arrays = [getattr(part, x.name) for x in fields(part) if x.type not in (bool, float)]
    if isinstance(part, Bins):
        are_flat = all(array.ndim == 1 for array in arrays)
        return are_flat and len(part.columns) == 1 and len(part.edges) - 1 == len(part.centres) == len(part.spreads) > 0
    if isinstance(part, Categories):
        return len(part.columns) == 1 and part.values.ndim == 1
    return getattr(part, "top", 1) > 0 and all(array.shape == part.columns.shape for array in arrays)


@dataclass
class Encoding:
    """The parts are in the order of the units: bits, groups, Gaussians. Each cell of a row is one column's."""

    form: Form
    parts: list[Part]
    n_rows: int  # that it was chosen from
    means: Floats  # of each unit in those rows
    has_fractions: bool = False  # among its Probabilities
    has_missing: bool = False
    empty_columns: list[int] = field(default_factory=list)  # which had no value to learn from, and so stay empty
    extrapolates: bool = False  # a bit takes any number, as the input of a predictor can
    ordered_columns: list[int] = field(default_factory=list)  # few numbers, with a unit each: another takes the nearest

    @classmethod
    def of_bits(cls, means: Array) -> Self:
        return cls(Form("numpy", ["uint8"]), [Probabilities(np.arange(len(means)))], 0, means.astype(np.float32))

    def tree(self) -> dict[str, Any]:
        names = {part: name for name, part in _STORED_PARTS.items()}
        parts = [{"type": names[type(part)], **_as_tree(part)} for part in self.parts]
        return _as_tree(self) | {"form": _as_tree(self.form), "parts": parts}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        parts = [_STORED_PARTS[x["type"]](**{k: v for k, v in x.items() if k != "type"}) for x in tree["parts"]]
        names, tree = {v: k for k, v in _STORED_FIELDS.items()}, tree | {"form": Form(**tree["form"]), "parts": parts}
        encoding = cls(**{names.get(name, name): value for name, value in tree.items()})
        encoding._check()
        return encoding

    def _check(self) -> None:
        """Refuse sizes that disagree: a file may say anything, and kernels trust them."""
        order = [_ORDER[type(part)] for part in self.parts]
        columns, form = self.cell_columns, self.form
        is_sound = order == sorted(order) and columns.dtype.kind == "i" and columns.ndim == 1 and columns.min() == 0
        is_sound = is_sound and len(np.unique(columns)) == self.n_columns and all(self.layout.group_sizes)
        is_sound = is_sound and self.means.shape in ((1,), (self.layout.n_units,)) and self.means.dtype == np.float32
        is_sound = is_sound and len(form.types) in (1, self.n_columns) and len(form.names or ()) <= self.n_columns
        is_sound = is_sound and all(map(_is_sound, self.parts)) and len(self._parts_of(Quantiles)) <= 1
        is_sound = is_sound and set(self.ordered_columns) <= set(self.levels) and set(map(type, form.types)) == {str}
        if not (is_sound and {*form.labels, *self.empty_columns} <= set(range(self.n_columns))):
            raise ValueError("its columns do not fit its units")

    @cached
    def layout(self) -> Layout:
        spreads = [np.maximum(FINEST_SPREAD, part.whole * FINEST_STEPS / part.spread) for part in self._parts_of(Reals)]
        spreads += [np.full(len(part.columns), FINEST_SCORE) for part in self._parts_of(Quantiles)]
        return Layout(
            sum(len(part.columns) for part in self._parts_of(Probabilities | Pairs)),
            tuple(part.size for part in self._parts_of(Categories | Bins)),
            tuple(np.concat([[], *spreads]).tolist()),
        )

    @cached
    def cell_columns(self) -> Indices:
        return np.concat([part.columns for part in self.parts])

    @cached
    def unit_columns(self) -> Indices:
        return np.repeat(self.cell_columns, self.layout.cell_sizes)

    @cached
    def n_columns(self) -> int:
        return int(self.cell_columns.max()) + 1

    @cached
    def is_plain(self) -> bool:
        """Whether the units are the columns themselves."""
        first = self.parts[0]
        return len(self.parts) == 1 and isinstance(first, Probabilities) and first.top == 1

    @cached
    def only_type(self) -> str | None:
        """The name of the columns' dtype, if all are numbers of the same one."""
        types = self.form.types
        return types[0] if len(set(types)) == 1 and not (self.form.labels or is_time(types[0])) else None

    @cached
    def quantiles(self) -> Quantiles | None:
        """The part whose cells are intervals of the last units."""
        return next(iter(self._parts_of(Quantiles)), None)

    @cached
    def levels(self) -> dict[int, Array]:
        """The sorted values of each column that has a unit, or a state of a bit, for each."""
        parts = self._parts_of(Pairs | Categories)
        return {j: values for x in parts for j, (values, _) in zip(x.columns.tolist(), x.levels(), strict=True)}

    def kinds(self) -> list[str]:
        kinds = {column: part.kind for part in self.parts for column in part.columns.tolist()}
        return [kinds[column] for column in range(self.n_columns)]

    def entropy(self) -> float:
        """The entropy of a row in nats, if the columns were independent."""
        layout, means = self.layout, self.means.astype(np.float64)
        discrete = entr(means[: layout.n_discrete_units]).sum() + entr(1 - means[: layout.n_bits]).sum()
        return float(discrete + len(layout.finest_spreads) * math.log(math.tau * math.e) / 2)

    def encode(self, cells: Numbers) -> Batch:
        """An interval gives its mean."""
        batch = self._translation.encode(cells)
        if self.ordered_columns and batch.known is not None and (nearest := self._nearest(cells)) is not cells:
            batch = self._translation.encode(nearest)
        for part, span in self._translation.discrete if self.extrapolates and batch.known is not None else ():
            if isinstance(part, Pairs) and batch.known is not None:
                is_number = self._is_numeric[part.columns] & ~np.isnan(values := cells[:, part.columns])
                np.copyto(batch.states[:, span], part.along(values), where=is_number)
                batch.known[:, span] |= is_number
                return Batch(batch.states) if batch.known.all() else batch
        return batch

    def intervals(self, cells: Numbers) -> Intervals:
        assert self.quantiles
        return self.quantiles.intervals(cells[:, self._translation.mapped[0][1]])

    def new_cells(self, cells: Numbers) -> Mask:
        """Whether each cell holds a value that has no unit, and is read as missing."""
        is_new = self._translation.new_cells(cells)
        is_new[:, self.ordered_columns] = False
        for part in self._parts_of(Pairs) if self.extrapolates else ():
            is_new[:, part.columns] &= ~self._is_numeric[part.columns]
        return is_new

    def unseen_cells(self, cells: Numbers) -> Mask:
        """The same, with the numbers that are read as the nearest."""
        return self._translation.new_cells(cells)

    def warn_of_new_numbers(self, source: Source, *, in_training: bool = False) -> None:
        """Warn of unseen values in columns of numbers that serve as labels. Text is checked as it is read.

        `in_training`, also of those that are read as the nearest, since the model will never learn them.
        """
        if not self._has_codes:
            return
        found: dict[int, list[Array]] = {}
        is_checked = self._is_coded.copy()
        is_checked[self.ordered_columns] = in_training
        new_cells = self._translation.new_cells if in_training and not self.extrapolates else self.new_cells
        for _, block in source.blocks() if is_checked.any() else ():
            for column in np.flatnonzero((is_new := new_cells(block)).any(axis=0) & is_checked).tolist():
                found.setdefault(column, []).append(block[is_new[:, column], column])
        for column, blocks in found.items():
            values, fate = np.concat(blocks), "the nearest number" if column in self.ordered_columns else "missing"
            warn_of_unseen(self.form.title(column), np.unique(values).tolist(), len(values), len(source), fate=fate)

    def emptied(self, cells: Numbers) -> Array:
        """Blank the columns in which training saw no value."""
        if not self.empty_columns:
            return cells
        return np.where(np.isin(np.arange(self.n_columns), self.empty_columns), np.nan, cells)

    def log_density(self, cells: Numbers) -> Doubles:
        """For each cell, what to add to the log-probability of its units to get that of its value.

        A value that has no unit is read as missing, and costs as much as an event that `n_rows` rows never showed.
        A number that is read as the nearest costs twice that, and more the further it is from there.
        """
        terms = np.where(self.new_cells(cells), unseen := -math.log(self.n_rows + 1), 0)
        if (nearest := self._nearest(cells)) is not cells:
            terms += np.where((distances := abs(cells - nearest)) > 0, 2 * (unseen - np.log1p(distances)), 0)
        for part, columns, _ in self._translation.others:
            if isinstance(part, Bins | Reals | Quantiles):
                terms[:, columns] = np.where(np.isnan(values := cells[:, columns]), 0, part.log_density(values))
        return terms

    def row_log_density(self, cells: Numbers, has_missing: bool) -> Array:
        if (
            isinstance(part := self.parts[0], Reals) and len(self.parts) == 1 and not has_missing
        ):  # as a rule, all alike
            return part.log_density(cells).sum(axis=-1)
        return self.log_density(cells).sum(axis=1)

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        return self.within_types(self._translation.decode(states, lambda part, units: part.draw(units, rng)))

    def guess(self, means: Array, scatter: Array | None = None) -> Array:
        """Turn the units' means into cells: the likeliest label, or the mean of a quantity.

        The mean of a mapped column also depends on the `scatter` of its unit, of shape (n_rows, n_draws, n_mapped).
        """

        def guessed(part: Any, units: Array) -> Array:
            if part is self.quantiles and scatter is not None:
                return self._tamed.mean(units[:, None] + scatter)
            return part.guess(units, self.has_fractions)

        return self.within_types(self._translation.decode(means, guessed))

    def within_types(self, cells: Array) -> Array:
        """A tail goes on for ever, but a byte ends at 255."""
        return cells if self._limits is None else np.clip(cells, *self._limits, out=cells)

    def expect(self, means: Array) -> Array:
        """The mean of each numeric column, and the likeliest label of the others."""

        def expected(part: Any, units: Array) -> Array:
            if not (self.form.labels and isinstance(part, Pairs)):
                return part.expect(units)
            return np.where(self._is_numeric[part.columns], part.expect(units), part.guess(units, False))

        return self._translation.decode(means, expected, self._is_numeric)

    def table(self, cells: Numbers, *, keep_types: bool = True) -> Any:
        """Put cells into the form of the training table."""
        if self.form.library == "numpy" and self.only_type:
            keep_types = keep_types and not (
                self.has_missing and "float" not in self.only_type and np.isnan(cells).any()
            )
            return cells.astype(self.only_type, copy=False) if keep_types else cells
        from beliefnet.tables.text import as_table

        return as_table(cells, self.form, keep_types=keep_types)

    def widened(self, source: Source) -> Self:
        """Take in more training rows. Only the ranges that results stay within, and the empty columns, can change."""
        if self.is_plain and not self.empty_columns:
            return self
        source.check_finite()
        self._check_covers(source)
        self.warn_of_new_numbers(source, in_training=True)
        parts, empty = list(self.parts), self.empty_columns
        last = len(parts) - 1 - bool(self.quantiles)
        for _, block in source.blocks() if empty or isinstance(parts[last], Reals) else ():
            empty = [column for column in empty if np.isnan(block[:, column]).all()]
            if isinstance(reals := parts[last], Reals):
                values = block[:, reals.columns]
                low, high = np.fmin(reals.low, np.fmin.reduce(values)), np.fmax(reals.high, np.fmax.reduce(values))
                parts[last] = replace(reals, low=low, high=high)
        return replace(self, parts=parts, empty_columns=empty)

    def _check_covers(self, source: Source) -> None:
        """Where most of a column has no unit, training would only seem to go on."""
        cells = source.spaced(max(1, min(ROWS_TO_COVER, CELLS_AT_ONCE // self.layout.n_units)))
        is_present, counts = (
            cells == cells,
            (self.new_cells(cells) | (abs(self._nearest(cells) - cells) > 0)).sum(axis=0),
        )
        if counts.sum() > max(is_present.sum() / 2, 1) or np.any(counts > np.maximum(is_present.sum(axis=0) / 2, 10)):
            raise ValueError(
                f"{self.form.title(int(counts.argmax()))} mostly holds values that the first rows lacked, and those "
                'fixed its units. Start with rows that show its values, or declare it "quantile" in visible.'
            )

    def _nearest(self, cells: Numbers) -> Numbers:
        """The cells with each new number of the `ordered_columns` at its nearest level; themselves if none is new."""
        if not self.ordered_columns:
            return cells
        is_new = self._translation.new_cells(cells)[:, self.ordered_columns]
        nearest = cells.astype(float) if is_new.any() else cells
        for place in np.flatnonzero(is_new.any(axis=0)).tolist():
            values, rows = self.levels[column := self.ordered_columns[place]], is_new[:, place]
            nearest[rows, column] = values[np.searchsorted((values[1:] + values[:-1]) / 2, cells[rows, column])]
        return nearest

    @cached
    def _tamed(self) -> Quantiles:
        assert self.quantiles
        return self.quantiles.tamed(self.n_rows)

    @cached
    def _limits(self) -> Doubles | None:
        types = self.form.types
        if not (self.quantiles and any(name.startswith(("int", "uint")) for name in types)):
            return None
        ranges = {name: np.iinfo(name) for name in set(types) if name.startswith(("int", "uint"))}
        ends = {name: (x.min, x.max - (x.max >> 53)) for name, x in ranges.items()}  # as floats, they must not round up
        limits = np.array([ends.get(name, (-np.inf, np.inf)) for name in types], float).T
        return np.where(self._is_numeric, limits, [[-np.inf], [np.inf]])

    def _parts_of(self, classes: type | UnionType) -> list[Any]:
        return [part for part in self.parts if isinstance(part, classes)]

    @cached
    def _translation(self) -> Translation:
        return Translation(self.parts, self.means, self.n_columns)

    @cached
    def _is_numeric(self) -> Mask:
        is_numeric = np.ones(self.n_columns, bool)
        is_numeric[list(self.form.labels)] = False
        return is_numeric

    @cached
    def _has_codes(self) -> bool:
        return bool(self.ordered_columns or self._is_coded.any())

    @cached
    def _is_coded(self) -> Mask:
        """Whether each column holds several numbers that are read as labels."""
        is_coded = np.zeros(self.n_columns, bool)
        for part in self._parts_of(Pairs | Categories):
            is_coded[part.columns] = isinstance(part, Categories) or (part.on > part.off) & (part.on % 1 == 0)
        return is_coded & self._is_numeric
