"""An ANS stack that takes and gives arrays of states. Each pop undoes its push, and each push its pop."""

from types import ModuleType

import numpy as np

from beliefnet.arrays import Array, Bits, Indices, Integers
from beliefnet.compression.integers import IntegerLayer, odds, probability


def _library() -> ModuleType:
    """Import constriction on use, since it is installed only where it has a wheel."""
    try:
        import constriction
    except ModuleNotFoundError:
        raise ValueError(
            "Compression needs the package constriction, which is not installed: it has no wheel for ARM Linux, ARM "
            "Windows or the newest Python. Use another platform, or build constriction 0.5 from its source."
        ) from None
    return constriction.stream


def _cells(layer: IntegerLayer) -> list[slice]:
    firsts = layer.layout.first_units.tolist()
    return list(map(slice, firsts, [*firsts[1:], len(layer.bias)]))


class Stack:
    def __init__(self, words: Array) -> None:
        model, self.coder = _library().model, _library().stack.AnsCoder(words)
        self.lowest = len(words)  # no word below this has been touched
        # Not "perfect", which would bring in logarithms, and with them the machine's own rounding.
        self._bit, self._group = model.Bernoulli(perfect=False), model.Categorical(perfect=False)
        self._uniform = model.Uniform()

    def words(self) -> Array:
        return np.asarray(self.coder.get_compressed())

    def push_uniform(self, numbers: Integers, sizes: Array | int) -> None:
        self._push(numbers, self._uniform, np.full(numbers.shape, sizes, np.int32).ravel())

    def pop_uniform(self, sizes: Array) -> Indices:
        return self._pop(self._uniform, sizes.astype(np.int32).ravel()).reshape(sizes.shape)

    def push_choice(self, choices: Indices, field: Integers) -> None:
        """Push choices with the probabilities of the softmax over the field's last axis."""
        if field.shape[-1] > 1:
            self._push(choices, self._group, odds(field).reshape(-1, field.shape[-1]))

    def pop_choice(self, field: Integers) -> Indices:
        if field.shape[-1] == 1:
            return np.zeros(field.shape[:-1], int)
        return self._pop(self._group, odds(field).reshape(-1, field.shape[-1])).reshape(field.shape[:-1])

    def push_layer(self, layer: IntegerLayer, inputs: Bits, states: Bits) -> None:
        field, n_bits = layer.whole_field(inputs, states), layer.layout.n_bits
        if layer.links:  # so that they come off cell by cell
            for units in reversed(_cells(layer)[n_bits:]):
                self.push_choice(states[:, units].argmax(axis=-1), field[:, units])
            self._push(states[:, :n_bits].T, self._bit, probability(field[:, :n_bits].T).ravel())
            return
        for units in reversed(layer.groups):
            self.push_choice(states.take(units, axis=1).argmax(axis=-1), field.take(units, axis=1))
        self._push(states[:, :n_bits], self._bit, probability(field[:, :n_bits]).ravel())

    def pop_layer(self, layer: IntegerLayer, inputs: Bits) -> Bits:
        field, n_bits = layer.field(inputs), layer.layout.n_bits
        if layer.links:
            return self._pop_in_turn(layer, layer.links.weights, field)
        states = np.zeros(field.shape, np.uint8)
        states[:, :n_bits] = self._pop(self._bit, probability(field[:, :n_bits]).ravel()).reshape(len(field), n_bits)
        for units in layer.groups:
            states[np.arange(len(states))[:, None], units[:, 0] + self.pop_choice(field.take(units, axis=1))] = 1
        return states

    def _pop_in_turn(self, layer: IntegerLayer, links: Array, field: Integers) -> Bits:
        states = np.zeros(field.shape)  # sums of whole numbers are exact in float64
        for cell, units in enumerate(_cells(layer)):
            whole = field[:, units] + (states[:, : units.start] @ links[: units.start, units]).astype(np.int64)
            if cell < layer.layout.n_bits:
                states[:, cell] = self._pop(self._bit, probability(whole).ravel())
            else:
                states[np.arange(len(states)), units.start + self.pop_choice(whole)] = 1
        return states.astype(np.uint8)

    def _push(self, symbols: Array, family: object, parameters: Array) -> None:
        self.coder.encode_reverse(symbols.astype(np.int32).ravel(), family, parameters)

    def _pop(self, family: object, parameters: Array) -> Indices:
        symbols = self.coder.decode(family, parameters)
        self.lowest = min(self.lowest, self.coder.pos()[0])
        return np.asarray(symbols)
