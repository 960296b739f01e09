"""Sums over every state, for models that are small enough."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from beliefnet.backends.primitives import Array, Backend, Noise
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


def all_states(backend: Backend, n_units: int) -> Iterator[Array]:
    """Every state in order of number, a block at a time."""
    for first in range(0, 2**n_units, STATES_AT_ONCE):
        yield backend.array(states_numbered(np.arange(first, min(first + STATES_AT_ONCE, 2**n_units)), n_units))


def _log_weights(prior: Prior, n_units: int) -> Array:
    backend = prior.layer.backend
    return np.concat([backend.numpy(prior.log_weight(states)) for states in all_states(backend, n_units)])


def _listed_side(rbm: BoltzmannPrior) -> BoltzmannPrior:
    return rbm if rbm.down.units.all_bits and rbm.down.n_units <= rbm.up.n_units else rbm.flipped()


def rbm_is_small(rbm: BoltzmannPrior) -> bool:
    side = _listed_side(rbm)
    return bool(2**side.down.n_units * max(side.up.n_units, OVERHEAD_OF_A_STATE) <= MOST_RBM_TERMS)


def log_partition(rbm: BoltzmannPrior) -> float:
    side = _listed_side(rbm)
    return float(logsumexp(_log_weights(side, side.down.n_units)))


def sample(rbm: BoltzmannPrior, n_rows: int, rng: np.random.Generator, noise: Noise) -> Iterator[Array]:
    """Blocks of independent visible states, without any chain."""
    side = _listed_side(rbm)
    log_weights = _log_weights(side, side.down.n_units)
    numbers = rng.choice(len(log_weights), n_rows, p=np.exp(log_weights - logsumexp(log_weights)))
    for first in range(0, n_rows, STATES_AT_ONCE):
        states = rbm.up.backend.array(states_numbered(numbers[first : first + STATES_AT_ONCE], side.down.n_units))
        yield states if side is rbm else rbm.down.draw(states, noise)


def _summed_sizes(network: Network) -> list[int]:
    return network.sizes[1 : len(network.generative) + 1]


def stack_is_small(network: Network) -> bool:
    """Whether the states of the directed layers' causes can be listed."""
    sizes = _summed_sizes(network)
    return max(sizes) <= MOST_UNITS_IN_A_LAYER and all(sum(pair) <= MOST_UNITS_IN_A_PAIR for pair in pairwise(sizes))


def marginalize(layer: Layer, log_causes: Array, states: Array) -> Array:
    """log sum_h p(states | h) exp(log_causes[h]), over every state h of the layer's inputs."""
    backend, total = layer.backend, np.full(len(states), -np.inf)
    xp, rows = backend.xp, backend.xp.asarray(states, dtype=backend.xp.float64)
    for block, causes in enumerate(all_states(backend, layer.shape[0])):
        field = backend.values(layer.field(causes))
        offset = backend.array(log_causes[block * STATES_AT_ONCE :][: len(causes)]) - layer.units.log_normalizer(field)
        terms = rows @ xp.asarray(field, dtype=xp.float64).T + offset
        largest = xp.amax(terms, axis=1, keepdims=True)
        terms -= largest
        total = np.logaddexp(total, backend.numpy(largest[:, 0] + xp.log(xp.exp(terms, out=terms).sum(axis=1))))
    return backend.numpy(backend.array(total) + layer.units.log_base(states))


def log_first_causes(network: Network) -> Array:
    """log p(s_1) for every state of the first hidden layer, plus log Z where the prior is an RBM."""
    if isinstance(network.prior, BoltzmannPrior) and not network.generative:
        return _log_weights(network.prior.flipped(), network.sizes[1])
    table = _log_weights(network.prior, _summed_sizes(network)[-1])
    for layer in reversed(network.generative[1:]):
        table = np.concat([marginalize(layer, table, states) for states in all_states(layer.backend, layer.n_units)])
    return table
