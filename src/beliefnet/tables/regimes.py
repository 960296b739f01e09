"""Find the far-apart clusters of rows in a table's numbers, such as a machine's operating states.

Normal scores would join such clusters edge to edge, and each one's Gaussian would spill into the next.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import squareform

from beliefnet.arrays import Array, Doubles, Indices

MOST_REGIMES, FEWEST_ROWS = 12, 8
ROWS_FOR_THE_TREE, ROWS_TO_MEASURE, N_QUANTILES = 500, 4_000, 32
APART, STRAY = 5.0, 6.0  # in spreads. The halves of a uniform column are 3.5 apart
LEAST_SPREAD = 0.5  # in steps between quantiles, or else each of a few whole numbers would be a regime
EXPLAINED = 0.5  # of a column's variance, if its map is to follow the regimes


class Regimes(NamedTuple):
    """In one column, by rising mean."""

    means: Doubles
    spreads: Doubles
    shares: Doubles


def some_rows(cells: Array) -> Doubles:
    """A copy of as many as `find_regimes` needs."""
    return _spaced(cells, ROWS_TO_MEASURE).astype(float)


def find_regimes(cells: Doubles) -> list[Regimes | None]:
    """For each column, if they explain it."""
    none, n_known = [None] * cells.shape[1], np.isfinite(cells).sum(axis=1)
    cells = cells[2 * n_known > n_known.max()]  # a row with few cells would lie near every cluster
    if len(cells) < 2 * FEWEST_ROWS:
        return [*none]
    some = _spaced(cells, ROWS_FOR_THE_TREE)
    origins, scales = _local_scales(some)
    if (labels := _clusters(_spaced(scaled := (cells - origins) / scales, ROWS_FOR_THE_TREE))) is None:
        return [*none]
    means, spreads, shares = _measured(scaled, _spaced(scaled, ROWS_FOR_THE_TREE), labels)
    between = shares @ (means - shares @ means) ** 2
    is_explained = between > EXPLAINED * (between + shares @ spreads**2)
    columns = zip((origins + scales * means).T, (scales * spreads).T, np.argsort(means.T), is_explained, strict=True)
    return [Regimes(mean[order], spread[order], shares[order]) if ok else None for mean, spread, order, ok in columns]


def _spaced(rows: Array, most: int) -> Array:
    """By the golden ratio, which follows no period of the rows."""
    return rows if len(rows) <= most else rows[(np.arange(most) * 0.6180339887 % 1 * len(rows)).astype(int)]


def _local_scales(cells: Doubles) -> tuple[Doubles, Doubles]:
    """Each column's median, and the usual step between its quantiles, beside which tight clusters stand out."""
    ordered, counts = np.sort(cells, axis=0), np.isfinite(cells).sum(axis=0)
    places = np.outer(np.linspace(0.02, 0.98, N_QUANTILES + 1), counts).astype(int)
    quantiles = np.nan_to_num(np.take_along_axis(ordered, places, axis=0))
    steps = np.sort(np.diff(quantiles, axis=0), axis=0)
    usual = np.take_along_axis(steps, N_QUANTILES - 1 - np.count_nonzero(steps, axis=0)[None] // 2, axis=0)[0]
    return quantiles[N_QUANTILES // 2], np.where(usual > 0, usual, np.maximum(abs(ordered[0]), 1))


def _clusters(rows: Doubles) -> Indices | None:
    """The finest cut of Ward's tree whose clusters all lie apart. Rows in tiny ones get the label -1."""
    known, ordered = np.isfinite(rows), np.sort(rows, axis=0)
    ends = np.take_along_axis(ordered, np.outer([0.01, 0.99], known.sum(axis=0)).astype(int), axis=0)
    rows, known = np.nan_to_num(np.clip(rows, *ends)), known * 1.0
    squares = rows**2 @ known.T
    distances = (squares + squares.T - 2 * rows @ rows.T).clip(0) / (known @ known.T).clip(1)
    tree = ward(np.sqrt(squareform(distances, checks=False)))
    for n_clusters in range(MOST_REGIMES, 1, -1):
        labels = fcluster(tree, n_clusters, "maxclust")
        members = labels == np.flatnonzero(np.bincount(labels) >= FEWEST_ROWS)[:, None]
        if len(members) > 1 and _lie_apart(rows, known, members * 1.0):
            return np.where(members.any(axis=0), members.argmax(axis=0), -1)
    return None


def _lie_apart(rows: Doubles, known: Doubles, members: Doubles) -> bool:
    """Each pair of clusters, along the line between their means."""
    means = members @ rows / (members @ known).clip(1)
    along = (rows - members.T @ means) * known @ means.T
    along -= np.sum(along * members.T, axis=1, keepdims=True)
    squares = np.sum((means[:, None] - means) ** 2, axis=2)
    variances = members @ along**2 / members.sum(axis=1, keepdims=True) / (squares + 1e-30)
    spreads = np.sqrt(variances + LEAST_SPREAD**2)
    return bool(np.all(squareform(np.sqrt(squares) - APART * (spreads + spreads.T) / 2, checks=False) > 0))


def _measured(rows: Doubles, labelled: Doubles, labels: Indices) -> tuple[Doubles, Doubles, Doubles]:
    """The means, spreads and shares of the clusters, once all the rows have joined the nearest. Strays do not count."""
    clusters = [np.ma.masked_invalid(labelled[labels == label]) for label in range(labels.max() + 1)]
    centres = np.array([np.ma.median(cluster, axis=0).filled(0) for cluster in clusters])
    nearest = np.argmin([np.nansum(abs(rows - centre), axis=1) for centre in centres], axis=0)
    kept = []
    for label in np.unique(nearest):
        cluster = np.ma.masked_invalid(rows[nearest == label])
        offsets = abs(cluster - centres[label])
        usual = 1.48 * np.ma.median(offsets, axis=0)  # the spread, for a Gaussian
        kept.append(np.ma.masked_where(offsets > STRAY * usual, cluster))
    means, spreads = (np.array([getattr(each, name)(axis=0).filled(0) for each in kept]) for name in ("mean", "std"))
    return means, spreads, np.array([len(each) for each in kept]) / len(rows)
