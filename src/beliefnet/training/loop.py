"""The one loop over epochs and batches. Everything that is decided is decided here, between steps."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import seeded_noise
from beliefnet.models.units import Bernoulli
from beliefnet.training.optimizer import SCHEDULES, Gradient, Optimizer
from beliefnet.training.settings import Stage

STEPS_BETWEEN_CHORES = 10  # moving the centres, and reporting progress
ROWS_TO_WATCH = 200


class RowSource(Protocol):
    n_columns: int

    def __len__(self) -> int: ...

    def take(self, indices: Array) -> Array: ...


class Learner(Protocol):
    name: str
    measure: str  # what `score` gives
    optimizer: Optimizer

    def gradients(self, rows: Array, stage: Stage, noise: Noise) -> list[Gradient]:
        """One for each of the optimiser's layers."""

    def score(self, rows: Array, noise: Noise) -> Array:
        """A cheap measure of each row for the history, in nats. Higher is better."""


@dataclass
class Feed:
    """The rows of one call to fit, and who hears of its progress."""

    rows: RowSource
    validation: RowSource | None = None
    report: Callable[[str, int, int], None] = lambda name, done, total: None


class Loop:
    """Holds what carries over from stage to stage and from call to call."""

    def __init__(self, units: Bernoulli, seed: int, n_earlier_steps: int = 0) -> None:
        self.units, self.seed, self.n_earlier_steps = units, seed, n_earlier_steps
        self.noise = seeded_noise(seed, n_earlier_steps)
        self.rng = np.random.default_rng((seed, n_earlier_steps))

    def sample(self, rows: RowSource, n_rows: int) -> Array:
        """States for `n_rows` rows, chosen with replacement."""
        return self.units.observe(rows.take(self.rng.integers(len(rows), size=n_rows)), self.noise)

    def run(self, learner: Learner, stage: Stage, feed: Feed) -> list[dict[str, Any]]:
        """Train for the stage's epochs, and return a record of each."""
        rows, optimizer, schedule = feed.rows, learner.optimizer, SCHEDULES[stage.schedule]
        optimizer.follow(stage)
        n_batches = math.ceil(len(rows) / stage.batch_size)
        n_steps, history = stage.n_epochs * n_batches, []
        for epoch in range(stage.n_epochs):
            began, order = time.perf_counter(), self.rng.permutation(len(rows))
            for batch in range(n_batches):
                indices = order[batch * len(rows) // n_batches : (batch + 1) * len(rows) // n_batches]
                gradients = learner.gradients(self.units.observe(rows.take(indices), self.noise), stage, self.noise)
                step = epoch * n_batches + batch
                if optimizer.n_steps % STEPS_BETWEEN_CHORES == 0:
                    optimizer.observe(gradients)
                    feed.report(learner.name, step, n_steps)
                optimizer.prepare(
                    stage.learning_rate * schedule(self.n_earlier_steps + optimizer.n_steps, step / n_steps)
                )
                optimizer.apply(gradients)
            record = {"stage": learner.name, "epoch": epoch + 1, "measure": learner.measure}
            scores = {"train": self._watch(learner, rows), "validation": self._watch(learner, feed.validation)}
            history.append(record | scores | {"seconds": time.perf_counter() - began})
        feed.report(learner.name, n_steps, n_steps)
        return history

    def _watch(self, learner: Learner, rows: RowSource | None) -> float | None:
        """The same rows and noise at every epoch: a smooth curve, and no effect on training."""
        if rows is None:
            return None
        noise, n_rows = seeded_noise(self.seed), min(len(rows), ROWS_TO_WATCH)
        watched = rows.take(np.arange(n_rows) * len(rows) // n_rows)
        return float(learner.score(self.units.observe(watched, noise), noise).mean())
