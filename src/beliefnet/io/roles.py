"""Which of a file's columns a model learns from, and how another file's columns are matched to those."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.sheet import Sheet, position_of
from beliefnet.io.spelling import is_date, name_key
from beliefnet.tables import identifiers
from beliefnet.tables.identifiers import FEW_VALUES, VALUES_TO_STUDY, is_key_name

DATE_NAME = re.compile(r"(.*[\W_])?(date|timestamp)\.?", re.IGNORECASE)
CODE = re.compile(r"\d{8,}(\.0)?|(?=.*[^\W\d_])\S*\d\S*")  # 4857773456, ST-01-001
FEWEST_COUNTED, FEWEST_GROUPS = 20, 5
PAIRS_TO_STUDY, COLUMNS_TO_STUDY = 2_000, 50
NEAR_COPIES, FEWEST_COLUMNS = 0.8, 3  # rows with this likeness, over so many columns, show one individual


def _distinct(cells: Array) -> tuple[Any, int]:
    """Give a column's distinct values, and the number of its cells that are not missing."""
    present = cells[~pd.isna(cells)]
    return pd.unique(present), len(present)


def is_identifier(name: Any, cells: Array) -> bool:
    """Whether a file's column tells rows apart: as any table's may, or by counting them, or by dates."""
    if cells.dtype.kind == "f" and np.any(np.floor(cells) < cells):
        return False
    if cells.dtype.kind in "iu" and len(cells) >= FEWEST_COUNTED and cells[0] in (0, 1) and np.all(np.diff(cells) == 1):
        return True
    values, n_present = _distinct(cells)
    if cells.dtype == object and len(values) and all(map(is_date, values[: identifiers.VALUES_TO_STUDY])):
        return True
    if DATE_NAME.fullmatch(str(name)) and (len(values) > identifiers.MANY_VALUES or len(values) == len(cells) > 2):
        return True
    rules = identifiers.is_identifier, identifiers.names_entities, identifiers.numbers_rows
    return any(rule(name, values, n_present) for rule in rules)


