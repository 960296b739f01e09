"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008), for one RBM of a stack."""

from collections.abc import Sequence

import numpy as np

from beliefnet.backends.primitives import Array, Factors, Field, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.network import beside_labels
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.chains import Chains
from beliefnet.training.learner import Learner
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.recipe import Stage

FEWEST_FILLING_SWEEPS = 3


class ContrastiveDivergence(Learner):
    """Trains an RBM on what the fixed RBMs `below` it make of the rows, beside their labels if it is `labelled`."""

    measure = "reconstruction"
    chains: Chains

    def __init__(self, rbm: BoltzmannPrior, below: Sequence[BoltzmannPrior], labelled: bool) -> None:
        self.rbm, self.below, self.labelled = rbm, below, labelled
        self.name = f"RBM {len(below) + 1}"
        self.optimizer = Optimizer(rbm)
        self.learned_units = None if below else rbm.down.units

    def top_states(self, batch: Batch, noise: Noise, n_sweeps: int = 0) -> Array:
        states = ascend(self.below, completed(self.below[0] if self.below else self.rbm, batch, noise, n_sweeps), noise)
        return beside_labels(self.rbm.up.backend, states, batch.targets if self.labelled else None)

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        up = self.rbm.up

        def positive() -> tuple[Factors, Field]:
            visible = self.top_states(batch, noise, stage.gibbs_steps)
            field = up.field(visible, exact=False)
            return Factors(visible, up.units.mean(field), 1 / len(visible)), field

        if stage.persistent:
            (data, _), fantasy = up.backend.together(positive, lambda: self.chains.advance(stage.gibbs_steps, noise))
            return [(data, fantasy)]
        data, field = positive()
        return [(data, Chains(self.rbm, up.units.draw(field, noise)).advance(stage.gibbs_steps, noise))]

    def residuals(self, batch: Batch, stage: Stage, noise: Noise) -> tuple[Factors, Array | None]:
        visible = self.top_states(batch, noise, stage.gibbs_steps)
        errors = self.rbm.down.compare(self.rbm.up.draw(visible, noise, exact=False), visible).errors
        return Factors(visible, errors, 1 / len(visible)), None

    def score(self, batch: Batch, noise: Noise) -> Array:
        visible, known = self.top_states(batch, noise), None if self.below else batch.known
        return self.rbm.down.compare(self.rbm.up.draw(visible, noise, exact=False), visible, known).log_probability


def completed(rbm: BoltzmannPrior, batch: Batch, noise: Noise, n_sweeps: int = 0) -> Array:
    """The rows' states, with a draw in each missing cell given the rest of its row."""
    states = rbm.starts(batch, noise)
    if batch.known is None:
        return states
    # The incomplete rows come first, so that a CPU can leave out the others and still draw what a GPU does.
    xp, is_complete = rbm.up.backend.xp, batch.known.all(axis=1)
    rows = xp.argsort(is_complete * 1, stable=True)[: max(np.sum(~is_complete), 1) if xp is np else None]
    filled, known, states = states[rows], batch.known[rows], states * 1
    head_start = rbm.down.units.whitening is not None  # such starts already follow the known Gaussians
    for _ in range(max(n_sweeps, FEWEST_FILLING_SWEEPS) - head_start):
        filled = rbm.sweep(filled, noise, known)
    states[rows] = filled
    return states


def ascend(rbms: Sequence[BoltzmannPrior], states: Array, noise: Noise) -> Array:
    """Draw each layer in turn. Draws, not means, are what make stacking raise a bound on the likelihood."""
    for rbm in rbms:
        states = rbm.up.draw(states, noise, exact=False)
    return states
