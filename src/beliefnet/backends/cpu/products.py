"""bits @ matrix, as the sum of the matrix's rows where the bits are on.

A matrix is kept as tiles of shape (n_tiles, n_rows, TILE), which are aligned and fit a cache.
"""

from typing import Any

import numpy as np

from beliefnet.backends.cpu.threads import inlined, parallel
from beliefnet.backends.cpu.vectors import (
    convert,
    full,
    load,
    load_clipped,
    nonzero_bits,
    store,
    store_clipped,
)
from beliefnet.backends.primitives import Array

TILE = 64  # columns: as float32, half of the vector registers of the narrowest common processor
RUN = 32  # rows that are added in the tile's own type before the sum moves to float32
INT16_PER_NORM = 32_700 / RUN**0.5  # RUN entries sum to at most sqrt(RUN) times their column's norm

# For each byte, the places of its set bits and their number.
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
PLACES = np.array([bits + [0] * (8 - len(bits)) for bits in _SET_BITS], np.uint8)
N_PLACES = np.array([len(bits) for bits in _SET_BITS], np.uint8)
LIST_SLACK = 1 + TILE  # a list's length comes first, and appending writes past its end


@inlined
def append_places(lists: Array, owner: int, length: int, byte: int, first: int) -> int:
    """Add `first` plus the place of each set bit to a list, without a branch. Returns the new length."""
    store(lists, (owner, 1 + length), convert(load(PLACES, (byte, 0), 8), np.uint32) + first)
    return length + N_PLACES[np.uint8(byte)]


@inlined
def list_units_on(states: Array, row: int, lists: Array, owner: int) -> None:
    length = 0
    for start in range(0, states.shape[1], TILE):
        bits = nonzero_bits(load_clipped(states, (row, start), TILE))
        for offset in range(0, TILE, 8):
            length = append_places(lists, owner, length, bits >> offset & 255, start + offset)
    lists[owner, 0] = length


@inlined
def sum_listed(tiles: Array, tile: int, lists: Array, owner: int) -> Any:
    """The float32 sum of the rows of a tile that one list names."""
    total = full(TILE, np.float32(0))
    place, end = np.uint64(1), np.uint64(lists[owner, 0]) + np.uint64(1)  # unsigned: no check for negative indices
    while place < end:
        run_end = min(place + np.uint64(RUN), end)
        run = full(TILE, tiles.dtype.type(0))
        while place < run_end:
            run += load(tiles, (tile, lists[owner, place], 0), TILE)
            place += np.uint64(1)
        total += convert(run, np.float32)
    return total


@parallel
def sum_fields(
    task: int,
    thread: int,
    states: Array,
    tiles: Array,
    scale: float,
    bias: Array,
    field: Array,
    grid: tuple[int, int],
    lists: Array,
    listed_blocks: Array,
) -> None:
    """Each task takes one tile for one block of rows.

    Tasks go band by band, so a thread keeps its own columns, and then block by block. A thread
    lists a block's units for itself: that is cheaper than fetching lists from another core.
    """
    n_bands, n_blocks = grid
    band = ((task // n_blocks + 1) * n_bands - 1) // len(tiles)
    first_tile, end_tile = band * len(tiles) // n_bands, (band + 1) * len(tiles) // n_bands
    place, width = task - first_tile * n_blocks, end_tile - first_tile
    block, tile = place // width, first_tile + place % width
    first_row, end_row = block * len(field) // n_blocks, (block + 1) * len(field) // n_blocks
    own_lists = lists[thread]
    if listed_blocks[thread] != block + 1:
        listed_blocks[thread] = block + 1
        for row in range(first_row, end_row):
            list_units_on(states, row, own_lists, row - first_row)
    offset = load_clipped(bias, (tile * TILE,), TILE)
    for row in range(first_row, end_row):
        store_clipped(field, (row, tile * TILE), sum_listed(tiles, tile, own_lists, row - first_row) * scale + offset)
