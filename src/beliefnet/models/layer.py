"""A directed layer: units that are independent, given their inputs."""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Factors, Field, Noise, Weights
from beliefnet.models.units import Units

U = TypeVar("U", bound=Units, covariant=True)
V = TypeVar("V", bound=Units)


class Comparison(NamedTuple):
    """How well a layer predicts some states: all that scoring and the delta rule need."""

    inputs: Array
    errors: Array
    log_probability: Any  # None unless it was `scored`

    def gradient(self, row_weights: Array | float) -> Factors:
        """The delta rule: the slope of sum_r row_weights[r] * log_probability[r]."""
        return Factors(self.inputs, self.errors, row_weights)


@dataclass(frozen=True)
class Layer(Generic[U]):
    """p(outputs | inputs), with the field bias + inputs @ weights.

    Where `exact` is false the back end may round the weights; that suits chains and training.
    """

    units: U
    weights: Weights
    bias: Array
    shape: tuple[int, int]  # inputs, outputs
    transposed: bool = False

    @staticmethod
    def from_arrays(
        units: V, matrix: Array, bias: Array, mask: Array | None = None, *, two_way: bool = False
    ) -> "Layer[V]":
        """A layer with its own copies of NumPy's matrix (n_inputs, n_outputs) and bias (n_outputs,)."""
        weights = units.backend.weights(matrix, two_way=two_way, mask=mask)
        return Layer(units, weights, units.backend.array(np.array(bias, np.float32)), (len(matrix), len(bias)))

    def turned(self, units: Units, bias: Array) -> "Layer[Units]":
        """The layer that runs the other way through the same weights."""
        return Layer(units, self.weights, self.backend.array(np.array(bias, np.float32)), self.shape[::-1], True)

    def shifted(self, change: Array) -> Self:
        """The same weights under another bias."""
        return replace(self, bias=self.bias + change)

    @property
    def backend(self) -> Backend:
        return self.units.backend

    @property
    def n_units(self) -> int:
        return self.shape[1]

    def matrix(self) -> Array:
        """A copy of the weights as a NumPy array (n_inputs, n_outputs)."""
        matrix = self.backend.matrix(self.weights)
        return matrix.T if self.transposed else matrix

    def biases(self) -> Array:
        """A copy of the bias as a NumPy array."""
        return np.array(self.backend.numpy(self.bias))

    def field(self, inputs: Array, *, exact: bool = True) -> Field:
        if not self.units.is_replayable:
            self.backend.unscanned()
        return self.backend.field(inputs, self.weights, self.bias, transposed=self.transposed, exact=exact)

    def mean(self, inputs: Array, *, exact: bool = True) -> Array:
        return self.units.mean(self.field(inputs, exact=exact))

    def mean_beside(self, inputs: Array, outputs: Array) -> Array:
        """The means that go with a draw."""
        return self.mean(inputs)

    def fill(self, inputs: Array, states: Array, known: Array, *, exact: bool = True) -> Array:
        """The states with a better mean in each missing cell."""
        return self.units.clamp(known, states, self.mean(inputs, exact=exact))

    def draw(self, inputs: Array, noise: Noise, *, exact: bool = True) -> Array:
        return self.units.draw(self.field(inputs, exact=exact), noise)

    def log_probability(
        self, inputs: Array, outputs: Array, known: Array | None = None, *, exact: bool = True
    ) -> Array:
        return self.units.log_probability(self.field(inputs, exact=exact), outputs, known)

    def compare(
        self,
        inputs: Array,
        outputs: Array,
        known: Array | None = None,
        field: Field | None = None,
        *,
        scored: bool = True,
    ) -> Comparison:
        """For training. Pass the `field` of these inputs if it is at hand."""
        field = self.field(inputs, exact=False) if field is None else field
        if not scored:
            return Comparison(inputs, self.units.errors(field, outputs, known), None)
        log_probability, errors = self.units.compare(field, outputs, known)
        return Comparison(inputs, errors, log_probability)
