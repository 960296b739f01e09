"""A weight matrix in the kernels' layout, and the copies that are made from it when needed."""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.caching import cached
from beliefnet.backends.cpu.products import INT16_PER_NORM, TILE
from beliefnet.backends.cpu.threads import parallel, serial
from beliefnet.backends.cpu.vectors import convert, full, lane_sum, load, rint, store, transpose_square
from beliefnet.backends.primitives import Array

CACHE_LINE = 64
SQUARE = 16
COARSEST_STEP = 1 / 128  # weights too large for this step are used as float32


def n_tiles(n_columns: int) -> int:
    return -(-n_columns // TILE)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    buffer = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % CACHE_LINE)


def aligned_copy(array: Array) -> Array:
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def tiled(matrix: Array) -> Array:
    """(n_rows, n_columns) as float32 (n_tiles, n_rows, TILE), padded with zeros."""
    n_rows, n_columns = matrix.shape
    padded = np.zeros((n_rows, n_tiles(n_columns) * TILE), np.float32)
    padded[:, :n_columns] = matrix
    return aligned_copy(padded.reshape(n_rows, n_tiles(n_columns), TILE).swapaxes(0, 1))


@parallel
def sum_squares(task: int, thread: int, tiles: Array, by_column: Array, by_row: Array) -> None:
    """Each task takes one square of TILE rows and columns."""
    tile, block = task // len(by_column), task % len(by_column)
    total = full(TILE, np.float32(0))
    for row in range(block * TILE, min((block + 1) * TILE, tiles.shape[1])):
        weights = load(tiles, (tile, row, 0), TILE)
        total += weights * weights
        if len(by_row):
            by_row[tile, row] = lane_sum(weights * weights)
    store(by_column, (block, tile * TILE), total)


@serial
def largest_total(parts: Array) -> float:
    """parts.sum(axis=0).max(), overwriting parts[0]."""
    largest = 0.0
    for part in range(1, len(parts)):
        for column in range(parts.shape[1]):
            parts[0, column] += parts[part, column]
    for column in range(parts.shape[1] if len(parts) else 0):
        largest = max(largest, parts[0, column])
    return largest


@parallel
def round_tiles(task: int, thread: int, tiles: Array, per_step: float, forward: Array, backward: Array) -> None:
    n_blocks = forward.shape[1] // TILE
    tile, block = task // n_blocks, task % n_blocks
    for row in range(block * TILE, min((block + 1) * TILE, tiles.shape[1])):
        store(forward, (tile, row, 0), convert(rint(load(tiles, (tile, row, 0), TILE) * per_step), np.int16))
    if len(backward):
        for column in range(0, TILE, SQUARE):
            for row in range(0, TILE, SQUARE):
                source, target = (tile, block * TILE + row, column), (block, tile * TILE + column, row)
                transpose_square(forward, source, backward, target, SQUARE)


@parallel
def transpose_tiles(task: int, thread: int, tiles: Array, backward: Array) -> None:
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
    forward: Array
    backward: Array


class TiledWeights:
    """The float32 master copy. Call `changed` after writing to `tiles`."""

    def __init__(self, matrix: Array, two_way: bool, mask: Array | None) -> None:
        self.shape, self.two_way, self.mask = matrix.shape, two_way, mask
        self.tiles = tiled(matrix if mask is None else matrix * mask)
        self.mask_tiles = self.tiles[:0] if mask is None else tiled(mask)

    def __reduce__(self) -> Any:
        return TiledWeights, (self.matrix(), self.two_way, self.mask)

    def matrix(self) -> Array:
        rows = self.tiles.swapaxes(0, 1).reshape(self.shape[0], len(self.tiles) * TILE)
        return rows[:, : self.shape[1]].copy()

    def changed(self) -> None:
        for copy in "rounded", "transposed":
            self.__dict__.pop(copy, None)

    @cached
    def transposed(self) -> Array:
        transpose_tiles(len(self.tiles) * len(self._turned), self.tiles.size // 2, self.tiles, self._turned)
        return self._turned

    @cached
    def _turned(self) -> Array:
        return aligned_copy(np.zeros((n_tiles(self.shape[0]), len(self.tiles) * TILE, TILE), np.float32))

    @cached
    def rounded(self) -> Rounded | None:
        n_across, n_down = len(self.tiles), n_tiles(self.shape[0])
        by_column = np.empty((n_down, n_across * TILE), np.float32)
        by_row = np.empty((n_across * self.two_way, self.shape[0]), np.float32)
        sum_squares(n_across * n_down, self.tiles.size // 4, self.tiles, by_column, by_row)
        step = math.sqrt(max(largest_total(by_column), largest_total(by_row), 1e-20)) / INT16_PER_NORM
        if step > COARSEST_STEP:
            return None
        round_tiles(n_across * n_down, self.tiles.size // 2, self.tiles, 1 / step, *self._buffers)
        return Rounded(step, *self._buffers)

    @cached
    def _buffers(self) -> tuple[Array, Array]:
        n_across, n_down = len(self.tiles), n_tiles(self.shape[0])
        forward = aligned_copy(np.zeros((n_across, n_down * TILE, TILE), np.int16))
        return forward, aligned_empty((n_down * self.two_way, n_across * TILE, TILE), np.int16)
