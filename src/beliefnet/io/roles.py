"""Which of a file's columns a model learns from, and how another file's columns are matched to those."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.sheet import Sheet, position_of
from beliefnet.io.spelling import is_date, name_key
from beliefnet.tables import identifiers

DATE_NAME = re.compile(r"(.*[\W_])?(date|timestamp)\.?", re.IGNORECASE)
FEWEST_COUNTED, FEWEST_GROUPS = 20, 5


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
    return identifiers.is_identifier(name, values, n_present)


def grouping_column(sheet: Sheet, columns: Mapping[int, Array]) -> int | None:
    """Pick the column whose repeats tie rows together: people first, and then the largest groups."""
    ranked = []
    for column, cells in columns.items():
        name, (values, n_present) = sheet.name(column), _distinct(cells)
        n_groups = len(values) + len(cells) - n_present
        if FEWEST_GROUPS <= n_groups < len(cells) and identifiers.names_entities(name, values, n_present):
            ranked.append((2 * n_present < len(cells), not identifiers.names_people(name, values), n_groups, column))
    return min(ranked)[-1] if ranked else None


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
