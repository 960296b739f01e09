"""A network whose top RBM has a group of label units beside its other visible ones."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network, mean_pass


def log_weights(network: Network, batch: Batch) -> Array:
    """Minus the top RBM's free energy with each label on, after the upward pass, up to a constant of the row."""
    backend, n_labels, top = network.backend, network.architecture.n_labels, network.upward[-1]
    features = mean_pass(network.recognition, network.filled(batch))
    none = backend.array(np.zeros((len(features), n_labels), np.float32))
    field = backend.values(top.field(backend.xp.concat([features, none], axis=1)))
    each = backend.array(np.eye(n_labels, top.shape[0], features.shape[1], np.float32))
    shifts = backend.values(top.field(each)) - top.bias
    totals = backend.xp.stack([backend.softplus_sum(field + shift) for shift in shifts], axis=1)
    return totals + network.downward[-1].bias[-n_labels:]


def given_label(network: Network, label: int) -> Network:
    """The model of one class: a label that is on only adds to the top layer's biases."""
    parameters, own = network.parameters(), slice(-network.architecture.n_labels)
    parameters.biases[-1] += parameters.weights[-1][own.stop + label]
    parameters.weights[-1], parameters.biases[-2] = parameters.weights[-1][own], parameters.biases[-2][own]
    if parameters.base_rates is not None:
        n_features = len(parameters.biases[-2])
        rates = np.delete(parameters.base_rates, slice(n_features, n_features + network.architecture.n_labels))
        parameters = parameters._replace(base_rates=rates)
    return Network.from_parameters(
        network.backend, network.architecture._replace(n_labels=0), parameters._replace(reservoir=None)
    )
