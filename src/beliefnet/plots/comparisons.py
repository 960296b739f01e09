"""The figures behind the pictures that set samples beside data."""

from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Doubles, Indices
from beliefnet.checks.cells import as_numbers, events_of, holding, rows_at
from beliefnet.checks.study import Table
from beliefnet.estimators.base import Estimator
from beliefnet.plots.models import Layered

ROWS_TO_COUNT = 20_000


def some_rows(X: Any, n_rows: int) -> Any:
    """Take evenly spaced rows, with repeats if there are too few."""
    return rows_at(X, np.arange(n_rows) * np.shape(X)[0] // n_rows)


def at_most(X: Any, n_rows: int) -> Any:
    """Take a random subset, the same each time, if there are more."""
    return Table.of(X, None, None, "row").at_most(n_rows, 0).X


def complete_rows(model: Estimator, X: Any) -> Any:
    """Take the rows without missing values or new labels; None if there are none."""
    known = model.as_rows(X).take(slice(None)).known
    if known is None:
        return X
    return rows_at(X, places) if len(places := np.flatnonzero(known.all(axis=1))) else None


def weights_by_column(model: Layered) -> Doubles:
    """Give the first layer's weights by column. One of several units has their range, which cannot cancel.

    Its sign is that of their trend if they are bins or numbers. Labels have no order, and so no sign.
    """
    matrix, columns, labels = model.weights_[0], model.unit_columns_, model.labels_
    by_column = np.zeros((model.n_features_in_, matrix.shape[1]))
    for column, units in pd.Series(columns).groupby(columns).indices.items():
        trend = 0 if column in labels else np.linspace(-1, 1, len(units)) @ matrix[units]
        by_column[column] = matrix[units[0]] if len(units) == 1 else np.copysign(np.ptp(matrix[units], axis=0), trend)
    return by_column


def nearest(model: Estimator, table: Any, X: Any) -> tuple[Indices, Doubles]:
    """For each row of a small table, the nearest row of X and its squared distance, in the model's visible units."""
    wanted, rows = model.as_rows(table).take(slice(None)).states.astype(float), model.as_rows(X)
    places, least = np.zeros(len(wanted), int), np.full(len(wanted), np.inf)
    for first in range(0, len(rows), size := 1 + 2**21 // max(rows.n_units, len(wanted))):
        block = rows.take(slice(first, first + size)).states.astype(float)
        distances = (wanted**2).sum(axis=1)[:, None] + (block**2).sum(axis=1) - 2 * wanted @ block.T
        closest = distances.min(axis=1)
        places, least = np.where(closest < least, first + distances.argmin(axis=1), places), np.minimum(least, closest)
    return places, least


def shares(model: Estimator, X: Any, drawn: Any) -> tuple[list[str], Doubles, Doubles]:
    """Events of single columns, and how often each holds in the two tables."""
    real, sampled = (as_numbers(model, at_most(table, ROWS_TO_COUNT)) for table in (X, drawn))
    if not (events := events_of(model, real, sampled)):
        raise ValueError("X has no known cell to compare the samples with.")
    return (
        [x.name for x in events],
        np.nanmean(holding(events, real), axis=0),
        np.nanmean(holding(events, sampled), axis=0),
    )
