"""Which of a file's columns a model learns from, and how another file's columns are matched to those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from beliefnet.io.dates import iso_spelling
from beliefnet.io.sheet import Sheet
from beliefnet.tables.calendars import DAY, MONTH_ENDS, MONTH_STARTS
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.source import is_time, name_key, position_of
from beliefnet.wording import plural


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
    times: dict[int, str] = field(default_factory=dict)  # the spelling of each column of dates or durations

    @classmethod
    def of(cls, model: Any) -> Self:
        """Give the roles that a model has saved. One from Python knows only the columns that it models."""
        if "roles" in model.notes_:
            return cls(**model.notes_["roles"])
        columns, form = list(range(model.n_features_in_)), model.encoding_.form
        times = {j: iso_spelling(form.type(j), _step(model.encoding_, j)) for j in columns if is_time(form.type(j))}
        return cls(model.columns_, len(columns), columns, times=times)

    def name(self, column: int) -> Any:
        return self.names[column] if self.names else column

    def position(self, key: Any) -> int:
        return position_of(key, self.names, self.width, loosely=True)

    def input_number(self, key: Any) -> int:
        """Give a column's position among the model's inputs."""
        if (column := self.position(key)) not in self.inputs:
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
        places = list(range(sheet.width))
        if sheet.width not in map(len, self.forms()):  # such as the names of sequences, for a model that had none
            places = [place for place in places if place not in sheet.identifiers]
        fitting = {tuple(form) for form in self.forms() if len(form) == len(places)}
        if len(fitting) > 1:
            raise ValueError(
                f"{sheet.title} has no header to tell whether it lacks the target or a column that was left out. "
                f"Give it all {self.width} columns of the training file, or the model's {len(self.inputs)} alone."
            )
        if not fitting:
            also = f", of the {self.width} in its training file" * (self.width != len(self.inputs))
            raise ValueError(
                f"{sheet.title} has {plural(sheet.width, 'column')}, but the model has {len(self.inputs)}{also}."
            )
        wanted = {*self.inputs, *self.targets}
        return {column: place for place, column in zip(places, fitting.pop(), strict=True) if column in wanted}


def _step(encoding: Encoding, column: int) -> float:
    """A number of seconds of which all the times in a column are multiples; 0 if none is known."""
    if (levels := encoding.levels.get(column)) is None:
        if (mapped := encoding.quantiles) is None or column not in mapped.columns:
            return 0
        place = mapped.columns.tolist().index(column)
        if mapped.calendars[place] in (MONTH_STARTS, MONTH_ENDS):
            return DAY
        levels = np.array([mapped.origins[place], mapped.steps[place] or 0.5])
    return next((step for step in (DAY, 1) if not np.any(levels % step)), 0)
