"""One kernel for all that is done with a field: the product on tensor cores, then whatever is asked of it."""

import triton
import triton.language as tl

from beliefnet.backends.cuda.draws import load_keys, row_seeds, uniform_at
from beliefnet.backends.cuda.overlap import await_inputs
from beliefnet.backends.cuda.precision import add_product

OFF = tl.constexpr(-1e4)  # the field of the padding: it draws zeros, and adds nothing to a sum


@triton.jit
def multiply(
    inputs,
    weights,
    remainder,
    row,
    unit,
    input_width,
    width,
    TRANSPOSED: tl.constexpr,
    LONG: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """A tile of inputs @ (weights + remainder). A LONG sum is carried outside the tensor cores."""
    depth = tl.arange(0, DEPTH)
    sources = inputs + row.to(tl.int64) * input_width + depth[None, :]
    if TRANSPOSED:
        places, stride = unit.to(tl.int64) * input_width + depth[:, None], DEPTH
    else:
        places, stride = depth[:, None].to(tl.int64) * width + unit, DEPTH * width
    product = tl.zeros((row.shape[0], unit.shape[1]), tl.float32)
    for start in range(0, input_width, DEPTH):
        states = tl.load(sources, depth[None, :] < input_width - start, other=0)
        inside = (depth[:, None] < input_width - start) & (unit < width)
        part = add_product(states, tl.load(weights + places, inside, other=0), None if LONG else product)
        if remainder is not None:
            part = add_product(states, tl.load(remainder + places, inside, other=0), part)
        product = product + part if LONG else part
        sources += DEPTH
        places += stride
    return product


@triton.jit
def smaller_odds(field):
    """exp(-|field|): the one exponential behind a unit's draw, mean and log-probability."""
    return tl.exp2(tl.abs(field) * -1.4426950408889634)


@triton.jit
def log_probability_of(field, states):
    """softplus(f) = max(f, 0) + log(1 + exp(-|f|)), and one logarithm serves a tile's row of 64 units at most."""
    product = tl.reduce(1 + smaller_odds(field), 1, times)
    return tl.sum(states * field - tl.maximum(field, 0), 1) - tl.log(product)


@triton.jit
def times(a, b):
    return a * b


@triton.jit(
    do_not_specialize=["counter", "rows_per_key", "n_rows", "rows_per_input", "rows_per_target", "n_units"],
    do_not_specialize_on_alignment=["bias"],
)
def respond(
    inputs,  # the field itself, where there are no weights
    weights,
    remainder,
    bias,
    targets,
    keys,
    counter,
    rows_per_key,
    out_states,
    out_values,
    out_totals,
    n_rows,
    rows_per_input,
    rows_per_target,
    n_units,
    input_width,
    width,
    TRANSPOSED: tl.constexpr,
    SQUASH: tl.constexpr,
    LONG: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """Arguments that are None compile to nothing.

    `out_values` gets the field or, with SQUASH, its sigmoid or the targets' errors. `out_totals` gets this tile's
    part of a sum: the log-probability of the targets or of the draw, or else softplus.
    """
    n_across = tl.cdiv(width, UNITS)
    tile, rows = tl.program_id(0) % n_across, tl.program_id(0) // n_across * ROWS + tl.arange(0, ROWS)
    unit = (tile * UNITS + tl.arange(0, UNITS))[None, :]
    row = tl.minimum(rows, n_rows - 1)[:, None]  # the last row stands in for those past the end
    real = unit < n_units

    await_inputs(OVERLAP)
    # What is needed after the product is asked for before it, so that the waits overlap.
    if out_states is not None:
        loaded_keys = load_keys(keys, rows_per_key, row)
    if weights is None:
        field = tl.load(inputs + (row // rows_per_input).to(tl.int64) * width + unit, unit < width, other=0)
        field = tl.where(real, field, OFF)
    else:
        offset = tl.load(bias + unit, real, other=OFF)
        field = multiply(inputs, weights, remainder, row, unit, input_width, width, TRANSPOSED, LONG, DEPTH)
        field += offset

    cell, inside = rows[:, None].to(tl.int64) * width + unit, (rows[:, None] < n_rows) & (unit < width)
    odds, states = smaller_odds(field), 0
    on = tl.where(field > 0, 1, odds)  # over 1 + odds, the probability of a one
    if out_states is not None:
        is_on = uniform_at(row_seeds(loaded_keys, counter), unit) * (1 + odds) < on
        tl.store(out_states + cell, is_on.to(tl.float16), inside)
        states = is_on.to(tl.float32)
    if targets is not None:
        states = tl.load(targets + (row // rows_per_target).to(tl.int64) * width + unit, unit < width, other=0)
        states = tl.where(real, states, 0)
    if out_values is not None:
        values = field
        if SQUASH:
            values = on / (1 + odds)
        if targets is not None:
            values = states - values
        tl.store(out_values + cell, values, inside)
    if out_totals is not None:
        if targets is None and out_states is None:
            total = -log_probability_of(field, 0)
        else:
            total = log_probability_of(field, states)
        tl.store(out_totals + tile.to(tl.int64) * n_rows + rows, total.to(tl.float64), rows < n_rows)
