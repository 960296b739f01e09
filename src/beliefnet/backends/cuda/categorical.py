"""Kernels for groups of units of which one is on. Each program takes one group in a block of rows."""

import triton
import triton.language as tl

from beliefnet.backends.cuda.draws import load_keys, row_seeds, uniform_at
from beliefnet.backends.cuda.overlap import await_inputs

ROWS, UNITS = tl.constexpr(32), tl.constexpr(16)


@triton.jit
def locate(edges, n_rows, n_groups):
    """The group, its units' range, and the rows, of which the last stands in for those past the end."""
    group = tl.program_id(0) % n_groups
    row = tl.minimum(tl.program_id(0) // n_groups * ROWS + tl.arange(0, ROWS), n_rows - 1)[:, None]
    return group, tl.load(edges + group), tl.load(edges + group + 1), row


@triton.jit(do_not_specialize=["n_rows", "n_groups"])
def softmax(field, edges, probabilities, log_totals, n_rows, n_groups, width, OVERLAP: tl.constexpr):
    await_inputs(OVERLAP)
    group, first, end, row = locate(edges, n_rows, n_groups)
    offset, lane = row.to(tl.int64) * width, tl.arange(0, UNITS)[None, :]
    largest, total = tl.full((ROWS, 1), -3e38, tl.float32), tl.zeros((ROWS, 1), tl.float32)
    for start in range(first, end, UNITS):
        values = tl.load(field + offset + start + lane, start + lane < end, other=-3e38)
        larger = tl.maximum(largest, tl.max(values, 1, keep_dims=True))
        total = total * tl.exp(largest - larger) + tl.sum(tl.exp(values - larger), 1, keep_dims=True)
        largest = larger
    for start in range(first, end, UNITS):
        values = tl.load(field + offset + start + lane, start + lane < end, other=-3e38)
        tl.store(probabilities + offset + start + lane, tl.exp(values - largest) / total, start + lane < end)
    tl.store(log_totals + row.to(tl.int64) * n_groups + group, largest + tl.log(total))


@triton.jit(do_not_specialize=["counter", "rows_per_key", "n_rows", "n_groups"])
def choose(probabilities, edges, keys, counter, rows_per_key, states, n_rows, n_groups, width, OVERLAP: tl.constexpr):
    """Sets one bit of each group in `states`, which must be all off."""
    await_inputs(OVERLAP)
    group, first, end, row = locate(edges, n_rows, n_groups)
    offset, lane = row.to(tl.int64) * width, tl.arange(0, UNITS)[None, :]
    left = uniform_at(row_seeds(load_keys(keys, rows_per_key, row), counter), group)
    n_passed = tl.zeros((ROWS, 1), tl.int32)
    for start in range(first, end - 1, UNITS):
        values = tl.load(probabilities + offset + start + lane, start + lane < end - 1, other=2)
        n_passed += tl.sum((tl.cumsum(values, 1) <= left).to(tl.int32), 1, keep_dims=True)
        left -= tl.sum(values, 1, keep_dims=True)
    tl.store(states + offset + first + n_passed, 1)
