"""The range variant of ANS (Duda 2014), with the words and the rounding of constriction's `AnsCoder`.

A symbol owns a run of the 2²⁴ slots. The stack is its 32-bit words under a 64-bit state, and a push adds at most one
word. Symbols are pushed last first, so that they are popped in order. Streams depend on all of this.
"""

import numpy as np
from numpy.typing import NDArray

from beliefnet.arrays import Bits, Doubles, Indices, Integers
from beliefnet.jit import inlined, serial

Words = NDArray[np.uint32]
Head = NDArray[np.uint64]  # the number of words, and the state
Top = tuple[np.uint64, np.uint64]  # the same

SLOT_BITS, WORD_BITS = np.uint64(24), np.uint64(32)
SLOTS = 2**24


@inlined
def _push(words: Words, top: Top, start: int, end: int) -> Top:
    (n_words, state), size = top, np.uint64(end - start)
    is_full = np.uint64(state >> (WORD_BITS + WORD_BITS - SLOT_BITS) >= size)
    words[n_words] = state  # without a branch: it counts only if the state was full
    state >>= WORD_BITS * is_full
    return n_words + is_full, (state // size << SLOT_BITS) + state % size + np.uint64(start)


@inlined
def _slot(top: Top) -> int:
    return int(np.int64(top[1]) & (SLOTS - 1))


@inlined
def _pop(words: Words, top: Top, start: int, end: int) -> Top:
    n_words, state = top[0], (top[1] >> SLOT_BITS) * np.uint64(end - start) + np.uint64(_slot(top) - start)
    if n_words and not state >> WORD_BITS:
        return n_words - np.uint64(1), state << WORD_BITS | np.uint64(words[n_words - np.uint64(1)])
    return n_words, state


@inlined
def _entry(table: Integers | Doubles, place: int) -> int:
    return table[np.uint64(min(max(place, 0), len(table) - 1))]  # type: ignore[no-any-return]


@serial
def push_bits(words: Words, head: Head, bits: Bits, field: Integers, edges: Integers) -> None:
    """`edges` has the first slot of a one for each field, from as far below zero as above."""
    top = head[0], head[1]
    for place in range(len(bits) - 1, -1, -1):
        edge, bit = _entry(edges, field[place] + len(edges) // 2), int(bits[place] != 0)
        top = _push(words, top, edge * bit, edge + (SLOTS - edge) * bit)
    head[0], head[1] = top


@serial
def pop_bits(words: Words, head: Head, bits: Bits, field: Integers, edges: Integers) -> None:
    top = head[0], head[1]
    for place in range(len(bits)):
        edge = _entry(edges, field[place] + len(edges) // 2)
        bits[place] = bit = int(_slot(top) >= edge)
        top = _pop(words, top, edge * bit, edge + (SLOTS - edge) * bit)
    head[0], head[1] = top


@inlined
def _accumulate(field: Integers, falling_exp: Doubles, totals: Doubles) -> float:
    """Write the odds of the choices before each, which are whole numbers. Returns the slots for a unit of odds."""
    largest, total = field[0], 0.0
    for choice in range(len(field)):
        largest = max(largest, field[choice])
    for choice in range(len(field)):
        totals[choice] = total
        total += _entry(falling_exp, largest - field[choice])
    return (SLOTS - len(field)) / total


@inlined
def _edge(totals: Doubles, scale: float, choice: int) -> int:
    """The first slot of a choice. Each has at least one."""
    return int(totals[choice] * scale) + choice if choice < len(totals) else SLOTS


@serial
def code_choices(
    words: Words, head: Head, choices: Indices, field: Integers, falling_exp: Doubles, totals: Doubles, pops: bool
) -> None:
    """Push or pop a choice for each row of the field. `totals` is scratch memory."""
    top = head[0], head[1]
    for turn in range(len(field)):
        row = turn if pops else len(field) - 1 - turn
        scale = _accumulate(field[row], falling_exp, totals)
        if pops:
            n_passed = 0
            for choice in range(1, len(totals)):
                n_passed += int(totals[choice] * scale) + choice <= _slot(top)
            choices[row] = n_passed
        start, end = _edge(totals, scale, choices[row]), _edge(totals, scale, choices[row] + 1)
        top = _pop(words, top, start, end) if pops else _push(words, top, start, end)
    head[0], head[1] = top


@serial
def code_uniform(words: Words, head: Head, numbers: Indices, sizes: Indices, pops: bool) -> None:
    """Push or pop numbers below those sizes. The last of them gets the slots that are left over."""
    top = head[0], head[1]
    for turn in range(len(sizes)):
        place = turn if pops else len(sizes) - 1 - turn
        width, last = SLOTS // sizes[place], sizes[place] - 1
        if pops:
            numbers[place] = min(_slot(top) // width, last)
        start = numbers[place] * width
        end = SLOTS if numbers[place] == last else start + width
        top = _pop(words, top, start, end) if pops else _push(words, top, start, end)
    head[0], head[1] = top
