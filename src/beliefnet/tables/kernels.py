"""The passes over a block of cells, compiled. In NumPy they would take longer than the network's own layers."""

import numpy as np

from beliefnet.arrays import Array, Bits, Doubles, Floats, Indices, Numbers, States
from beliefnet.jit import LANES, Vector, inlined, parallel
from beliefnet.jit.vectors import absolute, convert, full, lane_sum, load_clipped, prefetch, rint, store, store_clipped

CELLS_PER_TASK = 2**13
ONLY_BITS, NUMBERS, INCOMPLETE = range(3)  # what a row holds


def as_floats(cells: Numbers) -> Array:
    """Bring cells, without loss, into one of the two forms that the kernels are compiled for."""
    dtype = np.float32 if cells.itemsize < 4 or cells.dtype == np.float32 else np.float64
    floats = np.ascontiguousarray(cells, dtype)
    return floats if floats.flags.writeable else floats.copy()


def job(cells: Numbers) -> tuple[int, int]:
    """The tasks and the work of a kernel whose first array has this shape."""
    return (len(cells) + _rows_per_task(cells) - 1) // _rows_per_task(cells), cells.size


def _rows_per_task(cells: Numbers) -> int:
    return 1 + CELLS_PER_TASK // cells.shape[1]


rows_per_task = inlined(_rows_per_task)


@inlined
def rows_of(task: int, cells: Numbers) -> range:
    return range(task * rows_per_task(cells), min((task + 1) * rows_per_task(cells), len(cells)))


@inlined
def doubles(array: Numbers, index: tuple[int, ...]) -> Vector:
    return convert(load_clipped(array, index, LANES), np.float64)


