"""Where a straight line explains most of a target, as in a forecast, the MLP learns only that line's errors.

Sigmoids alone would bend the line, and level off past the training rows.
"""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from beliefnet.arrays import Doubles
from beliefnet.models.layer import Layer
from beliefnet.models.mlp import MLP
from beliefnet.training import Loader
from beliefnet.training.backprop import SIGMOID_GAIN
from beliefnet.training.initialization import random_weights

MOST_CELLS, MOST_UNEXPLAINED = 2**22, 0.2
DECAY = 0.004  # times the unexplained variance; without it, idle inputs do harm far from the training rows
PLAINLY_CURVED, N_LEAVES = 0.1, 16  # where a tree explains so much of the line's errors, there is no decay


class Shortcut(NamedTuple):
    slopes: Doubles  # (n_inputs, n_outputs)
    intercepts: Doubles
    decay: float  # for the MLP beside it

    @classmethod
    def fit(cls, loader: Loader) -> Self | None:
        """It is sparse, since a chance slope along a count of the days would grow without end."""
        from sklearn.linear_model import Lasso, Ridge  # slow to import, and only a fit needs them

        rows = loader.spaced(1 + MOST_CELLS // loader.rows.n_units)
        inputs, targets = loader.rows.take(rows).states.astype(float), loader.targets_of(rows)
        weights = loader.row_weights[rows] / loader.row_weights[rows].mean()
        unexplained = max(1 - Ridge(1e-3).fit(inputs, targets, weights).score(inputs, targets, weights), 1e-8)
        if unexplained > MOST_UNEXPLAINED:
            return None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the MLP learns what it leaves
            sparse = Lasso(2 * math.sqrt(unexplained / len(rows)), precompute=True).fit(inputs, targets, weights)
        line = Ridge(1e-3).fit(
            inputs * np.atleast_2d(sparse.coef_).any(axis=0), targets, weights
        )  # undoes its shrinkage
        slopes = np.atleast_2d(line.coef_).T
        curved = _share_of_curves(inputs, targets - inputs @ slopes - line.intercept_)
        return cls(slopes, line.intercept_, DECAY * unexplained * max(1 - curved / PLAINLY_CURVED, 0))

    def beside(self, mlp: MLP, rng: np.random.Generator) -> MLP:
        """Its weights grow in place, since units that are nearly straight would find nothing in the line's errors."""
        for depth, layer in enumerate(mlp.layers[:-1]):
            added = random_weights(rng, layer.shape, SIGMOID_GAIN / math.sqrt(layer.shape[0]) / (1 if depth else 2))
            layer.backend.overwrite(layer.weights, layer.matrix() + added)
            layer.bias[...] -= layer.backend.array(added.sum(axis=0) / 2 * bool(depth))
        output = mlp.layers[-1]
        return replace(mlp, shortcut=Layer.from_arrays(output.units, self.slopes, self.intercepts - output.biases()))


def _share_of_curves(inputs: Doubles, errors: Doubles) -> float:
    """Of the errors' variance: what a small tree that learns from every other row explains in the rest."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=N_LEAVES, min_samples_leaf=1 / (2 * N_LEAVES), random_state=0)
    return max(float(tree.fit(inputs[::2], errors[::2]).score(inputs[1::2], errors[1::2])), 0)
