"""Which cells of a row are missing, given its values: a model apart from the network, for samples and outliers."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import expit, log_expit, logit

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask, Numbers
from beliefnet.tables.encoding import Encoding

CELLS_TO_STUDY, FEWEST_ROWS, MOST_ROWS = 2**21, 500, 20_000
MOST_INPUTS, CHANCE = 32, 0.01  # of a column; and that any input of any column is taken by luck
ALIKE = 0.9999  # an input with such a correlation leaves nothing to the others
RIDGE, MOST_STEPS = 0.01, 30  # so weak that a rule without exceptions comes out as one


def rows_to_study(encoding: Encoding) -> int:
    return min(max(CELLS_TO_STUDY // encoding.layout.n_units, FEWEST_ROWS), MOST_ROWS)


@dataclass
class Missingness:
    """A sparse logistic regression for each column that had missing cells.

    The inputs are the other columns' states, the squares of the Gaussian ones, and which earlier columns are missing.
    """

    columns: Indices
    biases: Doubles
    inputs: Indices  # (n_columns, n_inputs), padded with weights of zero
    weights: Doubles
    shares: Doubles = field(default_factory=lambda: np.zeros(1))  # of each column's cells, that are missing

    @classmethod
    def of(cls, encoding: Encoding, cells: Numbers) -> Self | None:
        """None if no column is partly missing."""
        shares = (is_missing := np.isnan(cells)).mean(axis=0)
        if not len(columns := np.flatnonzero((shares > 0) & (shares < 1))):
            return None
        missing, n_states = is_missing[:, columns], encoding.layout.n_units
        owners, features = _owners(encoding), _features(encoding, cells, len(columns))
        features[:, len(owners) :] = missing
        # What stands in a missing cell must not give it away, since a sample's row has nothing of the kind.
        is_known = np.pad(~is_missing[:, owners], [(0, 0), (0, len(columns))], constant_values=True)
        centres = features.sum(axis=0, where=is_known, dtype=float) / np.maximum(is_known.sum(axis=0), 1)
        features = (features - centres.astype(np.float32)) * is_known
        owners_of_all, directions = (
            np.append(owners, columns),
            features / np.maximum(np.linalg.norm(features, axis=0), 1e-3),
        )
        least = math.sqrt(2 * math.log(n_states * len(columns) / CHANCE) / len(cells))

        biases, weights = logit(shares[columns]).astype(float), np.zeros((len(columns), MOST_INPUTS))
        best = np.zeros(weights.shape, int)
        for first in range(0, len(columns), size := 1 + CELLS_TO_STUDY // features.shape[1]):
            correlations = abs(directions[:, len(owners) + first :][:, :size].T @ directions)
            for place, strengths in enumerate(correlations, first):
                inputs = np.flatnonzero(strengths[: len(owners) + place] > least)
                inputs = inputs[owners_of_all[inputs] != columns[place]]
                if len(inputs := inputs[np.argsort(-strengths[inputs], kind="stable")]):
                    inputs = inputs[: 1 if strengths[inputs[0]] > ALIKE else MOST_INPUTS]
                    bias, *slopes = _logistic(features[:, inputs], missing[:, place])
                    biases[place] = bias - centres[inputs] @ slopes
                    best[place, : len(inputs)], weights[place, : len(inputs)] = inputs, slopes
        is_used = weights.any(axis=0)
        return cls(columns, biases, best[:, is_used], weights[:, is_used], shares[columns])

    def check(self, encoding: Encoding) -> Self:
        """Refuse sizes that disagree, as a file's may."""
        n_features, shape = _features(encoding, np.empty((0, 0)), len(self.columns)).shape[1], self.weights.shape
        is_sound = (
            len(shape) == 2 and self.inputs.shape == shape and self.columns.shape == self.biases.shape == shape[:1]
        ) and self.shares.shape in ((1,), shape[:1])
        pairs = (self.columns, encoding.n_columns), (self.inputs, n_features)
        if not (is_sound and all(x.dtype.kind == "i" and np.all((x >= 0) & (x < end)) for x, end in pairs)):
            raise ValueError("its missing values do not fit its columns")
        return self

    def draw(
        self, encoding: Encoding, cells: Numbers, kept: list[int], rng: np.random.Generator
    ) -> tuple[Mask, Doubles]:
        """Whether each cell of some complete rows goes missing, and each row's log-weight.

        None does in the columns that are `kept`, and the weight is the probability of that.
        """
        is_missing, n_columns, log_weights = np.zeros(cells.shape, bool), len(self.columns), np.zeros(len(cells))
        features = _features(encoding, cells, n_columns) if self.weights.size else np.empty((len(cells), n_columns))
        for place, column in enumerate(self.columns.tolist()):
            field = self._field(features, place)
            if column in kept:
                log_weights += log_expit(-field)
            else:
                features[:, place - n_columns] = is_missing[:, column] = rng.random(len(cells)) < expit(field)
        return is_missing, log_weights

    def log_ratios(self, encoding: Encoding, cells: Numbers, shares: Doubles) -> Doubles:
        """The log of how much likelier the rest of its row makes it that each cell is missing, or present, as it is.

        That is against the `shares` of each column's cells that are missing. It is 0 where an input is itself missing.
        """
        is_missing, n_columns, log_ratios = np.isnan(cells), len(self.columns), np.zeros(cells.shape)
        features, is_unknown = _features(encoding, cells, n_columns), is_missing | encoding.new_cells(cells)
        features[:, -n_columns:] = is_missing[:, self.columns]
        for place in np.flatnonzero(self.weights.any(axis=1)).tolist():
            column = self.columns[place]
            field, share = self._field(features, place), shares[column]
            ratios = np.where(
                is_missing[:, column], log_expit(field) - np.log(share), log_expit(-field) - np.log1p(-share)
            )
            log_ratios[:, column] = np.where(is_unknown[:, self.causes(encoding, place)].any(axis=1), 0, ratios)
        return log_ratios

    def depends_on_the_row(self, columns: list[int]) -> bool:
        """Whether a cell in one of these columns is missing in some rows more often than in others."""
        return bool(self.weights[np.isin(self.columns, columns)].any())

    def share_present(self, columns: list[int]) -> float:
        """Of the rows, that would have a value in all these columns if cells went missing by chance."""
        return float(np.prod(1 - self.shares * np.isin(self.columns, columns)))

    def causes(self, encoding: Encoding, places: int | slice = slice(None)) -> Indices:
        """The columns whose values are inputs, of all the regressions or of some."""
        owners, inputs = _owners(encoding), self.inputs[places][self.weights[places] != 0]
        return np.unique(owners[inputs[inputs < len(owners)]])

    def _field(self, features: Array, place: int) -> Doubles:
        """The log-odds that the cell is missing."""
        return self.biases[place] + features[:, self.inputs[place]] @ self.weights[place]


