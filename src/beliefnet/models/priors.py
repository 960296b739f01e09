"""Priors over the top of a stack: independent units, or a restricted Boltzmann machine."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Noise
from beliefnet.models.layer import Comparison, Layer


@dataclass
class IndependentPrior:
    """A directed layer without inputs."""

    layer: Layer

    @classmethod
    def from_arrays(cls, backend: Backend, bias: Array) -> Self:
        return cls(Layer.from_arrays(backend, np.empty((0, len(bias))), bias))

    def _no_inputs(self, n_rows: int) -> Array:
        xp = self.layer.backend.xp
        return xp.empty((n_rows, 0), dtype=xp.uint8)

    def log_weight(self, states: Array) -> Array:
        """log p(states)."""
        return self.layer.log_probability(self._no_inputs(1), states)

    def compare(self, states: Array) -> Comparison:
        return self.layer.compare(self._no_inputs(1), states)

    def draw(self, n_rows: int, noise: Noise) -> Array:
        return self.layer.units.draw(self.layer.bias[None, :], noise, repeats=n_rows)


@dataclass
class BoltzmannPrior:
    """p(v, h) = exp(b.v + c.h + v W h) / Z, held as its two conditionals, which share their weights."""

    up: Layer
    down: Layer
    base_rates: Array | None = None  # the visible means in the training data: where annealing starts

    @classmethod
    def from_arrays(
        cls, backend: Backend, matrix: Array, visible_bias: Array, hidden_bias: Array, base_rates: Array | None = None
    ) -> Self:
        up = Layer.from_arrays(backend, matrix, hidden_bias, two_way=True)
        down = Layer(up.units, up.weights, backend.xp.asarray(np.array(visible_bias, np.float32)), transposed=True)
        return cls(up, down, base_rates)

    @property
    def layer(self) -> Layer:
        """The layer that owns the weights."""
        return self.up

    def flipped(self) -> "BoltzmannPrior":
        """The same distribution, with the hidden units as the visible ones."""
        return BoltzmannPrior(self.down, self.up)

    def log_weight(self, visible: Array, field: Array | None = None) -> Array:
        """log p(visible) + log Z, which is minus the free energy. Pass the hidden `field` if it is at hand."""
        field = self.up.field(visible) if field is None else field
        return self.up.backend.dot(visible, self.down.bias) + self.up.units.log_normalizer(field)

    def compare(self, visible: Array) -> Comparison:
        """`log_weight` and its slope. The slope of log Z is left to the chains."""
        field = self.up.field(visible, exact=False)
        return Comparison(visible, self.up.units.mean(field), self.log_weight(visible, field))

    def gibbs(self, visible: Array, n_sweeps: int, noise: Noise) -> Array:
        for _ in range(n_sweeps):
            visible = self.down.draw(self.up.draw(visible, noise, exact=False), noise, exact=False)
        return visible


Prior: TypeAlias = IndependentPrior | BoltzmannPrior
