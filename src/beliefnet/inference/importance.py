"""Importance sampling from the recognition model, for any network with directed layers."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import noise_by_content
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.models.network import Network

CELLS_AT_ONCE = 2**20  # particles times the widest layer: their fields stay in the last-level cache
PARTICLES_AT_ONCE = 1000


class Scores(NamedTuple):
    """For each row in nats, plus log Z where the prior is an RBM. The variances are the sampler's."""

    estimate: Array  # log mean p(x, h) / q(h | x)
    estimate_variance: Array
    bound: Array  # mean log p(x, h) / q(h | x): the variational bound
    bound_variance: Array


def in_groups(network: Network, rows: Array, n_particles: int, seed: int) -> Iterator[tuple[Array, Noise]]:
    """A few rows at a time, with noise that does not depend on how they are grouped."""
    size = max(1, CELLS_AT_ONCE // (min(n_particles, PARTICLES_AT_ONCE) * max(network.sizes)))
    keys = noise_by_content(rows, seed).keys
    for first in range(0, len(rows), size):
        yield rows[first : first + size], Noise(keys[first : first + size])


def rounds(n_particles: int) -> list[int]:
    """How many particles to draw at a time."""
    n_rounds = math.ceil(n_particles / PARTICLES_AT_ONCE)
    return [(n_particles + round_) // n_rounds for round_ in range(n_rounds)]


def score(network: Network, rows: Array, n_particles: int, seed: int) -> Scores:
    scores = []
    for group, noise in in_groups(network, rows, n_particles, seed):
        draws = (network.recognize(group, noise, count) for count in rounds(n_particles))
        log_weights = np.hstack([network.log_importance(particles).reshape(len(group), -1) for particles in draws])
        bound = log_weights.mean(axis=1), log_weights.var(axis=1, ddof=1) / n_particles
        scores.append([*log_mean_exp(log_weights), *bound])
    return Scores(*np.hstack(scores))


def posterior_top(network: Network, rows: Array, n_particles: int, seed: int) -> Array:
    """For each row, the prior's states in one particle, picked by its importance weight."""
    if not network.generative:
        return rows
    tops, rng, count = [], np.random.default_rng(seed), rounds(n_particles)[0]
    for group, noise in in_groups(network, rows, count, seed):
        particles = network.recognize(group, noise, count)
        perturbed = network.log_importance(particles).reshape(len(group), count) + rng.gumbel(size=(len(group), count))
        tops.append(particles.states[-1][np.arange(len(group)) * count + perturbed.argmax(axis=1)])
    return np.concat(tops)
