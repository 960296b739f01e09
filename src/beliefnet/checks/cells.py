"""Any kind of table as a matrix of cells, and the events by which two such tables are compared."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from beliefnet.arrays import Doubles, Indices
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.tables.intake import as_array, library_of
from beliefnet.tables.source import Form, is_time

MOST_LABELS = 12


def rows_at(X: Any, places: Indices) -> Any:
    if library_of(X) == "pandas":
        return X.iloc[places]
    return X.tocsr()[places] if sparse.issparse(X) else as_array(X)[places]


def as_numbers(model: Estimator, table: Any) -> Doubles:
    """Read a table's cells, with labels by their number and NaN for missing values."""
    return np.asarray(model.as_rows(table).source.take(slice(None)), float)


def complete_samples(model: Any, n_rows: int, random_state: Any = 0) -> Any:
    return model.sample(
        n_rows, random_state=random_state, **({"gaps": False} if isinstance(model, GenerativeModel) else {})
    )


def column_name(form: Form, column: int) -> str:
    name = form.names[column] if form.names else column
    return name if isinstance(name, str) else f"column {name}"


def in_words(form: Form, column: int, cell: float) -> str:
    if np.isnan(cell):
        return "missing"
    if column in form.labels:
        return str(form.labels[column][int(cell)]) if cell >= 0 else "a new label"
    if is_time(kind := form.type(column)):
        time = np.datetime64(int(cell), "s") if kind.startswith("date") else pd.Timedelta(seconds=cell)
        return str(time).replace("T", " ").removesuffix(" 00:00:00")
    return f"{cell:.0f}" if cell % 1 == 0 and abs(cell) < 1e15 else f"{cell:.6g}"


class Event(NamedTuple):
    """That a column's cell has a value, or is at most that. Without a value, that it is on."""

    name: str
    column: int
    value: float | None = None
    is_limit: bool = False

    def holds(self, table: Doubles) -> Doubles:
        """1 or 0 for each row, or NaN where the cell is missing. A grey pixel is partly on."""
        cells = table[:, self.column]
        if self.value is None:
            return cells
        return np.where(np.isnan(cells), np.nan, cells <= self.value if self.is_limit else cells == self.value)


def events_of(model: Estimator, real: Doubles, sampled: Doubles) -> list[Event]:
    """For each column that is known in both tables: its commonest labels, or its quartiles in the real one."""
    form, events = model.encoding_.form, []
    for column, kind in enumerate(model.visible_):
        name, cells = column_name(form, column), real[~np.isnan(real[:, column]), column]
        if not len(cells) or np.isnan(sampled[:, column]).all():
            continue
        values, counts = np.unique(cells, return_counts=True)
        if kind == "bernoulli" and column not in form.labels and values[0] >= 0 and values[-1] <= 1:
            events.append(Event(f"{name} is on", column))
        elif kind in ("bernoulli", "categorical"):
            for value in values[-1:] if kind == "bernoulli" else np.sort(values[np.argsort(-counts)[:MOST_LABELS]]):
                events.append(Event(f"{name} = {in_words(form, column, value)}", column, value))
        else:
            for limit in np.unique(np.quantile(cells, [0.25, 0.5, 0.75], method="lower")):
                events.append(Event(f"{name} ≤ {in_words(form, column, limit)}", column, limit, is_limit=True))
    return events


def holding(events: list[Event], table: Doubles) -> Doubles:
    """With shape (n_rows, n_events)."""
    return np.array([event.holds(table) for event in events]).T
