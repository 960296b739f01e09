"""Kernels that turn a field into bits, probabilities and log-probabilities, row by row."""

import math
from typing import Any

import numpy as np

from beliefnet.arrays import Array, Bits, Doubles, Floats, States
from beliefnet.backends.cpu.noise import Position, seed_of, uniform_of
from beliefnet.backends.cpu.products import TILE
from beliefnet.backends.primitives import CERTAIN
from beliefnet.jit import LANES, Vector, inlined, parallel
from beliefnet.jit.functions import log, odds_against, odds_for, shared_row, smaller_odds
from beliefnet.jit.vectors import convert, full, lane_numbers, lane_sum, load_clipped, store_clipped

ROWS_PER_TASK = 25
BAND = 32 * LANES  # units; so many factors for each lane, each up to 2, multiply without overflow


def count_bands(n_units: int) -> int:
    return (n_units + BAND - 1) // BAND


_count_bands = inlined(count_bands)


def count_tasks(n_rows: int, n_units: int) -> int:
    return count_bands(n_units) * ((n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK)


@inlined
def patch(task: int, n_rows: int, n_units: int) -> tuple[int, range, range]:
    """A task's band, its rows, and the first unit of each of its vectors.

    Threads divide the rows. Where they divided the columns, they fought over cache lines in every row.
    """
    n_blocks = (n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
    block, band = divmod(task, _count_bands(n_units))
    starts = range(band * BAND, min((band + 1) * BAND, n_units), LANES)
    return band, range(block * n_rows // n_blocks, (block + 1) * n_rows // n_blocks), starts


@inlined
def floats(array: States, row: int, start: int) -> Vector:
    return convert(load_clipped(array, (row, start), LANES), np.float32)


@parallel
def sigmoid(task: int, thread: int, field: Floats, means: Floats) -> None:
    _, rows, starts = patch(task, *field.shape)
    for row in rows:
        for start in starts:
            store_clipped(means, (row, start), 1 / (1 + odds_against(load_clipped(field, (row, start), LANES))))


@parallel
def errors(task: int, thread: int, field: Floats, states: States, results: Floats) -> None:
    _, rows, starts = patch(task, *results.shape)
    for row in rows:
        field_row, state_row = shared_row(row, len(field), len(results)), shared_row(row, len(states), len(results))
        for start in starts:
            mean = 1 / (1 + odds_against(load_clipped(field, (field_row, start), LANES)))
            store_clipped(results, (row, start), floats(states, state_row, start) - mean)


@parallel
def where(task: int, thread: int, known: Bits, kept: States, others: States, results: States) -> None:
    (_, rows, starts), n_rows = patch(task, *results.shape), len(results)
    for row in rows:
        known_row, kept_row = shared_row(row, len(known), n_rows), shared_row(row, len(kept), n_rows)
        other_row = shared_row(row, len(others), n_rows)
        for start in starts:
            share = floats(known, known_row, start)
            merged = share * floats(kept, kept_row, start) + (1 - share) * floats(others, other_row, start)
            store_clipped(results, (row, start), convert(merged, results.dtype.type))


@inlined
def row_seed(noise: Position, row: int, n_rows: int, n_later: int = 0) -> Any:
    keys, counter = noise[0], noise[1][0] + noise[2] + n_later
    run = shared_row(row, len(keys), n_rows)
    return seed_of(keys[run], counter, np.uint64(row - run * int(n_rows / len(keys))))


@inlined
def uniform(seed: Any, first_unit: int) -> Vector:
    return uniform_of(lane_numbers(LANES) + first_unit, np.uint32(seed), np.uint32(seed >> np.uint64(32)))


@parallel
def draw(task: int, thread: int, field: Floats, noise: Position, states: Bits) -> None:
    _, rows, starts = patch(task, *states.shape)
    for row in rows:
        seed = row_seed(noise, row, len(states))
        for start in starts:
            odds = odds_against(load_clipped(field, (row, start), LANES))
            store_clipped(states, (row, start), convert(uniform(seed, start) * (1 + odds) < 1, np.uint8))


@parallel
def fill_uniform(task: int, thread: int, noise: Position, values: Floats) -> None:
    _, rows, starts = patch(task, *values.shape)
    for row in rows:
        seed = row_seed(noise, row, len(values))
        for start in starts:
            store_clipped(values, (row, start), uniform(seed, start))


@parallel
def binarize(task: int, thread: int, probabilities: Floats, noise: Position, states: Bits) -> None:
    _, rows, starts = patch(task, *states.shape)
    for row in rows:
        seed, source_row = row_seed(noise, row, len(states)), shared_row(row, len(probabilities), len(states))
        for start in starts:
            on = uniform(seed, start) < load_clipped(probabilities, (source_row, start), LANES)
            store_clipped(states, (row, start), convert(on, np.uint8))


@parallel
def dropout(task: int, thread: int, values: States, keep: float, noise: Position, kept: Floats) -> None:
    _, rows, starts = patch(task, *values.shape)
    for row in rows:
        seed = row_seed(noise, row, len(values))
        for start in starts:
            factor = convert(uniform(seed, start) < keep, np.float32) * (1 / keep)
            store_clipped(kept, (row, start), floats(values, row, start) * factor)


@parallel
def sigmoid_slope(task: int, thread: int, field: Floats, kept: Floats, keep: float, slopes: Floats) -> None:
    _, rows, starts = patch(task, *field.shape)
    for row in rows:
        for start in starts:
            value = load_clipped(kept, (row, start), LANES)
            store_clipped(slopes, (row, start), load_clipped(field, (row, start), LANES) * value * (1 - value * keep))


@parallel
def compare(
    task: int, thread: int, field: Floats, states: States, known: Bits, totals: Doubles, errors: Floats
) -> None:
    """Write each band's share of each row's log-probability.

    An array without rows means that the states are all off, that all is known, or that errors are not wanted.
    softplus(f) = max(f, 0) + log(1 + exp(-|f|)), and one logarithm serves many units.
    """
    n_rows, n_units = totals.shape[1], field.shape[1]
    band, rows, starts = patch(task, n_rows, n_units)
    padding = 0 if len(known) else -starts.stop % LANES * math.log(2)  # each lane past the end has field 0
    for row in rows:
        field_row, state_row = shared_row(row, len(field), n_rows), shared_row(row, len(states), n_rows)
        known_row = shared_row(row, len(known), n_rows)
        linear, product, counts = full(LANES, 0.0), full(LANES, np.float32(1)), full(LANES, np.float32(1))
        for start in starts:
            f = load_clipped(field, (field_row, start), LANES)
            state = floats(states, state_row, start) if len(states) else full(LANES, np.float32(0))
            if len(known):
                counts = floats(known, known_row, start)
                f, state = f * counts + (counts - 1) * CERTAIN, state * counts
            odds = smaller_odds(f)
            product *= 1 + odds
            linear += convert(state * f - max(f, 0), np.float64)
            if len(errors):
                store_clipped(errors, (row, start), state - odds_for(f, odds) / (1 + odds) * counts)
        totals[band, row] = lane_sum(linear - convert(log(product), np.float64)) + padding


@parallel
def dot(task: int, thread: int, states: States, vectors: Array, totals: Doubles) -> None:
    band, rows, starts = patch(task, *states.shape)
    for row in rows:
        total, vector_row = full(LANES, 0.0), shared_row(row, len(vectors), len(states))
        for start in starts:
            total += convert(floats(states, row, start) * floats(vectors, vector_row, start), np.float64)
        totals[band, row] = lane_sum(total)


@parallel
def totals(task: int, thread: int, states: States, results: Doubles) -> None:
    total = full(TILE, 0.0)
    for row in range(len(states)):
        total += convert(load_clipped(states, (row, task * TILE), TILE), np.float64)
    store_clipped(results, (task * TILE,), total)
