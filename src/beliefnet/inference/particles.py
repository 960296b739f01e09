"""Weighted particles for rows with missing cells: the ways to stand in for the posterior over all that is not known."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import CERTAIN, Array, Noise
from beliefnet.inference.annealing import Path
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.inference.exact import states_numbered
from beliefnet.inference.mixture import Mixture
from beliefnet.models.batch import Batch
from beliefnet.models.lateral import Completion
from beliefnet.models.network import Network, blanked
from beliefnet.models.priors import BoltzmannPrior

SWEEPS_FROM_THE_POOL = 2
SETTLING_SWEEPS = 4


class WeightedParticles(NamedTuple):
    """Given any one particle, the states of the visible units are independent, unless it has a `completion`."""

    log_weights: Array  # (n_rows, n_particles); the mean of their exp is p(known cells), times Z where there is one
    field: Array  # of the visible units, (n_rows * n_particles, n_units)
    are_means: bool = False  # then the field is their means instead
    completion: Completion | None = None  # under lateral links
    log_priors: Array | None = None  # the log-weights before any cell was seen, where the particles are hidden states


def explained(
    network: Network, field: Array, log_priors: Array, batch: Batch, guesses: Array, noise: Noise
) -> WeightedParticles:
    """Weigh hidden states, which gave this `field`, by the known cells. The `guesses` are the rows' states, filled."""
    completion = None
    if not (linked := network.linked):
        fit = network.units.log_probability(field, guesses, batch.known)
    elif batch.known is None:
        fit = linked.log_probability_under(field, guesses)
    else:
        fit = linked.weigh(field, completion := linked.complete(field, guesses, guesses, batch.known, noise))
    return WeightedParticles(fit.reshape(len(guesses), -1) + log_priors, field, False, completion, log_priors)


def listed(network: Network, batch: Batch, noise: Noise, log_causes: Array) -> WeightedParticles:
    """Every state of the first hidden layer. Exact, unless lateral links make it draw a missing discrete cell."""
    backend, layer, n_rows = network.backend, network.downward[0], len(batch.states)
    causes = backend.array(states_numbered(np.arange(len(log_causes)), layer.shape[0]))
    field = backend.xp.tile(backend.values(layer.field(causes)), (n_rows, 1))
    log_priors = backend.array(log_causes[None] + math.log(len(log_causes)))
    return explained(
        network, field, log_priors, batch, blanked(layer.units, layer.units.scaled(batch.states), batch), noise
    )


def count_completions(network: Network, known: Array) -> tuple[Array, Array]:
    """For each cell of NumPy's rows, the values that it may take; and for each row, log2 of their product."""
    layout = network.architecture.visible
    n_values = np.concat([np.full(layout.n_bits, 2), layout.group_sizes, np.full(len(layout.finest_spreads), np.inf)])
    choices = np.where(known[:, layout.first_units], 1, n_values)
    return choices, np.log2(choices).sum(axis=1)


def completions(network: Network, batch: Batch, n_particles: int) -> WeightedParticles:
    """Every way to complete an RBM's rows, of which none has more than `n_particles`. It is exact."""
    assert batch.known is not None
    backend, xp, layout = network.backend, network.backend.xp, network.architecture.visible
    choices = count_completions(network, backend.numpy(batch.known))[0].astype(np.int32)
    n_ways = np.cumprod(choices, axis=1)
    rows, cells = np.nonzero(choices > 1)
    digits = np.arange(n_particles) // (n_ways // choices)[rows, cells, None] % choices[rows, cells, None]
    is_bit = cells[:, None] < layout.n_bits
    fills = np.zeros((len(choices), n_particles, layout.n_units), np.float32)
    fills[:, :, layout.first_units] = (choices == 1)[:, None]  # a missing group of one unit has no choice
    units = layout.first_units[cells, None] + np.where(is_bit, 0, digits)
    fills[rows[:, None], np.arange(n_particles), units] = np.where(is_bit, digits, 1)
    states = xp.where(batch.known[:, None], network.units.scaled(batch.states)[:, None], backend.array(fills))
    states = states.reshape(-1, layout.n_units)
    spare = np.where(np.arange(n_particles) < n_ways[:, -1:], math.log(n_particles), -np.inf)
    log_weights = network.prior.log_weight(states).reshape(len(choices), -1) + backend.array(spare)
    return WeightedParticles(log_weights, (states - 0.5) * CERTAIN)


