"""Kernels that turn a field into bits, probabilities and log-probabilities, row by row."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from beliefnet.backends import randomness
from beliefnet.backends.cpu.products import TILE
from beliefnet.backends.cpu.threads import inlined, parallel
from beliefnet.backends.cpu.vectors import (
    absolute,
    convert,
    full,
    lane_numbers,
    lane_product,
    lane_sum,
    load_clipped,
    reinterpret,
    store_clipped,
)
from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import GOLDEN

LANES = 16
ROWS_PER_TASK = 32
TILES_PER_BAND = 8  # at most: so many factors, each up to 2, multiply without overflow
LOG2_E = math.log2(math.e)
ROUNDER = 1.5 * 2**23  # adding this to a float32 leaves the nearest integer in its low bits

mix, unit_bits = inlined(randomness.mix), inlined(randomness.unit_bits)


@inlined
def exp2(power: Any) -> Any:
    """2 ** power for powers up to 120 in size, to a relative 2e-7."""
    shifted = power + ROUNDER
    r = power - (shifted - ROUNDER)
    near_one = 1 + r * (0.693146978 + r * (0.240222421 + r * (0.0555073375 + r * (0.00967151305 + r * 0.00132647273))))
    return reinterpret(reinterpret(near_one, np.int32) + (reinterpret(shifted, np.int32) << 23), np.float32)


@inlined
def odds_against(field: Any) -> Any:
    return exp2(max(min(field * -LOG2_E, 120), -120))


@inlined
def smaller_odds(field: Any) -> Any:
    return exp2(max(absolute(field) * -LOG2_E, -120))


@inlined
def odds_for(field: Any, smaller: Any) -> Any:
    """Over 1 + smaller, the probability of a one."""
    return max(convert(0 < field, np.float32), smaller)  # noqa: SIM300


def count_bands(n_units: int) -> int:
    """Bands of columns come in pairs, so that each of two threads meets the columns whose field it summed."""
    n_tiles = (n_units + TILE - 1) // TILE
    return min(n_tiles, 2 * ((n_tiles + 2 * TILES_PER_BAND - 1) // (2 * TILES_PER_BAND)))


@lru_cache(256)
def count_tasks(n_rows: int, n_units: int) -> int:
    return count_bands(n_units) * -(-n_rows // ROWS_PER_TASK)


_count_bands = inlined(count_bands)


@inlined
def patch(task: int, n_rows: int, n_units: int) -> tuple[int, range, range]:
    """A task's band, its rows, and the first unit of each of its vectors."""
    n_blocks, n_tiles = (n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK, (n_units + TILE - 1) // TILE
    band, block, n_bands = task // n_blocks, task % n_blocks, _count_bands(n_units)
    starts = range(band * n_tiles // n_bands * TILE, min((band + 1) * n_tiles // n_bands * TILE, n_units), LANES)
    return band, range(block * n_rows // n_blocks, (block + 1) * n_rows // n_blocks), starts


@parallel
def sigmoid(task: int, thread: int, field: Array, means: Array) -> None:
    _, rows, starts = patch(task, *field.shape)
    for row in rows:
        for start in starts:
            store_clipped(means, (row, start), 1 / (1 + odds_against(load_clipped(field, (row, start), LANES))))


@parallel
def errors(task: int, thread: int, field: Array, states: Array, results: Array) -> None:
    _, rows, starts = patch(task, *results.shape)
    for row in rows:
        field_row, state_row = row * len(field) // len(results), row * len(states) // len(results)
        for start in starts:
            mean = 1 / (1 + odds_against(load_clipped(field, (field_row, start), LANES)))
            store_clipped(
                results, (row, start), convert(load_clipped(states, (state_row, start), LANES), np.float32) - mean
            )


@inlined
def row_seed(keys: Array, counter: int, row: int, n_rows: int) -> Any:
    rows_per_key = n_rows // len(keys)
    stream = mix(keys[row // rows_per_key] + mix(np.uint64(counter)))
    return mix(stream + np.uint64(row % rows_per_key) * GOLDEN)


@inlined
def uniform(seed: Any, first_unit: int) -> Any:
    bits = unit_bits(lane_numbers(LANES) + first_unit, np.uint32(seed), np.uint32(seed >> np.uint64(32)))
    return convert(reinterpret(bits, np.int32), np.float32) * 2.0**-23 + 2.0**-24


@parallel
def draw(task: int, thread: int, field: Array, keys: Array, counter: int, states: Array) -> None:
    _, rows, starts = patch(task, *states.shape)
    for row in rows:
        seed, field_row = row_seed(keys, counter, row, len(states)), row * len(field) // len(states)
        for start in starts:
            odds = odds_against(load_clipped(field, (field_row, start), LANES))
            store_clipped(states, (row, start), convert(uniform(seed, start) * (1 + odds) < 1, np.uint8))


@parallel
def fill_uniform(task: int, thread: int, keys: Array, counter: int, values: Array) -> None:
    _, rows, starts = patch(task, *values.shape)
    for row in rows:
        seed = row_seed(keys, counter, row, len(values))
        for start in starts:
            store_clipped(values, (row, start), uniform(seed, start))


@parallel
def binarize(task: int, thread: int, probabilities: Array, keys: Array, counter: int, states: Array) -> None:
    _, rows, starts = patch(task, *states.shape)
    for row in rows:
        seed = row_seed(keys, counter, row, len(states))
        for start in starts:
            on = uniform(seed, start) < load_clipped(probabilities, (row, start), LANES)
            store_clipped(states, (row, start), convert(on, np.uint8))


@parallel
def thin(task: int, thread: int, values: Array, keep: float, keys: Array, counter: int, thinned: Array) -> None:
    _, rows, starts = patch(task, *values.shape)
    for row in rows:
        seed = row_seed(keys, counter, row, len(values))
        for start in starts:
            factor = convert(uniform(seed, start) < keep, np.float32) * (1 / keep)
            store_clipped(
                thinned, (row, start), convert(load_clipped(values, (row, start), LANES), np.float32) * factor
            )


@parallel
def sigmoid_slope(task: int, thread: int, field: Array, thinned: Array, keep: float, slopes: Array) -> None:
    _, rows, starts = patch(task, *field.shape)
    for row in rows:
        for start in starts:
            value = load_clipped(thinned, (row, start), LANES)
            store_clipped(slopes, (row, start), load_clipped(field, (row, start), LANES) * value * (1 - value * keep))


@parallel
def compare(task: int, thread: int, field: Array, states: Array, log_probability: Array, errors: Array) -> None:
    """Each band's share of each row. States without rows count as all off; errors without rows are not wanted.

    softplus(f) = max(f, 0) + log(1 + exp(-|f|)), and one logarithm serves many units.
    """
    n_rows, n_units = log_probability.shape[1], field.shape[1]
    band, rows, starts = patch(task, n_rows, n_units)
    padding = -starts.stop % LANES * math.log(2)  # each lane past the end has field 0
    for row in rows:
        field_row, state_row = row * len(field) // n_rows, row * len(states) // n_rows
        linear, product = full(LANES, 0.0), full(LANES, np.float32(1))
        for start in starts:
            f = load_clipped(field, (field_row, start), LANES)
            state = full(LANES, np.float32(0))
            if len(states):
                state = convert(load_clipped(states, (state_row, start), LANES), np.float32)
            odds = smaller_odds(f)
            product *= 1 + odds
            linear += convert(state * f - max(f, 0), np.float64)
            if len(errors):
                store_clipped(errors, (row, start), state - odds_for(f, odds) / (1 + odds))
        log_probability[band, row] = lane_sum(linear) - math.log(lane_product(convert(product, np.float64))) + padding


@parallel
def temper(
    task: int,
    thread: int,
    field: Array,
    base: Array,
    scale: float,
    previous: float,
    keys: Array,
    counter: int,
    states: Array,
    growth: Array,
) -> None:
    band, rows, starts = patch(task, *field.shape)
    for row in rows:
        seed, linear = row_seed(keys, counter, row, len(states)), full(LANES, np.float32(0))
        new_product = old_product = full(LANES, np.float32(1))
        for start in starts:
            f, offset = load_clipped(field, (row, start), LANES), load_clipped(base, (start,), LANES)
            new, old = offset + f * scale, offset + f * previous
            odds = smaller_odds(new)
            store_clipped(
                states, (row, start), convert(uniform(seed, start) * (1 + odds) < odds_for(new, odds), np.uint8)
            )
            new_product, old_product = new_product * (1 + odds), old_product * (1 + smaller_odds(old))
            linear += max(new, 0) - max(old, 0)
        ratio = convert(new_product, np.float64) / convert(old_product, np.float64)
        growth[band, row] = lane_sum(convert(linear, np.float64)) + math.log(lane_product(ratio))


@parallel
def dot(task: int, thread: int, states: Array, vector: Array, totals: Array) -> None:
    band, rows, starts = patch(task, *states.shape)
    for row in rows:
        total = full(LANES, 0.0)
        for start in starts:
            state = convert(load_clipped(states, (row, start), LANES), np.float32)
            total += convert(state * load_clipped(vector, (start,), LANES), np.float64)
        totals[band, row] = lane_sum(total)
