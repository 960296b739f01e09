"""Give each of an RBM's modes the mass that it has in the data.

Chains cannot cross between far-apart modes, so the gradient says nothing of the odds between them, and those drift.
Annealed chains do weigh the modes, and the parameters are tilted to match. Training then goes on from those chains, and
so meets any false mode.
"""

import math
from dataclasses import dataclass

import numpy as np

from beliefnet.arrays import Array
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import seeded_noise, systematic_picks
from beliefnet.inference.annealing import PILOT_TEMPERATURES, Path, pilot
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.ranks import current_ranks
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Loader
from beliefnet.training.tilting import MOST_DOUBT, Tilt, tilt_toward

STOPS, STEPS_FOR_A_STOP = (0.92, 0.8, 0.6), 1_000  # shares of a run; the rate falls, so less drifts after each
CHAINS, MOST_TILTS, MOST_CELLS = 200, 6, 2**22
# The last run has this many chains times weights, which takes some tenths of a second, or more after a long fit.
CAREFUL_WORK, CAREFUL_TEMPERATURES = 2**26, 250
DAMPINGS = 1, 50  # a step may wake hidden units that no chain had on; a stiff one then mends the odds alone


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
                run = tilt_toward(rbm, rows, run, noise, rng, damping=damping, tilts_weights=self.tilts_weights).run

    def _rows(self, rbm: BoltzmannPrior, noise: Noise, rng: np.random.Generator) -> Array:
        width = self.loader.rows.n_units + sum(rbm.up.shape)
        n_rows = min(self.loader.n_rows, MOST_CELLS // max(width, 2 * CHAINS) + 1)
        return self.learner.top_states(self.loader.take(np.sort(self.loader.shuffled(rng, n_rows))), noise)

    def _roughly(self, rbm: BoltzmannPrior, rows: Array, noise: Noise, rng: np.random.Generator) -> Tilt:
        """A long step may raise a new mode, so each is followed by a new search."""
        for _ in range(MOST_TILTS):
            run = pilot(rbm, CHAINS, noise, rng, rows)
            tilt = tilt_toward(rbm, rows, run, noise, rng, damping=1, tilts_weights=self.tilts_weights)
            if tilt.is_small or not tilt.are_stuck:
                break
        return tilt
