"""Rows set aside from training, for an estimator's own choices."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import noise_by_content
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import CELLS_AT_ONCE, CELLS_TO_SCAN, Source
from beliefnet.tables.survey import sorted_columns
from beliefnet.wording import plural

MODE_SHARE, MODE_ROWS = 0.02, 10  # a row that comes more often than both is a pattern to learn, and no copy


def numbered_groups(groups: Any, n_rows: int) -> Array | None:
    """Any labels as numbers from 0. A row without one is a group of its own."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but X has {plural(n_rows, 'row')}.")
    import pandas as pd

    numbers = pd.factorize(np.asarray(groups), sort=True)[0]
    return np.where(numbers < 0, numbers.max() + np.cumsum(numbers < 0), numbers)


def with_copies(rows: Rows, groups: Array | None) -> Array | None:
    """Group numbers under which a row and its copies stay together too. None if every row stands alone.

    A held-out copy would reward memorising. But a row that a new sample would repeat just as well is no copy.
    """
    size = max(1, CELLS_AT_ONCE // rows.source.n_columns)
    keys = np.concat([_content_keys(rows, slice(first, first + size)) for first in range(0, len(rows), size)])
    _, firsts, patterns, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    is_copied = (counts > 1) & (counts <= max(MODE_SHARE * len(rows), MODE_ROWS))
    if is_copied.any():
        is_copied[is_copied] = ~_recur_by_chance(rows.source, firsts[is_copied])
    if not is_copied.any():
        return groups
    units, copies = np.arange(len(rows)) if groups is None else groups, np.flatnonzero(is_copied[patterns])
    links = np.ones(len(copies)), (units[copies], units[firsts[patterns[copies]]])
    joined: Array = connected_components(coo_array(links, (units.max() + 1,) * 2), directed=False)[1][units]
    # Rows that many groups share would chain them into one, and leave nothing to hold out.
    return joined if groups is None or 2 * np.bincount(joined).max() <= len(rows) else groups


def _content_keys(rows: Rows, block: slice) -> Array:
    if rows.state_type:
        return noise_by_content(rows.take(block).states.astype(rows.state_type, copy=False), 0).keys
    cells = rows.source.take(block, np.float64)
    return noise_by_content((np.where(np.isnan(cells), np.inf, cells) + 0).view(np.uint16), 0).keys


def _recur_by_chance(source: Source, rows: Array) -> Array:
    """Whether each would be expected in a table this long even if the columns were independent."""
    ordered = sorted_columns(source.spaced(max(200, CELLS_TO_SCAN // source.n_columns)))
    expected, size = np.full(len(rows), float(len(source))), max(1, CELLS_AT_ONCE // source.n_columns)
    for first in range(0, len(rows), size):
        part = expected[first : first + size]
        for column, cells in zip(ordered, source.take(rows[first : first + size], ordered.dtype).T, strict=True):
            part *= (np.searchsorted(column, cells, "right") - np.searchsorted(column, cells)) / len(column)
            if part.max() < 1:
                break
    return expected >= 1


def hold_out(
    n_rows: int,
    share: float,
    rng: np.random.Generator,
    weights: Array | None,
    groups: Array | None,
    strata: Array | None = None,
) -> tuple[Array | None, Array | None]:
    """The rows' weights for training and for validation; None for the latter if no rows can be spared.

    A group stays together. Each stratum gives its share of rows or groups, and keeps at least one.
    """
    weights = np.ones(n_rows) if weights is None else weights
    units = np.arange(n_rows) if groups is None else groups
    sizes = np.bincount(units, weights > 0)
    order, labels = rng.permutation(np.flatnonzero(sizes)), np.zeros(len(sizes))
    if strata is not None:
        labels[units] = strata
    by_label, labels = order[np.argsort(labels[order], kind="stable")], np.sort(labels[order])
    place = np.arange(len(order)) - np.searchsorted(labels, labels)  # within its stratum
    held = by_label[np.floor((place + 1) * share) > np.floor(place * share)]
    if groups is not None and (strata is None or not len(held)):  # groups differ in size, so count their rows
        order = order[np.argsort(2 * sizes[order] > sizes.sum(), kind="stable")]  # one of most rows stays in training
        held = order[: min(np.searchsorted(np.cumsum(sizes[order]), share * sizes.sum()) + 1, len(order) - 1)]
    is_held = np.isin(units, held)
    return weights * ~is_held, weights * is_held if len(held) else None
