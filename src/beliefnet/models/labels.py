"""The group of label units that ends the visible layer of a top RBM."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units.layout import Layout


class Labels:
    def __init__(self, rbm: BoltzmannPrior, n_labels: int) -> None:
        self.rbm, self.n_labels, self.backend = rbm, n_labels, rbm.up.backend
        self.n_features, self.units = rbm.down.n_units - n_labels, Layout(0, (n_labels,)).units(self.backend)
        self._each = self.backend.array(np.eye(n_labels, rbm.down.n_units, self.n_features, np.float32))

    def log_weights(self, features: Array) -> Array:
        """Minus the free energy with each label on, up to a constant of the row: shape (n_rows, n_labels)."""
        backend, xp, up = self.backend, self.backend.xp, self.rbm.up
        none = xp.zeros((len(features), self.n_labels), dtype=features.dtype, device=features.device)
        field = backend.values(up.field(xp.concat([features, none], axis=1)))
        shifts = backend.values(up.field(self._each)) - up.bias
        totals = up.units.shifted_log_normalizers(field, shifts, xp.ones_like(shifts[:, :1].T))
        return totals + self.rbm.down.bias[self.n_features :]


def given_label(network: Network, label: int) -> Network:
    """The model of one class: a label that is on only adds to the top layer's biases."""
    parameters, features = network.parameters(), slice(-network.architecture.n_labels)
    parameters.biases[-1] += parameters.weights[-1][features.stop + label]
    parameters.weights[-1], parameters.biases[-2] = parameters.weights[-1][features], parameters.biases[-2][features]
    return Network.from_parameters(network.backend, network.architecture._replace(n_labels=0), parameters)
