"""Samples of a whole network: from its prior, then down."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import seeded_noise, systematic_picks
from beliefnet.inference import annealing, exact
from beliefnet.inference.mixture import Mixture
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior, Prior

FEWEST_CHAINS, ROWS_AT_ONCE = 256, 8192
EFFECTIVE_CHAINS, MOST_SWEEPS = 1024, 2**19  # enough to weigh a mode within about a point, if that is affordable
TEMPERATURES = 125, 250, 500, 1_000, 2_000, 4_000  # tried in turn until the chains weigh nearly alike
# This share of them is then effective. Past this many temperatures it may fall in step, as copies get longer to part.
GOOD_SHARE, USUAL_TEMPERATURES = 0.3, 400
FEWEST_SETTLING_SWEEPS, SETTLING_SHARE = 50, 0.1  # the second is of the temperatures


def sample_prior(
    prior: Prior,
    mixture: Callable[[], Mixture],
    n_rows: int,
    n_sweeps: int | None,
    seed: int,
    given: Batch | None = None,
) -> Iterator[Array]:
    """Blocks of the prior's states. An RBM can hold the known cells of a `given` row fixed."""
    n_blocks, noise, rng = math.ceil(n_rows / ROWS_AT_ONCE), seeded_noise(seed), np.random.default_rng(seed)
    sizes = [(n_rows + block) // n_blocks for block in range(n_blocks)]
    if (rbm := prior.rbm) is None:
        return (prior.draw(size, noise) for size in sizes)
    if given is None and exact.rbm_is_small(rbm):
        return exact.sample(rbm, n_rows, rng, noise)
    return _annealed(rbm, mixture(), sizes, n_sweeps, noise, rng, given and _as_states(rbm, given, noise))


def _annealed(
    rbm: BoltzmannPrior,
    mixture: Mixture,
    sizes: list[int],
    n_sweeps: int | None,
    noise: Noise,
    rng: np.random.Generator,
    given: Batch | None,
) -> Iterator[Array]:
    """Annealed chains are picked by weight, which gives each mode its share. Sweeps then part a chain's copies."""
    if n_sweeps is None:
        for run in annealing.ever_slower(rbm, mixture, FEWEST_CHAINS, TEMPERATURES, noise, rng, given):
            if run.effective_share >= GOOD_SHARE * min(USUAL_TEMPERATURES / run.n_temperatures, 1):
                break
        else:
            annealing.warn_of_doubt("the samples may resemble each other, and miss a mode", run)
        n_settling = max(FEWEST_SETTLING_SWEEPS, int(SETTLING_SHARE * run.n_temperatures))
    else:
        n_settling = int(SETTLING_SHARE * n_sweeps)
        run = annealing.Path(rbm, mixture, given).forward(FEWEST_CHAINS, n_sweeps - n_settling, noise, rng)
    path = annealing.Path(rbm, mixture if given else run.next_mixture, given)
    n_chains = max(
        min(int(EFFECTIVE_CHAINS / run.effective_share), MOST_SWEEPS // run.n_temperatures), EFFECTIVE_CHAINS
    )
    for size in sizes:
        if size > FEWEST_CHAINS:
            run = path.forward(min(size, n_chains), run.n_temperatures, noise, rng)
        order = rng.permutation(len(run.log_weights)) if size < FEWEST_CHAINS else np.arange(len(run.log_weights))
        picks = rng.permutation(order[systematic_picks(run.log_weights[order], rng, size)])
        yield rbm.gibbs(run.visible[rbm.up.backend.array(picks)], n_settling, noise, given.known if given else None)


def _as_states(rbm: BoltzmannPrior, given: Batch, noise: Noise) -> Batch:
    """As bits if its known cells are such, which keeps the chains on the fast kernels."""
    observed, scaled = rbm.down.units.observe(given.states, noise), rbm.down.units.scaled(given.states)
    return Batch(scaled if ((observed != scaled) & given.known).any() else observed, given.known)


def sample(
    network: Network,
    mixture: Callable[[], Mixture],
    n_rows: int,
    seed: int,
    n_sweeps: int | None,
    *,
    means: bool = False,
    given: Batch | None = None,
) -> Iterator[Array]:
    """Blocks of rows as NumPy arrays or, with `means`, their means given the hidden states that go with them."""
    noise = seeded_noise(seed, 1)
    for top in sample_prior(network.prior, mixture, n_rows, n_sweeps, seed, given):
        visible, *hidden = network.descend(top, noise)
        if means:
            visible = network.downward[0].mean_beside(
                hidden[0] if hidden else network.upward[0].draw(visible, noise), visible
            )
        yield network.backend.numpy(network.units.unscaled(visible))
