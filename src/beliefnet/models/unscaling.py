"""A network's parameters as users see them: for the values of its Gaussian units, where it has them for states."""

import numpy as np

from beliefnet.arrays import Floats
from beliefnet.models.network import Network
from beliefnet.models.parameters import LateralParameters, Parameters


def in_values(network: Network, means: Floats) -> Parameters:
    """A visible unit's field, which is a Gaussian's mean, is then b[0] + W[0] @ h + values @ lateral.weights.

    `log_scale` is half the log-precision about that mean, for a row at the units' `means`. The rest of `lateral` is
    empty.
    """
    parameters, n_units = network.parameters(), network.sizes[0]
    (weights, *_), (bias, *_), (recognition, *_), (hidden_bias, *_), log_scale, _, whitening, lateral, *_ = parameters
    links = None if whitening is None else np.zeros((n_units, n_units), np.float32)
    if lateral:
        links = lateral.weights[:, :n_units]
        bias += lateral.biases[:n_units]
    if log_scale is not None:
        scale, last = np.exp(log_scale), slice(-len(log_scale), None)
        recognition[last] *= scale[:, None]
        if whitening is not None and links is not None:
            centre, triangle = whitening
            recognition[last] = triangle @ recognition[last]
            triangle = triangle * scale @ (np.eye(len(scale), dtype=np.float32) - links[last, last])
            hidden_bias -= centre @ recognition[last]
            bias[last] += centre @ triangle
            if network.lone_rbm:  # its hidden bias is that of its recognition layer
                parameters.biases[1][...] = hidden_bias
            links[last, last], scale = -np.triu(triangle, 1), triangle.diagonal()
            links[:, last] /= scale
            log_scale = np.log(scale / _usual_spreads(network, means))
        weights[last] /= scale[:, None]
        bias[last] /= scale
    lateral = None if links is None else LateralParameters(links, *np.empty((3, 0)))
    return parameters._replace(log_scale=log_scale, whitening=None, lateral=lateral)


def _usual_spreads(network: Network, means: Floats) -> Floats | float:
    if (linked := network.linked) is None:
        return 1.0
    backend, row = network.backend, network.units.scaled(network.backend.array(means[None]))
    field = backend.values(linked.field(network.upward[0].mean(row))) + backend.values(linked.links.field(row))
    return backend.numpy(linked.cells.spreads(field))[0]
