"""A weight matrix in the kernels' layout, and the copies that are made from it when needed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask
from beliefnet.backends.cpu.products import INT16_PER_NORM, N_PATTERNS, SUMMED, TILE, fill_table
from beliefnet.caching import cached
from beliefnet.jit import Board, called, job, lead, parallel
from beliefnet.jit.arena import aligned_empty, aligned_zeros
from beliefnet.jit.native import atomic_read, atomic_swap
from beliefnet.jit.threads import recording, team_for
from beliefnet.jit.vectors import convert, full, lane_sum, load, rint, store, transpose_square

SQUARE = 16
FINEST_STEP, COARSEST_STEP = 2.0**-45, 1 / 128  # weights too large for that step are used as float32
MOST_INPUTS_OF_A_TABLE, MOST_WEIGHTS_OF_A_TABLE = 800, 2**21  # a tile of it must fit the second-level cache

STEP, IS_FINE, FINEST = range(3)  # the entries of a `scale`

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


@called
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


@job
def _round_tiles(task: int, thread: int, tiles: Floats, per_step: float, buffers: Buffers) -> None:
    round_square(tiles, task // len(buffers[2]), task % len(buffers[2]), per_step, buffers)


@parallel
def refresh(
    task: int, thread: int, team: Board, tiles: Floats, rounded: tuple[Doubles, Buffers], stale: Indices
) -> None:
    """After the tiles were changed and rounded with the old step: round them again if that is no longer right."""
    scale, buffers = rounded
    for which in range(len(stale)):
        stale[which] = 1
    step = max(step_for(buffers[2], buffers[3]), scale[FINEST])
    if scale[STEP] != 0 and step != scale[STEP]:
        scale[STEP], scale[IS_FINE] = step, 1.0 if step <= COARSEST_STEP else 0.0
        lead(team, len(tiles) * len(buffers[2]), tiles.size // 2, _round_tiles((tiles, 1 / step, buffers)))


@job
def _transpose_tiles(task: int, thread: int, tiles: Floats, backward: Floats) -> None:
    tile, block = task // len(backward), task % len(backward)
    first, end = block * TILE, min((block + 1) * TILE, tiles.shape[1])
    n_whole = (end - first) // SQUARE * SQUARE
    for column in range(0, TILE, SQUARE):
        for row in range(0, n_whole, SQUARE):
            transpose_square(tiles, (tile, first + row, column), backward, (block, tile * TILE + column, row), SQUARE)
    for row in range(n_whole, end - first):
        for column in range(TILE):
            backward[block, tile * TILE + column, row] = tiles[tile, first + row, column]


@parallel
def transpose_tiles(task: int, thread: int, team: Board, tiles: Floats, backward: Floats, is_stale: Indices) -> None:
    if atomic_read(is_stale, 0):
        lead(team, len(tiles) * len(backward), tiles.size // 2, _transpose_tiles((tiles, backward)))
        atomic_swap(is_stale, 0, 0)


class Rounded(NamedTuple):
    """Whole multiples of a step as int16 tiles, and their transpose. No run of them can overflow."""

    scale: Doubles
    buffers: Buffers


_NO_TILES, _NO_SUMS, _UNSCALED = np.empty((0, 0, 0), np.int16), np.empty((0, 0), np.float32), np.ones(1)
NOT_ROUNDED = Rounded(np.zeros(3), (_NO_TILES, _NO_TILES, _NO_SUMS, _NO_SUMS))
TABLE, TRANSPOSED_TABLE, TRANSPOSED = range(3)  # the copies that are filled when they are needed


class TiledWeights:
    """The float32 master copy. All that a step changes lies in arrays, so that a replay can keep it up to date."""

    def __init__(self, matrix: Array, two_way: bool, mask: Mask | None) -> None:
        self.shape, self.two_way, self.mask = matrix.shape, two_way, mask
        self.tiles = tiled(matrix if mask is None else matrix * mask)
        self.mask_tiles = self.tiles[:0] if mask is None else tiled(mask)
        self._copies: dict[int, Floats] = {}
        self._stale, self._n_roundings = np.ones(3, np.int64), np.zeros(1, np.int64)

    def __reduce__(self) -> tuple[object, ...]:
        return TiledWeights, (self.matrix(), self.two_way, self.mask)

    def matrix(self) -> Floats:
        matrix = np.empty(self.shape, np.float32)
        for first, tile in zip(range(0, self.shape[1], TILE), self.tiles, strict=True):
            matrix[:, first : first + TILE] = tile[:, : self.shape[1] - first]
        return matrix

    def overwrite(self, matrix: Array) -> None:
        self.tiles[...], self._stale[...] = tiled(matrix), 1
        self.__dict__.pop("rounded", None)
        self._n_roundings += 1

    def changed(self, rounded: Rounded) -> None:
        """Whoever changed the tiles has also rounded them anew into what was `rounded_in_use`."""
        refresh(1, 0, team_for(0), self.tiles, rounded[:], self._stale)
        if recording.tape and rounded is not NOT_ROUNDED:
            recording.tape.unsettle(rounded.scale)

    def for_bits(self, transposed: bool, exact: bool) -> tuple[Array, bool, Doubles]:
        """The tiles to add up, whether they are a table of partial sums, and the worth of a unit in them.

        The choice never depends on the rows, so that a row's sum is the same in any company.
        """
        if not exact:
            scale, buffers = self.rounded
            if recording.tape:
                recording.tape.assume(self._n_roundings, 0), recording.tape.assume(scale, IS_FINE)
            if scale[IS_FINE]:
                return buffers[transposed], False, scale
        tiles, n_inputs = self.floats(transposed), self.shape[transposed]
        if not exact or n_inputs > MOST_INPUTS_OF_A_TABLE or tiles.size > MOST_WEIGHTS_OF_A_TABLE:
            return tiles, False, _UNSCALED
        shape = len(tiles), -(-n_inputs // SUMMED) * N_PATTERNS, TILE
        return self._copy(TRANSPOSED_TABLE if transposed else TABLE, shape, fill_table, tiles), True, _UNSCALED

    def floats(self, transposed: bool) -> Floats:
        if not transposed:
            return self.tiles
        shape = n_tiles(self.shape[0]), len(self.tiles) * TILE, TILE
        return self._copy(TRANSPOSED, shape, transpose_tiles, self.tiles)

    @property
    def rounded_in_use(self) -> Rounded:
        if recording.tape:
            recording.tape.assume(self._n_roundings, 0)
        return self.__dict__.get("rounded", NOT_ROUNDED)

    @cached
    def rounded(self) -> Rounded:
        if recording.tape:
            raise NotImplementedError("A recording runs no kernel, so it cannot round weights.")
        rounded = Rounded(np.array([np.inf, 0, FINEST_STEP]), self._new_buffers())
        for _ in range(2):  # the first pass finds the sums of squares
            refresh(1, self.tiles.size // 2, team_for(0), self.tiles, rounded[:], self._stale[:0])
        self._n_roundings += 1
        return rounded

    def _copy(self, which: int, shape: tuple[int, ...], fill: Callable[..., object], source: Floats) -> Floats:
        if (copy := self._copies.get(which)) is None:
            copy = self._copies.setdefault(which, aligned_zeros(shape, np.float32))
        if self._stale[which] or recording.tape:
            fill(1, source.size, team_for(0), source, copy, self._stale[which:])
        return copy

    def _new_buffers(self) -> Buffers:
        n_across, n_down = len(self.tiles), n_tiles(self.shape[0])
        return (
            aligned_zeros((n_across, n_down * TILE, TILE), np.int16),
            aligned_empty((n_down * self.two_way, n_across * TILE, TILE), np.int16),
            np.zeros((n_down, n_across * TILE), np.float32),
            np.zeros((n_across * self.two_way, self.shape[0]), np.float32),
        )
