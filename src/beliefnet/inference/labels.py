"""A network whose top RBM has a group of label units beside its other visible ones."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.batch import Batch
from beliefnet.models.labels import Labels
from beliefnet.models.network import Network, mean_pass
from beliefnet.models.priors import BoltzmannPrior


def log_weights(network: Network, batch: Batch) -> Array:
    """`Labels.log_weights`, after the upward pass."""
    assert isinstance(network.prior, BoltzmannPrior)
    features = mean_pass(network.recognition, network.filled(batch))
    return Labels(network.prior, network.architecture.n_labels).log_weights(features)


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