def likeness(cells: Array, others: Sequence[Array]) -> float:
    """The share of other columns' variance that lies between a column's values: 1 if rows with one value are copies.

    Pairs of rows with one value are compared with random pairs, so that many values give no head start.
    """
    codes, rng = pd.factorize(cells)[0], np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    pairs = rng.permutation(np.column_stack([rows[:-1], rows[1:]])[np.diff(codes[rows]) == 0])[:PAIRS_TO_STUDY]
    random_pairs, shares = rng.integers(len(cells), size=(PAIRS_TO_STUDY, 2)), []
    for other in others[:: 1 + len(others) // COLUMNS_TO_STUDY]:
        if (total := _spread(other[random_pairs])) > 0:
            shares.append(1 - _spread(other[pairs]) / total)
    # A constant says nothing, nor does a column that is missing in every pair.
    return float(np.nanmean(shares)) * len(rows) / len(cells) if np.isfinite(shares).any() else 0.0


def _spread(pairs: Array) -> float:
    """The mean squared difference within pairs of cells. Labels that differ are 1 apart."""
    left, right = pairs[~pd.isna(pairs).any(axis=1)].T
    with np.errstate(all="ignore"):
        squares = left != right if pairs.dtype == object else (left.astype(float) - right) ** 2
        return float(squares.sum() / np.float64(len(squares)))


def unnamed_identifier(names: Mapping[int, Any], columns: Mapping[int, Array], free: Collection[int]) -> int | None:
    """Find a column of codes among the `free` ones whose rows are near copies in the other `columns`."""
    found = {}
    for column in free if len(columns) > FEWEST_COLUMNS else ():
        cells = columns[column]
        first = next((cell for cell in cells[:VALUES_TO_STUDY] if not pd.isna(cell)), "")
        if is_key_name(names[column]) or CODE.fullmatch(str(first)):
            values, _ = _distinct(cells)
            are_codes = is_key_name(names[column]) or all(CODE.fullmatch(str(x)) for x in values[:VALUES_TO_STUDY])
            if are_codes and len(values) > FEW_VALUES:
                found[column] = likeness(cells, [other for j, other in columns.items() if j != column])
    return max((j for j in found if found[j] >= NEAR_COPIES), key=found.__getitem__, default=None)


def grouping_column(names: Mapping[int, Any], columns: Mapping[int, Array], others: Sequence[Array]) -> int | None:
    """Pick the identifier whose rows are most alike in `others`, or one that keeps its groups whole."""
    ranks, alike = {}, {}
    for column, cells in columns.items():
        values, n_present = _distinct(cells)
        if FEWEST_GROUPS <= (n_groups := len(values) + len(cells) - n_present) < len(cells):
            ranks[column] = 2 * n_present < len(cells), not identifiers.names_people(names[column], values), n_groups
            alike[column] = round(max(likeness(cells, others), 0), 1)  # the rest is noise
    if not ranks:
        return None
    best = min(ranks, key=lambda column: (-alike[column], ranks[column]))
    # Visits are more alike than a patient's rows, but new rows come from new patients.
    splits = {j: pd.Series(columns[j]).groupby(columns[best]).nunique().max() > 1 for j in ranks}
    return min(
        (j for j in ranks if j == best or (ranks[j][0] <= ranks[best][0] and not splits[j])), key=ranks.__getitem__
    )


def names_entities(name: Any, cells: Array) -> bool:
    return identifiers.names_entities(name, *_distinct(cells))


@dataclass
class Roles:
    """The columns of the file that a model was trained on. A saved model keeps them."""

    names: list[Any] | None
    width: int
    inputs: list[int]
    targets: list[int] = field(default_factory=list)
    decimal: str | None = None
    units: dict[int, str] = field(default_factory=dict)  # that stood beside the numbers
    missing: list[str] = field(default_factory=list)  # the user's own words for a missing value
    truths: dict[int, str] = field(default_factory=dict)  # a cell of each column that was written as true and false

    @classmethod
    def of(cls, model: Any) -> Self:
        """Give the roles that a model has saved. One from Python knows only the columns that it models."""
        if "roles" in model.notes_:
            return cls(**model.notes_["roles"])
        return cls(model.columns_, model.n_features_in_, list(range(model.n_features_in_)))

    def name(self, column: int) -> Any:
        return self.names[column] if self.names else column

    def input_number(self, key: Any) -> int:
        """Give a column's position among the model's inputs."""
        if (column := position_of(key, self.names, self.width)) not in self.inputs:
            raise ValueError(f"The model leaves out column {self.name(column)!r}.")
        return self.inputs.index(column)

    def find(self, sheet: Sheet) -> dict[int, int]:
        """Find the positions of the inputs in another file, and of any targets that it has."""
        names = list(map(str, self.names or ()))
        if not (sheet.names and names and (names == self.names or set(names) <= set(sheet.names))):
            return self._by_position(sheet)
        exact = {name: place for place, name in enumerate(sheet.names)}
        keys = pd.Series(range(sheet.width), list(map(name_key, sheet.names)))
        loose = (
            keys[~keys.index.duplicated(keep=False)]
            .drop(map(name_key, exact.keys() & names), errors="ignore")
            .to_dict()
        )
        places = {j: exact.get(names[j], loose.get(name_key(names[j]))) for j in (*self.inputs, *self.targets)}
        if missing := [self.name(column) for column in self.inputs if places[column] is None]:
            raise ValueError(f"{sheet.title} lacks {len(missing)} of the model's columns, such as {missing[0]!r}.")
        return {column: place for column, place in places.items() if place is not None}

    def forms(self) -> list[Sequence[int]]:
        """List the columns that a later file may have: it may lack the targets, or those left out, or both."""
        without_targets = [column for column in range(self.width) if column not in self.targets]
        return [range(self.width), without_targets, self.inputs, sorted([*self.inputs, *self.targets])]

    def _by_position(self, sheet: Sheet) -> dict[int, int]:
        fitting = {tuple(form) for form in self.forms() if len(form) == sheet.width}
        if len(fitting) > 1:
            raise ValueError(
                f"{sheet.title} has no header to tell whether it lacks the target or a column that was left out. "
                f"Give it all {self.width} columns of the training file, or the model's {len(self.inputs)} alone."
            )
        if not fitting:
            also = f", of the {self.width} in its training file" * (self.width != len(self.inputs))
            raise ValueError(f"{sheet.title} has {sheet.width} columns, but the model has {len(self.inputs)}{also}.")
        wanted = {*self.inputs, *self.targets}
        return {column: place for place, column in enumerate(fitting.pop()) if column in wanted}
