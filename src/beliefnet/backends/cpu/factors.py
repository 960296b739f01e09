"""The two factors of a gradient, made ready to multiply: states.T @ errors is a field with the states transposed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from beliefnet.backends.cpu import dense
from beliefnet.backends.cpu.products import INT16_PER_NORM, LIST_SLACK, TILE, append_places
from beliefnet.backends.cpu.threads import N_THREADS, inlined, parallel, serial
from beliefnet.backends.cpu.tiles import aligned_empty, n_tiles
from beliefnet.backends.cpu.vectors import convert, full, load, load_clipped, rint, sqrt, store, store_clipped
from beliefnet.backends.primitives import Array, Factors

NEGLIGIBLE = 1e-18  # keeps moments and scales clear of the denormal numbers, which are slow

FAINT = 2.0**-10  # a row with this share of the heaviest row's weight would mostly round to zero in int16

Parts = tuple[tuple[Array, Array, Array], ...]  # (states, errors, row weights) of each part of a gradient


@serial
def keep_rows(parts: Parts, kept: Array) -> int:
    """List the rows of states that count in each part, and return their number. Most particles do not."""
    n_kept = 0
    for part in range(len(parts)):
        states, _, row_weights = parts[part]
        heaviest, length, shared = 0.0, 0, len(states) < len(row_weights)
        for weight in row_weights:
            heaviest = max(heaviest, abs(weight))
        for row in range(len(states)):
            kept[part, 1 + length] = row
            length += shared | (abs(row_weights[row]) >= FAINT * heaviest)
        kept[part, 0] = length
        n_kept += length
    return n_kept


@inlined
def weigh_errors(tile: int, parts: Parts, kept: Array, centre: Array, weighted: Array, totals: Array) -> Any:
    """Weight and centre one tile of the errors, and add up each row's particles. Returns each column's norm."""
    offset = load_clipped(centre, (tile * TILE,), TILE)
    total = squares = full(TILE, np.float32(0))
    n_rows = 0
    for part in range(len(parts)):
        states, errors, row_weights = parts[part]
        n_particles = len(errors) // max(len(states), 1)
        for place in range(kept[part, 0]):
            row, error = kept[part, 1 + place], full(TILE, np.float32(0))
            for particle in range(row * n_particles, (row + 1) * n_particles):
                error += (load_clipped(errors, (particle, tile * TILE), TILE) - offset) * row_weights[particle]
            store(weighted, (n_rows, 0), error)
            total += error
            squares += error * error
            n_rows += 1
    store(totals, (tile * TILE,), total)
    return sqrt(squares)


@inlined
def list_rows_on(block: int, parts: Parts, kept: Array, scratch: Array, lists: Array) -> None:
    """For one block of TILE inputs, list the rows in which each is on."""
    inputs = range(block * TILE, min((block + 1) * TILE, len(lists)))
    for unit in inputs:
        lists[unit, 0] = 0
    first_row = 0
    for part in range(len(parts)):
        states, n_rows = parts[part][0], kept[part, 0]
        n_groups = (n_rows + 7) // 8
        for group in range(n_groups):
            byte = full(TILE, np.uint8(0))
            for place in range(min(8 * group + 8, n_rows), 8 * group, -1):
                byte = byte + byte + load_clipped(states, (kept[part, place], block * TILE), TILE)
            store(scratch, (group, 0), byte)
        for unit in inputs:
            length = np.int64(lists[unit, 0])
            for group in range(n_groups):
                length = append_places(lists, unit, length, scratch[group, unit % TILE], first_row + 8 * group)
            lists[unit, 0] = length
        first_row += n_rows


@inlined
def total_states(block: int, parts: Parts, centre: Array, totals: Array) -> None:
    offset = load_clipped(centre, (block * TILE,), TILE)
    total = full(TILE, np.float32(0))
    for states, errors, row_weights in parts:
        for particle in range(len(errors)):
            state = load_clipped(states, (particle * len(states) // len(errors), block * TILE), TILE)
            total += (convert(state, np.float32) - offset) * row_weights[particle]
    store_clipped(totals, (block * TILE,), total)


@parallel
def prepare_bits(
    task: int,
    thread: int,
    parts: Parts,
    kept: Array,
    centres: tuple[Array, Array],
    totals: tuple[Array, Array],
    scratch: tuple[Array, Array],
    factors: tuple[Array, Array, Array],
) -> None:
    """Tasks alternate between tiles of errors and blocks of states, so that each thread gets both.

    The errors are rounded to int16, each column with a step of its own.
    """
    lists, rounded, steps = factors
    n_tasks = len(rounded) + (len(lists) + TILE - 1) // TILE
    tile = task * len(rounded) // n_tasks
    if (task + 1) * len(rounded) // n_tasks > tile:
        weighted = scratch[0][thread]
        step = weigh_errors(tile, parts, kept, centres[1], weighted, totals[1]) / INT16_PER_NORM + NEGLIGIBLE
        per_step = 1 / step
        for row in range(len(weighted)):
            store(rounded, (tile, row, 0), convert(rint(load(weighted, (row, 0), TILE) * per_step), np.int16))
        store(steps, (tile * TILE,), step)
    else:
        list_rows_on(task - tile, parts, kept, scratch[1][thread], lists)
        if len(totals[0]):
            total_states(task - tile, parts, centres[0], totals[0])


@parallel
def prepare_numbers(
    task: int,
    thread: int,
    parts: Parts,
    kept: Array,
    centres: tuple[Array, Array],
    totals: tuple[Array, Array],
    weighted: Array,
) -> None:
    if task < len(weighted):
        weigh_errors(task, parts, kept, centres[1], weighted[task], totals[1])
    else:
        total_states(task - len(weighted), parts, centres[0], totals[0])


_NO_FLOATS = np.empty((0, 0, 0), np.float32)
_NO_BITS = np.empty((0, 0), np.uint32), np.empty((0, 0, 0), np.int16), np.empty(0, np.float32)
_NO_NUMBERS = _NO_FLOATS, _NO_BITS[0], _NO_FLOATS, _NO_FLOATS


def _by_row(weights: Array | float, n_rows: int) -> Array:
    return _equal_weights(weights, n_rows) if isinstance(weights, float) else weights


@lru_cache(16)
def _equal_weights(weight: float, n_rows: int) -> Array:
    return np.full(n_rows, weight, np.float32)


def _kept(gradient: Sequence[Factors], parts: Any) -> tuple[Array, int]:
    n_first, n_second = len(parts[0][0]), len(parts[1][0])
    if isinstance(gradient[0].row_weights, float) and isinstance(gradient[-1].row_weights, float):
        return _every_row(n_first, n_second), n_first + n_second
    kept = np.empty((2, 1 + max(n_first, n_second)), np.int64)
    return kept, keep_rows(parts, kept)


@lru_cache(16)
def _every_row(*counts: int) -> Array:
    return np.array([[count, *range(max(counts))] for count in counts], np.int64)


def prepare(gradient: Sequence[Factors], centres: tuple[Array, Array], totals: tuple[Array, Array]) -> tuple[Any, int]:
    """The `bits` and `numbers` of `updates.step_weights`, and their rows. Fills in each bias's gradient, `totals`."""
    kind = np.promote_types(gradient[0].states.dtype, gradient[-1].states.dtype)
    parts = [
        (np.ascontiguousarray(states, kind), np.ascontiguousarray(errors), _by_row(weights, len(errors)))
        for states, errors, weights in gradient
    ]
    both = (
        parts[0],
        parts[1] if len(parts) > 1 else (parts[0][0][:0], parts[0][1][:0], parts[0][2][:0]),
    )  # one compiled form
    (kept, n_rows), n_inputs, n_across = _kept(gradient, both), len(centres[0]), len(totals[1]) // TILE
    work, arguments = n_rows * (n_inputs + n_across * TILE) // 2, (both, kept, centres, totals)
    if kind == np.uint8:
        lists = np.empty((n_inputs, n_rows + LIST_SLACK), np.uint32)
        bits = lists, aligned_empty((n_across, n_rows, TILE), np.int16), np.empty(n_across * TILE, np.float32)
        scratch = np.empty((N_THREADS, n_rows, TILE), np.float32), np.empty((N_THREADS, n_rows, TILE), np.uint8)
        prepare_bits(n_across + n_tiles(n_inputs), work, *arguments, scratch, bits)
        return (bits, _NO_NUMBERS), n_rows
    weighted = aligned_empty((n_across, n_rows, TILE), np.float32)
    prepare_numbers(n_across + n_tiles(len(totals[0])), work, *arguments, weighted)
    states = both[0][0]
    if len(parts) > 1 or n_rows < len(states):
        states = np.concat([part[0][rows[1 : 1 + rows[0]]] for part, rows in zip(both, kept, strict=True)])
    squares = aligned_empty((N_THREADS, TILE, TILE), np.float32)
    return (_NO_BITS, (*dense.pack(states, transposed=True), weighted, squares)), n_rows
