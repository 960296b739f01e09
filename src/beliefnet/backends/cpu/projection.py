"""The kernel that conditions correlated Gaussians on some of their values, by Gram-Schmidt in float64."""

import math
from typing import Any

import numpy as np

from beliefnet.arrays import Bits, Doubles, Floats, Indices
from beliefnet.jit import Vector, inlined, parallel
from beliefnet.jit.functions import shared_row
from beliefnet.jit.vectors import convert, full, lane_sum, load, load_clipped, store, store_clipped

WIDTH, ROWS_PER_TASK = 8, 40

Basis = tuple[Doubles, Indices]  # a row for each vector, and the first and the end of its entries that may not be zero


@inlined
def doubles(rows: Floats, row: int, start: int) -> Vector:
    return convert(load_clipped(rows, (row, start), WIDTH), np.float64)


@inlined
def dot(basis: Basis, one: int, other: int) -> float:
    total = full(WIDTH, 0.0)
    for start in range(basis[1][one, 0], basis[1][one, 1], WIDTH):
        total += load(basis[0], (one, start), WIDTH) * load(basis[0], (other, start), WIDTH)
    return lane_sum(total)


@inlined
def subtract(basis: Basis, share: float, one: int, target: int) -> None:
    rows = basis[0]
    for start in range(basis[1][one, 0], basis[1][one, 1], WIDTH):
        store(rows, (target, start), load(rows, (target, start), WIDTH) - load(rows, (one, start), WIDTH) * share)


@inlined
def list_directions(basis: Basis, matrices: tuple[Doubles, Doubles], spreads: Floats, known: Bits) -> tuple[int, bool]:
    """The free directions, or those at right angles to them if they are fewer. Returns their number, and which.

    The matrices are triangles, and the shortest rows come first, so that Gram-Schmidt keeps their zeros.
    """
    (rows, spans), size, n_known, n_vectors = basis, len(known), 0, 0
    for unit in range(size):
        n_known += known[unit]
    is_dual = 2 * n_known < size
    for start in range(0, size, WIDTH):
        spread: Any = max(doubles(spreads, 0, start), 1e-30)
        store(rows, (len(rows) - 1, start), spread if is_dual else 1 / spread)
    for place in range(size):
        unit = place if is_dual else size - 1 - place
        if (known[unit] != 0) == is_dual:
            spans[n_vectors, 0], spans[n_vectors, 1] = (0, unit + 1) if is_dual else (unit - unit % WIDTH, size)
            for start in range(0, size, WIDTH):
                direction = load_clipped(matrices[int(is_dual)], (unit, start), WIDTH)
                store(rows, (n_vectors, start), direction * load(rows, (len(rows) - 1, start), WIDTH))
            n_vectors += 1
    return n_vectors, is_dual


@inlined
def orthonormalize(basis: Basis, n_vectors: int) -> float:
    """Returns the logarithm of the volume that they spanned."""
    log_volume = 0.0
    for pivot in range(n_vectors):
        length = math.sqrt(dot(basis, pivot, pivot))
        for start in range(basis[1][pivot, 0], basis[1][pivot, 1], WIDTH):
            store(basis[0], (pivot, start), load(basis[0], (pivot, start), WIDTH) * (1 / length))
        for later in range(pivot + 1, n_vectors):
            subtract(basis, dot(basis, pivot, later), pivot, later)
        log_volume += math.log(length)
    return log_volume


@parallel
def shorten(
    task: int,
    thread: int,
    given: tuple[Floats, Floats, Bits],
    matrices: tuple[Doubles, Doubles],
    results: tuple[Floats, Doubles],
    scratch: Basis,
) -> None:
    """The matrices are the triangle and its inverse's transpose. Rows that share their directions share the work."""
    (vectors, spreads, known), (shortest, log_volumes), size = given, results, len(matrices[0])
    basis, last, n_vectors, is_dual, log_volume = (scratch[0][thread], scratch[1][thread]), (-1, -1), 0, False, 0.0
    for row in range(task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, len(shortest))):
        places = shared_row(row, len(spreads), len(shortest)), shared_row(row, len(known), len(shortest))
        if places != last:
            n_vectors, is_dual = list_directions(basis, matrices, spreads[places[0] :], known[places[1]])
            log_volume = orthonormalize(basis, n_vectors)
            for unit in range(size if is_dual else 0):
                log_volume += math.log(matrices[0][unit, unit] / spreads[places[0], unit])
        last, log_volumes[row], source = places, log_volume, shared_row(row, len(vectors), len(shortest))
        for start in range(0, size, WIDTH):
            store(basis[0], (n_vectors, start), doubles(vectors, source, start))
        for pivot in range(n_vectors):
            subtract(basis, dot(basis, pivot, n_vectors), pivot, n_vectors)
        for start in range(0, size, WIDTH):
            left = load(basis[0], (n_vectors, start), WIDTH)
            result = doubles(vectors, source, start) - left if is_dual else left
            store_clipped(shortest, (row, start), convert(result, np.float32))
