"""A network in whole numbers, so that every machine finds the very same probabilities. Streams depend on all of it."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from beliefnet.arrays import Array, Bits, Doubles, Floats, Integers
from beliefnet.backends import backend_for_integers
from beliefnet.models.layer import Layer
from beliefnet.models.parameters import Parameters
from beliefnet.models.units import Bernoulli
from beliefnet.models.units.layout import Layout

NAT = 1024  # fields and logarithms count in this part of a nat
FARTHEST = 16 * NAT  # a field beyond this is as good as certain
ONE = 2**30  # probabilities count in this part of one
LARGEST_WEIGHT = 2**20


@cache
def falling_exp() -> Integers:
    """ONE * exp(-k / NAT), for k up to FARTHEST."""
    ratio = int(sum(Fraction(-1, NAT) ** n / math.factorial(n) for n in range(12)) * 2**96)
    values = [ONE << 64]
    for _ in range(FARTHEST):
        values.append(values[-1] * ratio >> 96)
    return np.array([value >> 64 for value in values], np.int64)


def minus_log(probabilities: Integers) -> Integers:
    return np.searchsorted(-falling_exp(), -probabilities)


@cache
def _sigmoids() -> tuple[Array, Array]:
    upper = ONE * ONE // (ONE + falling_exp())
    table = np.concat([ONE - upper[:0:-1], upper])
    return table, minus_log(table).astype(np.int32)


def sigmoid(field: Integers) -> Integers:
    return _sigmoids()[0].take(field + FARTHEST, mode="clip")


@cache
def falling_odds() -> Doubles:
    """`falling_exp`, which floats hold exactly."""
    return falling_exp().astype(float)


def cost_of_bits(field: Integers, bits: Bits) -> Array:
    """-log p of each row."""
    signs = 2 * bits.view(np.int8) - 1
    return _sigmoids()[1].take(field * signs + FARTHEST, mode="clip").sum(axis=-1, dtype=np.int64)


def odds(field: Integers) -> Doubles:
    """Give integers, as floats, in proportion to exp(field) along the last axis."""
    largest = np.maximum.reduceat(field.ravel(), np.arange(0, field.size, field.shape[-1]))
    return falling_odds().take(largest.reshape(*field.shape[:-1], 1) - field, mode="clip")


def cost_of_groups(field: Integers, one_hot: Bits) -> Array:
    """-log p of each row, given arrays of shape (n_rows, n_groups, size)."""
    weights = odds(field).astype(np.int64)
    return minus_log((weights * one_hot).sum(axis=-1) * ONE // weights.sum(axis=-1)).sum(axis=-1)


class IntegerLayer:
    """A layer of integers that are held as floats, whose sums are exact in any order while they are small."""

    def __init__(self, weights: Floats, bias: Array, layout: Layout | None = None, links: Floats | None = None) -> None:
        self.links = None if links is None else IntegerLayer(links, 0 * bias)  # from each cell to the later ones
        weights, bias = (np.rint(x * np.float32(NAT)).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT) for x in (weights, bias))
        self.weights, self.bias, self.layout = weights, bias.astype(int), layout or Layout(len(bias))
        is_small = np.max(np.abs(weights).sum(axis=0, dtype=float) + np.abs(bias)) < 2**24
        self._layer = Layer.from_arrays(Bernoulli(backend_for_integers()), weights, bias) if is_small else None
        sizes = np.array(self.layout.group_sizes, int)
        firsts = self.layout.n_bits + np.cumsum(sizes) - sizes
        # For each size of one-hot group, the units of all that have it, with shape (n_groups, size).
        self.groups = [firsts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]

    def field(self, bits: Bits) -> Integers:
        if self._layer:
            return self._layer.backend.values(self._layer.field(bits)).astype(np.int32)
        return (bits.astype(float) @ self.weights).astype(np.int64) + self.bias

    def whole_field(self, inputs: Bits, states: Bits) -> Integers:
        return self.field(inputs) + self.links.field(states) if self.links else self.field(inputs)

    def cost(self, inputs: Bits, states: Bits) -> Array:
        field, n_bits = self.whole_field(inputs, states), self.layout.n_bits
        groups = (cost_of_groups(field[:, units], states[:, units]) for units in self.groups)
        return sum(groups, cost_of_bits(field[:, :n_bits], states[:, :n_bits]))


class IntegerNetwork(NamedTuple):
    """generative[l] makes layer l from layer l + 1; the last has no inputs, and is the prior."""

    generative: list[IntegerLayer]
    recognition: list[IntegerLayer]

    @classmethod
    def rounded(cls, parameters: Parameters, visible: Layout) -> Self:
        w, b, r, c, *_ = parameters
        downward = [*(matrix.T for matrix in w), np.empty((0, len(b[-1])), np.float32)]
        lateral, layouts = parameters.lateral, [visible, *[None] * len(w)]
        links = [lateral.weights if lateral else None, *[None] * (len(w) - 1), parameters.top_lateral]
        biases = [b[0] + lateral.biases if lateral else b[0], *b[1:]]
        generative = [IntegerLayer(*arguments) for arguments in zip(downward, biases, layouts, links, strict=True)]
        return cls(generative, [IntegerLayer(*pair) for pair in zip(r, c, strict=True)])

    @property
    def hidden_sizes(self) -> list[int]:
        return [len(layer.bias) for layer in self.recognition]

    def links(self, states: list[Array]) -> Iterator[tuple[IntegerLayer, Array, Array]]:
        """Each generative layer with its inputs and its outputs, from the visible one up."""
        return zip(self.generative, [*states[1:], states[-1][:, :0]], states, strict=True)
