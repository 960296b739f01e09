"""Rows set aside from training, for an estimator's own choices."""

from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array


def numbered_groups(groups: Any, n_rows: int) -> Array | None:
    """Any labels as numbers from 0. A row without one is a group of its own."""
    if groups is None:
        return None
    if np.shape(groups) != (n_rows,):
        raise ValueError(f"groups has shape {np.shape(groups)}, but there are {n_rows} rows.")
    import pandas as pd

    numbers = pd.factorize(np.asarray(groups), sort=True)[0]
    return np.where(numbers < 0, numbers.max() + np.cumsum(numbers < 0), numbers)


def hold_out(
    n_rows: int,
    share: float,
    rng: np.random.Generator,
    weights: Array | None,
    groups: Array | None,
    strata: Array | None = None,
) -> tuple[Array | None, Array | None]:
    """The rows' weights for training and for validation; None for the latter if no rows can be spared.

    A group stays together. Without groups, each stratum gives its share, and keeps at least one row.
    """
    weights = np.ones(n_rows) if weights is None else weights
    if groups is not None:
        sizes = np.bincount(groups, weights > 0)
        order = rng.permutation(np.flatnonzero(sizes))
        n_held = min(np.searchsorted(np.cumsum(sizes[order]), share * sizes.sum()) + 1, len(order) - 1)
        is_held = np.isin(groups, order[:n_held])
    else:
        order, is_held = rng.permutation(np.flatnonzero(weights)), np.zeros(n_rows, bool)
        labels = np.zeros(len(order)) if strata is None else strata[order]
        order, labels = order[np.argsort(labels, kind="stable")], np.sort(labels)
        place = np.arange(len(order)) - np.searchsorted(labels, labels)  # within its stratum
        is_held[order] = np.floor((place + 1) * share) > np.floor(place * share)
    return weights * ~is_held, weights * is_held if np.any(weights * is_held) else None
