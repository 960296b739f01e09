"""What a learner is, and what happens to it in one round of steps and after it."""

from typing import Any, Protocol

from beliefnet.backends.primitives import Array, Average, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.mixed import gaussians_in
from beliefnet.models.units import Units
from beliefnet.training.contrastive import Chains
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage

STEPS_BETWEEN_REVIEWS = 40


class Learner(Protocol):
    name: str
    measure: str  # what `score` gives
    optimizer: Optimizer

    @property
    def chains(self) -> Chains | None:
        """Those of the optimiser's first part, if that is an RBM."""

    @property
    def learned_units(self) -> Units | None:
        """If these include Gaussians, it learns their precisions, and has `residuals` as the other learners do."""

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        """One for each of the optimiser's layers."""

    def score(self, batch: Batch, noise: Noise) -> Array:
        """A cheap measure of each row for the history, in nats. Higher is better."""


def take_round(
    learner: Learner, stage: Stage, average: Average | None, noise: Noise, controls: Array, *arrays: Any
) -> list[Array]:
    rows, centring, rescaling, rates = Batch(*arrays), controls[0], controls[1], controls[2:]
    size, chains, rbm = len(rows.states) // len(rates), learner.chains, learner.optimizer.slots[0].rbm
    update = learner.optimizer.stepper(average)
    for step in range(len(rates)):
        batch = rows.at(slice(step * size, (step + 1) * size))
        if rbm and chains and chains.ladder and step % chains.ladder.period == 0:
            chains.ladder.exchange(rbm, chains.hidden, noise)
        update(learner.gradients(batch, stage, noise), rates[step], None if step else centring)
    if learner.learned_units and (gaussians := gaussians_in(learner.learned_units)):
        (states, errors, row_weights), known = learner.residuals(batch, stage, noise)  # type: ignore[attr-defined]
        own = slice(-len(gaussians.log_scale), None)
        change = gaussians.scale_step(
            states[:, own], errors[:, own], known if known is None else known[:, own], row_weights
        )
        if average:
            average(change)
        gaussians.rescale(rescaling * change)
    return []


def review(learner: Learner, stage: Stage, n_new_steps: int, *, may_begin: bool) -> bool:
    """Look after any persistent chains. Says whether tempering has just begun, which changes what a step does.

    A review makes a GPU wait, so as training goes on they come only in pairs, further and further apart.
    """
    chains, rbm = learner.chains, learner.optimizer.slots[0].rbm
    if not (chains and rbm and stage.persistent and stage.tempering):
        return False
    number, since = divmod(learner.optimizer.n_steps, STEPS_BETWEEN_REVIEWS)
    spacing = 2 ** max(number.bit_length() - 3, 0)
    if (number and since >= n_new_steps) or number % spacing > 1:
        return False
    begins = chains.ladder is None and may_begin
    if begins and stage.tempering == "auto":
        if number == 0 or (spacing > 2 and number % spacing == 0):
            chains.marks = None  # they are too new or too old to judge by
        begins = chains.are_stuck(rbm)
    if begins or chains.ladder:
        chains.temper(rbm)
    return begins
