"""Prediction intervals whose width follows the row: normalised conformal prediction (Papadopoulos et al. 2002)."""

from typing import NamedTuple, Self

import numpy as np

from beliefnet.arrays import Array, Floats
from beliefnet.models.batch import Batch
from beliefnet.models.mlp import MLP
from beliefnet.selection.predictor_rules import MOST_VALIDATION_ROWS
from beliefnet.training import Loader

MOST_CELLS = 2**21
SMALL_ERROR = 0.2  # of the mean one; the logarithms of smaller errors are mostly chance
FAR = 10.0  # standard deviations; past it, a spread grows with the input
PENALTIES = np.logspace(1, 7, 7)


class Errors(NamedTuple):
    """The targets less the output layer's field, on rows that fine-tuning did not see."""

    sources: list[Loader]
    values: Array


class Intervals(NamedTuple):
    """The logarithm of a row's spread is linear in the MLP's activities, within the range that training showed."""

    weights: Floats  # (n_activities, n_outputs), or no rows where all spreads are alike
    line: Floats  # for each output: the bias, the least and the most
    errors: Floats  # held-out errors over their spreads, each column in order

    @classmethod
    def of_equal_width(cls, errors: Array) -> Self:
        return cls(np.zeros((0, errors.shape[1]), np.float32), np.zeros((3, errors.shape[1]), np.float32), errors)

    @classmethod
    def fit(cls, mlp: MLP, training: Loader, errors: Errors) -> Self:
        """The spreads come from the training rows, and the coverage from the held-out ones."""
        from sklearn.linear_model import RidgeCV  # slow to import, and only a fit needs it

        rows = training.spaced(1 + MOST_CELLS // (mlp.sizes[0] + mlp.sizes[-2]))
        inputs, n_outputs = np.concat(training.blocks(rows, lambda x: activities(mlp, x)), dtype=float), mlp.sizes[-1]
        sizes = abs(training.targets_of(rows) - inputs[:, -n_outputs:])
        logs, scales = np.log(sizes / (sizes.mean(axis=0) + 1e-30) + SMALL_ERROR), inputs.std(axis=0) + 1e-3
        ridge = RidgeCV(PENALTIES, alpha_per_target=True).fit(inputs / scales, logs)
        weights = np.atleast_2d(ridge.coef_).T / scales[:, None]
        weights *= 1 + SMALL_ERROR * 2  # which flattens the logarithms by about so much
        fitted = inputs @ weights
        centre = fitted.mean(axis=0)
        line = np.array([-centre, fitted.min(axis=0) - centre, fitted.max(axis=0) - centre], np.float32)
        spread = cls(weights.astype(np.float32), line, errors.values)
        held = [x.blocks(x.spaced(MOST_VALIDATION_ROWS), lambda x: activities(mlp, x)) for x in errors.sources]
        spreads = np.concat([spread.spreads(block) for blocks in held for block in blocks])
        return spread._replace(errors=np.sort(abs(errors.values) / spreads, axis=0).astype(np.float32))

    def spreads(self, activities: Array) -> Array:
        bias, least, most = self.line
        logs = np.einsum("ra,ao->ro", seen := activities[:, : len(self.weights)], self.weights, dtype=float)
        return np.exp(np.clip(logs + bias, least, most)) * (abs(seen).max(axis=1, initial=FAR, keepdims=True) / FAR)


def activities(mlp: MLP, batch: Batch) -> Array:
    """Side by side. They end in the output layer's field."""
    xp = mlp.backend.xp
    return xp.concat([xp.asarray(part, dtype=xp.float32) for part in mlp.activities(batch)], axis=1)
