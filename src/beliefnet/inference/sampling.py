"""Samples of a whole network: from its prior, then down."""

import math
from collections.abc import Iterator

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import seeded_noise, systematic_picks
from beliefnet.inference import annealing, exact
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior, Prior

SWEEPS = 2000
FEWEST_CHAINS, MOST_CHAINS = 256, 4096  # a population must be large to weigh its modes, and fit in memory


def sample_prior(
    prior: Prior, n_rows: int, n_sweeps: int, rng: np.random.Generator, noise: Noise, given: Batch | None = None
) -> Iterator[Array]:
    """Blocks of the prior's states. An RBM can hold the known cells of a `given` row fixed."""
    n_blocks = math.ceil(n_rows / MOST_CHAINS)
    sizes = [(n_rows + block) // n_blocks for block in range(n_blocks)]
    if (rbm := prior.rbm) is None:
        return (prior.draw(size, noise) for size in sizes)
    if given is None and exact.rbm_is_small(rbm):
        return exact.sample(rbm, n_rows, rng, noise)
    if rbm.reservoir is not None:
        return (_from_reservoir(rbm, size, n_sweeps // 4, rng, noise, given) for size in sizes)
    path = annealing.Path(rbm, noise, given)
    return (annealing.sample(path, max(size, FEWEST_CHAINS), n_sweeps, rng)[:size] for size in sizes)


def _from_reservoir(
    rbm: BoltzmannPrior, n_rows: int, n_sweeps: int, rng: np.random.Generator, noise: Noise, given: Batch | None
) -> Array:
    """Annealing can lose a small cluster on its way. These chains start in equilibrium, and need only drift apart."""
    assert rbm.reservoir is not None
    backend, units, log_weights = rbm.up.backend, rbm.down.units, np.zeros(len(rbm.reservoir))
    if given:
        log_weights = backend.numpy(rbm.down.log_probability(rbm.reservoir, units.scaled(given.states), given.known))
    visible = rbm.down.draw(
        rbm.reservoir[backend.array(rng.permutation(systematic_picks(log_weights, rng, n_rows)))], noise
    )
    return rbm.gibbs(annealing.clamped(units, visible, given, noise), n_sweeps, noise, given.known if given else None)


def sample(
    network: Network, n_rows: int, seed: int, n_sweeps: int = SWEEPS, *, means: bool = False, given: Batch | None = None
) -> Iterator[Array]:
    """Blocks of rows as NumPy arrays or, with `means`, their means given the hidden states that go with them."""
    noise = seeded_noise(seed)
    for top in sample_prior(network.prior, n_rows, n_sweeps, np.random.default_rng(seed), noise, given):
        visible, *hidden = network.descend(top, noise)
        if means:
            visible = network.downward[0].mean(hidden[0] if hidden else network.upward[0].draw(visible, noise))
        yield network.backend.numpy(network.units.unscaled(visible))
