"""Priors over the top of a stack: independent units, or a restricted Boltzmann machine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array, Backend, Field, Noise
from beliefnet.models.layer import Comparison, Layer
from beliefnet.models.units import Bernoulli, Units

SWEEPS_IN_A_REPLAY = 50


@dataclass
class IndependentPrior:
    """A directed layer without inputs."""

    layer: Layer

    @classmethod
    def from_arrays(cls, backend: Backend, bias: Array) -> Self:
        return cls(Layer.from_arrays(Bernoulli(backend), np.empty((0, len(bias))), bias))

    def log_weight(self, states: Array) -> Array:
        """log p(states)."""
        return self.layer.units.log_probability(self.layer.bias[None, :], states)

    def compare(self, states: Array, *, scored: bool) -> Comparison:
        return self.layer.compare(states[:, :0], states, field=self.layer.bias[None, :], scored=scored)

    def draw(self, n_rows: int, noise: Noise) -> Array:
        return self.layer.units.draw(self.layer.bias[None, :], noise, repeats=n_rows)


@dataclass
class BoltzmannPrior:
    """p(v, h) = base(v) exp(b.v + c.h + v W h) / Z, held as its two conditionals, which share their weights."""

    up: Layer
    down: Layer
    base_rates: Array | None = None  # the visible and then the hidden means in training: where annealing starts
    reservoir: Array | None = None  # hidden states from tempered chains, with each cluster in its share

    @classmethod
    def from_arrays(
        cls, visible: Units, matrix: Array, visible_bias: Array, hidden_bias: Array, mask: Array | None = None
    ) -> Self:
        up = Layer.from_arrays(Bernoulli(visible.backend), matrix, hidden_bias, mask, two_way=True)
        return cls(up, up.turned(visible, visible_bias))

    @property
    def layer(self) -> Layer:
        """The layer that owns the weights."""
        return self.up

    def independent_fields(self, rates: Any, n_rows: int) -> list[Array]:
        """Of the visible and of the hidden units, if they were independent with rates like `base_rates`."""
        backend = self.up.backend
        layers = zip((self.down, self.up), np.split(backend.numpy(rates), [self.down.n_units]), strict=True)
        return [backend.array(layer.units.field_for(means, n_rows)) for layer, means in layers]

    def flipped(self) -> "BoltzmannPrior":
        """The same distribution, with the hidden units as the visible ones."""
        return BoltzmannPrior(self.down, self.up)

    def log_weight(self, visible: Array, field: Field = None) -> Array:
        """log p(visible) + log Z, which is minus the free energy. Pass the hidden `field` if it is at hand."""
        field = self.up.field(visible) if field is None else field
        own = self.up.backend.dot(visible, self.down.bias) + self.down.units.log_base(visible)
        return own + self.up.units.log_normalizer(field)

    def compare(self, visible: Array, *, scored: bool) -> Comparison:
        """`log_weight` and its slope. The slope of log Z is left to the chains."""
        field = self.up.field(visible, exact=False)
        return Comparison(visible, self.up.units.mean(field), self.log_weight(visible, field) if scored else None)

    def sweep(self, visible: Array, noise: Noise, known: Array | None = None) -> Array:
        """One step of block Gibbs sampling, which leaves any `known` cells as they are."""
        new = self.down.draw(self.up.draw(visible, noise, exact=False), noise, exact=False)
        return new if known is None else self.up.backend.where(known, visible, new)

    def gibbs(self, visible: Array, n_sweeps: int, noise: Noise, known: Array | None = None) -> Array:
        for _ in range(n_sweeps % SWEEPS_IN_A_REPLAY):
            visible = self.sweep(visible, noise, known)
        for _ in range(n_sweeps // SWEEPS_IN_A_REPLAY):
            (visible,) = self._many_sweeps(noise, visible, known)
        return visible

    @cached
    def _many_sweeps(self) -> Callable[..., Any]:
        return self.up.backend.replayed(BoltzmannPrior(self.up, self.down)._sweeps)  # a twin: no reference cycle

    def _sweeps(self, noise: Noise, visible: Array, known: Array | None) -> list[Array]:
        for _ in range(SWEEPS_IN_A_REPLAY):
            visible = self.sweep(visible, noise, known)
        return [visible]


Prior: TypeAlias = IndependentPrior | BoltzmannPrior
