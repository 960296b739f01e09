"""What a detector's training rows show to be usual, and what they show to be impossible."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from beliefnet.arrays import Array, Doubles, Indices, Mask, Numbers
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.tables.rows import Rows
from beliefnet.training import Loader

ROWS_TO_STUDY, ROWS_FOR_SURPRISES = 10_000, 200
MISSING, PRESENT = math.nan, math.inf  # as the value that defines a group
MOST_GROUPS, SIGNIFICANT = 16, 4.0  # in standard errors
RULED_OUT = 0.01  # the rest of a row makes it so much rarer than usual that a cell is missing, or that it is present
NEW_LABELS = 0.1  # times the contamination: if more rows are expected to bring a new label, that is no fault


@dataclass
class Norms:
    """They turn a model's log-likelihood into a score by which all rows can be compared."""

    surprises: Doubles  # the median of each column, which stands in for a missing cell
    group_columns: Indices  # a group is the rows with one value in one column
    group_values: Doubles
    lifts: Doubles  # what is added to the scores of each group
    signs: Array  # (2, n_columns): whether the column had a negative value, and a positive one
    is_closed: Array  # whether training is likely to have shown all its labels
    missing_shares: Doubles  # of each column
    penalty: float = 0.0  # for each impossible cell
    offset: float = 0.0  # the threshold

    @classmethod
    def of(cls, model: GenerativeModel, loader: Loader, learned: Array, contamination: float, doubted: float) -> Self:
        """The model was trained with the weights `learned`. A group has more than the `doubted` share of the rows."""
        places, encoding = loader.spaced(ROWS_TO_STUDY), model.encoding_
        rows, weights = loader.rows.at(places), loader.row_weights[places]
        cells, surprises = rows.source.take(slice(None)), _usual_surprises(model, loader.weighted(learned))
        scores = model.score_samples(rows) - np.isnan(cells) @ surprises

        groups = [(j, float(value)) for j, values in encoding.levels.items() for value in values]
        groups += [(j, x) for j in np.flatnonzero(np.isnan(cells).any(axis=0)).tolist() for x in (MISSING, PRESENT)]
        groups = [(j, x) for j, x in groups if doubted < np.average(_has(cells[:, j], x), weights=weights) < 1]
        columns, values = np.array([j for j, _ in groups], int), np.array([x for _, x in groups])
        lifts = _lifts(scores, members := _has(cells[:, columns], values), weights)
        scores, is_lifted = scores + members @ lifts, lifts > 0

        is_closed = np.zeros(encoding.n_columns, bool)
        for column in encoding.levels:  # as often as a label came just once, the next will be new (Good 1953)
            counts = np.unique(cells[:, column], return_counts=True, equal_nan=True)[1]
            is_closed[column] = np.count_nonzero(counts == 1) <= NEW_LABELS * contamination * len(cells)
        lifted = columns[is_lifted], values[is_lifted], lifts[is_lifted]
        shares = (np.isnan(cells).sum(axis=0) + 1) / (len(cells) + 2)
        norms = cls(surprises, *lifted, _signs(loader), is_closed, shares)
        penalty = float(scores.max()) - quantile(scores, contamination, weights) + math.log(encoding.n_rows + 1)
        scores -= penalty * norms.impossible(model, rows).sum(axis=1)
        return replace(norms, penalty=penalty, offset=quantile(scores, contamination, weights))

    def check(self, n_columns: int) -> Self:
        """Refuse sizes that disagree, as a file's may."""
        columns = self.group_columns
        by_column = self.surprises, self.is_closed, self.missing_shares
        is_sound = all(x.shape == (n_columns,) for x in by_column) and self.signs.shape == (2, n_columns)
        is_sound = is_sound and columns.shape == self.group_values.shape == self.lifts.shape == (columns.size,)
        if not (is_sound and columns.dtype.kind == "i" and np.all((columns >= 0) & (columns < n_columns))):
            raise ValueError("its norms do not fit its columns")
        return replace(self, penalty=float(self.penalty), offset=float(self.offset))

    def scores(self, model: GenerativeModel, rows: Rows) -> Array:
        scores = model.score_samples(rows) - self.penalty * self.impossible(model, rows).sum(axis=1)
        for first, block in rows.source.blocks():
            lifts = _has(block[:, self.group_columns], self.group_values) @ self.lifts
            scores[first : first + len(block)] += lifts - np.isnan(block) @ self.surprises
        return scores

    def blame(self, model: GenerativeModel, rows: Rows) -> Array:
        """For each cell. A missing one gets NaN, unless it is impossible that it is missing."""
        excess = model.surprise(rows) - self.surprises
        return np.where(self.impossible(model, rows), np.fmax(excess, 0) + self.penalty, excess)

    def impossible(self, model: GenerativeModel, rows: Rows) -> Mask:
        """Whether each cell has a label or sign that training never showed, or is missing or present against a rule."""
        encoding, found = model.encoding_, []
        for _, block in rows.source.blocks(rows.n_units):
            found.append((block < 0) & (self.signs[0] == 0) | (block > 0) & (self.signs[1] == 0))
            found[-1][:, [*encoding.levels, *encoding.empty_columns]] = False
            if self.is_closed.any():
                found[-1] |= encoding.unseen_cells(block) & (self.is_closed != 0)
            if missingness := model._missingness:  # noqa: SLF001
                found[-1] |= missingness.log_ratios(encoding, block, self.missing_shares) < math.log(RULED_OUT)
        return np.concat(found)


def quantile(scores: Array, share: float, weights: Array) -> float:
    """The least score with more than that share of the weight at or below it."""
    return -float(np.quantile(-scores, 1 - share, weights=weights, method="inverted_cdf"))


def _usual_surprises(model: GenerativeModel, loader: Loader) -> Doubles:
    surprises = model.surprise(loader.rows.at(loader.spaced(ROWS_FOR_SURPRISES)))
    return np.asarray(np.ma.median(np.ma.masked_invalid(surprises), axis=0).filled(0.0))


def _signs(loader: Loader) -> Mask:
    is_counted = loader.row_weights > 0
    blocks = (block[is_counted[first : first + len(block)]] for first, block in loader.rows.source.blocks())
    return np.any([[(block < 0).any(axis=0), (block > 0).any(axis=0)] for block in blocks], axis=0)


def _has(cells: Numbers, values: Doubles | float) -> Mask:
    return np.where(np.isnan(cells), np.isnan(values), (cells == values) | (values == PRESENT))


def _lifts(scores: Array, members: Mask, weights: Array) -> Doubles:
    """The group that most clearly scores lower than the other rows is lifted to their median, and so on in turn.

    A density is lower wherever numbers are more spread out. Medians leave a group's own outliers as low as they were.
    """
    lifts, shares = np.zeros(members.shape[1]), weights / weights.sum()
    sizes = shares @ members
    errors = np.sqrt(sizes * (1 - sizes) * (shares @ shares)) / 2
    for _ in range(MOST_GROUPS if len(lifts) else 0):
        is_low = scores < quantile(scores, 0.5, weights)
        excesses = (shares * (is_low - shares @ is_low)) @ members / errors
        if excesses[best := excesses.argmax()] < SIGNIFICANT:
            break
        inside = members[:, best]
        lift = quantile(scores, 0.5, weights * ~inside) - quantile(scores, 0.5, weights * inside)
        scores, lifts[best] = scores + lift * inside, lifts[best] + lift
    return lifts
