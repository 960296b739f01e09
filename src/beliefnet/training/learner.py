"""What a learner is, and what happens to it in one round of steps."""

from abc import ABC, abstractmethod
from typing import Any

from beliefnet.backends.interface import Scan
from beliefnet.backends.primitives import Array, Average, Factors, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.units import Units
from beliefnet.training.chains import Chains
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.recipe import Stage


class Learner(ABC):
    """One algorithm, as the loop sees it."""

    name: str
    measure: str  # what `score` gives
    optimizer: Optimizer
    chains: Chains | None = None  # of the optimiser's first part, if that is an RBM
    learned_units: Units | None = None  # if these have a scale, it learns that from `residuals`

    @abstractmethod
    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        """One for each of the optimiser's layers."""

    @abstractmethod
    def score(self, batch: Batch, noise: Noise) -> Array:
        """A cheap measure of each row for the history, in nats. Higher is better."""

    def top_states(self, batch: Batch, noise: Noise) -> Array:
        """For each row, a draw of the visible states of the RBM that has the `chains`."""
        raise NotImplementedError

    def residuals(self, batch: Batch, stage: Stage, noise: Noise) -> tuple[Factors, Array | None]:
        """The states of the `learned_units` with their errors, and which of them count."""
        raise NotImplementedError


def steps_of(learner: Learner, stage: Stage, average: Average | None) -> Scan:
    """A scan without a state, over the rates, how far to move the centres if at all, and the arrays of a batch."""
    update = learner.optimizer.stepper(average)

    def step(noise: Noise, rate: Array, centring: Array | None, *arrays: Any) -> tuple[()]:
        update(learner.gradients(Batch(*arrays), stage, noise), rate[0], centring)
        return ()

    return learner.optimizer.backend.scanned(step)


def take_round(
    learner: Learner, stage: Stage, average: Average | None, steps: Scan, noise: Noise, controls: Array, *arrays: Any
) -> list[Array]:
    """A step for each of the rates that `controls` ends in. The arrays are those of the steps' batches, joined."""
    rows, centring, rescaling, rates = Batch(*arrays), controls[:1], controls[1], controls[2:]
    size, chains, units = len(rows.states) // len(rates), learner.chains, learner.learned_units
    learner.optimizer.read_norms()
    if chains and stage.tempering and stage.persistent:
        due = rows.at(slice(chains.n_due(len(rates), stage.learning_rate)))
        chains.renew(learner.top_states(due, noise), noise)
    steps(noise, 1, (), rates[:1], centring, *rows.at(slice(size)))
    steps(noise, len(rates) - 1, (), rates[1:], None, *rows.at(slice(size, None)))
    batch = rows.at(slice(-size, None))
    if units and units.log_scale is not None:
        (states, errors, row_weights), known = learner.residuals(batch, stage, noise)
        change = units.scale_step(states, errors, known, row_weights)
        if average:
            average(change)
        units.rescale(rescaling * change)
    if chains and chains.rbm.up.units.shape is not None:
        _reshape(chains, learner.top_states(batch, noise), stage, rescaling, average, noise)
    return []


def _reshape(chains: Chains, visible: Array, stage: Stage, share: Array, average: Average | None, noise: Noise) -> None:
    """A step of the hidden units' shapes, once a round like that of the precisions."""
    up = chains.rbm.up
    if not stage.persistent:
        chains = Chains.start(chains.rbm, visible, noise)
    fantasy = chains.advance(1 if stage.persistent else stage.gibbs_steps, noise).states
    change = up.units.shape_step(*(up.backend.values(up.field(x, exact=False)) for x in (visible, fantasy)))
    if average:
        average(change)
    up.units.reshape(up.units.shape + share * change)
