"""Kernels for a whole layer of bits, one-hot groups and Gaussians.

Groups and runs of one type are often narrower than a vector, so here a vector holds one unit of LANES rows.
"""

import math
from typing import Any

import numpy as np

from beliefnet.backends.cpu.functions import (
    LANES,
    cos_of_turn,
    falling_exp,
    log,
    odds_against,
    odds_for,
    seed_of,
    shared_row,
    smaller_odds,
    uniform_of,
)
from beliefnet.backends.cpu.threads import called, inlined, parallel
from beliefnet.backends.cpu.vectors import (
    convert,
    full,
    load,
    load_clipped,
    sqrt,
    store,
    store_clipped,
    transpose_square,
)
from beliefnet.backends.primitives import Array

HALF_LOG_TAU = math.log(math.tau) / 2


@called
def turn(by_unit: Array, n_units: int) -> None:
    for start in range(0, n_units, LANES):
        transpose_square(by_unit, (start, 0), by_unit, (start, 0), LANES)


@inlined
def gather(rows: Array, first_row: int, n_rows: int, by_unit: Array) -> None:
    """Lanes past the last row repeat it."""
    for lane in range(by_unit.shape[1]):  # not LANES: LLVM would take a second to unroll it
        row = shared_row(min(first_row + lane, n_rows - 1), len(rows), n_rows)
        for start in range(0, rows.shape[1], LANES):
            store(by_unit, (start + lane, 0), convert(load_clipped(rows, (row, start), LANES), np.float32))
    turn(by_unit, rows.shape[1])


@inlined
def scatter(by_unit: Array, first_row: int, rows: Array) -> None:
    turn(by_unit, rows.shape[1])
    for lane in range(min(by_unit.shape[1], len(rows) - first_row)):
        for start in range(0, rows.shape[1], LANES):
            values = convert(load(by_unit, (start + lane, 0), LANES), rows.dtype.type)
            store_clipped(rows, (first_row + lane, start), values)


@inlined
def at(by_unit: Array, unit: int, otherwise: float = 0.0) -> Any:
    return load(by_unit, (unit, 0), LANES) if len(by_unit) else full(LANES, np.float32(otherwise))


@inlined
def exponentiate(values: Array, first: int, end: int, states: Array) -> Any:
    """Turn a group's field, less its largest, into odds. Returns their total, and that field at the states."""
    largest, total, linear = load(values, (first, 0), LANES), full(LANES, np.float32(0)), full(LANES, np.float32(0))
    for unit in range(first + 1, end):
        largest = max(largest, load(values, (unit, 0), LANES))
    for unit in range(first, end):
        lowered = load(values, (unit, 0), LANES) - largest
        odds = falling_exp(lowered)
        store(values, (unit, 0), odds)
        total, linear = total + odds, linear + lowered * at(states, unit)
    return total, linear if len(states) else 0 - largest


