"""Kernels for what a row would be worth if one of its cells were different, or left out."""

import math

import numpy as np

from beliefnet.backends.cpu.functions import LANES, falling_exp, log, shared_row, smaller_odds
from beliefnet.backends.cpu.products import TILE
from beliefnet.backends.cpu.threads import inlined, parallel
from beliefnet.backends.cpu.vectors import convert, full, lane_sum, load_clipped, store_clipped
from beliefnet.backends.primitives import Array

PATCH = 32  # rows, and shifts
SPAN = 32 * LANES  # units that share a logarithm


@inlined
def shifted_softplus_sum(field: Array, row: int, shifts: Array, shift: int, scale: float) -> float:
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
def softplus_sums(task: int, thread: int, field: Array, shifts: Array, scales: Array, totals: Array) -> None:
    first_row, first_shift = divmod(task, (len(shifts) + PATCH - 1) // PATCH)
    for row in range(first_row * PATCH, min((first_row + 1) * PATCH, len(field))):
        own, unshifted = scales[shared_row(row, len(scales), len(field))], np.nan
        for shift in range(first_shift * PATCH, min((first_shift + 1) * PATCH, len(shifts))):
            if own[shift] == 0 and unshifted == unshifted:  # for a row of bits, that is half of them
                totals[row, shift] = unshifted
            else:
                totals[row, shift] = shifted_softplus_sum(field, row, shifts, shift, own[shift])
                unshifted = totals[row, shift] if own[shift] == 0 else unshifted


@parallel
def logsumexp_less(task: int, thread: int, log_weights: Array, terms: Array, totals: Array) -> None:
    """Each task takes one tile of cells for the particles of one row."""
    row, tile = divmod(task, (terms.shape[1] + TILE - 1) // TILE)
    own, first, largest = log_weights[row], row * log_weights.shape[1], full(TILE, np.float32(-np.inf))
    for particle in range(len(own)):
        largest = max(largest, own[particle] - load_clipped(terms, (first + particle, tile * TILE), TILE))
    total = full(TILE, np.float32(0))
    for particle in range(len(own)):
        total += falling_exp(own[particle] - load_clipped(terms, (first + particle, tile * TILE), TILE) - largest)
    store_clipped(totals, (row, tile * TILE), largest + log(total))
