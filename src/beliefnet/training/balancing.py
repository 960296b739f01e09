"""Give each of an RBM's modes the mass that it has in the data.

Chains cannot cross between far-apart modes, so the gradient says nothing of the odds between them, and those drift.
Annealed chains do weigh the modes. The likelihood is then raised along the few directions in which the modes differ,
with log Z taken from those chains (Geyer & Thompson 1992). Training goes on from them, and so meets any false mode.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus

from beliefnet.arrays import Array, Doubles, Floats, Indices
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import seeded_noise, systematic_picks
from beliefnet.inference.annealing import PILOT_TEMPERATURES, Path, Run, pilot
from beliefnet.inference.components import principal_components
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.ranks import current_ranks
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Loader

DAMPINGS = 1, 50  # a step may wake hidden units that no chain had on; a stiff one then mends the odds alone
STOPS, STEPS_FOR_A_STOP = (0.92, 0.8, 0.6), 1_000  # shares of a run; the rate falls, so less drifts after each
N_DIRECTIONS, WEIGHT_DIRECTIONS = 12, 4
CHAINS, MOST_TILTS, MOST_CELLS = 200, 6, 2**22
CAREFUL_WORK, CAREFUL_TEMPERATURES = (
    2**26,
    250,
)  # the first is chains times weights, which takes some tenths of a second
LEAST_VARIANCE, TINY = 0.01, 1e-200
REACH = 1.5  # of a step, in spreads of the chains; they say nothing of states that lie further off
N_CELLS, EMPHASIS = 16, 0.2
SMALL_MISMATCH, MOST_DOUBT = 0.5, 1.5  # nats


class Tilt(NamedTuple):
    change: Floats  # of the weights, with that of the visible and hidden biases in its first column and row
    run: Run  # reweighted, once the step has been taken
    is_small: bool  # so that another would mostly follow the chains' noise
    is_sure: bool  # a rugged model's chains weigh too unevenly to show a small mismatch
    are_stuck: bool


@dataclass
class Balancer:
    """Balances the RBM that has the learner's chains. Its draws depend on the seed and the step alone, on any rank."""

    learner: Learner
    loader: Loader
    seed: int
    n_steps: int
    tilts_weights: bool  # or the biases alone, as under a mask

    def after_round(self, first_step: int, end_step: int) -> None:
        chains, ranks = self.learner.chains, current_ranks()
        assert chains is not None
        if any(first_step < stop * self.n_steps <= end_step for stop in STOPS[: self.n_steps // STEPS_FOR_A_STOP]):
            noise, rng = seeded_noise(self.seed, end_step, 0), np.random.default_rng((self.seed, end_step))
            tilt = self._roughly(chains.rbm, self._rows(chains.rbm, noise, rng), noise, rng)
            if tilt.are_stuck:
                picks = systematic_picks(tilt.run.log_weights, rng, -(-len(chains.hidden) // 2) * ranks.size)
                chains.renew(tilt.run.visible[self.loader.backend.array(picks[ranks.rank :: ranks.size])], noise)

    def finish(self, rbm: BoltzmannPrior) -> None:
        noise, rng = seeded_noise(self.seed, 0, 0), np.random.default_rng(self.seed)
        tilt = self._roughly(rbm, rows := self._rows(rbm, noise, rng), noise, rng)
        n_needed = tilt.run.scatter * PILOT_TEMPERATURES  # for a scatter of 1, which falls in proportion
        if tilt.are_stuck and n_needed < MOST_DOUBT * CAREFUL_TEMPERATURES:
            n_chains = min(max(self.n_steps // 4, CAREFUL_WORK // math.prod(rbm.up.shape), CHAINS), 8 * CHAINS)
            n_temperatures = int(np.clip(3 * n_needed, PILOT_TEMPERATURES, CAREFUL_TEMPERATURES))
            n_chains = n_chains * CAREFUL_TEMPERATURES // n_temperatures
            run = Path(rbm, tilt.run.mixture).forward(n_chains, n_temperatures, noise, rng)
            for damping in DAMPINGS:
                run = self._step(rbm, run, rows, noise, rng, damping).run

    def _rows(self, rbm: BoltzmannPrior, noise: Noise, rng: np.random.Generator) -> Array:
        width = self.loader.rows.n_units + sum(rbm.up.shape)
        n_rows = min(self.loader.n_rows, MOST_CELLS // max(width, 2 * CHAINS) + 1)
        return self.learner.top_states(self.loader.take(np.sort(self.loader.shuffled(rng, n_rows))), noise)

    def _roughly(self, rbm: BoltzmannPrior, rows: Array, noise: Noise, rng: np.random.Generator) -> Tilt:
        """A long step may raise a new mode, so each is followed by a new search."""
        for _ in range(MOST_TILTS):
            tilt = self._step(rbm, pilot(rbm, CHAINS, noise, rng, rows), rows, noise, rng)
            if tilt.is_small or not tilt.are_stuck:
                break
        return tilt

    def _step(
        self, rbm: BoltzmannPrior, run: Run, rows: Array, noise: Noise, rng: np.random.Generator, damping: float = 1
    ) -> Tilt:
        backend, picks = rbm.up.backend, systematic_picks(run.log_weights, rng, CHAINS)
        sides = (run.visible, rows), (rbm.up.draw(run.visible, noise), rbm.up.mean(rows, exact=False))
        visible, hidden = (_project(run, backend.numpy(x), backend.numpy(y), picks, rng) for x, y in sides)
        tilt = _tilt(run, visible, hidden, WEIGHT_DIRECTIONS * self.tilts_weights, damping, rng)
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
