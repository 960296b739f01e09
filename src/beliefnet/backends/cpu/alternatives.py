"""Kernels for what a row would be worth if one of its cells were different, or left out."""

import math

import numpy as np

from beliefnet.arrays import Doubles, Floats
from beliefnet.backends.cpu.products import TILE
from beliefnet.jit import LANES, inlined, parallel
from beliefnet.jit.functions import falling_exp, log, shared_row, smaller_odds
from beliefnet.jit.vectors import convert, full, lane_sum, load_clipped, store_clipped

PATCH = 32  # rows, and shifts
SPAN = 32 * LANES  # units that share a logarithm


@inlined
def shifted_softplus_sum(field: Floats, row: int, shifts: Floats, shift: int, scale: float) -> float:
    n_units, total = field.shape[1], full(LANES, 0.0)
    for first in range(0, n_units, SPAN):
        product = full(LANES, np.float32(1))
        for start in range(first, min(first + SPAN, n_units), LANES):
            f = load_clipped(field, (row, start), LANES) + load_clipped(shifts, (shift, start), LANES) * scale
            product *= 1 + smaller_odds(f)
            total += convert(max(f, 0), np.float64)
        total += convert(log(product), np.float64)
    return lane_sum(total) - -n_units % LANES * math.log(2)


@parallel
def softplus_sums(task: int, thread: int, field: Floats, shifts: Floats, scales: Floats, totals: Doubles) -> None:
    first_row, first_shift = divmod(task, (len(shifts) + PATCH - 1) // PATCH)
    for row in range(first_row * PATCH, min((first_row + 1) * PATCH, len(field))):
        row_scales, unshifted = scales[shared_row(row, len(scales), len(field))], np.nan
        for shift in range(first_shift * PATCH, min((first_shift + 1) * PATCH, len(shifts))):
            if row_scales[shift] == 0 and unshifted == unshifted:  # for a row of bits, that is half of them
                totals[row, shift] = unshifted
            else:
                totals[row, shift] = shifted_softplus_sum(field, row, shifts, shift, row_scales[shift])
                unshifted = totals[row, shift] if row_scales[shift] == 0 else unshifted


@parallel
def logsumexp_less(task: int, thread: int, log_weights: Floats, terms: Floats, totals: Floats) -> None:
    """Each task takes one tile of cells for the particles of one row."""
    row, tile = divmod(task, (terms.shape[1] + TILE - 1) // TILE)
    weights, first, largest = log_weights[row], row * log_weights.shape[1], full(TILE, np.float32(-np.inf))
    for particle in range(len(weights)):
        largest = max(largest, weights[particle] - load_clipped(terms, (first + particle, tile * TILE), TILE))
    total = full(TILE, np.float32(0))
    for particle in range(len(weights)):
        total += falling_exp(weights[particle] - load_clipped(terms, (first + particle, tile * TILE), TILE) - largest)
    store_clipped(totals, (row, tile * TILE), largest + log(total))
