"""A directed layer: units that are independent, given their inputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Factors, Noise, Weights
from beliefnet.models.units import Bernoulli


class Comparison(NamedTuple):
    """How well a layer predicts some states: all that scoring and the delta rule need."""

    inputs: Array
    errors: Array
    log_probability: Array

    def gradient(self, row_weights: Array) -> Factors:
        """The delta rule: the slope of sum_r row_weights[r] * log_probability[r]."""
        return Factors(self.inputs, self.errors, row_weights)


@dataclass(frozen=True)
class Layer:
    """p(outputs | inputs), with the field bias + inputs @ weights.

    Where `exact` is false the back end may round the weights; that suits chains and training.
    """

    units: Bernoulli
    weights: Weights
    bias: Array
    transposed: bool = False

    @classmethod
    def from_arrays(cls, backend: Backend, matrix: Array, bias: Array, *, two_way: bool = False) -> Self:
        """A layer with its own copies of a matrix (n_inputs, n_outputs) and a bias (n_outputs,)."""
        bias = backend.xp.asarray(np.array(bias, np.float32))
        return cls(Bernoulli(backend), backend.weights(matrix, two_way=two_way), bias)

    @property
    def backend(self) -> Backend:
        return self.units.backend

    @property
    def n_units(self) -> int:
        return len(self.bias)

    def matrix(self) -> Array:
        """The weights as a NumPy array (n_inputs, n_outputs)."""
        matrix = self.backend.matrix(self.weights)
        return matrix.T if self.transposed else matrix

    def field(self, inputs: Array, *, exact: bool = True, scale: float = 1.0) -> Array:
        return self.backend.field(inputs, self.weights, self.bias, transposed=self.transposed, exact=exact, scale=scale)

    def mean(self, inputs: Array) -> Array:
        return self.units.mean(self.field(inputs))

    def draw(self, inputs: Array, noise: Noise, *, exact: bool = True) -> Array:
        return self.units.draw(self.field(inputs, exact=exact), noise)

    def log_probability(self, inputs: Array, outputs: Array, *, exact: bool = True) -> Array:
        return self.units.log_probability(self.field(inputs, exact=exact), outputs)

    def compare(self, inputs: Array, outputs: Array, field: Array | None = None) -> Comparison:
        """For training. Pass the `field` of these inputs if it is at hand."""
        field = self.field(inputs, exact=False) if field is None else field
        log_probability, errors = self.units.compare(field, outputs)
        return Comparison(inputs, errors, log_probability)
