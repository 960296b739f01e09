"""Samples of a whole network: from its prior, then down."""

import math

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import seeded_noise
from beliefnet.inference import annealing, exact
from beliefnet.models.network import Network
from beliefnet.models.priors import IndependentPrior, Prior

SWEEPS = 2000
FEWEST_CHAINS, MOST_CHAINS = 256, 4096  # a population must be large to weigh its modes, and fit in memory
ROWS_AT_ONCE = 2048


def sample_prior(prior: Prior, n_rows: int, n_sweeps: int, rng: np.random.Generator, noise: Noise) -> Array:
    if isinstance(prior, IndependentPrior):
        return prior.draw(n_rows, noise)
    if exact.rbm_is_small(prior):
        return exact.sample(prior, n_rows, rng, noise)
    path, n_populations = annealing.Path(prior, noise), math.ceil(n_rows / MOST_CHAINS)
    n_chains = max(math.ceil(n_rows / n_populations), FEWEST_CHAINS)
    return np.concat([annealing.sample(path, n_chains, n_sweeps, rng) for _ in range(n_populations)])[:n_rows]


def sample(network: Network, n_rows: int, seed: int, n_sweeps: int = SWEEPS, *, means: bool = False) -> Array:
    """Visible states or, with `means`, their probabilities given the hidden states that go with them."""
    noise = seeded_noise(seed)
    top = sample_prior(network.prior, n_rows, n_sweeps, np.random.default_rng(seed), noise)
    rows = np.empty((n_rows, network.sizes[0]), np.float32 if means else np.uint8)
    for first in range(0, n_rows, ROWS_AT_ONCE):
        block = slice(first, first + ROWS_AT_ONCE)
        visible, *hidden = network.descend(top[block], noise)
        if means:
            visible = network.downward[0].mean(hidden[0] if hidden else network.upward[0].draw(visible, noise))
        rows[block] = visible
    return rows
