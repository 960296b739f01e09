"""numbers @ matrix, for states that are not bits.

Four rows go together, so that each weight that is loaded serves four sums. Inputs at which all four are zero are
left out, which changes no sum: a row's result does not depend on its company.
"""

from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.cpu.products import TILE
from beliefnet.backends.cpu.threads import inlined, parallel
from beliefnet.backends.cpu.vectors import full, load, load_clipped, store, store_clipped
from beliefnet.backends.primitives import Array

GROUP, STRIP = 4, 32  # rows and columns whose sums stay in registers
GROUPS_PER_TASK = 32
RUN = 512  # terms in a sum before it is set aside, which keeps the rounding error of long sums down


class Packed(NamedTuple):
    values: Array  # (n_groups, n_inputs, GROUP)
    places: Array  # (n_groups, 1 + n_inputs): how many inputs are listed, and then which


@parallel
def _pack(
    task: int, thread: int, cells: Array, shape: tuple[int, int], strides: tuple[int, int], values: Array, places: Array
) -> None:
    a, b = np.uint64(task * GROUP * strides[0]), np.uint64(min(task * GROUP + 1, shape[0] - 1) * strides[0])
    c = np.uint64(min(task * GROUP + 2, shape[0] - 1) * strides[0])
    d = np.uint64(min(task * GROUP + 3, shape[0] - 1) * strides[0])
    length = np.uint64(0)
    for place in range(shape[1]):
        offset = np.uint64(place * strides[1])
        w, x, y, z = cells[a + offset], cells[b + offset], cells[c + offset], cells[d + offset]
        values[task, length, 0], values[task, length, 1], values[task, length, 2], values[task, length, 3] = w, x, y, z
        places[task, length + np.uint64(1)] = place
        length += np.uint64(abs(w) + abs(x) + abs(y) + abs(z) != 0)
    places[task, 0] = length


def pack(states: Array, *, transposed: bool = False) -> Packed:
    shape, strides = states.shape, (states.shape[1], 1)
    if transposed:
        shape, strides = shape[::-1], strides[::-1]
    n_groups = -(-shape[0] // GROUP)
    packed = Packed(np.empty((n_groups, shape[1], GROUP), np.float32), np.empty((n_groups, 1 + shape[1]), np.uint32))
    _pack(n_groups, states.size, states.ravel(), shape, strides, *packed)
    return packed


@inlined
def sum_group(tiles: Array, tile: int, column: int, values: Array, places: Array, group: int) -> Any:
    """A strip of one tile's columns for each of a group's rows."""
    zero = full(STRIP, np.float32(0))
    totals = zero, zero, zero, zero
    place, end = np.uint64(0), np.uint64(places[group, 0])
    while place < end:
        run_end = min(place + np.uint64(RUN), end)
        a = b = c = d = zero
        while place < run_end:
            weights = load(tiles, (tile, places[group, place + np.uint64(1)], column), STRIP)
            a += weights * values[group, place, 0]
            b += weights * values[group, place, 1]
            c += weights * values[group, place, 2]
            d += weights * values[group, place, 3]
            place += np.uint64(1)
        totals = totals[0] + a, totals[1] + b, totals[2] + c, totals[3] + d
    return totals


@parallel
def sum_fields(
    task: int, thread: int, values: Array, places: Array, tiles: Array, scale: float, bias: Array, field: Array
) -> None:
    """Each task takes one tile for one block of rows."""
    n_blocks = (len(values) + GROUPS_PER_TASK - 1) // GROUPS_PER_TASK
    tile, block = task // n_blocks, task % n_blocks
    for group in range(block * len(values) // n_blocks, (block + 1) * len(values) // n_blocks):
        for start in range(tile * TILE, min((tile + 1) * TILE, len(bias)), STRIP):
            totals, offset = (
                sum_group(tiles, tile, start % TILE, values, places, group),
                load_clipped(bias, (start,), STRIP),
            )
            for row in range(group * GROUP, min((group + 1) * GROUP, len(field))):
                store_clipped(field, (row, start), totals[row % GROUP] * scale + offset)


@inlined
def multiply_square(values: Array, places: Array, block: int, tiles: Array, tile: int, square: Array) -> None:
    """One block of TILE rows of the product with one tile."""
    for group in range(block * TILE // GROUP, min((block + 1) * TILE // GROUP, len(values))):
        for column in range(0, TILE, STRIP):
            totals = sum_group(tiles, tile, column, values, places, group)
            for row in range(GROUP):
                store(square, (group * GROUP % TILE + row, column), totals[row])
