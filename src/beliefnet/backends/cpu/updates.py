"""Kernels for one optimiser step: a square of the gradient is multiplied out and applied while it is in cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from beliefnet.arrays import Bits, Floats
from beliefnet.backends.cpu import factors
from beliefnet.backends.cpu.dense import GROUP, fill_group
from beliefnet.backends.cpu.factors import NEGLIGIBLE, Parts
from beliefnet.backends.cpu.products import HALF_TILE, TILE, sum_listed
from beliefnet.backends.cpu.tiles import Buffers, round_square
from beliefnet.backends.primitives import ADAM_EPSILON, ADAM_MEMORY, L1_KNEE
from beliefnet.jit import Board, Vector, called, carve, inlined, job, lead, parallel
from beliefnet.jit.threads import SIZE
from beliefnet.jit.vectors import absolute, convert, lane_sum, load, load_clipped, prefetch, sqrt, store, store_clipped

ROWS_AHEAD = 12  # that are prefetched: the loop over a list is mispredicted, so the processor cannot look ahead
FUSED, STORE, LOAD = range(3)  # several ranks store the gradient, average it, and load it again for the step

# The learning rate (one number), the momentum, the weight decay, the L1 penalty, and any more of that for each output.
Rates = tuple[Floats, float, float, float, Floats]


@inlined
def step_along(gradient: Vector, moments: Floats, tile: int, row: int, rate: float, momentum: float) -> Any:
    """The step for one row of a tile. No moments is plain SGD, one is momentum, and two are Adam."""
    if len(moments) == 0:
        return gradient * rate
    velocity = load(moments, (0, tile, row, 0), gradient) * momentum + gradient
    store(moments, (0, tile, row, 0), velocity * convert(NEGLIGIBLE < absolute(velocity), np.float32))  # noqa: SIM300
    if len(moments) == 1:
        return velocity * rate
    squares = load(moments, (1, tile, row, 0), gradient) * ADAM_MEMORY + gradient * gradient
    store(moments, (1, tile, row, 0), max(squares, NEGLIGIBLE**2))
    return velocity * rate / (sqrt(squares) + ADAM_EPSILON)


@inlined
def bits_row(factors: Any, square: Floats, tile: int, row: int, like: Vector) -> Vector:
    lists, rounded, steps = factors
    return sum_listed(rounded, tile, lists, row, like) * load(steps, (tile * TILE,), like)


@inlined
def numbers_row(factors: Any, square: Floats, tile: int, row: int, like: Vector) -> Vector:
    if row % GROUP == 0:
        packed, weighted = factors
        fill_group(packed, row // GROUP, weighted[tile], TILE, square[0, :0], square, 0)
    return load(square, (row % GROUP, 0), like)


@inlined
def prefetch_row(tiles: Floats, moments: Floats, rounded: Buffers, tile: int, row: int, like: Vector) -> None:
    """Ask for a later row's weights and moments, and for one row of each square that will be rounded."""
    prefetch(tiles, (tile, row + ROWS_AHEAD, 0), like)
    for moment in range(len(moments)):
        prefetch(moments, (moment, tile, row + ROWS_AHEAD, 0), like)
    prefetch(rounded[0], (tile, row, 0), TILE)
    if len(rounded[1]):
        prefetch(rounded[1], (row // TILE, tile * TILE + row % TILE, 0), TILE)


@called
def step_bias(bias: Floats, gradient: Floats, shifts: Floats, moments: Floats, rate: float, momentum: float) -> None:
    for start in range(0, len(bias), TILE):
        slope = load_clipped(gradient, (start,), TILE)
        change = step_along(slope, moments, start // TILE, start % TILE, rate, momentum)
        for part in range(len(shifts)):
            change -= load_clipped(shifts, (part, start), TILE)
        store_clipped(bias, (start,), load_clipped(bias, (start,), TILE) + change)


@called
def copy(source: Floats, target: Floats) -> None:
    for start in range(0, len(source), TILE):
        store_clipped(target, (start,), load_clipped(source, (start,), TILE))


def _updater(prepare: Callable, product_row: Callable, narrows: bool) -> Callable[..., int]:
    """Build the update for one type of states, given how to prepare its factors and multiply out a row.

    A kernel that `narrows` to half a tile where that will do takes a second longer to compile.
    """

    @inlined
    def step_square(tile: int, block: int, square: Floats, output_centre: Vector, arguments: Any) -> None:
        """Step as many columns as `output_centre` has lanes, and note how that moved the fields at the centres."""
        factors, error_totals, centres, tiles, mask, moments, rounded, rule, shifts, stored, half = arguments
        rate, (_, momentum, weight_decay, l1_for_all, l1_by_unit) = rule[0][0], rule
        l1_of_each = load_clipped(l1_by_unit, (tile * TILE,), output_centre)
        error_total, output_shift = load(error_totals, (tile * TILE,), output_centre), output_centre * 0
        for row in range(block * TILE, min((block + 1) * TILE, tiles.shape[1])):
            prefetch_row(tiles, moments, rounded, tile, row, output_centre)
            weights, centre = load(tiles, (tile, row, 0), output_centre), centres[0][row]
            if half == LOAD:
                gradient = load(stored, (tile, row, 0), weights)
            else:
                gradient = product_row(factors, square, tile, row, weights) - error_total * centre
            if half == STORE:
                store(stored, (tile, row, 0), gradient)
                continue
            gradient -= weights * weight_decay
            gradient -= min(max(weights * (1 / L1_KNEE), -1), 1) * (l1_of_each + l1_for_all)
            if len(mask):
                gradient *= load(mask, (tile, row, 0), weights)
            change = step_along(gradient, moments, tile, row, rate, momentum)
            store(tiles, (tile, row, 0), weights + change)
            output_shift += change * centre
            if len(shifts[0]):
                shifts[0][tile, row] = lane_sum(change * output_centre)
        store(shifts[1], (block, tile * TILE), output_shift)

    @job
    def step_weights(task: int, thread: int, arguments: Any, step: float, squares: Floats) -> None:
        """Each task takes one square of TILE rows and columns."""
        _, _, centres, tiles, _, _, rounded, _, shifts, _, half = arguments
        tile, block = task // len(shifts[1]), task % len(shifts[1])
        if narrows and len(centres[1]) - tile * TILE <= HALF_TILE:
            step_square(tile, block, squares[thread], load_clipped(centres[1], (tile * TILE,), HALF_TILE), arguments)
        else:
            step_square(tile, block, squares[thread], load_clipped(centres[1], (tile * TILE,), TILE), arguments)
        if step and half != STORE:
            round_square(tiles, tile, block, 1 / step, rounded)

    @inlined
    def update(arena: Bits, team: Board, parts: Parts, layer: Any, rule: Rates, slopes: Floats, half: int) -> int:
        tiles, mask, scale, rounded, input_bias, output_bias, input_centre, output_centre, moments = layer
        n_across, n_down, centres = len(tiles), (tiles.shape[1] + TILE - 1) // TILE, (input_centre, output_centre)
        bias_slopes, used = carve(arena, 0, (n_across * TILE + len(input_bias),), np.float32)
        input_shifts, used = carve(arena, used, (n_across if len(input_bias) else 0, tiles.shape[1]), np.float32)
        output_shifts, used = carve(arena, used, (n_down, n_across * TILE), np.float32)
        squares, used = carve(arena, used, (team[SIZE], GROUP, TILE), np.float32)
        totals = bias_slopes[n_across * TILE :], bias_slopes[: n_across * TILE]
        factors, n_rows, used = prepare(arena, used, team, parts, centres, totals)
        if used > len(arena):
            return used
        if half != FUSED:  # the biases' gradients follow that of the weights
            kept = slopes[tiles.size :]
            copy(bias_slopes if half == STORE else kept, kept if half == STORE else bias_slopes)
        stored, shifts = carve(slopes, 0, tiles.shape, np.float32)[0], (input_shifts, output_shifts)
        arguments = factors, totals[1], centres, tiles, mask, moments[0], rounded, rule, shifts, stored, half
        work = tiles.size * (64 + n_rows) // 64
        lead(team, n_across * n_down, work, step_weights((arguments, scale[0], squares)))
        if half != STORE:
            for side in range(2):
                bias = (input_bias, output_bias)[side]
                step_bias(bias, totals[side], shifts[side], moments[1 + side], rule[0][0], rule[1])
        return 0

    return update


_with_bits, _with_numbers = _updater(factors.of_bits, bits_row, True), _updater(factors.of_numbers, numbers_row, False)


@parallel
def with_bits(
    task: int, thread: int, arena: Bits, team: Board, parts: Parts, layer: Any, rule: Rates, slopes: Floats, half: int
) -> int:
    """Numba cannot find a closure again in its cache, so each has a function of its own around it."""
    return _with_bits(arena, team, parts, layer, rule, slopes, half)


@parallel
def with_numbers(
    task: int, thread: int, arena: Bits, team: Board, parts: Parts, layer: Any, rule: Rates, slopes: Floats, half: int
) -> int:
    return _with_numbers(arena, team, parts, layer, rule, slopes, half)
