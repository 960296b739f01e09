"""numbers @ matrix, for states that are not bits.

Four rows go together, so that each weight that is loaded serves four sums. Inputs at which all four are zero are
left out, which changes no sum: a row's result does not depend on its company.
"""

from typing import TypeAlias

import numpy as np

from beliefnet.arrays import Bits, Floats, Indices
from beliefnet.backends.cpu.products import LIST_SLACK, TILE, append_places
from beliefnet.jit import Board, Vector, called, carve, job, lead, parallel, vectors
from beliefnet.jit.vectors import absolute, full, load, load_clipped, nonzero_bits, store_clipped, zeros_like

GROUP, STRIP = 4, vectors.REGISTER_LANES // 8  # rows and columns whose sums take half of the registers
HALF_STRIP = STRIP // 2  # for a narrow layer, or the end of a wide one
GROUPS_PER_TASK = 16
RUN = 512  # terms in a sum before it is set aside, which keeps the rounding error of long sums down


# Flat cells, in which row r of group g has its input i at g * steps[0] + r * steps[1] + i * steps[2]; those steps, and
# the start of the last row; and for each group, how many inputs are listed, and then which.
Packed: TypeAlias = tuple[Floats, tuple[int, int, int, int], Indices]


@job
def _list_inputs(task: int, thread: int, states: Floats, places: Indices) -> None:
    for group in range(task * GROUPS_PER_TASK, min((task + 1) * GROUPS_PER_TASK, len(places))):
        length = 0
        for start in range(0, states.shape[1], TILE):
            sizes = full(TILE, np.float32(0))
            for row in range(group * GROUP, min((group + 1) * GROUP, len(states))):
                sizes += absolute(load_clipped(states, (row, start), TILE))
            length = append_places(places, group, length, nonzero_bits(sizes), start, TILE)
        places[group, 0] = length


@called
def fill_strip(
    packed: Packed, group: int, tile: Floats, column: int, offset: Vector, target: Floats, start: int
) -> None:
    """A group's rows of the product, from `column` of one tile, for as many columns as `offset` has lanes."""
    cells, steps, places = packed
    first, last, zero = group * steps[0], steps[3], zeros_like(offset, np.float32)
    w, x = np.uint64(first), np.uint64(min(first + steps[1], last))
    y, z = np.uint64(min(first + 2 * steps[1], last)), np.uint64(min(first + 3 * steps[1], last))
    totals = zero, zero, zero, zero
    place, end = np.uint64(0), np.uint64(places[group, 0])
    while place < end:
        run_end = min(place + np.uint64(RUN), end)
        a = b = c = d = zero
        while place < run_end:
            place += np.uint64(1)
            weights = load(tile, (places[group, place], column), zero)
            step = np.uint64(places[group, place]) * np.uint64(steps[2])
            a += weights * cells[w + step]
            b += weights * cells[x + step]
            c += weights * cells[y + step]
            d += weights * cells[z + step]
        totals = totals[0] + a, totals[1] + b, totals[2] + c, totals[3] + d
    for row in range(GROUP):
        if row < len(target):
            store_clipped(target, (row, start), totals[row] + offset)


@called
def fill_group(packed: Packed, group: int, tile: Floats, width: int, bias: Floats, target: Floats, start: int) -> None:
    """The first `width` columns of the product with one tile go to the `target`, from column `start` on."""
    for column in range(0, width, STRIP):
        if width - column > HALF_STRIP:
            fill_strip(packed, group, tile, column, load_clipped(bias, (column,), STRIP), target, start + column)
        else:
            half = load_clipped(bias, (column,), HALF_STRIP)
            fill_strip(packed, group, tile, column, half, target, start + column)


@job
def _sum_fields(task: int, thread: int, packed: Packed, tiles: Floats, bias: Floats, field: Floats) -> None:
    """Each task takes one tile for one block of rows."""
    n_groups = len(packed[2])
    n_blocks = (n_groups + GROUPS_PER_TASK - 1) // GROUPS_PER_TASK
    tile, block = task // n_blocks, task % n_blocks
    offsets = bias[tile * TILE : (tile + 1) * TILE]
    for group in range(block * n_groups // n_blocks, (block + 1) * n_groups // n_blocks):
        fill_group(packed, group, tiles[tile], len(offsets), offsets, field[group * GROUP :], tile * TILE)


@parallel
def multiply(
    task: int, thread: int, arena: Bits, team: Board, states: Floats, tiles: Floats, bias: Floats, field: Floats
) -> int:
    n_rows, n_inputs = states.shape
    places, used = carve(arena, 0, ((n_rows + GROUP - 1) // GROUP, n_inputs + LIST_SLACK), np.uint32)
    if used > len(arena):
        return used
    n_blocks = (len(places) + GROUPS_PER_TASK - 1) // GROUPS_PER_TASK
    lead(team, n_blocks, states.size // 4, _list_inputs((states, places)))
    cells = carve(states, 0, (states.size,), np.float32)[0]
    packed = cells, (GROUP * n_inputs, n_inputs, 1, (n_rows - 1) * n_inputs), places
    lead(team, len(tiles) * n_blocks, field.size * n_inputs // 32, _sum_fields((packed, tiles, bias, field)))
    return 0
