"""The primitives as plain array code in float64: the oracle for the tuned back ends."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from beliefnet.backends.primitives import ADAM_EPSILON, ADAM_MEMORY, Array, Factors, Noise, Rule, Trainable, Weights
from beliefnet.backends.randomness import uniform


class ReferenceBackend:
    @property
    def xp(self) -> ModuleType:
        return np

    def weights(self, matrix: Array, *, two_way: bool) -> Weights:
        return np.array(matrix, np.float32)

    def matrix(self, weights: Weights) -> Array:
        return np.array(weights)

    def field(
        self, states: Array, weights: Weights, bias: Array, *, transposed: bool, exact: bool, scale: float = 1.0
    ) -> Array:
        product = states.astype(np.float64) @ (weights.T if transposed else weights)
        return (scale * product + bias).astype(np.float32)

    def dot(self, states: Array, vector: Array) -> Array:
        return states.astype(np.float64) @ vector

    def sigmoid(self, field: Array) -> Array:
        return np.exp(-_softplus(-field)).astype(np.float32)

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1, scale: float = 1.0) -> Array:
        return self.binarize(np.repeat(self.sigmoid(scale * field), repeats, axis=0), noise)

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        return (uniform(noise, *probabilities.shape) < probabilities).astype(np.uint8)

    def softplus_sum(self, field: Array, scale: float = 1.0) -> Array:
        return _softplus(scale * field).sum(axis=1)

    def log_probability(self, field: Array, states: Array) -> Array:
        return self.compare(field, states)[0]

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        n_rows = max(len(field), len(states))
        field, states = _stretch(field, n_rows), _stretch(states, n_rows)
        return (states * field - _softplus(field)).sum(axis=1), states - self.sigmoid(field)

    def moments(self, weights: Weights, rule: Rule) -> Any:
        return [np.zeros((2, *shape)) for shape in (weights.shape, weights.shape[:1], weights.shape[1:])]

    def update(self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule) -> None:
        weights, input_bias, output_bias, input_centre, output_centre, moments = trainable
        states = np.concat([_stretch(part.states, len(part.errors)) for part in gradient]) - input_centre
        errors = np.concat([part.errors for part in gradient]) - output_centre
        row_weights = np.concat([part.row_weights for part in gradient]).astype(np.float64)

        change = _step((states.T * row_weights) @ errors - rule.weight_decay * weights, moments[0], rule)
        weights += change
        if len(input_bias):
            input_bias += _step(row_weights @ states, moments[1], rule) - change @ output_centre
        output_bias += _step(row_weights @ errors, moments[2], rule) - input_centre @ change


def _softplus(field: Array) -> Array:
    return np.logaddexp(0, field.astype(np.float64))


def _stretch(rows: Array, n_rows: int) -> Array:
    return np.repeat(rows, n_rows // len(rows), axis=0)


def _step(gradient: Array, moments: Array, rule: Rule) -> Array:
    moments[0] = rule.momentum * moments[0] + gradient
    if not rule.adam:
        return rule.rate * moments[0]
    moments[1] = ADAM_MEMORY * moments[1] + gradient**2
    return rule.rate * moments[0] / (np.sqrt(moments[1]) + ADAM_EPSILON)
