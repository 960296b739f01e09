"""Frequent values that stand far from all others: a code such as -999, or the zero of a machine that is off."""

import numpy as np

from beliefnet.arrays import Doubles, Indices
from beliefnet.tables.knots import RECURRING

N_QUANTILES = 32
ODDS_FOR_A_CODE = 9  # a zero is a quantity, but a code that is wrongly filled in lies far off
REACH = 0.9  # of the way to the nearest other rows


def find_sentinels(distinct: Doubles, counts: Indices) -> Doubles:
    """A row for each: its value, and the ends of the empty range around it. That is wider than the others' spread."""
    places, before = np.flatnonzero(counts >= RECURRING), np.cumsum(counts) - counts
    if not len(places) or len(distinct) < RECURRING:
        return np.empty((0, 3))
    rows = np.pad(np.repeat(distinct, counts), RECURRING, constant_values=(-np.inf, np.inf))
    # A few strays may lie nearer. An end is taken between two rows, so that it gives neither away.
    firsts = before[places], before[places] + counts[places] + 2 * RECURRING - 2
    ends = np.array([rows[first] / 2 + rows[first + 1] / 2 for first in firsts])
    offsets = ends - distinct[places]
    is_alone = np.all(abs(offsets) > _width(distinct), axis=0) & np.isfinite(offsets).any(axis=0)
    if distinct[0] >= 0 and is_alone[-1] and ends[0, -1] > 0:  # in a skewed column it may be the cap of a long tail
        is_alone[-1] = np.log(distinct[places[-1]] / ends[0, -1]) > _width(np.log(distinct[distinct > 0]))
    return np.vstack([distinct[places], distinct[places] + REACH * offsets]).T[is_alone]


def _width(distinct: Doubles) -> float:
    """Of the range that the values fill, without its gaps and tails."""
    return N_QUANTILES * float(np.median(np.diff(np.quantile(distinct, np.linspace(0, 1, N_QUANTILES + 1)))))


def likeliest_mean(draws: Doubles, sentinels: Doubles) -> Doubles:
    """For each row of draws: a sentinel if that clearly came up most, or else the mean of the other values."""
    values, lows, highs = sentinels.T[:, :, None, None]
    is_near = (lows < draws) & (draws < highs)
    is_other = ~is_near.any(axis=0)
    means = np.sum(draws * is_other, axis=1) / is_other.sum(axis=1).clip(1)
    votes = is_near.sum(axis=2) / np.where(values[:, 0] == 0, 1, ODDS_FOR_A_CODE)
    likeliest = np.vstack([is_other.sum(axis=1), votes]).argmax(axis=0)
    return np.where(likeliest > 0, values.ravel()[likeliest - 1], means)
