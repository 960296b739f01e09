"""Kernels for a whole layer of bits, one-hot groups and Gaussians.

Groups and runs of one type are often narrower than a vector, so here a vector holds one unit of LANES rows.
"""

import math

import numpy as np

from beliefnet.arrays import Bits, Doubles, Floats, Indices, Keys, States
from beliefnet.backends.cpu.noise import Position, seed_of, uniform_of
from beliefnet.jit import LANES, Vector, called, inlined, parallel
from beliefnet.jit.functions import cos_of_turn, falling_exp, log, odds_against, odds_for, shared_row, smaller_odds
from beliefnet.jit.vectors import convert, full, load, load_clipped, sqrt, store, store_clipped, transpose_square

HALF_LOG_TAU = math.log(math.tau) / 2

Units = tuple[Indices, Floats]  # the fields of `Cells`
Given = tuple[States, Bits]  # states, and which are known
Results = tuple[Floats, Floats, Doubles]  # slopes, and log-probabilities by cell and by row
Source = tuple[Floats, bool]  # a field, and whether the layer `observes` it
Scratch = tuple[Floats, Keys]


@called
def turn(by_unit: Floats, n_units: int) -> None:
    for start in range(0, n_units, LANES):
        transpose_square(by_unit, (start, 0), by_unit, (start, 0), LANES)


@inlined
def gather(rows: States, first_row: int, n_rows: int, by_unit: Floats) -> None:
    """Copy LANES rows, transposed, into `by_unit`. Lanes past the last row repeat it."""
    for lane in range(by_unit.shape[1]):  # not LANES: LLVM would take a second to unroll it
        row = shared_row(min(first_row + lane, n_rows - 1), len(rows), n_rows)
        for start in range(0, rows.shape[1], LANES):
            store(by_unit, (start + lane, 0), convert(load_clipped(rows, (row, start), LANES), np.float32))
    turn(by_unit, rows.shape[1])


@inlined
def scatter(by_unit: Floats, first_row: int, rows: States) -> None:
    turn(by_unit, rows.shape[1])
    for lane in range(min(by_unit.shape[1], len(rows) - first_row)):
        for start in range(0, rows.shape[1], LANES):
            values = convert(load(by_unit, (start + lane, 0), LANES), rows.dtype.type)
            store_clipped(rows, (first_row + lane, start), values)


@inlined
def at(by_unit: Floats, unit: int, otherwise: float = 0.0) -> Vector:
    return load(by_unit, (unit, 0), LANES) if len(by_unit) else full(LANES, np.float32(otherwise))


@inlined
def exponentiate(values: Floats, first: int, end: int, states: Floats) -> tuple[Vector, Vector]:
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
    task: int, thread: int, field: Floats, given: Given, units: Units, results: Results, scratch: Floats
) -> None:
    """Results without rows are not wanted. Without states, the slopes are means, and the totals minus normalisers."""
    (given_states, given_known), (edges, log_scale), (slopes, by_cell, totals) = given, units, results
    first_row, n_rows, values = task * LANES, max(len(field), len(given_states)), scratch[thread, 0]
    states = scratch[thread, 1, : len(values) * len(given_states)]
    known = scratch[thread, 2, : len(values) * len(given_known)]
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
            for member in range(unit, edges[group + 1] if len(slopes) else unit):
                error = at(states, member) - load(values, (member, 0), LANES) * share
                store(values, (member, 0), error * (counts * sign))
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
def seeds_for(words: Keys, counter: int) -> tuple[Vector, Vector]:
    seeds = seed_of(load(words, (0, 0), LANES), counter, load(words, (1, 0), LANES))
    return convert(seeds, np.uint32), convert(seeds >> 32, np.uint32)


@inlined
def uniform(seeds: tuple[Vector, Vector], number: int) -> Vector:
    return uniform_of(full(LANES, np.uint32(number)), seeds[0], seeds[1])


@parallel
def draw(
    task: int, thread: int, source: Source, units: Units, noise: Position, states: States, scratch: Scratch
) -> None:
    """If it `observes`, the field is rows of data. Each type takes the counters that it would take on its own."""
    (field, observes), (edges, log_scale), keys, counter = source, units, noise[0], noise[1][0] + noise[2]
    first_row, values, words = task * LANES, scratch[0][thread, 0], scratch[1][thread]
    gather(field, first_row, len(states), values)
    for lane in range(words.shape[1]):
        run = shared_row(min(first_row + lane, len(states) - 1), len(keys), len(states))
        words[0, lane], words[1, lane] = keys[run], first_row + lane - run * (len(states) // len(keys))

    counter += edges[0] > 0
    seeds = seeds_for(words, counter)
    for unit in range(edges[0]):
        f, chance = load(values, (unit, 0), LANES), uniform(seeds, unit)
        store(values, (unit, 0), convert(chance < f if observes else chance * (1 + odds_against(f)) < 1, np.float32))

    counter += len(edges) > 1
    seeds = seeds_for(words, counter)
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

    radii, angles = seeds_for(words, counter + 1), seeds_for(words, counter + 2)
    for number in range(len(log_scale)):
        f = load(values, (edges[-1] + number, 0), LANES)
        if observes:
            f *= math.exp(log_scale[number])
        else:
            f += sqrt(-2 * log(uniform(radii, number))) * cos_of_turn(uniform(angles, number))
        store(values, (edges[-1] + number, 0), f)
    scatter(values, first_row, states)
