"""Rows that equal others, or nearly do."""

from collections import Counter

import numpy as np
from sklearn.neighbors import NearestNeighbors

from beliefnet.arrays import Doubles, Floats, Mask

MOST_LABELS = 64  # of a column; rarer ones share a coordinate


def have_twins(cells: Doubles, others: Doubles, least: int = 1) -> Mask:
    """Whether each row equals at least that many of the others."""
    counts = Counter(_keys(others))
    return np.array([counts[key] >= least for key in _keys(cells)])


def _keys(cells: Doubles) -> list[int]:
    return [hash(row.tobytes()) for row in np.where(np.isnan(cells), np.inf, cells + 0)]


def as_points(tables: list[Doubles], label_columns: list[int]) -> list[Floats]:
    """Coordinates in which any column's values lie up to 1 apart: one-hot labels, and the ranks of numbers.

    The first table sets the scale. A missing cell lies in the middle.
    """
    parts: list[list[Floats]] = [[] for _ in tables]
    for column, known in enumerate(tables[0].T):
        values, counts = np.unique(known[~np.isnan(known)], return_counts=True)
        ranks = np.cumsum(counts) - counts / 2
        for part, table in zip(parts if len(values) > 1 else (), tables, strict=False):
            cells = table[:, [column]]
            if column in label_columns and len(values) > 2:
                part.append((cells == values[np.argsort(-counts)[:MOST_LABELS]]) / np.float32(2**0.5))
            else:
                places = np.interp(cells, values, (ranks - ranks[0]) / np.ptp(ranks))
                part.append(np.nan_to_num(places, nan=0.5).astype(np.float32))
    return [np.hstack([np.zeros((len(x), 1), np.float32), *part]) for x, part in zip(tables, parts, strict=True)]


def distances(points: Floats, others: Floats, rank: int = 1) -> Doubles:
    """From each point to the nearest of the others, or to the second nearest, rounded so that ties are equal."""
    nearest = NearestNeighbors(n_neighbors=rank, algorithm="brute").fit(others).kneighbors(points)[1][:, -1]
    return np.linalg.norm((points - others[nearest]).astype(float), axis=1).round(5)
