"""The one loop over epochs and batches. Everything that is decided is decided here, between rounds of steps."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from beliefnet.backends.primitives import Array, Average, Noise
from beliefnet.backends.randomness import seeded_noise
from beliefnet.backends.ranks import current_ranks
from beliefnet.models.batch import Batch
from beliefnet.models.mixed import gaussians_in
from beliefnet.models.units import Units
from beliefnet.training.contrastive import Chains
from beliefnet.training.feed import Feed
from beliefnet.training.optimizer import SCHEDULES, Gradient, Optimizer
from beliefnet.training.settings import Stage

STEPS_IN_A_ROUND = 20  # a GPU replays a round as one graph; the centres and precisions move once in each
ROUND_IN_BLOCKS = 4  # at most, its rows take this many of the back end's blocks
MEMORY_OF_CENTRES = 100  # in steps
ROWS_FOR_A_FULL_RESCALING = 100
STEPS_BETWEEN_REVIEWS = 40
LAST_CHANGE = 0.7  # of a stage; chains that stick later do so because the weights have all but stopped
DIVERGED = 1e15  # nats
ROWS_TO_WATCH = 200
FEWEST_RECORDS, STEPS_FOR_A_RECORD = 100, 200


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


@dataclass
class Course:
    """What one call to fit trains on and watches, and who hears of its progress."""

    training: Feed
    validation: Feed | None = None
    report: Callable[[str, int, int], None] = lambda name, done, total: None
    rows_to_validate: int = ROWS_TO_WATCH


class Loop:
    """Holds what carries over from stage to stage and from call to call. Ranks share `rng`, but not `noise`."""

    def __init__(self, seed: int, n_earlier_steps: int = 0) -> None:
        self.watch_keys, self.n_earlier_steps = seeded_noise(seed).keys, n_earlier_steps
        self.noise = seeded_noise(seed, n_earlier_steps, 1 + current_ranks().rank)
        self.rng = np.random.default_rng((seed, n_earlier_steps))

    def shared_noise(self) -> Noise:
        return seeded_noise(int(self.rng.integers(2**63)))

    def sample(self, feed: Feed, n_rows: int) -> Batch:
        """Rows at random: on each rank, its own."""
        ranks = current_ranks()
        return feed.take(feed.shuffled(self.rng, n_rows * ranks.size)[ranks.rank :: ranks.size])

    def run(self, learner: Learner, stage: Stage, course: Course) -> Iterator[dict[str, Any]]:
        """Train for the stage's epochs, and yield a record of each; or of every few, if they are many and short."""
        feed, ranks = course.training, current_ranks()
        learner.optimizer.follow(stage)
        n_batches = math.ceil(feed.n_rows / (stage.batch_size * ranks.size))
        batch_size = math.ceil(feed.n_rows / (n_batches * ranks.size))  # equal batches, for the sake of replays
        room = ROUND_IN_BLOCKS * feed.backend.cells_at_once // (batch_size * feed.rows.n_units)
        per_round, n_steps = min(max(room, 1), STEPS_IN_A_ROUND), stage.n_epochs * n_batches
        per_record = max(1, min(stage.n_epochs // FEWEST_RECORDS, math.ceil(STEPS_FOR_A_RECORD / n_batches)))
        record_steps = partial(feed.backend.replayed, partial(_take_steps, learner, stage, ranks.average))
        take_steps = record_steps()
        watch_training = self._watcher(learner, feed, ROWS_TO_WATCH)
        watch_validation = self._watcher(learner, course.validation, course.rows_to_validate)

        def batches_from(epoch: int) -> Array:
            epochs = range(epoch, min(epoch + per_record, stage.n_epochs))
            orders = np.array([feed.shuffled(self.rng, n_batches * ranks.size * batch_size) for _ in epochs], int)
            return orders.reshape(-1, ranks.size, batch_size)[:, ranks.rank]

        batches = batches_from(0)
        for epoch in range(0, stage.n_epochs, per_record):
            began = time.perf_counter()
            for first in range(0, len(batches), per_round):
                indices, step = batches[first : first + per_round], epoch * n_batches + first
                course.report(learner.name, step, n_steps)
                done = (step + np.arange(len(indices))) / n_steps
                controls = self._controls(learner, stage, done, batch_size)
                with np.errstate(all="ignore"):  # divergence gets an error of its own below
                    take_steps(self.noise, feed.backend.array(controls), *feed.take(indices.ravel()))
                if _review(learner, stage, len(indices), may_begin=done[0] < LAST_CHANGE):
                    take_steps = record_steps()
            record = {"stage": learner.name, "epoch": epoch + len(batches) // n_batches, "measure": learner.measure}
            batches = batches_from(epoch + per_record)  # while a GPU is still at work
            with np.errstate(all="ignore"):
                scores = {"train": watch_training(), "validation": watch_validation()}
            if not abs(scores["train"] or 0) < DIVERGED:
                raise ValueError(
                    f"Training diverged at a learning rate of {stage.learning_rate:g}. Lower learning_rate."
                )
            yield record | scores | {"seconds": time.perf_counter() - began}
        course.report(learner.name, n_steps, n_steps)

    def _controls(self, learner: Learner, stage: Stage, done: Array, batch_size: int) -> Array:
        """For one round: how far to move the centres, how far the precisions, and each step's rate."""
        optimizer, chains = learner.optimizer, learner.chains
        shares = SCHEDULES[stage.schedule](self.n_earlier_steps + optimizer.n_steps + np.arange(len(done)), done)
        rates = optimizer.count(stage.learning_rate * shares * (stage.tempered_pace if chains and chains.ladder else 1))
        centring = len(done) / min(optimizer.n_steps, MEMORY_OF_CENTRES)
        rescaling = shares[0] * len(done) / STEPS_IN_A_ROUND * min(1, batch_size / ROWS_FOR_A_FULL_RESCALING)
        return np.concat([[centring, rescaling], rates], dtype=np.float32)

    def _watcher(self, learner: Learner, feed: Feed | None, most_rows: int) -> Callable[[], float | None]:
        """The same rows and noise at every epoch: a smooth curve, and no effect on training."""
        if feed is None:
            return lambda: None
        indices = feed.spaced(most_rows)
        weights = None if feed.weights is None else feed.weights[indices]

        def watch() -> float:
            scores = feed.blocks(indices, lambda batch: learner.score(batch, Noise(self.watch_keys)))
            return float(np.average(np.concat(scores), weights=weights))

        return watch


def _review(learner: Learner, stage: Stage, n_new_steps: int, *, may_begin: bool) -> bool:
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


def _take_steps(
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


def count_epochs(history: list[dict[str, Any]]) -> int:
    """Over all the stages and calls that it records."""
    epochs = [record["epoch"] for record in history]
    return sum(epoch for epoch, following in pairwise([*epochs, 0]) if following <= epoch)
