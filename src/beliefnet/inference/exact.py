"""Sums over every state, for models that are small enough."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Noise
from beliefnet.models.lateral import LinkedLayer
from beliefnet.models.layer import Layer
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Units

# Each limit keeps the sum near a second, or near the cost of the estimate that would replace it.
MOST_RBM_TERMS = 2**30  # states of the smaller layer, times the units of the other or the overhead
OVERHEAD_OF_A_STATE = 256
MOST_UNITS_IN_A_LAYER, MOST_UNITS_IN_A_PAIR = 16, 24
MOST_UNITS_OVER_LINKS = 12  # each row then has fields of its own
STATES_AT_ONCE = 2048


def states_numbered(numbers: Array, n_units: int) -> Array:
    """The binary digits of each number, lowest first."""
    return np.unpackbits(numbers.astype("<u4")[:, None].view(np.uint8), axis=1, count=n_units, bitorder="little")


def all_states(backend: Backend, n_units: int) -> Iterator[Array]:
    """Every state in order of number, a block at a time."""
    for first in range(0, 2**n_units, STATES_AT_ONCE):
        yield backend.array(states_numbered(np.arange(first, min(first + STATES_AT_ONCE, 2**n_units)), n_units))


def _listed(backend: Backend, log_weight: Callable[[Array], Array], n_units: int) -> Array:
    return np.concat([backend.numpy(log_weight(states)) for states in all_states(backend, n_units)])


def _listed_side(rbm: BoltzmannPrior) -> Layer[Units] | None:
    """The smaller of its layers of bits."""
    sides: list[Layer[Units]] = [layer for layer in (rbm.down, rbm.up) if layer.units.are_bits]
    return min(sides, key=lambda layer: layer.n_units, default=None)


def rbm_is_small(rbm: BoltzmannPrior) -> bool:
    side = _listed_side(rbm)
    return side is not None and 2**side.n_units * max(side.shape[0], OVERHEAD_OF_A_STATE) <= MOST_RBM_TERMS


def _side_log_weights(rbm: BoltzmannPrior) -> tuple[Layer[Units], Array]:
    side = _listed_side(rbm) or rbm.down
    return side, _listed(side.backend, rbm.log_weight if side is rbm.down else rbm.hidden_log_weight, side.n_units)


def log_partition(rbm: BoltzmannPrior) -> float:
    return float(logsumexp(_side_log_weights(rbm)[1]))


def sample(rbm: BoltzmannPrior, n_rows: int, rng: np.random.Generator, noise: Noise) -> Iterator[Array]:
    """Blocks of independent visible states, without any chain."""
    side, log_weights = _side_log_weights(rbm)
    numbers = rng.choice(len(log_weights), n_rows, p=np.exp(log_weights - logsumexp(log_weights)))
    for first in range(0, n_rows, STATES_AT_ONCE):
        states = side.backend.array(states_numbered(numbers[first : first + STATES_AT_ONCE], side.n_units))
        yield states if side is rbm.down else rbm.down.draw(states, noise)


def _summed_sizes(network: Network) -> list[int]:
    return network.sizes[1 : len(network.generative) + 1]


def stack_is_small(network: Network) -> bool:
    """Whether the states of the directed layers' causes can be listed."""
    sizes = _summed_sizes(network)
    are_few = max(sizes) <= MOST_UNITS_IN_A_LAYER and all(sum(pair) <= MOST_UNITS_IN_A_PAIR for pair in pairwise(sizes))
    are_few = are_few and not (network.linked and sizes[0] > MOST_UNITS_OVER_LINKS)
    return are_few and all(layer.units.are_bits for layer in network.recognition)


def marginalize(layer: Layer[Units], log_causes: Array, states: Array) -> Array:
    """log sum_h p(states | h) exp(log_causes[h]), over every state h of the layer's inputs."""
    if isinstance(layer, LinkedLayer):
        return _marginalize_by_row(layer, log_causes, states)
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


def _marginalize_by_row(layer: LinkedLayer, log_causes: Array, states: Array) -> Array:
    backend, size = layer.backend, max(1, layer.backend.cells_at_once // (len(log_causes) * layer.shape[1]))
    causes, totals = backend.array(states_numbered(np.arange(len(log_causes)), layer.shape[0])), []
    for first in range(0, len(states), size):
        rows = states[first : first + size]
        terms = backend.numpy(layer.log_probability(backend.xp.tile(causes, (len(rows), 1)), rows))
        totals.append(logsumexp(terms.reshape(len(rows), -1) + log_causes, axis=1))
    return np.concat(totals)


def log_first_causes(network: Network) -> Array:
    """log p(s_1) for every state of the first hidden layer, plus log Z where the prior is an RBM."""
    if rbm := network.lone_rbm:
        return _listed(network.backend, rbm.hidden_log_weight, network.sizes[1])
    table = _listed(network.backend, network.prior.log_weight, _summed_sizes(network)[-1])
    for layer in reversed(network.generative[1:]):
        table = np.concat([marginalize(layer, table, states) for states in all_states(layer.backend, layer.n_units)])
    return table
