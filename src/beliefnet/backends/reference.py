"""The primitives as plain array code in float64: the oracle for the tuned back ends."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from beliefnet.arrays import Array, Floats, Indices, Mask, States
from beliefnet.backends import primitives, randomness
from beliefnet.backends.interface import Primitives
from beliefnet.backends.primitives import Average, Gradient, Noise, Rule, Scale, Trainable, stretch


class PlainWeights(NamedTuple):
    matrix: Array
    mask: Mask

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape


class ReferenceBackend(Primitives[PlainWeights, Array]):
    name = "reference"

    def weights(self, matrix: Array, *, two_way: bool, mask: Mask | None = None) -> PlainWeights:
        mask = np.ones(matrix.shape, bool) if mask is None else mask
        return PlainWeights(np.array(matrix * mask, np.float32), mask)

    def matrix(self, weights: PlainWeights) -> Array:
        return np.array(weights.matrix)

    def overwrite(self, weights: PlainWeights, matrix: Array) -> None:
        weights.matrix[...] = matrix

    def l1_norms(self, weights: PlainWeights) -> Array:
        return np.abs(weights.matrix).sum(axis=0)

    def field(self, states: States, weights: PlainWeights, bias: Floats, *, transposed: bool, exact: bool) -> Array:
        product = states.astype(np.float64) @ (weights.matrix.T if transposed else weights.matrix)
        return (product + bias).astype(np.float32)

    def dot(self, states: States, vector: Array) -> Array:
        return super().dot(states.astype(np.float64), vector)

    def sigmoid(self, field: Array) -> Array:
        return np.exp(-_softplus(-field)).astype(np.float32)

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Array:
        return randomness.uniform(noise, n_rows, n_units).astype(np.float32)

    def binarize(self, probabilities: Floats, noise: Noise) -> Array:
        return (self.uniform(noise, *probabilities.shape) < probabilities).astype(np.uint8)

    def softmax(self, field: Array, edges: Indices) -> tuple[Array, Array]:
        totals = np.stack([logsumexp(field[:, a:b].astype(np.float64), axis=1) for a, b in pairwise(edges)], axis=1)
        return np.exp(field - np.repeat(totals, np.diff(edges), axis=1)).astype(np.float32), totals.astype(np.float32)

    def choose(self, probabilities: Floats, edges: Indices, noise: Noise) -> Array:
        uniform, states = self.uniform(noise, len(probabilities), len(edges) - 1), np.zeros(probabilities.shape, "B")
        for group, (first, end) in enumerate(pairwise(edges)):
            passed = np.cumsum(probabilities[:, first : end - 1], axis=1) <= uniform[:, [group]]
            states[np.arange(len(states)), first + passed.sum(axis=1)] = 1
        return states

    def softplus_sum(self, field: Array) -> Array:
        return _softplus(field).sum(axis=1)

    def compare(self, field: Array, states: States, known: Mask | None = None) -> tuple[Array, Array]:
        field, states = self._only_known(field, states, known)
        n_rows = max(len(field), len(states))
        field, states = stretch(np, field, n_rows), stretch(np, states, n_rows)
        return (states * field - _softplus(field)).sum(axis=1), states - self.sigmoid(field)

    def moments(self, weights: PlainWeights, rule: Rule) -> list[Array]:
        shape = weights.matrix.shape
        return [np.zeros((2, *sizes)) for sizes in (shape, shape[:1], shape[1:])]

    def update(
        self, layer: Trainable[PlainWeights], parts: Gradient, rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        (matrix, mask), input_bias, output_bias, input_centre, output_centre, moments = layer
        states = np.concat([stretch(np, part.states, len(part.errors)) for part in parts]) - input_centre
        errors = np.concat([part.errors for part in parts]) - output_centre
        row_weights = np.concat([np.full(len(part.errors), part.row_weights, np.float64) for part in parts])
        slopes = (states.T * row_weights) @ errors, row_weights @ states, row_weights @ errors
        if average:
            for slope in slopes:
                average(slope)

        l1_penalty = rule.l1_penalty + (0 if rule.l1_by_unit is None else rule.l1_by_unit)
        penalty = rule.weight_decay * matrix + l1_penalty * np.clip(matrix / primitives.L1_KNEE, -1, 1)
        change = rate * _step((slopes[0] - penalty) * mask, moments[0], rule)
        matrix += change
        if len(input_bias):
            input_bias += rate * _step(slopes[1], moments[1], rule) - change @ output_centre
        output_bias += rate * _step(slopes[2], moments[2], rule) - input_centre @ change


def _softplus(field: Array) -> Array:
    return np.logaddexp(0, field.astype(np.float64))


def _step(gradient: Array, moments: Array, rule: Rule) -> Array:
    moments[0] = rule.momentum * moments[0] + gradient
    if not rule.adam:
        return moments[0]
    moments[1] = primitives.ADAM_MEMORY * moments[1] + gradient**2
    return moments[0] / (np.sqrt(moments[1]) + primitives.ADAM_EPSILON)
