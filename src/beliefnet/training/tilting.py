"""One step of an RBM's parameters along the few directions in which its modes differ.

It raises the likelihood of some rows, with log Z taken from weighted chains (Geyer & Thompson 1992).
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.optimize import minimize
from scipy.special import softmax

from beliefnet.arrays import Array, Doubles, Floats, Indices
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import systematic_picks
from beliefnet.inference import blas
from beliefnet.inference.annealing import Run
from beliefnet.inference.components import principal_components
from beliefnet.models.priors import BoltzmannPrior

N_DIRECTIONS, WEIGHT_DIRECTIONS, ROWS_FOR_DIRECTIONS = 12, 4, 200
LEAST_VARIANCE, TINY = 0.01, 1e-200
REACH = 1.5  # of a step, in spreads of the chains; they say nothing of states that lie further off
N_CELLS, EMPHASIS = 16, 0.2  # the cells' shares count this much over the noise, beside the likelihood
SMALL_MISMATCH, MOST_DOUBT = 0.5, 1.5  # nats


class Tilt(NamedTuple):
    change: Floats  # of the weights, with that of the visible and hidden biases in its first column and row
    run: Run  # reweighted, if the step was taken
    is_small: bool  # so that another would mostly follow the chains' noise
    is_sure: bool  # a rugged model's chains weigh too unevenly to show a small mismatch
    are_stuck: bool


@blas.on_one_thread()
def tilt_toward(
    rbm: BoltzmannPrior,
    rows: Array,
    run: Run,
    noise: Noise,
    rng: np.random.Generator,
    *,
    damping: float,
    tilts_weights: bool,
) -> Tilt:
    """Take the step in place, unless training's own chains can cross between the modes, or the run is too uneven."""
    backend, picks = rbm.up.backend, systematic_picks(run.log_weights, rng, ROWS_FOR_DIRECTIONS)
    sides = (run.visible, rows), (rbm.up.draw(run.visible, noise), rbm.up.mean(rows, exact=False))
    visible, hidden = (_project(run, backend.numpy(x), backend.numpy(y), picks, rng) for x, y in sides)
    tilt = _tilt(run, visible, hidden, WEIGHT_DIRECTIONS * tilts_weights, damping, rng)
    if tilt.are_stuck and tilt.is_sure:
        before = rbm.log_weight(run.visible)
        rbm.down.bias[...] += backend.array(tilt.change[1:, 0].copy())
        rbm.up.bias[...] += backend.array(tilt.change[0, 1:])
        backend.overwrite(rbm.up.weights, rbm.up.matrix() + tilt.change[1:, 1:])
        run = run._replace(log_weights=run.log_weights + backend.numpy(rbm.log_weight(run.visible) - before))
    return tilt._replace(run=run)


class Projection(NamedTuple):
    """One layer's states as a constant and their scores along a few directions."""

    directions: Floats  # the first column is an offset
    chains: Floats
    rows: Floats


def _project(run: Run, chains: Array, rows: Array, picks: Indices, rng: np.random.Generator) -> Projection:
    """The directions lean on the units that vary least within a mode, which can change the odds and little else."""
    chains, rows = chains.astype(np.float32), rows.astype(np.float32, copy=False)
    leading = principal_components(np.vstack([rng.choice(rows, len(picks)), chains[picks]]), N_DIRECTIONS)[1]
    leading /= LEAST_VARIANCE + run.within_components(chains).var(axis=0)
    leading /= np.linalg.norm(leading, axis=1, keepdims=True)
    directions = np.pad(leading, ((1, 0), (1, 0)))
    directions[0, 0], directions[1:, 0] = 1, -leading @ rows.mean(axis=0)
    return Projection(directions, *(states @ directions[:, 1:].T + directions[:, 0] for states in (chains, rows)))


def _cells(visible: Projection, rng: np.random.Generator) -> tuple[Doubles, Doubles]:
    """Of the regions around a few far-apart rows: which chains lie in each, and its share of the rows."""
    from sklearn.cluster import kmeans_plusplus  # slow to import, and only a fit needs it

    centres = kmeans_plusplus(visible.rows, min(N_CELLS, len(visible.rows)), random_state=rng.integers(2**31))[0]
    of_chains, of_rows = (vq(scores, centres)[0] for scores in (visible.chains, visible.rows))
    reached = np.unique(of_chains)[:, None]
    return np.equal(of_chains, reached).astype(float), np.mean(of_rows == reached, axis=1)


def _tilt(
    run: Run, visible: Projection, hidden: Projection, n_paired: int, damping: float, rng: np.random.Generator
) -> Tilt:
    """The weights move along pairs of the first directions: biases cannot lift a cluster between two others."""
    n_chains, data = len(run.log_weights), visible.rows.T @ hidden.rows / len(visible.rows)
    places = np.indices(data.shape)
    j, k = np.nonzero((places.min(axis=0) == 0) | (places.max(axis=0) <= n_paired))
    excess = (visible.chains[:, j] * hidden.chains[:, k] - data[j, k]).astype(float)
    within = run.within_components(excess)
    spread = within.T @ within / n_chains
    whitening = np.linalg.inv(np.linalg.cholesky(spread + np.diag(1 + 5 * np.diag(spread)) * LEAST_VARIANCE)).T
    excess = excess @ whitening

    members, shares = _cells(visible, rng)
    log_masses = np.log(members @ softmax(run.log_weights) + TINY)
    mismatch = shares @ (np.log(shares / shares.sum() + TINY) - log_masses)  # in nats
    # The directions over the effective chains. Uneven weights matter less where the mismatch dwarfs them.
    noise = len(spread) / n_chains * np.exp(np.clip(run.scatter - mismatch, 0, MOST_DOUBT))
    shares *= EMPHASIS / (noise + len(spread) / len(visible.rows))

    def loss(step: Doubles, damping: float) -> tuple[float, Doubles]:
        """The rows' negative log-likelihood, that of their cells, and a damping that holds each mode's shape."""
        log_weights = run.log_weights + excess @ step
        top = log_weights.max()
        total = (weights := np.exp(log_weights - top) + TINY).sum()
        masses = members @ weights
        slopes = weights * ((1 + shares.sum()) / total - shares / masses @ members)
        value = top + np.log(total) - shares @ np.log(masses / total) + damping * step @ step / 2
        return value, slopes @ excess + damping * step

    damping *= 1 + 5 * noise
    while (size := np.linalg.norm(step := minimize(loss, 0 * excess[0], (damping,), "L-BFGS-B", jac=True).x)) > REACH:
        damping *= 2 * size / REACH
    scores = np.hstack([visible.chains[:, 1:], hidden.chains[:, 1:]])
    return Tilt(
        (visible.directions[j].T * (whitening @ step).astype(np.float32)) @ hidden.directions[k],
        run,
        is_small=mismatch < run.scatter + SMALL_MISMATCH,
        is_sure=run.scatter - mismatch < MOST_DOUBT,
        are_stuck=bool(np.any(2 * run.within_components(scores).var(axis=0) < scores.var(axis=0))),
    )
