"""The Markov chains that give an RBM's negative phase."""

from dataclasses import dataclass
from typing import Self

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.tempering import Ladder


@dataclass
class Chains:
    """Gibbs chains, kept as their hidden states, which estimate the slope of log Z."""

    rbm: BoltzmannPrior
    hidden: Array
    ladder: Ladder | None = None  # once they are tempered
    marks: Array | None = None  # where they were when they were last reviewed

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

    def temper(self) -> None:
        """Begin, or bring the ladder up to date."""
        self.ladder = self.ladder or Ladder(self.rbm, self.hidden)
        self.ladder.follow(self.rbm)
