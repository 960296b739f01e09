"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008), for one RBM of a stack."""

from collections.abc import Sequence
from dataclasses import dataclass

from beliefnet.backends.primitives import Array, Backend, Factors, Noise
from beliefnet.models.layer import Layer
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage


def equal_weights(backend: Backend, n_rows: int, total: float = 1.0) -> Array:
    return backend.xp.full(n_rows, total / n_rows, dtype=backend.xp.float32)


@dataclass
class Chains:
    """Gibbs chains, kept as their hidden states, which estimate the slope of log Z."""

    hidden: Array

    @classmethod
    def start(cls, rbm: BoltzmannPrior, visible: Array, noise: Noise) -> "Chains":
        return cls(rbm.up.draw(visible, noise, exact=False))

    def advance(self, rbm: BoltzmannPrior, n_sweeps: int, noise: Noise) -> Factors:
        """Run the chains on, and return the negative phase of the gradient."""
        for _ in range(n_sweeps):
            visible = rbm.down.draw(self.hidden, noise, exact=False)
            field = rbm.up.field(visible, exact=False)
            self.hidden = rbm.up.units.draw(field, noise)
        return Factors(visible, rbm.up.units.mean(field), equal_weights(rbm.up.backend, len(visible), -1.0))


class ContrastiveDivergence:
    """Trains an RBM on what the fixed layers `below` it make of the rows."""

    measure = "reconstruction"

    def __init__(self, rbm: BoltzmannPrior, below: Sequence[Layer], chains: Chains) -> None:
        self.rbm, self.below, self.chains = rbm, below, chains
        self.name = f"RBM {len(below) + 1}"
        self.optimizer = Optimizer(rbm.up.backend, [rbm])

    def gradients(self, rows: Array, stage: Stage, noise: Noise) -> list[Gradient]:
        up, visible = self.rbm.up, ascend(self.below, rows, noise)
        field = up.field(visible, exact=False)
        if not stage.persistent:
            self.chains.hidden = up.units.draw(field, noise)
        positive = Factors(visible, up.units.mean(field), equal_weights(up.backend, len(visible)))
        return [(positive, self.chains.advance(self.rbm, stage.gibbs_steps, noise))]

    def score(self, rows: Array, noise: Noise) -> Array:
        visible = ascend(self.below, rows, noise)
        return self.rbm.down.log_probability(self.rbm.up.draw(visible, noise, exact=False), visible, exact=False)


def ascend(layers: Sequence[Layer], states: Array, noise: Noise) -> Array:
    """Draw each layer in turn. Draws, not means, are what make stacking raise a bound on the likelihood."""
    for layer in layers:
        states = layer.draw(states, noise, exact=False)
    return states
