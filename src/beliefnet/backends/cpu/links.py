"""Kernels for a layer whose cells depend on each other. As in `mixed`, a vector holds one unit of LANES rows."""

import numpy as np

from beliefnet.arrays import Bits, Doubles, Floats, Indices, States
from beliefnet.backends.cpu.mixed import at, exponentiate, gather, scatter
from beliefnet.backends.cpu.products import TILE
from beliefnet.jit import LANES, Vector, called, inlined, parallel, pasted
from beliefnet.jit.functions import LOG2_E, exp2, log, odds_for, smaller_odds
from beliefnet.jit.vectors import convert, full, load, nonzero_bits, sqrt, store, store_clipped

RUN = 32  # so many normalisers of bits, each up to 2, share one logarithm

Shape = tuple[Indices, Floats, float, float]  # the fields of `SpreadCells`
Wiring = tuple[Indices, Indices, Indices, Indices]  # the first four fields of `Turns`
Given = tuple[Floats, Bits, Floats]  # rows, which of their cells are known, and tilts
Drawn = tuple[States, Floats, Doubles]


@called
def gather_any(rows: States, first_row: int, n_rows: int, by_unit: Floats) -> None:
    if len(rows):
        gather(rows, first_row, n_rows, by_unit)


@pasted
def turned_in(rows: States, first_row: int, n_rows: int, by_unit: Floats) -> Floats:
    """An array without rows gives one without units."""
    gather_any(rows, first_row, n_rows, by_unit)
    return by_unit[: len(by_unit) * len(rows)]


@called
def turned_out(by_unit: Floats, first_row: int, rows: States) -> None:
    if rows.size:
        scatter(by_unit, first_row, rows)


