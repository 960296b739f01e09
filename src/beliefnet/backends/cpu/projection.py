"""The kernel that conditions correlated Gaussians on some of their values, by Gram-Schmidt in float64."""

import math

import numpy as np

from beliefnet.arrays import Bits, Doubles, Floats
from beliefnet.jit import Vector, called, inlined, parallel
from beliefnet.jit.functions import shared_row
from beliefnet.jit.vectors import convert, full, lane_sum, load, load_clipped, store, store_clipped

WIDTH, ROWS_PER_TASK = 8, 32


@inlined
def doubles(rows: Floats, row: int, start: int) -> Vector:
    return convert(load_clipped(rows, (row, start), WIDTH), np.float64)


@inlined
def dot(basis: Doubles, one: int, other: int) -> float:
    total = full(WIDTH, 0.0)
    for start in range(0, basis.shape[1], WIDTH):
        total += load(basis, (one, start), WIDTH) * load(basis, (other, start), WIDTH)
    return lane_sum(total)


@called
def orthogonalize(basis: Doubles, last: int) -> None:
    """Take out of one row its parts along the unit vectors in the rows before it."""
    for row in range(last):
        share = dot(basis, last, row)
        for start in range(0, basis.shape[1], WIDTH):
            store(basis, (last, start), load(basis, (last, start), WIDTH) - load(basis, (row, start), WIDTH) * share)


@inlined
def span(basis: Doubles, matrices: tuple[Doubles, Doubles], spreads: Floats, known: Bits) -> tuple[int, bool, float]:
    """Find unit vectors for the free directions, or for those at right angles to them if they are fewer.

    Returns their number, whether they are the latter, and the log-volume of the free directions.
    """
    n_known, n_vectors, log_volume = 0, 0, 0.0
    for unit in range(len(known)):
        n_known += known[unit]
    is_dual = 2 * n_known < len(known)
    for unit in range(len(known)):
        if is_dual:
            log_volume += math.log(matrices[0][unit, unit] / spreads[0, unit])
        if (known[unit] != 0) == is_dual:
            for start in range(0, basis.shape[1], WIDTH):
                spread = max(doubles(spreads, 0, start), 1e-30)
                direction = load_clipped(matrices[int(is_dual)], (unit, start), WIDTH)
                store(basis, (n_vectors, start), direction * spread if is_dual else direction / spread)
            orthogonalize(basis, n_vectors)
            length = math.sqrt(dot(basis, n_vectors, n_vectors))
            for start in range(0, basis.shape[1], WIDTH):
                store(basis, (n_vectors, start), load(basis, (n_vectors, start), WIDTH) * (1 / length))
            n_vectors, log_volume = n_vectors + 1, log_volume + math.log(length)
    return n_vectors, is_dual, log_volume


@parallel
def shorten(
    task: int,
    thread: int,
    given: tuple[Floats, Floats, Bits],
    matrices: tuple[Doubles, Doubles],
    results: tuple[Floats, Doubles],
    scratch: Doubles,
) -> None:
    """The matrices are the triangle and its inverse's transpose. Rows that share their directions share the work."""
    (vectors, spreads, known), (shortest, log_volumes), basis = given, results, scratch[thread]
    last, n_vectors, is_dual, log_volume = (-1, -1), 0, False, 0.0
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(shortest))):
        places = shared_row(row, len(spreads), len(shortest)), shared_row(row, len(known), len(shortest))
        if places != last:
            n_vectors, is_dual, log_volume = span(basis, matrices, spreads[places[0] :], known[places[1]])
        last, log_volumes[row], source = places, log_volume, shared_row(row, len(vectors), len(shortest))
        for start in range(0, basis.shape[1], WIDTH):
            store(basis, (n_vectors, start), doubles(vectors, source, start))
        orthogonalize(basis, n_vectors)
        for start in range(0, basis.shape[1], WIDTH):
            left = load(basis, (n_vectors, start), WIDTH)
            result = doubles(vectors, source, start) - left if is_dual else left
            store_clipped(shortest, (row, start), convert(result, np.float32))