@parallel
def compare(
    task: int,
    thread: int,
    field: Array,
    given_states: Array,
    given_known: Array,
    edges: Array,
    log_scale: Array,
    slopes: Array,
    by_cell: Array,
    totals: Array,
    scratch: Array,
) -> None:
    """Results without rows are not wanted. Without states, the slopes are means, and the totals minus normalisers."""
    first_row, n_rows, values = task * LANES, max(len(field), len(given_states)), scratch[thread, 0]
    states, known = (
        scratch[thread, 1, : len(values) * len(given_states)],
        scratch[thread, 2, : len(values) * len(given_known)],
    )
    gather(field, first_row, n_rows, values)
    if len(states):
        gather(given_states, first_row, n_rows, states)
    if len(known):
        gather(given_known, first_row, n_rows, known)
    sign, is_scored, terms = 1 if len(states) else -1, len(by_cell) + len(totals) > 0, scratch[thread, 1]
    n_bits, n_groups, total = edges[0], len(edges) - 1, full(LANES, 0.0)
    for cell in range(n_bits + n_groups + len(log_scale)):
        group = cell - n_bits
        unit = cell if group < 0 else edges[min(group, n_groups)] + max(group - n_groups, 0)
        counts, f, state = at(known, unit, 1.0), load(values, (unit, 0), LANES), at(states, unit)
        if group < 0:
            odds = smaller_odds(f)
            normalizer, term = 1 + odds, state * f - max(f, 0)
            store(values, (unit, 0), (state - odds_for(f, odds) / normalizer) * (counts * sign))
        elif group < n_groups:
            normalizer, term = exponentiate(values, unit, edges[group + 1], states)
            share = 1 / normalizer
            for own in range(unit, edges[group + 1] if len(slopes) else unit):
                store(values, (own, 0), (at(states, own) - load(values, (own, 0), LANES) * share) * (counts * sign))
        else:
            offset = log_scale[group - n_groups] - HALF_LOG_TAU if len(states) else 0
            normalizer, term = counts, offset - (state - f) * (state - f) * 0.5
            store(values, (unit, 0), (state - f) * (counts * sign))
        if is_scored:
            term = term - log(normalizer) if group < n_groups else term
            store(terms, (cell, 0), term)  # over states that have been used
            total += convert(term * counts, np.float64)
    if len(slopes):
        scatter(values, first_row, slopes)
    if len(by_cell):
        scatter(terms, first_row, by_cell)
    if len(totals):
        store_clipped(totals, (first_row,), total)


@inlined
def seeds_for(words: Array, counter: int) -> Any:
    seeds = seed_of(load(words, (0, 0), LANES), counter, load(words, (1, 0), LANES))
    return convert(seeds, np.uint32), convert(seeds >> 32, np.uint32)


@inlined
def uniform(seeds: Any, number: int) -> Any:
    return uniform_of(full(LANES, np.uint32(number)), seeds[0], seeds[1])


@parallel
def draw(
    task: int,
    thread: int,
    field: Array,
    observes: bool,
    edges: Array,
    log_scale: Array,
    keys: Array,
    counter: int,
    states: Array,
    scratch: Array,
    words: Array,
) -> None:
    """If it `observes`, the field is rows of data. Each type takes the counters that it would take on its own."""
    first_row, values, own_words = task * LANES, scratch[thread, 0], words[thread]
    gather(field, first_row, len(states), values)
    for lane in range(own_words.shape[1]):
        run = shared_row(min(first_row + lane, len(states) - 1), len(keys), len(states))
        own_words[0, lane], own_words[1, lane] = keys[run], first_row + lane - run * (len(states) // len(keys))

    counter += edges[0] > 0
    seeds = seeds_for(own_words, counter)
    for unit in range(edges[0]):
        f, chance = load(values, (unit, 0), LANES), uniform(seeds, unit)
        store(values, (unit, 0), convert(chance < f if observes else chance * (1 + odds_against(f)) < 1, np.float32))

    counter += len(edges) > 1
    seeds = seeds_for(own_words, counter)
    for group in range(len(edges) - 1):
        first, last, chance = edges[group], edges[group + 1] - 1, uniform(seeds, group)
        if not observes:
            chance *= exponentiate(values, first, last + 1, values[:0])[0]
        running = was_reached = full(LANES, np.float32(0))
        for unit in range(first, last):
            running += load(values, (unit, 0), LANES)
            is_reached = convert(chance < running, np.float32)
            store(values, (unit, 0), is_reached - was_reached)
            was_reached = is_reached
        store(values, (last, 0), 1 - was_reached)

    radii, angles = seeds_for(own_words, counter + 1), seeds_for(own_words, counter + 2)
    for number in range(len(log_scale)):
        f = load(values, (edges[-1] + number, 0), LANES)
        if observes:
            f *= math.exp(log_scale[number])
        else:
            f += sqrt(-2 * log(uniform(radii, number))) * cos_of_turn(uniform(angles, number))
        store(values, (edges[-1] + number, 0), f)
    scatter(values, first_row, states)
