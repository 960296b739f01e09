"""A weight matrix in the kernels' layout, and the copies that are made from it when needed."""

from typing import NamedTuple

import numpy as np

from beliefnet.arrays import Array, Floats, Mask
from beliefnet.backends.cpu.products import INT16_PER_NORM, N_PATTERNS, SUMMED, TILE, fill_table
from beliefnet.caching import cached
from beliefnet.jit import called, parallel, serial
from beliefnet.jit.arena import aligned_empty, aligned_zeros
from beliefnet.jit.vectors import convert, full, lane_sum, load, rint, store, transpose_square

SQUARE = 16
COARSEST_STEP = 1 / 128  # weights too large for this step are used as float32
MOST_INPUTS_OF_A_TABLE, MOST_WEIGHTS_OF_A_TABLE = 800, 2**21  # a tile of it must fit the second-level cache

Buffers = tuple[Array, Array, Floats, Floats]  # the int16 tiles, their transpose, and sums of squares of both


def n_tiles(n_columns: int) -> int:
    return -(-n_columns // TILE)


def tiled(matrix: Array) -> Floats:
    """(n_rows, n_columns) as float32 (n_tiles, n_rows, TILE), padded with zeros."""
    (n_rows, n_columns), n_whole = matrix.shape, matrix.shape[1] // TILE
    tiles = aligned_empty((n_tiles(n_columns), n_rows, TILE), np.float32)
    tiles[:n_whole] = matrix[:, : n_whole * TILE].reshape(n_rows, n_whole, TILE).swapaxes(0, 1)
    if n_columns % TILE:
        tiles[-1, :, : n_columns % TILE], tiles[-1, :, n_columns % TILE :] = matrix[:, n_whole * TILE :], 0
    return tiles


@serial
def step_for(by_column: Floats, by_row: Floats) -> float:
    """The finest step at which no run overflows, out of a few for each octave, so that it seldom changes."""
    largest = 1e-20
    for parts in by_column, by_row:
        for part in range(1, len(parts)):
            for place in range(parts.shape[1]):
                parts[0, place] += parts[part, place]
        for place in range(parts.shape[1] if len(parts) else 0):
            largest = max(largest, parts[0, place])
    return float(2 ** (np.ceil(4 * np.log2(np.sqrt(largest) / INT16_PER_NORM)) / 4))


@called
def round_square(tiles: Floats, tile: int, block: int, per_step: float, buffers: Buffers) -> None:
    """Round one square of TILE rows and columns, and note the sums of squares that show if the step was right."""
    forward, backward, by_column, by_row = buffers
    total = full(TILE, np.float32(0))
    for row in range(block * TILE, min((block + 1) * TILE, tiles.shape[1])):
        weights = load(tiles, (tile, row, 0), TILE)
        store(forward, (tile, row, 0), convert(rint(min(max(weights * per_step, -32767), 32767)), np.int16))
        total += weights * weights
        if len(by_row):
            by_row[tile, row] = lane_sum(weights * weights)
    store(by_column, (block, tile * TILE), total)
    if len(backward):
        for column in range(0, tiles.shape[2], SQUARE):  # not TILE: LLVM would take a second to unroll these
            for row in range(0, tiles.shape[2], SQUARE):
                source, target = (tile, block * TILE + row, column), (block, tile * TILE + column, row)
                transpose_square(forward, source, backward, target, SQUARE)


@parallel
def round_tiles(task: int, thread: int, tiles: Floats, per_step: float, buffers: Buffers) -> None:
    round_square(tiles, task // len(buffers[2]), task % len(buffers[2]), per_step, buffers)


@parallel
def transpose_tiles(task: int, thread: int, tiles: Floats, backward: Floats) -> None:
    tile, block = task // len(backward), task % len(backward)
    first, end = block * TILE, min((block + 1) * TILE, tiles.shape[1])
    n_whole = (end - first) // SQUARE * SQUARE
    for column in range(0, TILE, SQUARE):
        for row in range(0, n_whole, SQUARE):
            transpose_square(tiles, (tile, first + row, column), backward, (block, tile * TILE + column, row), SQUARE)
    for row in range(n_whole, end - first):
        for column in range(TILE):
            backward[block, tile * TILE + column, row] = tiles[tile, first + row, column]


class Rounded(NamedTuple):
    """Whole multiples of `step` as int16 tiles, and their transpose. No run of them can overflow."""

    step: float
    buffers: Buffers


_NO_TILES, _NO_SUMS = np.empty((0, 0, 0), np.int16), np.empty((0, 0), np.float32)
NOT_ROUNDED = Rounded(0.0, (_NO_TILES, _NO_TILES, _NO_SUMS, _NO_SUMS))


class TiledWeights:
    """The float32 master copy. Call `changed` after writing to `tiles`."""

    tables: dict[bool, Array]

    def __init__(self, matrix: Array, two_way: bool, mask: Mask | None) -> None:
        self.shape, self.two_way, self.mask = matrix.shape, two_way, mask
        self.tiles = tiled(matrix if mask is None else matrix * mask)
        self.tables = {}
        self.mask_tiles = self.tiles[:0] if mask is None else tiled(mask)

    def __reduce__(self) -> tuple[object, ...]:
        return TiledWeights, (self.matrix(), self.two_way, self.mask)

    def matrix(self) -> Floats:
        matrix = np.empty(self.shape, np.float32)
        for first, tile in zip(range(0, self.shape[1], TILE), self.tiles, strict=True):
            matrix[:, first : first + TILE] = tile[:, : self.shape[1] - first]
        return matrix

    def changed(self, refreshed: Rounded) -> None:
        """Whoever changed the tiles has also rounded them anew into `refreshed`, which was `rounded_in_use`."""
        self.tables = {}
        self.__dict__.pop("transposed", None)
        if not refreshed.step or step_for(*refreshed.buffers[2:]) != refreshed.step:
            self.__dict__.pop("rounded", None)

    def for_bits(self, transposed: bool, exact: bool) -> tuple[Array, bool, float]:
        """The tiles to add up, whether they are a table of partial sums, and the worth of a unit in them.

        The choice never depends on the rows, so that a row's sum is the same in any company.
        """
        if not exact and (rounded := self.rounded):
            return rounded.buffers[transposed], False, rounded.step
        tiles, n_inputs = self.floats(transposed), self.shape[transposed]
        if not exact or n_inputs > MOST_INPUTS_OF_A_TABLE or tiles.size > MOST_WEIGHTS_OF_A_TABLE:
            return tiles, False, 1.0
        if (table := self.tables.get(transposed)) is None:
            table = aligned_empty((len(tiles), -(-n_inputs // SUMMED) * N_PATTERNS, TILE), np.float32)
            fill_table(len(tiles), tiles.size, tiles, table)
            self.tables[transposed] = table
        return table, True, 1.0

    def floats(self, transposed: bool) -> Floats:
        return self.transposed if transposed else self.tiles

    @property
    def rounded_in_use(self) -> Rounded:
        return self.__dict__.get("rounded") or NOT_ROUNDED

    @cached
    def transposed(self) -> Floats:
        transpose_tiles(len(self.tiles) * len(self._turned), self.tiles.size // 2, self.tiles, self._turned)
        return self._turned

    @cached
    def _turned(self) -> Floats:
        return aligned_zeros((n_tiles(self.shape[0]), len(self.tiles) * TILE, TILE), np.float32)

    @cached
    def rounded(self) -> Rounded | None:
        buffers, job = self._new_buffers(), (len(self.tiles) * n_tiles(self.shape[0]), self.tiles.size // 2, self.tiles)
        round_tiles(*job, 0.0, buffers)
        if not (step := step_for(*buffers[2:])) <= COARSEST_STEP:
            return None
        round_tiles(*job, 1 / step, buffers)
        return Rounded(step, buffers)

    def _new_buffers(self) -> Buffers:
        n_across, n_down = len(self.tiles), n_tiles(self.shape[0])
        return (
            aligned_zeros((n_across, n_down * TILE, TILE), np.int16),
            aligned_empty((n_down * self.two_way, n_across * TILE, TILE), np.int16),
            np.empty((n_down, n_across * TILE), np.float32),
            np.empty((n_across * self.two_way, self.shape[0]), np.float32),
        )
