"""bits @ matrix, as the sum of the matrix's rows where the bits are on.

A matrix is kept as tiles of shape (n_tiles, n_rows, TILE), which are aligned and fit a cache. Exact weights may
instead be given as a table of partial sums, in which one row stands for up to four.
"""

import numpy as np

from beliefnet.arrays import Array, Bits, Doubles, Floats, Indices
from beliefnet.jit import Board, Vector, carve, inlined, job, lead, parallel
from beliefnet.jit.native import atomic_read, atomic_swap
from beliefnet.jit.threads import SIZE
from beliefnet.jit.vectors import convert, full, load, load_clipped, nonzero_bits, store, store_clipped, zeros_like

TILE = 64  # columns: as float32, half of the vector registers of the narrowest common processor
HALF_TILE = TILE // 2  # for a narrow layer, or the end of a wide one
RUN = 32  # rows that are added in the tile's own type before the sum moves to float32
SUMMED, N_PATTERNS = 4, 16  # with more, a tile of a table would outgrow the second-level cache
ROWS_PER_BLOCK, FEWEST_ROWS_TO_SHARE = 128, 32
SHARED_BYTES = 2**20  # threads divide the rows under weights up to this size, and the columns of larger ones
INT16_PER_NORM = 32_700 / RUN**0.5  # RUN entries sum to at most sqrt(RUN) times their column's norm

# For each byte, the places of its set bits and their number.
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
PLACES = np.array([bits + [0] * (8 - len(bits)) for bits in _SET_BITS], np.uint8)
N_PLACES = np.array([len(bits) for bits in _SET_BITS], np.uint8)
LIST_SLACK = 1 + TILE  # a list's length comes first, and appending writes past its end

# The states; the tiles, whether they are a table, and the worth of a unit in them; the bias, and the field to fill.
Product = tuple[Bits, Array, bool, Doubles, Floats, Floats]


@inlined
def append_places(lists: Indices, owner: int, length: int, bits: int, first: int, n_bits: int) -> int:
    """Add `first` plus the place of each set bit to a list, without a branch. Returns the new length."""
    for offset in range(0, n_bits, 8):
        byte = np.uint8(bits >> offset)
        store(lists, (owner, 1 + length), convert(load(PLACES, (byte, 0), 8), np.uint32) + (first + offset))
        length += N_PLACES[byte]
    return length


