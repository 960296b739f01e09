"""Give each of an RBM's modes the share that it has in the data.

Chains cannot cross between far-apart modes, so the gradient says nothing of the odds between them, and those drift.
Annealing measures the odds. The biases then step along the few directions in which the modes differ, until each
component of the annealing's mixture holds as much of the model's mass as of the rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from beliefnet.arrays import Array, Doubles, Floats, Indices
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import systematic_picks
from beliefnet.inference.annealing import Path, Run, mixture_for
from beliefnet.inference.components import principal_components
from beliefnet.inference.mixture import Mixture
from beliefnet.models.priors import BoltzmannPrior

N_DIRECTIONS = 8
ROUGH, CAREFUL = (200, 80, 0.05), (600, 250, 0.005)  # chains, temperatures, and a small gain in nats for a row
MOST_CELLS = 2**20
MOST_STEPS = 8
STUCK = 0.5  # of the variance along some direction, which the component that a chain began in still explains
# Within a mode, training has done better than a few chains can tell, so a step there is damped this much.
DAMPING, LEAST_VARIANCE = 1.0, 0.01


class Located(NamedTuple):
    """Visible and hidden states side by side, and the component that each row is nearest to."""

    states: Floats
    components: Indices


class Tilt(NamedTuple):
    """A step of the visible and then the hidden biases."""

    change: Floats
    gain: float
    mixture: Mixture  # with the shares that suit the model after it
    are_stuck: bool


class Balanced(NamedTuple):
    """In nats for a row."""

    gain: float
    log_likelihood: float  # before the last step, which is a small one


def balance(rbm: BoltzmannPrior, data: Array, noise: Noise, rng: np.random.Generator) -> Balanced:
    """`data` is the RBM's visible states for some rows, the same on all ranks."""
    path = Path(rbm, mixture_for(rbm, noise, rng, data))
    rows = _located(path, data, noise)

    mixture, total = path.mixture, 0.0
    for n_chains, n_temperatures, small_gain in ROUGH, CAREFUL:
        n_chains = max(min(n_chains, MOST_CELLS // rbm.down.n_units), ROUGH[0])
        for _ in range(MOST_STEPS):
            run = Path(rbm, mixture).forward(n_chains, n_temperatures, noise, rng)
            change, gain, mixture, are_stuck = _tilt(run, _located(path, run.visible, noise), rows, rng)
            if are_stuck or gain > small_gain:
                for layer, part in zip((rbm.down, rbm.up), np.split(change, [rbm.down.n_units]), strict=True):
                    layer.bias[...] += layer.backend.array(part)
            total += max(gain, 0)
            if gain <= small_gain:
                break
        if not are_stuck:
            break
    return Balanced(total, float(rbm.up.backend.numpy(rbm.log_weight(data)).mean()) - run.log_partition.value)


def _located(path: Path, visible: Array, noise: Noise) -> Located:
    backend, hidden = path.backend, path.rbm.up.draw(visible, noise)
    states = np.hstack([backend.numpy(visible), backend.numpy(hidden)], dtype=np.float32)
    return Located(states, path.memberships(visible, hidden).argmax(axis=1))


def _tilt(run: Run, chains: Located, rows: Located, rng: np.random.Generator) -> Tilt:
    """Its directions lean on the units that vary least within a mode, whose biases change nothing but the odds."""
    n_chains, within = len(run.log_weights), run.within_components(chains.states)
    both = (
        rows.states[rng.integers(len(rows.states), size=ROUGH[0])],
        chains.states[systematic_picks(run.log_weights, rng, ROUGH[0])],
    )
    directions = principal_components(np.vstack(both), N_DIRECTIONS)[1] / (LEAST_VARIANCE + within.var(axis=0))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    places, within = (np.einsum("cu,du->cd", x, directions).astype(float) for x in (chains.states, within))
    spread = within.T @ within / n_chains + LEAST_VARIANCE * np.eye(len(directions))
    reached = np.unique(chains.components)
    log_members = np.where(chains.components == reached[:, None], 0, -np.inf)
    shares = np.mean(rows.components == reached[:, None], axis=1)

    def cross_entropy(step: Doubles) -> tuple[float, Doubles]:
        """Of the data's shares under the model's masses; and its slope."""
        log_weights = log_softmax(run.log_weights + places @ step)
        log_masses = logsumexp(by_component := log_weights + log_members, axis=1)
        return -shares @ log_masses, (
            shares.sum() * np.exp(log_weights) - shares @ np.exp(by_component - log_masses[:, None])
        ) @ places

    def damped(step: Doubles) -> tuple[float, Doubles]:
        (loss, slope), damping = cross_entropy(step), DAMPING * spread @ step
        return loss + step @ damping / 2, slope + damping

    step = minimize(damped, np.zeros(len(directions)), jac=True).x
    gain = cross_entropy(0 * step)[0] - cross_entropy(step)[0]
    scatter = run._replace(components=run.components * len(run.mixture.shares) + chains.components).scatter  # by route
    n_free = np.clip(len(reached) - 1, 1, len(step))
    luck = np.logaddexp(0, scatter + np.log(-np.expm1(-scatter - 1e-9) * n_free / n_chains))  # the weights' noise
    step, gain = step * max(1 - luck / max(gain, 1e-9), 0), gain - luck
    tilted = run._replace(log_weights=run.log_weights + places @ step)
    are_stuck = np.any(np.diag(spread) < (1 - STUCK) * places.var(axis=0))
    change = (step @ directions).astype(np.float32)
    rise = change @ rows.states.mean(axis=0) - tilted.log_partition.value + run.log_partition.value
    if not are_stuck and rise < 0:  # the rows have clusters that the model lacks, and the step would only skew it
        return Tilt(0 * change, 0.0, run.next_mixture, are_stuck=False)
    return Tilt(change, gain, tilted.next_mixture, bool(are_stuck))
