"""The cost in bits of sending a row through a network, layer by layer."""

import math
from dataclasses import dataclass

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.inference.importance import in_groups, rounds
from beliefnet.models.network import Network

PARTICLES = 100


@dataclass(frozen=True)
class DescriptionLength:
    """Bits for each row, averaged over hidden states drawn from the recognition model.

    Attributes
    ----------
    by_layer : ndarray of shape (n_rows, n_layers)
        The cost of each layer's states given the layer above. Column 0 is the visible layer.
    bits_back : ndarray of shape (n_rows, n_layers)
        What the free choice of each layer's states gives back: their entropy. Column 0 is zero.
    """

    by_layer: Array
    bits_back: Array

    @property
    def total(self) -> Array:
        """The net bits for each row. On average it is at least -log2 p(row); for an RBM it is equal."""
        return np.asarray(self.by_layer.sum(axis=1) - self.bits_back.sum(axis=1))


def _log_terms(network: Network, rows: Array, n_particles: int, noise: Noise, log_partition: float) -> Array:
    """log p and log q of each layer, summed over a row's particles: shape (2, n_layers, n_rows)."""
    states, returned = network.propose(rows, noise, n_particles)
    sent = network.log_joint_terms(states)
    if rbm := network.prior.rbm:  # spell out the hidden layer that its weight sums over
        visible = states[-1]
        field = rbm.up.field(visible)
        hidden = rbm.up.units.draw_particles(field, noise, len(rows) * n_particles // len(visible))
        sent[-1:] = rbm.down.log_probability(hidden, visible), rbm.hidden_log_weight(hidden) - log_partition
        returned.append(rbm.up.units.log_probability(field, hidden))
    terms = network.backend.numpy(network.backend.xp.stack([*sent, 0 * sent[0], *returned]))
    return np.asarray(terms.reshape(2, len(sent), len(rows), n_particles).sum(axis=-1))


def code_lengths(network: Network, rows: Array, n_particles: int, seed: int, log_partition: float) -> Array:
    """The bits sent and the bits back, with shape (n_rows, 2, n_layers)."""
    totals = [
        sum(_log_terms(network, group, count, noise, log_partition) for count in rounds(n_particles))
        for group, noise in in_groups(network, rows, n_particles, seed)
    ]
    return np.asarray(0 - np.moveaxis(np.concat(totals, axis=-1), -1, 0) / (n_particles * math.log(2)))