def _owners(encoding: Encoding) -> Indices:
    """The column of each feature that is made from a value."""
    return np.concat([encoding.unit_columns, encoding.unit_columns[encoding.layout.n_discrete_units :]])


def _features(encoding: Encoding, cells: Numbers, n_columns: int) -> Floats:
    """With zeros at the end, for whether each of so many columns is missing."""
    states = encoding.encode(cells).states if len(cells) else np.empty((0, encoding.layout.n_units))
    squares = states[:, encoding.layout.n_discrete_units :] ** 2
    return np.hstack([states, squares, np.zeros((len(cells), n_columns), np.float32)], dtype=np.float32)


def _logistic(inputs: Floats, targets: Mask) -> Array:
    """The bias and then the weights, by Newton's method from zero with steps that are halved until they gain."""
    design, signs = np.column_stack([np.ones(len(inputs)), inputs]), np.where(targets, -1.0, 1.0)
    ridge, weights = np.append(1e-9, np.full(inputs.shape[1], RIDGE)), np.zeros(design.shape[1])

    def loss(weights: Array) -> float:
        return float(np.logaddexp(0, signs * (design @ weights)).sum() + ridge @ weights**2 / 2)

    for _ in range(MOST_STEPS):
        means, before = expit(design @ weights), loss(weights)
        slope = design.T @ (means - targets) + ridge * weights
        step = np.linalg.solve(design.T * (means * (1 - means)) @ design + np.diag(ridge), slope)
        if step @ slope < 1e-3:
            break
        while loss(weights - step) > before:
            step /= 2
        weights -= step
    return weights
