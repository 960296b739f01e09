"""Contrastive divergence (Hinton 2002) and its persistent form (Tieleman 2008), for one RBM of a stack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.backends.ranks import current_ranks
from beliefnet.models.batch import Batch
from beliefnet.models.network import beside_labels
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage
from beliefnet.training.tempering import Ladder

FEWEST_FILLING_SWEEPS = 3
STUCK = 0.6  # a correlation
RESTS = 40, 400  # in sweeps; chains that are merely slow get away in the second
ASTRAY, LUCK = 0.08, 4  # the first is a squared distance, over the data's total variance
LEAST_SPREAD = 1e-5  # with less variance than this, the hidden units have learned nothing to get stuck in


@dataclass
class Chains:
    """Gibbs chains, kept as their hidden states, which estimate the slope of log Z."""

    hidden: Array
    ladder: Ladder | None = None
    marks: Array | None = None

    @classmethod
    def start(cls, rbm: BoltzmannPrior, visible: Array, noise: Noise) -> "Chains":
        return cls(rbm.up.draw(visible, noise, exact=False))

    def advance(self, rbm: BoltzmannPrior, n_sweeps: int, noise: Noise) -> Factors:
        """Run the chains on, and return the negative phase of the gradient."""
        visible = rbm.down.draw(self.hidden, noise, exact=False)
        for _ in range(n_sweeps - 1):
            visible = rbm.sweep(visible, noise)
        means = rbm.up.backend.draw_into(self.hidden, rbm.up.field(visible, exact=False), noise)
        return Factors(visible, means, -1 / len(visible))

    def are_stuck(self, rbm: BoltzmannPrior) -> bool:
        """Whether each is near where it was at the last call, given how far apart they are. The first rank decides."""
        backend, means = rbm.up.backend, rbm.up.mean(rbm.down.mean(self.hidden, exact=False), exact=False)
        earlier, now = self.marks, means - means.mean(axis=0)
        self.marks = now
        if earlier is None:
            return False
        kept, spread = backend.numpy(backend.xp.stack([(now * earlier).mean(), (now**2 + earlier**2).mean() / 2]))
        return current_ranks().gather(bool(spread > LEAST_SPREAD and kept > STUCK * spread))[0]

    def have_misled(self, rbm: BoltzmannPrior, data: Array, noise: Noise) -> bool:
        """Whether, with the weights at rest, copies of them freeze or drift far from the data. The first rank decides.

        Weights that still change fast keep the chains moving, so that they never look stuck in training.
        """
        backend, copies = rbm.up.backend, Chains.start(rbm, rbm.down.draw(self.hidden, noise, exact=False), noise)
        means, squares = (backend.numpy(backend.totals(x)) / len(x) for x in (data, data * data))
        allowed = (ASTRAY + LUCK / len(self.hidden) + LUCK / len(data)) * (1 + np.sum(squares - means**2))
        copies.are_stuck(rbm)
        for n_sweeps in RESTS:
            own = backend.numpy(backend.totals(copies.advance(rbm, n_sweeps, noise).states)) / len(self.hidden)
            if current_ranks().gather(bool(np.sum((own - means) ** 2) > allowed))[0]:
                return True
            if not copies.are_stuck(rbm):
                return False
        return True

    def temper(self, rbm: BoltzmannPrior) -> None:
        """Begin, or bring the ladder up to date."""
        self.ladder = self.ladder or Ladder(rbm, self.hidden)
        self.ladder.follow(rbm)


class ContrastiveDivergence:
    """Trains an RBM on what the fixed RBMs `below` it make of the rows, beside their labels if it is `labelled`."""

    measure = "reconstruction"
    chains: Chains

    def __init__(self, rbm: BoltzmannPrior, below: Sequence[BoltzmannPrior], labelled: bool) -> None:
        self.rbm, self.below, self.labelled = rbm, below, labelled
        self.name = f"RBM {len(below) + 1}"
        self.optimizer = Optimizer(rbm.up.backend, [rbm])
        self.learned_units = None if below else rbm.down.units

    def visible(self, batch: Batch, noise: Noise, n_sweeps: int = 0) -> Array:
        states = ascend(self.below, completed(self.below[0] if self.below else self.rbm, batch, noise, n_sweeps), noise)
        return beside_labels(self.rbm.up.backend, states, batch.targets if self.labelled else None)

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        rbm, backend = self.rbm, self.rbm.up.backend

        def positive() -> Factors:
            visible = self.visible(batch, noise, stage.gibbs_steps)
            return Factors(visible, rbm.up.mean(visible, exact=False), 1 / len(visible))

        if stage.persistent:
            return [backend.together(positive, lambda: self.chains.advance(rbm, stage.gibbs_steps, noise))]
        data = positive()
        return [(data, Chains(backend.binarize(data.errors, noise)).advance(rbm, stage.gibbs_steps, noise))]

    def residuals(self, batch: Batch, stage: Stage, noise: Noise) -> tuple[Factors, Array | None]:
        visible = self.visible(batch, noise, stage.gibbs_steps)
        errors = self.rbm.down.compare(self.rbm.up.draw(visible, noise, exact=False), visible).errors
        return Factors(visible, errors, 1 / len(visible)), None

    def score(self, batch: Batch, noise: Noise) -> Array:
        visible, known = self.visible(batch, noise), None if self.below else batch.known
        return self.rbm.down.compare(self.rbm.up.draw(visible, noise, exact=False), visible, known).log_probability


def completed(rbm: BoltzmannPrior, batch: Batch, noise: Noise, n_sweeps: int = 0) -> Array:
    """The rows' states, with a draw in each gap given the rest of its row."""
    states = rbm.down.units.observe(batch.states, noise)
    for _ in range(0 if batch.known is None else max(n_sweeps, FEWEST_FILLING_SWEEPS)):
        states = rbm.sweep(states, noise, batch.known)
    return states


def ascend(rbms: Sequence[BoltzmannPrior], states: Array, noise: Noise) -> Array:
    """Draw each layer in turn. Draws, not means, are what make stacking raise a bound on the likelihood."""
    for rbm in rbms:
        states = rbm.up.draw(states, noise, exact=False)
    return states
