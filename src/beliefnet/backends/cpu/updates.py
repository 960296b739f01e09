"""Kernels for one optimiser step. states.T @ errors is the row sum of `products` with the lists transposed."""

from typing import Any

import numpy as np

from beliefnet.backends.cpu.products import INT16_PER_NORM, TILE, append_places, sum_listed
from beliefnet.backends.cpu.threads import inlined, parallel, serial
from beliefnet.backends.cpu.vectors import (
    absolute,
    convert,
    full,
    lane_sum,
    load,
    load_clipped,
    rint,
    sqrt,
    store,
    store_clipped,
)
from beliefnet.backends.primitives import ADAM_EPSILON, ADAM_MEMORY, Array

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
def round_errors(
    tile: int, parts: Parts, kept: Array, centre: Array, scratch: Array, rounded: Array, columns: Array
) -> None:
    """Weight and centre one tile of the errors, add up each row's particles, and round to int16.

    Each column has its own step, in columns[0]. Its exact total goes to columns[1].
    """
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
            store(scratch, (n_rows, 0), error)
            total += error
            squares += error * error
            n_rows += 1
    step = sqrt(squares) / INT16_PER_NORM + NEGLIGIBLE
    per_step = 1 / step
    for row in range(n_rows):
        store(rounded, (tile, row, 0), convert(rint(load(scratch, (row, 0), TILE) * per_step), np.int16))
    store(columns, (0, tile * TILE), step)
    store(columns, (1, tile * TILE), total)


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
def prepare_factors(
    task: int,
    thread: int,
    parts: Parts,
    kept: Array,
    centres: tuple[Array, Array],
    scratch: tuple[Array, Array],
    factors: tuple[Array, Array, Array],
    state_totals: Array,
) -> None:
    """Tasks alternate between tiles of errors and blocks of states, so that each thread gets both."""
    lists, rounded, columns = factors
    n_tasks = len(rounded) + (len(lists) + TILE - 1) // TILE
    tile = task * len(rounded) // n_tasks
    if (task + 1) * len(rounded) // n_tasks > tile:
        round_errors(tile, parts, kept, centres[1], scratch[0][thread], rounded, columns)
    else:
        list_rows_on(task - tile, parts, kept, scratch[1][thread], lists)
        if len(state_totals):
            total_states(task - tile, parts, centres[0], state_totals)


@inlined
def step_along(gradient: Any, moments: Array, tile: int, row: int, rate: float, momentum: float) -> Any:
    """The step for one row of a tile. No moments is plain SGD, one is momentum, and two are Adam."""
    if len(moments) == 0:
        return gradient * rate
    velocity = load(moments, (0, tile, row, 0), TILE) * momentum + gradient
    store(moments, (0, tile, row, 0), velocity * convert(NEGLIGIBLE < absolute(velocity), np.float32))  # noqa: SIM300
    if len(moments) == 1:
        return velocity * rate
    squares = load(moments, (1, tile, row, 0), TILE) * ADAM_MEMORY + gradient * gradient
    store(moments, (1, tile, row, 0), max(squares, NEGLIGIBLE**2))
    return velocity * rate / (sqrt(squares) + ADAM_EPSILON)


@parallel
def step_weights(
    task: int,
    thread: int,
    factors: tuple[Array, Array, Array],
    centres: tuple[Array, Array],
    tiles: Array,
    moments: Array,
    rule: tuple[float, float, float],
    shifts: tuple[Array, Array],
) -> None:
    """Each task takes one square of TILE rows and columns, and notes how it moved the fields at the centres."""
    lists, rounded, columns = factors
    rate, momentum, weight_decay = rule
    input_shifts, output_shifts = shifts
    tile, block = task // len(output_shifts), task % len(output_shifts)
    error_step, error_total = load(columns, (0, tile * TILE), TILE), load(columns, (1, tile * TILE), TILE)
    output_centre = load_clipped(centres[1], (tile * TILE,), TILE)
    output_shift = full(TILE, np.float32(0))
    for row in range(block * TILE, min((block + 1) * TILE, len(lists))):
        weights, centre = load(tiles, (tile, row, 0), TILE), centres[0][row]
        gradient = sum_listed(rounded, tile, lists, row) * error_step - error_total * centre - weights * weight_decay
        change = step_along(gradient, moments, tile, row, rate, momentum)
        store(tiles, (tile, row, 0), weights + change)
        output_shift += change * centre
        if len(input_shifts):
            input_shifts[tile, row] = lane_sum(change * output_centre)
    store(output_shifts, (block, tile * TILE), output_shift)


@serial
def step_bias(bias: Array, gradient: Array, shifts: Array, moments: Array, rate: float, momentum: float) -> None:
    for start in range(0, len(bias), TILE):
        change = step_along(load_clipped(gradient, (start,), TILE), moments, start // TILE, 0, rate, momentum)
        for part in range(len(shifts)):
            change -= load_clipped(shifts, (part, start), TILE)
        store_clipped(bias, (start,), load_clipped(bias, (start,), TILE) + change)
