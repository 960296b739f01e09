"""The probability of each cell given all the others under an RBM, from the free energies of its alternatives."""

import math

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.models.mixed import gaussians_in
from beliefnet.models.network import Network

GRID_REACH, GRID_MARGIN = 6, 5  # in standard deviations: of the column, and then of the unit


def conditional_log_probabilities(network: Network, states: Array) -> Array:
    """With shape (n_rows, n_cells). Exact: a Gaussian's density is smooth on the scale of its grid."""
    backend, xp, layout = network.backend, network.backend.xp, network.architecture.visible
    up, bias, states = network.upward[0], network.downward[0].bias, xp.asarray(states, dtype=xp.float32)
    weights, field, gaussians = (
        backend.array(up.matrix()),
        backend.values(up.field(states)),
        gaussians_in(network.units),
    )
    actual, results = backend.softplus_sum(field), []
    for first, size in zip(layout.first_units.tolist(), layout.cell_sizes.tolist(), strict=True):
        own, log_scale = slice(first, first + size), None
        values: Array
        if first < layout.n_bits:
            values = np.arange(2)[:, None]
        elif first < layout.n_discrete_units:
            values = np.eye(size)
        else:
            log_scale = float(gaussians.log_scale[first - layout.n_discrete_units])  # type: ignore[union-attr]
            reach = math.ceil(GRID_REACH * math.exp(log_scale)) + GRID_MARGIN
            values = np.arange(-reach, reach + 1)[:, None]
        values = backend.array(values.astype(np.float32))
        rest, shifts = field - states[:, own] @ weights[own], values @ weights[own]
        others = xp.stack([backend.softplus_sum(rest + shift) for shift in shifts], axis=1) + values @ bias[own]
        present = actual + states[:, own] @ bias[own]
        if log_scale is not None:
            others, present = others - values[:, 0] ** 2 / 2, present - states[:, first] ** 2 / 2 + log_scale
        results.append(present - log_mean_exp(others, xp)[0] - math.log(len(values)))
    return xp.stack(results, axis=1)
