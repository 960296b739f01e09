"""An ANS stack that takes and gives arrays of states. Each pop undoes its push, and each push its pop."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from beliefnet.arrays import Array, Bits, Indices, Integers
from beliefnet.compression import kernels
from beliefnet.compression.integers import FARTHEST, ONE, IntegerLayer, falling_odds, sigmoid


@cache
def _edges() -> Integers:
    """For each field, the first slot of a one."""
    return 1 + ((1 - sigmoid(np.arange(-FARTHEST, FARTHEST + 1)) / ONE) * (kernels.SLOTS - 2)).astype(np.int32)


def _cells(layer: IntegerLayer) -> list[slice]:
    firsts = layer.layout.first_units.tolist()
    return list(map(slice, firsts, [*firsts[1:], len(layer.bias)]))


class Stack:
    def __init__(self, words: Array) -> None:
        """The last two words are the state; or the last one, if there is no other."""
        state = sum(int(word) << 32 * place for place, word in enumerate(words[-2:]))
        self._words, self.lowest = words.astype(np.uint32), len(words)  # no word below `lowest` has been touched
        self._head = np.array([max(len(words) - 2, 0), state], np.uint64)

    @property
    def is_empty(self) -> bool:
        return not self._head.any()

    def words(self) -> Array:
        n_words, state = self._head.tolist()
        on_top = [state >> shift & 0xFFFFFFFF for shift in range(0, state.bit_length(), 32)]
        return np.append(self._words[:n_words], np.array(on_top, np.uint32))

    def push_uniform(self, numbers: Integers, sizes: Array | int) -> None:
        self._push(
            kernels.code_uniform, numbers.astype(np.int64), np.full(numbers.shape, sizes, np.int64).ravel(), False
        )

    def pop_uniform(self, sizes: Array) -> Indices:
        return self._pop(kernels.code_uniform, np.empty(sizes.shape, np.int64), sizes.astype(np.int64).ravel(), True)

    def push_choice(self, choices: Indices, field: Integers) -> None:
        """Push choices with the probabilities of the softmax over the field's last axis."""
        if field.shape[-1] > 1:
            self._push(kernels.code_choices, choices.astype(np.int64), *_as_choices(field), False)

    def pop_choice(self, field: Integers) -> Indices:
        choices = np.zeros(field.shape[:-1], np.int64)
        return choices if field.shape[-1] == 1 else self._pop(kernels.code_choices, choices, *_as_choices(field), True)

    def push_bits(self, bits: Bits, field: Integers) -> None:
        self._push(kernels.push_bits, bits, field.ravel(), _edges())

    def pop_bits(self, field: Integers) -> Bits:
        return self._pop(kernels.pop_bits, np.empty(field.shape, np.uint8), field.ravel(), _edges())

    def push_layer(self, layer: IntegerLayer, inputs: Bits, states: Bits) -> None:
        field, n_bits = layer.whole_field(inputs, states), layer.layout.n_bits
        if layer.links:  # so that they come off cell by cell
            for units in reversed(_cells(layer)[n_bits:]):
                self.push_choice(states[:, units].argmax(axis=-1), field[:, units])
            self.push_bits(states[:, :n_bits].T, field[:, :n_bits].T)
            return
        for units in reversed(layer.groups):
            self.push_choice(states.take(units, axis=1).argmax(axis=-1), field.take(units, axis=1))
        self.push_bits(states[:, :n_bits], field[:, :n_bits])

    def pop_layer(self, layer: IntegerLayer, inputs: Bits) -> Bits:
        field, n_bits = layer.field(inputs), layer.layout.n_bits
        if layer.links:
            return self._pop_in_turn(layer, layer.links.weights, field)
        states = np.zeros(field.shape, np.uint8)
        states[:, :n_bits] = self.pop_bits(field[:, :n_bits])
        for units in layer.groups:
            states[np.arange(len(states))[:, None], units[:, 0] + self.pop_choice(field.take(units, axis=1))] = 1
        return states

    def _pop_in_turn(self, layer: IntegerLayer, links: Array, field: Integers) -> Bits:
        states = np.zeros(field.shape)  # sums of whole numbers are exact in float64
        for cell, units in enumerate(_cells(layer)):
            whole = field[:, units] + (states[:, : units.start] @ links[: units.start, units]).astype(np.int64)
            if cell < layer.layout.n_bits:
                states[:, cell] = self.pop_bits(whole[:, 0])
            else:
                states[np.arange(len(states)), units.start + self.pop_choice(whole)] = 1
        return states.astype(np.uint8)

    def _push(self, kernel: Callable[..., None], symbols: Array, *model: Any) -> None:
        if (n_needed := int(self._head[0]) + symbols.size) >= len(self._words):
            self._words = np.pad(self._words, (0, 2 * n_needed + 1 - len(self._words)))
        kernel(self._words, self._head, symbols.ravel(), *model)

    def _pop(self, kernel: Callable[..., None], symbols: Array, *model: Any) -> Array:
        kernel(self._words, self._head, symbols.ravel(), *model)
        self.lowest = min(self.lowest, int(self._head[0]))
        return symbols


def _as_choices(field: Integers) -> tuple[Array, ...]:
    return np.ascontiguousarray(field).reshape(-1, field.shape[-1]), falling_odds(), np.empty(field.shape[-1])