def annealed(
    rbm: BoltzmannPrior, batch: Batch, noise: Noise, mixture: Mixture, n_chains: int, n_steps: int
) -> WeightedParticles:
    """AIS for each row's own partition function under an RBM."""
    run = Path(rbm, mixture, Batch(rbm.down.units.scaled(batch.states), batch.known)).forward(n_chains, n_steps, noise)
    field = rbm.up.backend.values(rbm.down.field(rbm.up.draw(run.visible, noise)))
    return WeightedParticles(rbm.up.backend.array(run.log_weights.reshape(-1, n_chains)), field)


def chained(rbm: BoltzmannPrior, batch: Batch, noise: Noise, n_sweeps: int, averages: bool) -> WeightedParticles:
    """One Gibbs chain for each row of an RBM, whose sweeps are the particles. It gives no likelihood.

    If it `averages` their means into one particle, it takes less memory.
    """
    assert batch.known is not None
    backend, units = rbm.up.backend, rbm.down.units
    total, fields = backend.xp.zeros_like(batch.states, dtype=backend.xp.float32), []
    visible = rbm.gibbs(rbm.starts(batch, noise), SETTLING_SWEEPS, noise, batch.known)
    for _ in range(n_sweeps):
        field = backend.values(rbm.down.field(rbm.up.draw(visible, noise, exact=False), exact=False))
        if averages:
            total += units.mean(field)
        else:
            fields.append(field)
        visible = units.clamp(batch.known, visible, units.draw(field, noise))
    if not averages:
        field = backend.xp.stack(fields, axis=1).reshape(-1, field.shape[1])
        return WeightedParticles(backend.array(np.zeros((len(visible), n_sweeps))), field)
    return WeightedParticles(backend.array(np.zeros((len(visible), 1))), total / n_sweeps, are_means=True)


class Causes(NamedTuple):
    """What it takes to propose from a prior."""

    pool: Array  # of its samples
    log_partition: float


def proposed(
    network: Network, batch: Batch, noise: Noise, views: Sequence[Array], causes: Causes, n_each: int, *, exact: bool
) -> WeightedParticles:
    """Importance sampling under directed layers, from a mixture: q given each of the rows' `views`, and the prior.

    The prior covers rows of which so little is known that q is far too sure. Only a likelihood need be `exact`.
    The first view is the best guess at the rows.
    """
    backend, xp, n_rows, prior = network.backend, network.backend.xp, len(batch.states), network.prior
    picks = xp.asarray(backend.uniform(noise, n_rows, n_each) * len(causes.pool), dtype=xp.int64)
    top = prior.gibbs(causes.pool[picks.reshape(-1).clip(0, len(causes.pool) - 1)], SWEEPS_FROM_THE_POOL, noise)
    recognized = [network.recognize(view, noise, n_each) for view in views]
    above = Network(network.architecture, prior, network.generative[1:], network.recognition[1:])
    sources = [above.descend(top, noise, exact=exact), *(particles.states[1:] for particles in recognized)]
    states = [views[0]]
    for depth, size in enumerate(network.sizes[1 : len(network.generative) + 1]):
        states.append(xp.concat([s[depth].reshape(n_rows, n_each, size) for s in sources], axis=1).reshape(-1, size))

    field = backend.values(network.generative[0].field(states[1], exact=exact))
    log_causes = sum(above.log_joint_terms(states[1:], exact=exact))
    links = zip(above.recognition, states[1:], states[2:], strict=False)
    upper = sum(layer.log_probability(below, drawn, exact=False) for layer, below, drawn in links)
    components = [network.recognition[0].units.log_probability(x.fields[0], states[1]) + upper for x in recognized]
    log_mixture = log_mean_exp(xp.stack([log_causes - causes.log_partition, *components]).T, xp)
    return explained(network, field, (log_causes - log_mixture).reshape(n_rows, -1), batch, states[0], noise)