@inlined
def weight(tiles: Floats, parent: int, child: int) -> float:
    place = np.uint64(child)  # unsigned: no check for negative indices
    return tiles[place // np.uint64(TILE), np.uint64(parent), place % np.uint64(TILE)]


@inlined
def units_of(cell: int, edges: Indices) -> tuple[int, int]:
    group = cell - edges[0]
    return (cell, cell + 1) if group < 0 else (edges[group], edges[group + 1])


@called
def score_cells(values: Floats, states: Floats, counted: Floats, first_cell: int, shape: Shape, slopes: bool) -> Vector:
    """Add up the log-probabilities from a discrete cell on, less the Gaussians' constants. It overwrites the field."""
    (edges, floors, gain, farthest), total = shape, full(LANES, 0.0)
    for start in range(first_cell, edges[0], RUN):
        linear, product = full(LANES, np.float32(0)), full(LANES, np.float32(1))
        for unit in range(start, min(start + RUN, edges[0])):
            f, state, counts = load(values, (unit, 0), LANES), load(states, (unit, 0), LANES), at(counted, unit, 1.0)
            odds = smaller_odds(f)
            linear, product = linear + (state * f - max(f, 0)) * counts, product * (1 + odds * counts)
            if slopes:
                store(values, (unit, 0), state - odds_for(f, odds) / (1 + odds))
        total += convert(linear - log(product), np.float64)
    for group in range(max(first_cell - edges[0], 0), len(edges) - 1):
        normalizer, term = exponentiate(values, edges[group], edges[group + 1], states)
        total += convert((term - log(normalizer)) * at(counted, edges[group], 1.0), np.float64)
        share = 1 / normalizer
        for unit in range(edges[group], edges[group + 1] if slopes else 0):
            store(values, (unit, 0), load(states, (unit, 0), LANES) - load(values, (unit, 0), LANES) * share)
    for unit in range(edges[-1], edges[-1] + len(floors)):
        power = min(max(load(values, (unit + len(floors), 0), LANES) * gain, -farthest), farthest)
        excess = exp2(power * LOG2_E)
        variance = excess + floors[unit - edges[-1]]
        sharpness = 1 / sqrt(variance)
        z = (load(states, (unit, 0), LANES) - load(values, (unit, 0), LANES)) * sharpness
        wide = convert(z, np.float64)
        total -= (wide * wide + convert(log(variance), np.float64)) * convert(at(counted, unit, 1.0) * 0.5, np.float64)
        store(values, (unit, 0), z * sharpness)
        store(values, (unit + len(floors), 0), (z * z - 1) * (excess / variance) * (gain / 2))
    return total


@parallel
def compare(
    task: int, thread: int, field: Floats, rows: Floats, shape: Shape, results: tuple[Floats, Doubles], scratch: Floats
) -> None:
    """Slopes without rows are not wanted."""
    (slopes, totals), first_row = results, task * LANES
    values = turned_in(field, first_row, len(field), scratch[thread, 0])
    states = turned_in(rows, first_row, len(field), scratch[thread, 1])
    store_clipped(totals, (first_row,), score_cells(values, states, states[:0], 0 * task, shape, len(slopes) > 0))
    turned_out(values, first_row, slopes)


@parallel
def compare_options(
    task: int,
    thread: int,
    field: Floats,
    given: tuple[Floats, Bits, Bits],
    tiles: Floats,
    shape: Shape,
    results: Floats,
    scratch: Floats,
) -> None:
    """Each discrete cell takes each of its values in turn, and the cells after it are scored."""
    first_row, n_rows, width, edges = task * LANES, len(field), field.shape[1], shape[0]
    values = turned_in(field, first_row, n_rows, scratch[thread, 0])
    states = turned_in(given[0], first_row, n_rows, scratch[thread, 1])
    wanted = turned_in(given[1], first_row, n_rows, scratch[thread, 2])
    counted = turned_in(given[2], first_row, n_rows, scratch[thread, 3])
    without, trial, gains = scratch[thread, 4], scratch[thread, 5], scratch[thread, 6]
    for cell in range(edges[0] + len(edges) - 1):
        first, end = units_of(cell, edges)
        for unit in range(first, end):
            store(gains, (unit, 0), full(LANES, np.float32(0)))
        if not nonzero_bits(at(wanted, first, 1.0)):
            continue
        for child in range(end, width):
            store(without, (child, 0), load(values, (child, 0), LANES))
        for unit in range(first, end):
            state = load(states, (unit, 0), LANES)
            for child in range(end, width if nonzero_bits(state) else 0):
                store(without, (child, 0), load(without, (child, 0), LANES) - state * weight(tiles, unit, child))
        reference, origin = full(LANES, 0.0), first - (cell < edges[0])  # a bit has one more value: off
        for unit in range(origin, end):
            is_on = np.float32(unit >= first)
            for child in range(end, width):
                shift = is_on * weight(tiles, max(unit, first), child)
                store(trial, (child, 0), load(without, (child, 0), LANES) + shift)
            score = score_cells(trial, states, counted, cell + 1, shape, unit < origin)
            if unit == origin:
                reference = score
            else:
                store(gains, (unit, 0), convert(score - reference, np.float32) * at(wanted, first, 1.0))
    turned_out(gains, first_row, results)


@called
def leaning_odds(values: Floats, tilts: Floats, lean: Vector, units: tuple[int, int, bool], odds: Floats) -> Vector:
    """Write the odds of a cell's units under the field plus `lean` times the tilts, and return their total."""
    first, end, is_bit = units
    for unit in range(first, end):
        store(odds, (unit, 0), load(values, (unit, 0), LANES) + at(tilts, unit) * lean)
    if is_bit:
        store(odds, (end, 0), full(LANES, np.float32(0)))
    return exponentiate(odds, first, end + is_bit, odds[:0])[0]


@inlined
def log_chance(states: Floats, odds: Floats, total: Vector, units: tuple[int, int, bool]) -> Vector:
    first, end, is_bit = units
    chosen = (1 - load(states, (first, 0), LANES)) * load(odds, (end, 0), LANES) if is_bit else 0 * total
    for unit in range(first, end):
        chosen += load(states, (unit, 0), LANES) * load(odds, (unit, 0), LANES)
    return log(max(chosen, 1e-37)) - log(total)


@parallel
def draw(
    task: int,
    thread: int,
    source: tuple[Floats, Floats, Floats],
    links: tuple[Floats, Floats],
    wiring: Wiring,
    given: Given,
    results: Drawn,
    scratch: Floats,
) -> None:
    """Each cell is drawn, and then added to its children's fields. Without chances, it takes its mean."""
    (field, row_chances, leans), (tiles, bias), (edges, order, starts, children) = source, links, wiring
    first_row, n_rows, (drawn, rest, log_chances) = task * LANES, len(results[0]), results
    values = turned_in(field, first_row, n_rows, scratch[thread, 0])
    chances = turned_in(row_chances, first_row, n_rows, scratch[thread, 1])
    states = scratch[thread, 2]
    gather_any(given[0], first_row, n_rows, states)
    known = turned_in(given[1], first_row, n_rows, scratch[thread, 3])
    tilts = turned_in(given[2], first_row, n_rows, scratch[thread, 4])
    odds, none = scratch[thread, 5], full(LANES, np.float32(0))
    lean, plain, tilted = at(turned_in(leans, first_row, n_rows, odds), 0), full(LANES, 0.0), full(LANES, 0.0)
    for unit in range(len(bias)):
        store(values, (unit, 0), load(values, (unit, 0), LANES) + bias[unit])
    for cell in order:
        first, end = units_of(cell, edges)
        units, is_free = (first, end, cell < edges[0]), 1 - at(known, first)
        if nonzero_bits(is_free):
            total = leaning_odds(values, tilts, lean, units, odds)
            chance, running, was_reached = at(chances, cell) * total, none, none
            for unit in range(first, end):
                running += load(odds, (unit, 0), LANES)
                is_reached = convert(chance < running, np.float32) if units[2] or unit < end - 1 else none + 1
                state = is_reached - was_reached if len(chances) else load(odds, (unit, 0), LANES) / total
                if len(known):
                    state = state * is_free + load(states, (unit, 0), LANES) * (1 - is_free)
                store(states, (unit, 0), state)
                was_reached = is_reached
            for share in range(len(log_chances)):
                total = leaning_odds(values, tilts, none + share, units, odds)
                term = convert(log_chance(states, odds, total, units) * is_free, np.float64)
                plain, tilted = plain + term * (1 - share), tilted + term * share
        for unit in range(first, end):
            state = load(states, (unit, 0), LANES)
            for child in children[starts[unit] : starts[unit + 1] if nonzero_bits(state) else 0]:
                store(values, (child, 0), load(values, (child, 0), LANES) + state * weight(tiles, unit, child))
    if len(log_chances):
        store_clipped(log_chances, (0, first_row), plain)
        store_clipped(log_chances, (1, first_row), tilted)
    turned_out(states, first_row, drawn)
    turned_out(values[edges[-1] :], first_row, rest)
