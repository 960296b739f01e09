"""The group of label units that ends the visible layer of a top RBM."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Categorical


class Labels:
    def __init__(self, rbm: BoltzmannPrior, n_labels: int) -> None:
        self.rbm, self.n_labels, self.backend = rbm, n_labels, rbm.up.backend
        self.n_features, self.units = rbm.down.n_units - n_labels, Categorical(self.backend, (n_labels,))
        self._each = self.backend.array(np.eye(n_labels, rbm.down.n_units, self.n_features, np.uint8))

    def log_weights(self, features: Array) -> Array:
        """Minus the free energy with each label on, up to a constant of the row: shape (n_rows, n_labels)."""
        backend, xp, up = self.backend, self.backend.xp, self.rbm.up
        none = xp.zeros((len(features), self.n_labels), dtype=features.dtype, device=features.device)
        field = backend.values(up.field(xp.concat([features, none], axis=1)))
        shifts = backend.values(up.field(self._each)) - up.bias
        totals = xp.stack([backend.softplus_sum(field + shift) for shift in shifts], axis=1)
        return totals + self.rbm.down.bias[self.n_features :]
