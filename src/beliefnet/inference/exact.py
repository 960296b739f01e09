"""Sums over every state, for models that are small enough."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from beliefnet.backends.primitives import Array, Noise
from beliefnet.models.layer import Layer
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior, Prior

# Each limit keeps the sum near a second, or near the cost of the estimate that would replace it.
MOST_RBM_TERMS = 2**30  # states of the smaller layer, times the units of the other or the overhead
OVERHEAD_OF_A_STATE = 256
MOST_UNITS_IN_A_LAYER, MOST_UNITS_IN_A_PAIR = 16, 24
STATES_AT_ONCE = 2048


def states_numbered(numbers: Array, n_units: int) -> Array:
    """The binary digits of each number, lowest first."""
    return np.unpackbits(numbers.astype("<u4")[:, None].view(np.uint8), axis=1, count=n_units, bitorder="little")


def all_states(n_units: int) -> Iterator[Array]:
    """Every state in order of number, a block at a time."""
    for first in range(0, 2**n_units, STATES_AT_ONCE):
        yield states_numbered(np.arange(first, min(first + STATES_AT_ONCE, 2**n_units)), n_units)


def _log_weights(prior: Prior, n_units: int) -> Array:
    return np.concat([prior.log_weight(states) for states in all_states(n_units)])


def rbm_is_small(rbm: BoltzmannPrior) -> bool:
    smaller, larger = sorted([rbm.down.n_units, rbm.up.n_units])
    return bool(2**smaller * max(larger, OVERHEAD_OF_A_STATE) <= MOST_RBM_TERMS)


def _smaller_side(rbm: BoltzmannPrior) -> BoltzmannPrior:
    return rbm if rbm.down.n_units <= rbm.up.n_units else rbm.flipped()


def log_partition(rbm: BoltzmannPrior) -> float:
    side = _smaller_side(rbm)
    return float(logsumexp(_log_weights(side, side.down.n_units)))


def sample(rbm: BoltzmannPrior, n_rows: int, rng: np.random.Generator, noise: Noise) -> Array:
    """Independent visible states, without any chain."""
    side = _smaller_side(rbm)
    log_weights = _log_weights(side, side.down.n_units)
    numbers = rng.choice(len(log_weights), n_rows, p=np.exp(log_weights - logsumexp(log_weights)))
    states = states_numbered(numbers, side.down.n_units)
    if side is rbm:
        return states
    return np.concat([rbm.down.draw(block, noise) for block in np.array_split(states, -(-n_rows // STATES_AT_ONCE))])


def _summed_sizes(network: Network) -> list[int]:
    return network.sizes[1 : len(network.generative) + 1]


def stack_is_small(network: Network) -> bool:
    """Whether the states of the directed layers' causes can be listed."""
    sizes = _summed_sizes(network)
    return max(sizes) <= MOST_UNITS_IN_A_LAYER and all(sum(pair) <= MOST_UNITS_IN_A_PAIR for pair in pairwise(sizes))


def marginalize(layer: Layer, log_causes: Array, rows: Array) -> Array:
    """log sum_h p(row | h) exp(log_causes[h]), over every state h of the layer's inputs."""
    total, rows = np.full(len(rows), -np.inf), rows.astype(np.float64)
    for block, causes in enumerate(all_states(len(log_causes).bit_length() - 1)):
        field = layer.field(causes)
        offset = log_causes[block * STATES_AT_ONCE :][: len(causes)] - layer.units.log_normalizer(field)
        terms = rows @ field.T + offset
        largest = terms.max(axis=1, keepdims=True)
        total = np.logaddexp(total, largest[:, 0] + np.log(np.exp(terms - largest, out=terms).sum(axis=1)))
    return total


def log_first_causes(network: Network) -> Array:
    """log p(s_1) for every state of the first hidden layer, plus log Z where the prior is an RBM."""
    table = _log_weights(network.prior, _summed_sizes(network)[-1])
    for layer in reversed(network.generative[1:]):
        table = np.concat([marginalize(layer, table, states) for states in all_states(layer.n_units)])
    return table
