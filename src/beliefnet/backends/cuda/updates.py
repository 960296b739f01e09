"""Kernels for one optimiser step: a tile of the gradient is multiplied out and applied while it is in registers."""

import triton
import triton.language as tl

from beliefnet.backends import primitives
from beliefnet.backends.cuda import layout
from beliefnet.backends.cuda.overlap import await_inputs

ADAM_MEMORY, ADAM_EPSILON = tl.constexpr(primitives.ADAM_MEMORY), tl.constexpr(primitives.ADAM_EPSILON)
LARGEST_WEIGHT = tl.constexpr(layout.LARGEST_WEIGHT)
BIASES, PARTS = tl.constexpr(64), tl.constexpr(32)
BOOST = tl.constexpr(64.0)  # lifts weighted errors clear of float16's smallest numbers


@triton.jit
def add_product(
    totals: tl.tuple,
    factors: tl.tuple,
    row_weights: tl.tensor,
    n_rows: tl.tensor,
    rows_per_state: tl.tensor,
    source: tl.tensor,
    unit: tl.tensor,
    input_centre: tl.tensor,
    output_centre: tl.tensor,
    input_width: tl.tensor,
    width: tl.tensor,
    UNDIRECTED: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tuple:
    """Add one pair of factors to the product, and to the terms of each bias's gradient."""
    product, state_terms, error_terms = totals
    states, errors, common_weight = factors
    for start in range(0, n_rows, DEPTH):
        row = (start + tl.arange(0, DEPTH))[:, None]
        weight = tl.where(row < n_rows, common_weight, 0)
        if row_weights is not None:
            weight *= tl.load(row_weights + row, row < n_rows, other=0)
        places = (row // rows_per_state).to(tl.int64) * input_width + source[None, :]
        state = tl.load(states + places, (row < n_rows) & (source[None, :] < input_width), other=0)
        places = row.to(tl.int64) * width + unit[None, :]
        error = (tl.load(errors + places, (row < n_rows) & (unit[None, :] < width), other=0) - output_centre) * weight
        product = tl.dot(tl.trans(state), tl.clamp(error * BOOST, -6e4, 6e4).to(state.dtype), product)
        error_terms += error
        if UNDIRECTED:
            state_terms += (state - input_centre) * weight
    return product, state_terms, error_terms


@triton.jit
def step_along(
    gradient: tl.tensor,
    moments: tl.tensor,
    size: tl.tensor,
    inside: tl.tensor,
    momentum: tl.tensor,
    N_MOMENTS: tl.constexpr,
) -> tl.tensor:
    """No moments is plain SGD, one is momentum, and two are Adam. The second lies `size` after the first."""
    step = gradient
    if N_MOMENTS > 0:
        step += momentum * tl.load(moments, inside, other=0)
        if N_MOMENTS > 1:
            squares = ADAM_MEMORY * tl.load(moments + size, inside, other=0) + gradient * gradient
            tl.store(moments + size, squares, inside)
        tl.store(moments, step, inside)
        if N_MOMENTS > 1:
            step /= tl.sqrt(squares) + ADAM_EPSILON
    return step


@triton.jit(
    do_not_specialize=["n_first", "first_share", "n_second", "second_share", "n_inputs", "n_units"],
    do_not_specialize_on_alignment=["rate"],
)
def step_weights(
    first: tl.tuple,
    first_weights: tl.tensor,
    n_first: tl.tensor,
    first_share: tl.tensor,
    second: tl.tuple,
    second_weights: tl.tensor,
    n_second: tl.tensor,
    second_share: tl.tensor,
    stored: tl.tensor,
    bias_slopes: tl.tensor,
    shifts: tl.tensor,
    input_centres: tl.tensor,
    output_centres: tl.tensor,
    master: tl.tensor,
    rounded: tl.tensor,
    remainder: tl.tensor,
    mask: tl.tensor,
    moments: tl.tensor,
    rate: tl.tensor,
    momentum: tl.tensor,
    weight_decay: tl.tensor,
    n_inputs: tl.tensor,
    n_units: tl.tensor,
    input_width: tl.tensor,
    width: tl.tensor,
    UNDIRECTED: tl.constexpr,
    N_MOMENTS: tl.constexpr,
    SOURCES: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Given `stored`, one call with factors writes the gradient there, and one without takes the step.

    `bias_slopes` and each row of `shifts` hold the outputs and then the inputs. A shift is how far
    this tile's step moved a field at the centres.
    """
    await_inputs(OVERLAP)
    n_across = tl.cdiv(width, UNITS)
    tile, block = tl.program_id(0) % n_across, tl.program_id(0) // n_across
    source, unit = block * SOURCES + tl.arange(0, SOURCES), tile * UNITS + tl.arange(0, UNITS)
    cell = source[:, None].to(tl.int64) * width + unit[None, :]
    inside = (source[:, None] < input_width) & (unit[None, :] < width)
    input_centre = tl.load(input_centres + source, source < n_inputs, other=0)
    output_centre = tl.load(output_centres + unit, unit < n_units, other=0)

    if first is None:
        gradient = tl.load(stored + cell, inside, other=0)
    else:
        totals = (
            tl.zeros((SOURCES, UNITS), tl.float32),
            tl.zeros((DEPTH, SOURCES), tl.float32),
            tl.zeros((DEPTH, UNITS), tl.float32),
        )
        where = source, unit, input_centre[None, :], output_centre[None, :], input_width, width
        totals = add_product(totals, first, first_weights, n_first, first_share, *where, UNDIRECTED, DEPTH)
        if second is not None:
            totals = add_product(totals, second, second_weights, n_second, second_share, *where, UNDIRECTED, DEPTH)
        error_total = tl.sum(totals[2], 0)
        gradient = totals[0] * (1 / BOOST) - input_centre[:, None] * error_total[None, :]
        tl.store(bias_slopes + unit, error_total, (unit < width) & (block == 0))
        if UNDIRECTED and tile == 0:
            tl.store(bias_slopes + width + source, tl.sum(totals[1], 0), source < input_width)

    if first is not None and stored is not None:
        tl.store(stored + cell, gradient, inside)
    else:
        weights = tl.load(master + cell, inside, other=0)
        exists = (source[:, None] < n_inputs) & (unit[None, :] < n_units)
        if mask is not None:
            exists &= tl.load(mask + cell, inside, other=0) != 0
        gradient = tl.where(exists, gradient - weight_decay * weights, 0)
        size = tl.cast(input_width, tl.int64) * width
        change = tl.load(rate) * step_along(gradient, moments + cell, size, inside, momentum, N_MOMENTS)
        weights = tl.clamp(weights + change, -LARGEST_WEIGHT, LARGEST_WEIGHT)
        tl.store(master + cell, weights, inside)
        tl.store(rounded + cell, weights.to(tl.float16), inside)
        tl.store(remainder + cell, (weights - weights.to(tl.float16)).to(tl.float16), inside)
        tl.store(shifts + block * (width + input_width) + unit, tl.sum(change * input_centre[:, None], 0), unit < width)
        if UNDIRECTED:
            shift = tl.sum(change * output_centre[None, :], 1)
            tl.store(shifts + tile * (width + input_width) + width + source, shift, source < input_width)


@triton.jit(do_not_specialize=["n_inputs", "n_units", "n_down", "n_across"], do_not_specialize_on_alignment=["rate"])
def step_biases(
    bias_slopes: tl.tensor,
    shifts: tl.tensor,
    input_bias: tl.tensor,
    output_bias: tl.tensor,
    moments: tl.tensor,
    rate: tl.tensor,
    momentum: tl.tensor,
    n_inputs: tl.tensor,
    n_units: tl.tensor,
    n_down: tl.tensor,
    n_across: tl.tensor,
    input_width: tl.tensor,
    width: tl.tensor,
    N_MOMENTS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    await_inputs(OVERLAP)
    place = tl.program_id(0) * BIASES + tl.arange(0, BIASES)
    is_output, is_input = place < n_units, (place >= width) & (place < width + n_inputs)
    inside, n_parts = is_output | is_input, tl.where(is_output, n_down, n_across)
    old = tl.load(output_bias + place, is_output, other=0) + tl.load(input_bias + place - width, is_input, other=0)
    gradient = tl.load(bias_slopes + place, inside, other=0)
    moved = tl.zeros((PARTS, BIASES), tl.float32)
    for start in range(0, tl.maximum(n_down, n_across), PARTS):
        part = (start + tl.arange(0, PARTS))[:, None]
        moved += tl.load(shifts + part * (width + input_width) + place, inside & (part < n_parts), other=0)
    step = step_along(gradient, moments + place, width + input_width, inside, momentum, N_MOMENTS)
    new = old + tl.load(rate) * step - tl.sum(moved, 0)
    tl.store(output_bias + place, new, is_output)
    tl.store(input_bias + place - width, new, is_input)
