"""Importance sampling from the recognition model, for any network with directed layers."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import noise_by_content, seeded_noise
from beliefnet.inference.estimates import importance_estimate
from beliefnet.models.network import Network

PARTICLES, PARTICLES_AT_ONCE = 500, 1000


class Scores(NamedTuple):
    """For each row in nats, plus log Z where the prior is an RBM. The variances are the sampler's."""

    estimate: Array  # log mean p(x, h) / q(h | x)
    estimate_variance: Array
    bound: Array  # mean log p(x, h) / q(h | x): the variational bound
    bound_variance: Array


def in_groups(network: Network, rows: Array, n_particles: int, seed: int) -> Iterator[tuple[Array, Noise]]:
    """A few rows at a time, with noise that does not depend on how they are grouped."""
    size = group_size(network, min(n_particles, PARTICLES_AT_ONCE))
    keys = noise_by_content(network.backend.numpy(rows), seed).keys
    for first in range(0, len(rows), size):
        yield rows[first : first + size], Noise(keys[first : first + size])


def group_size(network: Network, n_particles: int) -> int:
    return max(1, network.backend.cells_at_once // (n_particles * max(network.sizes)))


def rounds(n_particles: int) -> list[int]:
    """How many particles to draw at a time."""
    n_rounds = math.ceil(n_particles / PARTICLES_AT_ONCE)
    return [(n_particles + round_) // n_rounds for round_ in range(n_rounds)]


def score(network: Network, rows: Array, n_particles: int, seed: int) -> Array:
    """The `Scores` of each row, as the columns of a NumPy array."""
    xp, scores = network.backend.xp, []
    for group, noise in in_groups(network, rows, n_particles, seed):
        draws = (network.weigh(group, noise, count)[1] for count in rounds(n_particles))
        log_weights = xp.hstack([log_weights.reshape(len(group), -1) for log_weights in draws])
        bound = log_weights.mean(axis=1), xp.var(log_weights, axis=1, correction=1) / n_particles
        scores.append(xp.stack([*importance_estimate(log_weights, xp), *bound], axis=1))
    return network.backend.numpy(xp.concat(scores))


def count_points(n_particles: int) -> int:
    """How many points in a row's intervals share its particles."""
    return 2 ** (n_particles.bit_length() // 2)


def over_points(scores: Scores, log_ratios: Array) -> Scores:
    """Those of each row from those of its points, whose `log_ratios` have the shape (n_rows, n_points).

    The variances take the points for independent, which errs high.
    """
    estimates, _, bounds, _ = (x.reshape(log_ratios.shape) + log_ratios for x in np.broadcast_arrays(*scores))
    return Scores(*importance_estimate(estimates), bounds.mean(axis=1), bounds.var(axis=1, ddof=1) / bounds.shape[1])


def posterior_top(network: Network, rows: Array, n_particles: int, seed: int) -> Array:
    """For each row, the prior's states in one particle, picked by its importance weight."""
    if not network.generative:
        return rows
    backend, tops, rng, count = network.backend, [], np.random.default_rng(seed), rounds(n_particles)[0]
    noise = seeded_noise(seed, 4)  # not by content: a drawn number's last digit depends on the back end
    for group, _ in in_groups(network, rows, count, seed):
        states, log_weights = network.weigh(group, noise, count)
        log_weights = backend.numpy(log_weights).reshape(len(group), count)
        picks = np.arange(len(group)) * count + (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=1)
        tops.append(states[-1][backend.array(picks)])
    return backend.xp.concat(tops)
