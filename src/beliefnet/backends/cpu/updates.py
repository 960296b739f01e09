"""Kernels for one optimiser step: a square of the gradient is multiplied out and applied while it is in cache."""

from typing import Any

import numpy as np

from beliefnet.backends.cpu.dense import multiply_square
from beliefnet.backends.cpu.factors import NEGLIGIBLE
from beliefnet.backends.cpu.products import TILE, sum_listed
from beliefnet.backends.cpu.threads import inlined, parallel, serial
from beliefnet.backends.cpu.tiles import Buffers, round_square
from beliefnet.backends.cpu.vectors import (
    absolute,
    convert,
    full,
    lane_sum,
    load,
    load_clipped,
    sqrt,
    store,
    store_clipped,
)
from beliefnet.backends.primitives import ADAM_EPSILON, ADAM_MEMORY, L1_KNEE, Array

FUSED, STORE, LOAD = range(3)  # several ranks store the gradient, average it, and load it again for the step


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
    bits: tuple[Array, Array, Array],
    numbers: tuple[Array, Array, Array, Array],
    error_totals: Array,
    centres: tuple[Array, Array],
    tiles: Array,
    mask: Array,
    moments: Array,
    rule: tuple[float, float, float, float],
    shifts: tuple[Array, Array],
    rounding: tuple[float, Buffers],
    stored: Array,
    half: int,
) -> None:
    """Each task takes one square of TILE rows and columns, and notes how it moved the fields at the centres."""
    lists, rounded, error_steps = bits
    values, places, weighted, squares = numbers
    rate, momentum, weight_decay, l1_penalty = rule
    input_shifts, output_shifts = shifts
    tile, block = task // len(output_shifts), task % len(output_shifts)
    error_total, error_step = load(error_totals, (tile * TILE,), TILE), load_clipped(error_steps, (tile * TILE,), TILE)
    output_centre = load_clipped(centres[1], (tile * TILE,), TILE)
    output_shift = full(TILE, np.float32(0))
    if len(weighted) and half != LOAD:
        multiply_square(values, places, block, weighted, tile, squares[thread])
    for row in range(block * TILE, min((block + 1) * TILE, tiles.shape[1])):
        weights, centre = load(tiles, (tile, row, 0), TILE), centres[0][row]
        if half == LOAD:
            gradient = load(stored, (tile, row, 0), TILE)
        elif len(weighted):
            gradient = load(squares, (thread, row % TILE, 0), TILE) - error_total * centre
        else:
            gradient = sum_listed(rounded, tile, lists, row) * error_step - error_total * centre
        if half == STORE:
            store(stored, (tile, row, 0), gradient)
            continue
        gradient -= weights * weight_decay
        gradient -= min(max(weights * (1 / L1_KNEE), -1), 1) * l1_penalty
        if len(mask):
            gradient *= load(mask, (tile, row, 0), TILE)
        change = step_along(gradient, moments, tile, row, rate, momentum)
        store(tiles, (tile, row, 0), weights + change)
        output_shift += change * centre
        if len(input_shifts):
            input_shifts[tile, row] = lane_sum(change * output_centre)
    store(output_shifts, (block, tile * TILE), output_shift)
    if rounding[0] and half != STORE:
        round_square(tiles, tile, block, 1 / rounding[0], rounding[1])


@serial
def step_bias(bias: Array, gradient: Array, shifts: Array, moments: Array, rate: float, momentum: float) -> None:
    for start in range(0, len(bias), TILE):
        change = step_along(load_clipped(gradient, (start,), TILE), moments, start // TILE, 0, rate, momentum)
        for part in range(len(shifts)):
            change -= load_clipped(shifts, (part, start), TILE)
        store_clipped(bias, (start,), load_clipped(bias, (start,), TILE) + change)