@parallel
def extent(task: int, thread: int, cells: Numbers, found: Doubles) -> None:
    """For each share of flat cells: the least and the greatest, with zero; how far any is from a bit; and any NaN."""
    least = greatest = off_bits = missing = full(LANES, cells.dtype.type(0))
    n_vectors = (len(cells) + LANES - 1) // LANES
    for vector in range(task * n_vectors // len(found), (task + 1) * n_vectors // len(found)):
        x = load_clipped(cells, (vector * LANES,), LANES)
        least, greatest, off_bits = min(x, least), max(x, greatest), max(absolute(x * (x - 1)), off_bits)
        missing += x - x
    for place, values in enumerate((0 - least, greatest, off_bits, missing)):
        store(found, (task, place, 0), convert(values, np.float64))


@parallel
def survey(task: int, thread: int, cells: Numbers, known: Doubles, found: Doubles) -> None:
    """Add a block to what is `found` of one vector of columns, given a `known` centre, low and high of each."""
    first = task * LANES
    centre, above, below = doubles(known, (0, first)), doubles(known, (1, first)), doubles(known, (2, first))
    low, high, fraction = doubles(found, (0, first)), doubles(found, (1, first)), doubles(found, (2, first))
    n_present = n_between = total = squares = full(LANES, 0.0)
    for row in range(len(cells)):
        x = doubles(cells, (row, first))
        is_present = convert(x < np.inf, np.float64)
        low, high, fraction = min(x, low), max(x, high), max(absolute(x - rint(x)), fraction)
        apart = min(x - centre, 1e300) * is_present
        n_present, total, squares = n_present + is_present, total + apart, squares + apart * apart
        n_between += convert(above < x, np.float64) * convert(x < below, np.float64)
    for place, values in enumerate((low, high, fraction)):
        store_clipped(found, (place, first), values)
    for place, values in enumerate((n_present, n_between, total, squares)):
        store_clipped(found, (3 + place, first), doubles(found, (3 + place, first)) + values)


@inlined
def count_below(values: Doubles, first: int, end: int, value: float) -> int:
    while first < end:
        middle = (first + end) // 2
        first, end = (middle + 1, end) if values[middle] < value else (first, middle)
    return first


@parallel
def find_levels(task: int, thread: int, cells: Numbers, places: Indices, values: Doubles, levels: Indices) -> None:
    """Each cell's place among its column's sorted values, or else after them among its intervals, or else -1.

    A row of `places` has a column, and where in `values` its values start, where its edges start, and where they end.
    """
    for row in rows_of(task, cells):
        for cell in range(len(places)):
            x, first, middle, end = cells[row, places[cell, 0]], places[cell, 1], places[cell, 2], places[cell, 3]
            guess = x - values[first]  # right where the values are 0, 1, 2 and so on
            place = first + int(guess) if 0 <= guess < middle - first else first
            if values[place] != x:
                place = count_below(values, first, middle, x)
            if place == middle or values[place] != x:
                place = count_below(values, middle + 1, end, x) - 1 if middle < end and x == x else first - 1
            levels[row, cell] = place - first


@parallel
def one_hot(
    task: int, thread: int, levels: Indices, edges: Indices, n_pairs: int, means: Floats, states: States, known: Bits
) -> None:
    """Cell c has the units edges[c] : edges[c + 1], which are off and known so far. The first cells are single bits."""
    for row in rows_of(task, levels):
        for cell in range(levels.shape[1]):
            level = levels[row, cell]
            if level < 0:
                for unit in range(edges[cell], edges[cell + 1]):
                    states[row, unit], known[row, unit] = means[unit], 0
            elif cell < n_pairs:
                states[row, edges[cell]] = level
            else:
                states[row, edges[cell] + level] = 1


@parallel
def scale(
    task: int, thread: int, cells: Numbers, line: Doubles, first: int, means: Floats, states: States, known: Bits
) -> None:
    """From unit `first` on, (cell - line[0]) * line[1], kept between line[2] and line[3]. Later units become off."""
    for start in range(0, cells.shape[1], LANES):
        centre, factor = doubles(line, (0, start)), doubles(line, (1, start))
        low, high = doubles(line, (2, start)), doubles(line, (3, start))
        mean = load_clipped(means, (first + start,), LANES)
        for row in rows_of(task, cells):
            x = doubles(cells, (row, start))
            state = convert(max(min((x - centre) * factor, high), low), np.float32)
            if len(known):
                is_present = convert(x < np.inf, np.float32)
                state = state * is_present + mean * (1 - is_present)
                store_clipped(known, (row, first + start), convert(is_present, np.uint8))
            store_clipped(states, (row, first + start), state)


@parallel
def unscale(task: int, thread: int, states: Numbers, line: Doubles, cells: Numbers) -> None:
    """line[0] + state * line[1], kept between line[2] and line[3], and rounded where line[4] is 1."""
    for start in range(0, states.shape[1], LANES):
        centre, factor, is_whole = doubles(line, (0, start)), doubles(line, (1, start)), doubles(line, (4, start))
        low, high = doubles(line, (2, start)), doubles(line, (3, start))
        for row in rows_of(task, states):
            x = max(min(centre + doubles(states, (row, start)) * factor, high), low)
            store_clipped(cells, (row, start), rint(x) * is_whole + x * (1 - is_whole))


@parallel
def read_groups(task: int, thread: int, means: Numbers, places: Indices, values: Doubles, cells: Numbers) -> None:
    """A row of `places` has a column, its first and end unit, and whether it wants a mean, not the likeliest."""
    for row in rows_of(task, means):
        for group in range(len(places)):
            column, first, end = places[group, 0], np.uint64(places[group, 1]), np.uint64(places[group, 2])
            best, largest, total = first, means[row, first], 0.0
            for unit in range(first, end):
                total += means[row, unit] * values[unit]
                if means[row, unit] > largest:
                    best, largest = np.uint64(unit), means[row, unit]
            cells[row, column] = total if places[group, 3] else values[best]


@parallel
def take_bits(task: int, thread: int, bits: Bits, cells: Numbers, rows: Indices) -> None:
    for row in rows_of(task, bits):
        later = rows[min(row + 2, len(rows) - 1)]
        for start in range(0, bits.shape[1], LANES):
            prefetch(cells, (later, start), LANES)
            store_clipped(bits, (row, start), convert(0 < load_clipped(cells, (rows[row], start), LANES), np.uint8))  # noqa: SIM300


@parallel
def classify_rows(task: int, thread: int, states: States, known: Bits, contents: Indices) -> None:
    """Note for each row whether it holds ONLY_BITS or other NUMBERS, or is INCOMPLETE."""
    for row in rows_of(task, states):
        contents[row] = ONLY_BITS
        for start in range(0, states.shape[1], LANES):
            x = load_clipped(states, (row, start), LANES)
            if lane_sum(absolute(x * (x - 1))) > 0:
                contents[row] = NUMBERS
                break
        n_known = full(LANES, np.float32(0))
        for start in range(0, known.shape[1], LANES):
            n_known += convert(load_clipped(known, (row, start), LANES), np.float32)
        if lane_sum(n_known) < known.shape[1]:
            contents[row] = INCOMPLETE
