"""The two factors of a gradient, made ready to multiply: states.T @ errors is a field with the states transposed."""

from typing import Any

import numpy as np

from beliefnet.arrays import Array, Bits, Floats, Indices
from beliefnet.backends.cpu.dense import GROUP
from beliefnet.backends.cpu.products import INT16_PER_NORM, LIST_SLACK, TILE, append_places
from beliefnet.jit import Board, Vector, called, carve, inlined, job, lead
from beliefnet.jit.functions import shared_row
from beliefnet.jit.threads import SIZE
from beliefnet.jit.vectors import convert, full, load, load_clipped, nonzero_bits, rint, sqrt, store, store_clipped

NEGLIGIBLE = 1e-18  # keeps moments and scales clear of the denormal numbers, which are slow

FAINT = 2.0**-10  # a row with this share of the heaviest row's weight would mostly round to zero in int16

Parts = tuple[tuple[Array, Array, Array], ...]  # (states, errors, row weights) of each part of a gradient
Errors = tuple[tuple[int, Array, Array], ...]  # the same with the number of states, so that one form serves any type
Pair = tuple[Array, Array]  # for the inputs, and for the outputs
Shared = tuple[Parts, Indices, Pair, Pair]  # the parts, their kept rows, the centres, and the biases' gradients


@inlined
def _errors_of(parts: Parts) -> Errors:
    return (len(parts[0][0]), parts[0][1], parts[0][2]), (len(parts[1][0]), parts[1][1], parts[1][2])


@called
def keep_rows(parts: Errors, kept: Indices) -> int:
    """List the rows of states that count in each part, and return their number. Most particles do not."""
    n_kept = 0
    for part in range(len(parts)):
        n_states, _, row_weights = parts[part]
        heaviest, length, shared = 0.0, 0, n_states < len(row_weights)
        for row in range(len(row_weights)):
            heaviest = max(heaviest, abs(row_weights[row]))
        for row in range(n_states):
            kept[part, 1 + length] = row
            length += shared | (abs(row_weights[row]) >= FAINT * heaviest)
        kept[part, 0] = length
        n_kept += length
    return n_kept


@called
def weigh_errors(tile: int, parts: Errors, kept: Indices, centre: Floats, weighted: Floats, totals: Floats) -> Vector:
    """Weight and centre one tile of the errors, and add up each row's particles. Returns each column's norm."""
    offset = load_clipped(centre, (tile * TILE,), TILE)
    total = squares = full(TILE, np.float32(0))
    n_rows = 0
    for part in range(len(parts)):
        n_states, errors, row_weights = parts[part]
        n_particles = len(errors) // max(n_states, 1)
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
def list_rows_on(block: int, parts: Parts, kept: Indices, scratch: Bits, lists: Indices) -> None:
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
            length: Any = np.int64(lists[unit, 0])
            for group in range(n_groups):
                length = append_places(lists, unit, length, scratch[group, unit % TILE], first_row + 8 * group, 8)
            lists[unit, 0] = length
        first_row += n_rows


@inlined
def total_states(block: int, parts: Parts, centre: Floats, totals: Floats) -> None:
    offset = load_clipped(centre, (block * TILE,), TILE)
    total = full(TILE, np.float32(0))
    for part in range(len(parts)):
        states, errors, row_weights = parts[part]
        for particle in range(len(errors)):
            state = load_clipped(states, (shared_row(particle, len(states), len(errors)), block * TILE), TILE)
            total += (convert(state, np.float32) - offset) * row_weights[particle]
    store_clipped(totals, (block * TILE,), total)


@job
def prepare_bits(
    task: int, thread: int, shared: Shared, scratch: tuple[Floats, Bits], factors: tuple[Array, ...]
) -> None:
    """Tasks alternate between tiles of errors and blocks of states, so that each thread gets both.

    The errors are rounded to int16, each column with a step of its own.
    """
    (parts, kept, centres, totals), (lists, rounded, steps) = shared, factors
    n_tasks = len(rounded) + (len(lists) + TILE - 1) // TILE
    tile = task * len(rounded) // n_tasks
    if (task + 1) * len(rounded) // n_tasks > tile:
        weighted = scratch[0][thread]
        norms = weigh_errors(tile, _errors_of(parts), kept, centres[1], weighted, totals[1])
        step = norms / INT16_PER_NORM + NEGLIGIBLE
        per_step = 1 / step
        for row in range(len(weighted)):
            store(rounded, (tile, row, 0), convert(rint(load(weighted, (row, 0), TILE) * per_step), np.int16))
        store(steps, (tile * TILE,), step)
    else:
        list_rows_on(task - tile, parts, kept, scratch[1][thread], lists)
        if len(totals[0]):
            total_states(task - tile, parts, centres[0], totals[0])


