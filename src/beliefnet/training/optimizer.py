"""Adam and SGD over a set of layers, their rate schedules, and the centres of the centred gradient."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from beliefnet.backends.primitives import ADAM_MEMORY, ADAM_MOMENTUM, Array, Backend, Factors, Rule, Trainable
from beliefnet.models.layer import Layer
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.settings import Stage

Gradient: TypeAlias = Sequence[Factors]  # the sum of its parts; the first part comes from real rows

SETTLING_STEPS = 500
ROWS_FOR_MEANS = 64
MEMORY_OF_MEANS = 10

# The share of the learning rate at a step, given how much of the stage is done.
SCHEDULES: dict[str, Callable[[int, float], float]] = {
    "cosine": lambda step, done: (1 + math.cos(math.pi * done)) / 2,
    "constant": lambda step, done: 1.0,
    "inverse_sqrt": lambda step, done: (1 + step / SETTLING_STEPS) ** -0.5,
}


class Slot:
    """One weight matrix under training, with running means of what it connects."""

    def __init__(self, part: Layer | BoltzmannPrior) -> None:
        self.rbm = part if isinstance(part, BoltzmannPrior) else None
        self.layer = part.up if isinstance(part, BoltzmannPrior) else part
        xp = self.layer.backend.xp
        self.input_means, self.output_means = (xp.zeros(size, dtype=xp.float32) for size in self.layer.weights.shape)
        self.zeros = xp.zeros_like(self.input_means), xp.zeros_like(self.output_means)
        self.moments, self.n_observed = None, 0

    def trainable(self, centered: bool) -> Trainable:
        input_bias = self.rbm.down.bias if self.rbm else self.layer.bias[:0]
        centres = (self.input_means, self.output_means) if centered else self.zeros
        return Trainable(self.layer.weights, input_bias, self.layer.bias, *centres, self.moments)

    def observe(self, data: Factors) -> None:
        self.n_observed += 1
        share = 1 / min(self.n_observed, MEMORY_OF_MEANS)
        self.input_means += share * (self._mean(data.states) - self.input_means)
        if self.rbm:  # a directed layer's errors have mean zero already
            self.output_means += share * (self._mean(data.errors) - self.output_means)
            self.rbm.base_rates = self.input_means

    def _mean(self, rows: Array) -> Array:
        xp = self.layer.backend.xp
        return xp.mean(xp.astype(rows[:: -(-len(rows) // ROWS_FOR_MEANS)], xp.float32), axis=0)


class Optimizer:
    rule: Rule

    def __init__(self, backend: Backend, parts: Sequence[Layer | BoltzmannPrior]) -> None:
        self.backend, self.slots = backend, [Slot(part) for part in parts]
        self.n_steps = self.age_of_moments = 0

    def follow(self, stage: Stage) -> None:
        """Take on a stage's settings. The moments carry over unless the kind of optimiser changes."""
        adam, xp = stage.optimizer == "adam", self.backend.xp
        rule = Rule(xp.zeros(1, dtype=xp.float32), adam, ADAM_MOMENTUM if adam else stage.momentum, stage.weight_decay)
        if self.n_steps == 0 or rule.n_moments != self.rule.n_moments:
            self.age_of_moments = 0
            for slot in self.slots:
                slot.moments = self.backend.moments(slot.layer.weights, rule)
        self.rule, self.centered = rule, stage.centered
        self.directed_rule = rule._replace(weight_decay=stage.directed_decay)

    def prepare(self, rate: float) -> None:
        """Set the rate of the next step."""
        self.n_steps += 1
        self.age_of_moments += 1
        if self.rule.adam:  # its moments are kept as sums; these factors make them means
            rate *= (1 - ADAM_MOMENTUM) / (1 - ADAM_MOMENTUM**self.age_of_moments)
            rate /= math.sqrt((1 - ADAM_MEMORY) / (1 - ADAM_MEMORY**self.age_of_moments))
        self.rule.rate[0] = rate

    def observe(self, gradients: Sequence[Gradient]) -> None:
        """Move the centres toward the means of this batch."""
        for slot, gradient in zip(self.slots, gradients, strict=True):
            slot.observe(gradient[0])

    def apply(self, gradients: Sequence[Gradient]) -> None:
        for slot, gradient in zip(self.slots, gradients, strict=True):
            self.backend.update(slot.trainable(self.centered), gradient, self.rule if slot.rbm else self.directed_rule)
