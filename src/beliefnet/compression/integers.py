"""A network in whole numbers, so that every machine finds the very same probabilities. Streams depend on all of it."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.mixed import Layout
from beliefnet.models.network import Parameters

NAT = 1024  # fields and logarithms count in this part of a nat
FARTHEST = 16 * NAT  # a field beyond this is as good as certain
ONE = 2**30  # probabilities count in this part of one
LARGEST_WEIGHT = 2**20


@cache
def falling_exp() -> Array:
    """ONE * exp(-k / NAT), for k up to FARTHEST."""
    ratio = int(sum(Fraction(-1, NAT) ** n / math.factorial(n) for n in range(12)) * 2**96)
    values = [ONE << 64]
    for _ in range(FARTHEST):
        values.append(values[-1] * ratio >> 96)
    return np.array([value >> 64 for value in values], np.int64)


def minus_log(probabilities: Array) -> Array:
    return np.searchsorted(-falling_exp(), -probabilities)


@cache
def _sigmoids() -> tuple[Array, Array]:
    upper = ONE * ONE // (ONE + falling_exp())
    table = np.concat([ONE - upper[:0:-1], upper])
    return table, minus_log(table).astype(np.int32)


def sigmoid(field: Array) -> Array:
    return _sigmoids()[0].take(field + FARTHEST, mode="clip")


def cost_of_bits(field: Array, bits: Array) -> Array:
    """-log p of each row."""
    signs = 2 * bits.view(np.int8) - 1
    return _sigmoids()[1].take(field * signs + FARTHEST, mode="clip").sum(axis=-1, dtype=np.int64)


def odds(field: Array) -> Array:
    """In proportion to exp(field) along the last axis."""
    return falling_exp().take(field.max(axis=-1, keepdims=True) - field, mode="clip")


def cost_of_groups(field: Array, one_hot: Array) -> Array:
    """-log p of each row, given arrays of shape (n_rows, n_groups, size)."""
    weights = odds(field)
    return minus_log((weights * one_hot).sum(axis=-1) * ONE // weights.sum(axis=-1)).sum(axis=-1)


class WholeLayer(NamedTuple):
    """Its numbers are held as floats. Sums of whole numbers within a float's precision are exact in any order."""

    weights: Array  # (n_inputs, n_outputs)
    bias: Array
    layout: Layout

    @classmethod
    def rounded(cls, weights: Array, bias: Array, layout: Layout | None = None) -> Self:
        weights, bias = (np.rint(x.astype(float) * NAT).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT) for x in (weights, bias))
        is_small = np.max(np.abs(weights).sum(axis=0) + np.abs(bias)) < 2**24
        return cls(
            weights.astype(np.float32 if is_small else float, order="C"), bias.astype(int), layout or Layout(len(bias))
        )

    def field(self, bits: Array) -> Array:
        whole = np.int32 if self.weights.dtype == np.float32 else np.int64
        return (bits.astype(self.weights.dtype) @ self.weights).astype(whole) + self.bias.astype(whole)

    def groups(self) -> Iterator[Array]:
        """The units of all the one-hot groups of one size, with shape (n_groups, size), for each size."""
        sizes = np.array(self.layout.group_sizes, int)
        firsts = self.layout.n_bits + np.cumsum(sizes) - sizes
        return (firsts[sizes == size, None] + np.arange(size) for size in sorted(set(self.layout.group_sizes)))

    def cost(self, inputs: Array, states: Array) -> Array:
        field, n_bits = self.field(inputs), self.layout.n_bits
        groups = (cost_of_groups(field[:, units], states[:, units]) for units in self.groups())
        return sum(groups, cost_of_bits(field[:, :n_bits], states[:, :n_bits]))


class WholeNetwork(NamedTuple):
    """generative[l] makes layer l from layer l + 1; the last has no inputs, and is the prior."""

    generative: list[WholeLayer]
    recognition: list[WholeLayer]

    @classmethod
    def rounded(cls, parameters: Parameters, visible: Layout) -> Self:
        w, b, r, c, *_ = parameters
        downward = [*(matrix.T for matrix in w), np.empty((0, len(b[-1])))]
        generative = [WholeLayer.rounded(matrix, b[k], None if k else visible) for k, matrix in enumerate(downward)]
        return cls(generative, [WholeLayer.rounded(*pair) for pair in zip(r, c, strict=True)])

    @property
    def hidden_sizes(self) -> list[int]:
        return [len(layer.bias) for layer in self.recognition]

    def links(self, states: list[Array]) -> Iterator[tuple[WholeLayer, Array, Array]]:
        """Each generative layer with its inputs and its outputs, from the visible one up."""
        return zip(self.generative, [*states[1:], states[-1][:, :0]], states, strict=True)
