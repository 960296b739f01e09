"""The primitives as plain array code in float64: the oracle for the tuned back ends."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from beliefnet.backends import randomness
from beliefnet.backends.composed import Composed
from beliefnet.backends.primitives import (
    ADAM_EPSILON,
    ADAM_MEMORY,
    L1_KNEE,
    Array,
    Average,
    Factors,
    Noise,
    Rule,
    Scale,
    Trainable,
    stretch,
)


class HostBackend(Composed):
    """What is the same wherever arrays are NumPy's and calls run as they are made."""

    cells_at_once = 2**20  # their fields stay in the last-level cache

    @property
    def xp(self) -> ModuleType:
        return np

    @property
    def bits(self) -> Any:
        return np.uint8

    def room(self) -> int:
        return 2**25

    def array(self, values: Array) -> Array:
        return values

    def numpy(self, array: Array) -> Array:
        return array

    def values(self, field: Array) -> Array:
        return field

    def propose(self: Any, field: Array, noise: Noise, *, repeats: int = 1) -> tuple[Array, Array]:
        states = self.draw(field, noise, repeats=repeats)
        return states, self.log_probability(field, states)

    def softmax(self, field: Array, edges: Array) -> tuple[Array, Array]:
        totals = np.stack([logsumexp(field[:, a:b].astype(np.float64), axis=1) for a, b in pairwise(edges)], axis=1)
        return np.exp(field - np.repeat(totals, np.diff(edges), axis=1)).astype(np.float32), totals.astype(np.float32)

    def choose(self: Any, probabilities: Array, edges: Array, noise: Noise) -> Array:
        uniform, states = self.uniform(noise, len(probabilities), len(edges) - 1), np.zeros(probabilities.shape, "B")
        for group, (first, end) in enumerate(pairwise(edges)):
            passed = np.cumsum(probabilities[:, first : end - 1], axis=1) <= uniform[:, [group]]
            states[np.arange(len(states)), first + passed.sum(axis=1)] = 1
        return states

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        return [work() for work in works]

    def replayed(self, work: Callable[..., Sequence[Array]]) -> Callable[..., Sequence[Array]]:
        return work


class PlainWeights(NamedTuple):
    matrix: Array
    mask: Array


class ReferenceBackend(HostBackend):
    name = "reference"

    def weights(self, matrix: Array, *, two_way: bool, mask: Array | None = None) -> PlainWeights:
        mask = np.ones(matrix.shape, bool) if mask is None else mask
        return PlainWeights(np.array(matrix * mask, np.float32), mask)

    def matrix(self, weights: PlainWeights) -> Array:
        return np.array(weights.matrix)

    def overwrite(self, weights: PlainWeights, matrix: Array) -> None:
        weights.matrix[...] = matrix

    def field(
        self, states: Array, weights: PlainWeights, bias: Array, *, transposed: bool, exact: bool, scale: Scale = None
    ) -> Array:
        product = states.astype(np.float64) @ (weights.matrix.T if transposed else weights.matrix)
        return ((1 if scale is None else scale) * product + bias).astype(np.float32)

    def dot(self, states: Array, vector: Array) -> Array:
        return states.astype(np.float64) @ vector

    def sigmoid(self, field: Array) -> Array:
        return np.exp(-_softplus(-field)).astype(np.float32)

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Array:
        return randomness.uniform(noise, n_rows, n_units).astype(np.float32)

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        return (self.uniform(noise, *probabilities.shape) < probabilities).astype(np.uint8)

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1) -> Array:
        return self.binarize(np.repeat(self.sigmoid(field), repeats, axis=0), noise)

    def draw_into(self, states: Array, field: Array, noise: Noise) -> Array:
        states[...] = self.draw(field, noise)
        return self.sigmoid(field)

    def temper(self, field: Array, base: Array, noise: Noise, scale: Scale, previous: Scale) -> tuple[Array, Array]:
        growth = self.softplus_sum(base + scale * field) - self.softplus_sum(base + previous * field)
        return self.draw(base + scale * field, noise), growth[None]

    def softplus_sum(self, field: Array) -> Array:
        return _softplus(field).sum(axis=1)

    def log_probability(self, field: Array, states: Array, known: Array | None = None) -> Array:
        return self.compare(field, states, known)[0]

    def compare(self, field: Array, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        field, states = self._without_gaps(field, states, known)
        n_rows = max(len(field), len(states))
        field, states = stretch(np, field, n_rows), stretch(np, states, n_rows)
        return (states * field - _softplus(field)).sum(axis=1), states - self.sigmoid(field)

    def errors(self, field: Array, states: Array) -> Array:
        return self.compare(field, states)[1]

    def thin(self, values: Array, keep: float, noise: Noise) -> Array:
        return np.where(self.uniform(noise, *values.shape) < keep, values / keep, 0).astype(np.float32)

    def sigmoid_slope(self, field: Array, thinned: Array, keep: float) -> Array:
        return field * thinned * (1 - keep * thinned)

    def moments(self, weights: PlainWeights, rule: Rule) -> list[Array]:
        shape = weights.matrix.shape
        return [np.zeros((2, *sizes)) for sizes in (shape, shape[:1], shape[1:])]

    def update(
        self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        (matrix, mask), input_bias, output_bias, input_centre, output_centre, moments = trainable
        states = np.concat([stretch(np, part.states, len(part.errors)) for part in gradient]) - input_centre
        errors = np.concat([part.errors for part in gradient]) - output_centre
        row_weights = np.concat([np.full(len(part.errors), part.row_weights, np.float64) for part in gradient])
        slopes = (states.T * row_weights) @ errors, row_weights @ states, row_weights @ errors
        for slope in slopes if average else ():
            average(slope)  # type: ignore[misc]

        penalty = rule.weight_decay * matrix + rule.l1_penalty * np.clip(matrix / L1_KNEE, -1, 1)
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
    moments[1] = ADAM_MEMORY * moments[1] + gradient**2
    return moments[0] / (np.sqrt(moments[1]) + ADAM_EPSILON)