@inlined
def append_patterns(lists: Indices, owner: int, length: int, bits: int, first: int) -> int:
    """Add to a list the rows of a table of partial sums that the set bits pick. Returns the new length."""
    for offset in range(0, TILE, SUMMED):
        pattern = bits >> offset & (N_PATTERNS - 1)
        lists[owner, np.uint64(1 + length)] = (first + offset) * (N_PATTERNS // SUMMED) + pattern
        length += pattern != 0
    return length


@inlined
def list_units_on(states: Bits, row: int, lists: Indices, owner: int, is_table: bool) -> None:
    length = 0
    for start in range(0, states.shape[1], TILE):
        bits = nonzero_bits(load_clipped(states, (row, start), TILE))
        if is_table:
            length = append_patterns(lists, owner, length, bits, start)
        else:
            length = append_places(lists, owner, length, bits, start, TILE)
    lists[owner, 0] = length


@inlined
def sum_listed(tiles: Array, tile: int, lists: Indices, owner: int, like: Vector) -> Vector:
    """The float32 sum of the rows of a tile that one list names, for as many columns as `like` has lanes."""
    total = zeros_like(like, np.float32)
    place, end = np.uint64(1), np.uint64(lists[owner, 0]) + np.uint64(1)  # unsigned: no check for negative indices
    while place < end:
        run_end = min(place + np.uint64(RUN), end)
        run = zeros_like(like, tiles.dtype.type)
        while place < run_end:
            run += load(tiles, (tile, lists[owner, place], 0), like)
            place += np.uint64(1)
        total += convert(run, np.float32)
    return total


@inlined
def _fill_field(tiles: Array, tile: int, lists: Indices, scale: float, offset: Vector, field: Floats) -> None:
    for row in range(len(field)):
        store_clipped(field, (row, tile * TILE), sum_listed(tiles, tile, lists, row, offset) * scale + offset)


@job
def _fill_table(task: int, thread: int, tiles: Array, table: Floats) -> None:
    """For each SUMMED rows of a tile, the sum of every subset of them."""
    for first in range(0, table.shape[1], N_PATTERNS):
        store(table, (task, first, 0), full(TILE, np.float32(0)))
        for bit in range(SUMMED):
            row = load(tiles, (task, min(first // N_PATTERNS * SUMMED + bit, tiles.shape[1] - 1), 0), TILE)
            for without in range(first, first + (1 << bit)):
                store(table, (task, without + (1 << bit), 0), load(table, (task, without, 0), TILE) + row)


@parallel
def fill_table(task: int, thread: int, team: Board, tiles: Array, table: Floats, is_stale: Indices) -> None:
    """Two threads may fill it at once: each writes only final values."""
    if atomic_read(is_stale, 0):
        lead(team, len(tiles), tiles.size, _fill_table((tiles, table)))
        atomic_swap(is_stale, 0, 0)


@job
def _sum_fields(
    task: int, thread: int, product: Product, n_bands: int, n_blocks: int, scratch: tuple[Indices, ...]
) -> None:
    """Each task takes one tile for one block of rows.

    Tasks go band by band, so a thread keeps its own columns, and then block by block. A thread
    lists a block's units for itself: that is cheaper than fetching lists from another core.
    """
    (states, tiles, is_table, scale, bias, field), (lists, listed_blocks) = product, scratch
    band = ((task // n_blocks + 1) * n_bands - 1) // len(tiles)
    first_tile, end_tile = band * len(tiles) // n_bands, (band + 1) * len(tiles) // n_bands
    place, width = task - first_tile * n_blocks, end_tile - first_tile
    block, tile = place // width, first_tile + place % width
    first_row, end_row = block * len(field) // n_blocks, (block + 1) * len(field) // n_blocks
    units_on = lists[thread]
    if listed_blocks[thread, 0] != block + 1:
        listed_blocks[thread, 0] = block + 1
        for row in range(first_row, end_row):
            list_units_on(states, row, units_on, row - first_row, is_table)
    rows = field[first_row:end_row]
    if len(bias) - tile * TILE > HALF_TILE:
        _fill_field(tiles, tile, units_on, scale[0], load_clipped(bias, (tile * TILE,), TILE), rows)
    else:
        _fill_field(tiles, tile, units_on, scale[0], load_clipped(bias, (tile * TILE,), HALF_TILE), rows)


@parallel
def multiply(task: int, thread: int, arena: Bits, team: Board, product: Product) -> int:
    states, tiles, is_table, _, _, field = product
    (n_rows, n_inputs), n_threads, per_row = states.shape, team[SIZE], SUMMED if is_table else 1
    by_rows = tiles.size * tiles.itemsize <= SHARED_BYTES * per_row and n_rows >= FEWEST_ROWS_TO_SHARE
    n_bands, most_rows = 1 if by_rows else min(n_threads, len(tiles)), ROWS_PER_BLOCK * per_row
    n_blocks = min(n_rows, n_threads * ((n_rows + n_threads * most_rows - 1) // (n_threads * most_rows)))
    shape = n_threads, (n_rows + n_blocks - 1) // max(n_blocks, 1), n_inputs // per_row + LIST_SLACK
    lists, used = carve(arena, 0, shape, np.uint32)
    listed_blocks, used = carve(arena, used, (n_threads, 16), np.int64)  # a cache line apart
    if used > len(arena):
        return used
    for thread in range(n_threads):
        listed_blocks[thread, 0] = 0
    arguments = product, n_bands, n_blocks, (lists, listed_blocks)
    lead(team, len(tiles) * n_blocks, field.size * n_inputs // 64, _sum_fields(arguments))
    return 0