@inlined
def turn_states(block: int, parts: Parts, kept: Indices, values: Floats, places: Indices) -> None:
    """For one block of TILE inputs, each group's values in every row, and the rows in which any is not zero."""
    for group in range(block * TILE // GROUP, min((block + 1) * TILE // GROUP, len(values))):
        row, length = 0, np.uint64(0)
        for part in range(len(parts)):
            states = parts[part][0]
            for place in range(kept[part, 0]):
                inputs = load_clipped(states, (kept[part, 1 + place], group * GROUP), GROUP)
                store(values, (group, row, 0), inputs)
                places[group, length + np.uint64(1)] = row
                row, length = row + 1, length + np.uint64(nonzero_bits(inputs) != 0)
        places[group, 0] = length


@job
def prepare_numbers(task: int, thread: int, shared: Shared, factors: tuple[Array, ...]) -> None:
    (parts, kept, centres, totals), (values, places, weighted) = shared, factors
    if task < len(weighted):
        weigh_errors(task, _errors_of(parts), kept, centres[1], weighted[task], totals[1])
    else:
        turn_states(task - len(weighted), parts, kept, values, places)
        if len(totals[0]):
            total_states(task - len(weighted), parts, centres[0], totals[0])


@inlined
def _kept_rows(arena: Bits, used: int, parts: Parts) -> tuple[Array, int, int]:
    """Give the list of kept rows, their number and the bytes used. Where the list does not fit, all rows count."""
    kept, used = carve(arena, used, (2, 1 + max(len(parts[0][0]), len(parts[1][0]))), np.int64)
    return kept, keep_rows(_errors_of(parts), kept) if used <= len(arena) else len(parts[0][0]) + len(parts[1][0]), used


@inlined
def of_bits(arena: Bits, used: int, team: Board, parts: Parts, centres: Pair, totals: Pair) -> tuple[Any, int, int]:
    """The factors, their rows, and the bytes used. If those fit, the `totals` now hold each bias's gradient."""
    (kept, n_rows, used), n_inputs, n_across = _kept_rows(arena, used, parts), len(centres[0]), len(totals[1]) // TILE
    lists, used = carve(arena, used, (n_inputs, n_rows + LIST_SLACK), np.uint32)
    rounded, used = carve(arena, used, (n_across, n_rows, TILE), np.int16)
    steps, used = carve(arena, used, (n_across * TILE,), np.float32)
    weighted, used = carve(arena, used, (team[SIZE], n_rows, TILE), np.float32)
    turned, used = carve(arena, used, (team[SIZE], n_rows, TILE), np.uint8)
    if used <= len(arena):
        n_tasks, work = n_across + (n_inputs + TILE - 1) // TILE, n_rows * (n_inputs + n_across * TILE) // 2
        arguments = (parts, kept, centres, totals), (weighted, turned), (lists, rounded, steps)
        lead(team, n_tasks, work, prepare_bits(arguments))
    return (lists, rounded, steps), n_rows, used


@inlined
def of_numbers(arena: Bits, used: int, team: Board, parts: Parts, centres: Pair, totals: Pair) -> tuple[Any, int, int]:
    (kept, n_rows, used), n_inputs, n_across = _kept_rows(arena, used, parts), len(centres[0]), len(totals[1]) // TILE
    n_groups = (n_inputs + GROUP - 1) // GROUP
    cells = carve(arena, used, (n_groups * n_rows * GROUP,), np.float32)[0]
    values, used = carve(arena, used, (n_groups, n_rows, GROUP), np.float32)
    places, used = carve(arena, used, (n_groups, 1 + n_rows), np.uint32)
    weighted, used = carve(arena, used, (n_across, n_rows, TILE), np.float32)
    if used <= len(arena):
        n_tasks, work = n_across + (n_inputs + TILE - 1) // TILE, n_rows * (n_inputs + n_across * TILE) // 2
        lead(team, n_tasks, work, prepare_numbers(((parts, kept, centres, totals), (values, places, weighted))))
    return ((cells, (GROUP * n_rows, 1, GROUP, len(cells)), places), weighted), n_rows, used
