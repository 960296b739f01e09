"""Adam and SGD over a set of layers, their rate schedules, and the centres of the centred gradient."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import (
    ADAM_MEMORY,
    ADAM_MOMENTUM,
    Array,
    Average,
    Factors,
    Rule,
    Scale,
    Trainable,
    Weights,
)
from beliefnet.models.layer import Layer
from beliefnet.models.priors import BoltzmannPrior, Prior
from beliefnet.models.units import Units
from beliefnet.training.recipe import Stage

Gradient: TypeAlias = Sequence[Factors]  # the sum of its parts; the first part comes from real rows

MEMORY_OF_CENTRES = 100  # in steps
ROWS_FOR_MEANS = 128


class Slot:
    """One weight matrix under training, with running means of what it connects."""

    def __init__(self, layer: Layer[Units], rbm: BoltzmannPrior | None = None) -> None:
        self.layer, self.rbm = layer, rbm
        self.means, self.zeros = (
            self.layer.backend.array(np.zeros(sum(self.layer.shape), np.float32)) for _ in range(2)
        )
        self.moments: list[Array] = []

    def trainable(self, centered: bool) -> Trainable[Weights]:
        input_bias = self.rbm.down.bias if self.rbm else self.layer.bias[:0]
        centres, n_inputs = self.means if centered else self.zeros, self.layer.shape[0]
        return Trainable(
            self.layer.weights, input_bias, self.layer.bias, centres[:n_inputs], centres[n_inputs:], self.moments
        )

    def observe(self, data: Factors, share: Scale, average: Average | None) -> None:
        # A directed layer's errors have mean zero already.
        for means, rows in zip(
            self.trainable(centered=True)[3:5], (data.states, data.errors) if self.rbm else (data.states,), strict=False
        ):
            some, backend = rows[:: -(-len(rows) // ROWS_FOR_MEANS)], self.layer.backend
            seen = backend.xp.asarray(backend.totals(some) / len(some), dtype=means.dtype)
            if average and len(seen):
                average(seen)
            means += share * (seen - means)


class Optimizer:
    """It takes a gradient for the prior, if it has one, and then one for each directed layer.

    The `links` of a visible layer, which must be among those, have a penalty of their own.
    """

    rule: Rule

    def __init__(
        self, prior: Prior | None, layers: Sequence[Layer[Units]] = (), links: Layer[Units] | None = None
    ) -> None:
        self.links = links
        self.slots = [*([Slot(prior.up, prior.rbm)] if prior else []), *map(Slot, layers)]
        self.backend: Backend = self.slots[0].layer.backend
        self.n_steps = self.age_of_moments = 0

    def follow(self, stage: Stage) -> None:
        """Take on a stage's settings. The moments carry over unless the kind of optimiser changes."""
        adam = stage.optimizer == "adam"
        rule = Rule(adam, ADAM_MOMENTUM if adam else stage.momentum, stage.weight_decay, stage.l1_penalty)
        if self.n_steps == 0 or rule.n_moments != self.rule.n_moments:
            self.age_of_moments = 0
            for slot in self.slots:
                slot.moments = self.backend.moments(slot.layer.weights, rule)
        self.rule, self.centered, self.squared_l1_penalty = rule, stage.centered, stage.squared_l1_penalty
        directed = rule._replace(weight_decay=stage.directed_decay, l1_penalty=stage.directed_l1_penalty)
        lateral = directed._replace(l1_penalty=stage.lateral_l1_penalty)
        if self.squared_l1_penalty and (first := self.slots[0]).rbm:
            rule = rule._replace(l1_by_unit=self.backend.xp.zeros_like(first.layer.bias))
        self.rules = [rule if slot.rbm else lateral if slot.layer is self.links else directed for slot in self.slots]

    def count(self, rates: Array) -> Array:
        """Count as many steps as there are rates, and return the rates as a step takes them."""
        ages = self.age_of_moments + 1 + np.arange(len(rates))
        self.n_steps += len(rates)
        self.age_of_moments += len(rates)
        if self.rule.adam:  # its moments are kept as sums; these factors make them means
            rates = rates * (1 - ADAM_MOMENTUM) / (1 - ADAM_MOMENTUM**ages)
            rates /= np.sqrt((1 - ADAM_MEMORY) / (1 - ADAM_MEMORY**ages))
        return rates

    def step(self, gradients: Sequence[Gradient], rate: float) -> None:
        """One step uphill, for a loop of your own."""
        if not hasattr(self, "rule"):
            raise RuntimeError("The optimizer has no settings yet. Call optimizer.follow(stage) before the first step.")
        controls = np.append(self.count(np.array([rate])), 1 / min(self.n_steps, MEMORY_OF_CENTRES))
        self.read_norms()
        self.stepper(None)(gradients, *self.backend.array(controls.astype(np.float32)))

    def read_norms(self) -> None:
        """The slope of a unit's squared L1 norm is that of an L1 penalty which grows with the norm."""
        if (l1_by_unit := self.rules[0].l1_by_unit) is not None:
            layer = self.slots[0].layer
            l1_by_unit[...] = self.backend.l1_norms(layer.weights) * (self.squared_l1_penalty / layer.shape[0])

    def stepper(self, average: Average | None) -> Callable[..., None]:
        """Gives `step(gradients, rate, share)` for one stage. A share first moves the centres that far to the means."""
        parts = [(slot, slot.trainable(self.centered), rule) for slot, rule in zip(self.slots, self.rules, strict=True)]

        def update(
            slot: Slot, trainable: Trainable[Weights], rule: Rule, gradient: Gradient, rate: Scale, share: Scale | None
        ) -> None:
            if share is not None:
                slot.observe(gradient[0], share, average)
            self.backend.update(trainable, gradient, rule, rate, average)

        def step(gradients: Sequence[Gradient], rate: Scale, share: Scale | None) -> None:
            pairs = zip(parts, gradients, strict=True)
            self.backend.together(*[partial(update, *part, gradient, rate, share) for part, gradient in pairs])

        return step
