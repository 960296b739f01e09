"""The Markov chains that give an RBM's negative phase."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from beliefnet.arrays import Array
from beliefnet.backends.primitives import Factors, Noise
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.ranks import current_ranks

SHORTEST_LIFE = 40  # in updates
SWING_IN_A_LIFE = 1.5  # longer-lived chains lag behind the weights, which then swing to and fro


@dataclass
class Chains:
    """Gibbs chains, kept as their hidden states, which estimate the slope of log Z."""

    rbm: BoltzmannPrior
    hidden: Array
    top_variance: float = 0.0  # of the rows that they began on: large where those lie in far-apart clusters

    @classmethod
    def start(cls, rbm: BoltzmannPrior, visible: Array, noise: Noise) -> Self:
        """One chain from each row of visible states."""
        return cls(rbm, rbm.up.draw(visible, noise, exact=False))

    def advance(self, n_sweeps: int, noise: Noise) -> Factors:
        """Run the chains on, and return the negative phase of the gradient: their visible states and hidden means."""
        rbm = self.rbm
        visible = rbm.down.draw(self.hidden, noise, exact=False)
        for _ in range(n_sweeps - 1):
            visible = rbm.sweep(visible, noise)
        means = rbm.up.units.draw_into(self.hidden, rbm.up.field(visible, exact=False), noise)
        return Factors(visible, means, -1 / len(visible))

    def of_all_ranks(self) -> Array:
        """A copy of the hidden states."""
        backend = self.rbm.up.backend
        return backend.array(np.array(current_ranks().join(backend.numpy(self.hidden))))

    def n_due(self, n_steps: int, rate: float) -> int:
        """How many of them reach the end of their lives in so many steps."""
        life = max(SWING_IN_A_LIFE / (rate * self.top_variance or math.inf), SHORTEST_LIFE)
        return math.ceil(len(self.hidden) * min(n_steps / life, 1))

    def renew(self, visible: Array, noise: Noise) -> None:
        """The oldest make way for chains that start on rows of data, so that no cluster is ever left without any."""
        new = self.rbm.up.draw(visible, noise, exact=False)
        self.hidden[...] = self.rbm.up.backend.xp.concat([new, self.hidden[: -len(new)]])
