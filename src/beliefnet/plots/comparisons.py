"""The figures behind the pictures that set samples beside data."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from beliefnet.arrays import Doubles, Indices
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.plots.models import Layered
from beliefnet.tables.intake import as_array, library_of

ROWS_TO_COUNT, CELLS_TO_COUNT, MOST_LABELS = 20_000, 2**24, 12


def rows_at(X: Any, places: Indices) -> Any:
    if library_of(X) == "pandas":
        return X.iloc[places]
    return X.tocsr()[places] if sparse.issparse(X) else as_array(X)[places]


def some_rows(X: Any, n_rows: int) -> Any:
    """Take evenly spaced rows, with repeats if there are too few."""
    return rows_at(X, np.arange(n_rows) * np.shape(X)[0] // n_rows)


def at_most(X: Any, n_rows: int) -> Any:
    n_there, n_columns = np.shape(X)
    return some_rows(X, min(n_there, n_rows, 1 + CELLS_TO_COUNT // n_columns))


def as_numbers(model: Estimator, table: Any) -> Doubles:
    """Read a table's cells, with labels by their number and NaN for missing values."""
    return np.asarray(model.as_rows(table).source.take(slice(None)), float)


def complete_rows(model: Estimator, X: Any) -> Any:
    """Take the rows without missing values or new labels; None if there are none."""
    known = model.as_rows(X).take(slice(None)).known
    if known is None:
        return X
    return rows_at(X, places) if len(places := np.flatnonzero(known.all(axis=1))) else None


def complete_samples(model: Any, n_rows: int, random_state: Any = 0) -> Any:
    return model.sample(
        n_rows, random_state=random_state, **({"gaps": False} if isinstance(model, GenerativeModel) else {})
    )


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
    tables = [as_numbers(model, at_most(table, ROWS_TO_COUNT)) for table in (X, drawn)]
    labels, titles, events = model.labels_, model.columns_, []
    for column, kind in enumerate(model.visible_):
        name = titles[column] if titles else f"column {column}"
        both = [cells[~np.isnan(cells[:, column]), column] for cells in tables]
        if not len(real := both[0]):
            continue
        values, counts = np.unique(real[real >= 0] if column in labels else real, return_counts=True)
        if kind == "bernoulli" and column not in labels and (len(values) > 2 or values[-1] == 0):
            events.append((f"{name} is on", *((cells if len(values) > 2 else cells > 0).mean() for cells in both)))
        elif kind in ("bernoulli", "categorical"):
            for value in values[-1:] if kind == "bernoulli" else np.sort(values[np.argsort(-counts)[:MOST_LABELS]]):
                shown = labels[column][int(value)] if column in labels else f"{value:g}"
                events.append((f"{name} = {shown}", *(np.mean(cells == value) for cells in both)))
        else:
            limits = np.unique(np.quantile(real, [0.25, 0.5, 0.75]))
            events += [(f"{name} ≤ {limit:.4g}", *(np.mean(cells <= limit) for cells in both)) for limit in limits]
    if not events:
        raise ValueError("X has no known cell to compare the samples with.")
    names, real_shares, sampled_shares = zip(*events, strict=True)
    return list(names), np.array(real_shares), np.array(sampled_shares)
