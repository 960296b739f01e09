"""The one loop over epochs and batches. Everything that is decided is decided here, between rounds of steps."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import seeded_noise
from beliefnet.io.storage import Tree
from beliefnet.models.batch import Batch
from beliefnet.ranks import current_ranks
from beliefnet.training import snapshots
from beliefnet.training.balancing import Balancer
from beliefnet.training.callbacks import Callbacks, Record
from beliefnet.training.learner import Learner, steps_of, take_round
from beliefnet.training.loader import Data, Loader, Strides
from beliefnet.training.monitor import Monitor
from beliefnet.training.optimizer import MEMORY_OF_CENTRES
from beliefnet.training.recipe import SCHEDULES, Stage, count_batches

STEPS_IN_A_ROUND = 20  # a GPU replays a round as one graph; the centres and precisions move once in each
ROUND_IN_BLOCKS = 4  # at most, its rows take this many of the back end's blocks
ROWS_FOR_A_FULL_RESCALING = 100
DIVERGED = 1e15  # nats
FEWEST_RECORDS, STEPS_FOR_A_RECORD = 100, 200


@dataclass
class Place:
    """How far one run has come."""

    rng: Any  # its state before it shuffled the epochs at hand
    epoch: int = 0
    step: int = 0  # since that epoch began
    history: list[Tree] = field(default_factory=list)
    best: Tree | None = None
    is_finished: bool = False


class Loop:
    """Holds what carries over from stage to stage and from call to call. Ranks share `rng`, but not `noise`."""

    def __init__(self, seed: int, n_earlier_steps: int = 0) -> None:
        self.seed, self.n_earlier_steps = seed, n_earlier_steps
        self.noise = seeded_noise(seed, n_earlier_steps, 1 + current_ranks().rank)
        self.rng = np.random.default_rng((seed, n_earlier_steps))
        self.n_steps = n_earlier_steps  # into the schedule

    def shared_noise(self) -> Noise:
        return seeded_noise(int(self.rng.integers(2**63)))

    def sample(self, loader: Loader, n_rows: int) -> Batch:
        """Rows at random: on each rank, its own."""
        ranks = current_ranks()
        return loader.take(loader.shuffled(self.rng, n_rows * ranks.size)[ranks.rank :: ranks.size])

    def run(
        self,
        learner: Learner,
        stage: Stage,
        data: Data,
        callbacks: Callbacks,
        current_network: Callable[[], object],
        balancer: Balancer | None = None,
    ) -> list[Tree]:
        """Train for the stage's epochs. Returns a record of each; or of every few, if they are many and short."""
        learner.optimizer.follow(stage)
        if callbacks.is_stopped:
            return []
        made_by = {"learner": learner.name, "stage": asdict(stage)} | data.selection()
        place = self._resume(learner, callbacks.checkpoint.recall(made_by))
        records = self._records(learner, stage, data, callbacks, place, current_network, balancer)
        for record in () if place.is_finished else records:
            place.history.append(record)
            callbacks.tell(Record(record, current_network))
            if _has_stalled(learner, stage, place) or callbacks.is_stopped:
                break
        if callbacks.is_stopped:  # the checkpoint can still go on from here
            callbacks.checkpoint.finish(partial(self._snapshot, learner, place))
        if place.best:
            snapshots.restore_parameters(learner, place.best["parameters"])
        if not callbacks.is_stopped:
            place.rng, place.best, place.is_finished = self.rng.bit_generator.state, None, True
            callbacks.checkpoint.finish(partial(self._snapshot, learner, place))
        self.n_steps = self.n_earlier_steps + learner.optimizer.n_steps
        return place.history

    def _records(
        self,
        learner: Learner,
        stage: Stage,
        data: Data,
        callbacks: Callbacks,
        place: Place,
        current_network: Callable[[], Any],
        balancer: Balancer | None,
    ) -> Iterator[Tree]:
        loader, ranks = data.training, current_ranks()
        n_batches = count_batches(loader.n_rows, stage.batch_size)
        batch_size = math.ceil(loader.n_rows / (n_batches * ranks.size))  # equal batches, for the sake of replays
        room = ROUND_IN_BLOCKS * loader.backend.cells_at_once // (batch_size * loader.rows.n_units)
        per_round, n_steps = min(max(room, 1), STEPS_IN_A_ROUND), stage.n_epochs * n_batches
        per_record = max(1, min(stage.n_epochs // FEWEST_RECORDS, math.ceil(STEPS_FOR_A_RECORD / n_batches)))
        per_record = per_record if stage.keeps_history else stage.n_epochs
        steps = steps_of(learner, stage, ranks.average)
        take_steps = loader.backend.replayed(partial(take_round, learner, stage, ranks.average, steps))
        rows_in_a_step = ranks.size * batch_size
        monitor = Monitor(learner, stage, data, self.seed, current_network)

        def shuffle() -> tuple[int, Array | Strides]:
            n_epochs, place.rng = min(per_record, max(stage.n_epochs - place.epoch, 0)), self.rng.bit_generator.state
            return n_epochs, loader.epochs(self.rng, n_batches * rows_in_a_step, n_epochs)

        n_epochs, order = shuffle()
        while n_epochs:
            began = time.perf_counter()
            while place.step < n_epochs * n_batches:
                callbacks.checkpoint.offer(partial(self._snapshot, learner, place))
                callbacks.on_progress(learner.name, step := place.epoch * n_batches + place.step, n_steps)
                indices = order[place.step * rows_in_a_step : (place.step + per_round) * rows_in_a_step]
                indices = indices.reshape(-1, ranks.size, batch_size)[:, ranks.rank]
                done = (step + np.arange(len(indices))) / n_steps
                controls = self._controls(learner, stage, done, batch_size)
                with np.errstate(all="ignore"):  # divergence gets an error of its own below
                    take_steps(self.noise, loader.backend.array(controls), *loader.take(indices.ravel(), self.noise))
                if balancer:
                    balancer.after_round(step, step + len(indices))
                place.step += per_round
            place.epoch, place.step = place.epoch + n_epochs, 0
            n_epochs, order = shuffle()  # while a GPU is still at work
            with np.errstate(all="ignore"):
                scores = monitor.scores()
            if not abs(scores["train"] or 0) < DIVERGED:
                raise ValueError(
                    f"Training diverged at a learning rate of {stage.learning_rate:g}. Lower learning_rate."
                )
            yield {"stage": learner.name, "epoch": place.epoch} | scores | {"seconds": time.perf_counter() - began}
        callbacks.on_progress(learner.name, n_steps, n_steps)

    def _snapshot(self, learner: Learner, place: Place) -> Tree:
        state = snapshots.of_learner(learner, with_moments=not place.is_finished)
        return {"place": asdict(place), "counters": current_ranks().gather(self.noise.counter), "learner": state}

    def _resume(self, learner: Learner, snapshot: Tree | None) -> Place:
        if snapshot is None:
            return Place(None)
        snapshots.restore_learner(learner, snapshot["learner"])
        place = Place(**copy.deepcopy(snapshot["place"]))
        self.rng.bit_generator.state, self.noise.counter = place.rng, snapshot["counters"][current_ranks().rank]
        return place

    def _controls(self, learner: Learner, stage: Stage, done: Array, batch_size: int) -> Array:
        """For one round: how far to move the centres, how far the precisions, and each step's rate."""
        optimizer, chains = learner.optimizer, learner.chains
        shares = SCHEDULES[stage.schedule](self.n_earlier_steps + optimizer.n_steps + np.arange(len(done)), done)
        fastest = stage.largest_swing / chains.top_variance if chains and chains.top_variance else math.inf
        rates = optimizer.count(min(stage.learning_rate, fastest) * shares)
        centring = len(done) / min(optimizer.n_steps, MEMORY_OF_CENTRES)
        rescaling = shares[0] * len(done) / STEPS_IN_A_ROUND * min(1, batch_size / ROWS_FOR_A_FULL_RESCALING)
        return np.concat([[centring, rescaling], rates], dtype=np.float32)


def _has_stalled(learner: Learner, stage: Stage, place: Place) -> bool:
    """Also keeps the best parameters so far."""
    score = place.history[-1]["validation"]
    if stage.patience is None or score is None:
        return False
    if place.best is None or score > place.best["score"]:
        place.best = {"score": score, "epoch": place.epoch, "parameters": snapshots.of_parameters(learner)}
    return bool(place.epoch - place.best["epoch"] > stage.patience * stage.n_epochs)


def count_epochs(history: list[dict[str, Any]]) -> int:
    """Over all the stages and calls that it records."""
    epochs = [record["epoch"] for record in history]
    return sum(epoch for epoch, following in pairwise([*epochs, 0]) if following <= epoch)
