"""Kernels for one optimiser step: a tile of the gradient is multiplied out and applied while it is in registers.

A small step is all latency, so whatever it will need is loaded first, at once.
"""

import triton
import triton.language as tl

from beliefnet.backends import primitives
from beliefnet.backends.cuda import layout
from beliefnet.backends.cuda.overlap import await_inputs

ADAM_MEMORY, ADAM_EPSILON = tl.constexpr(primitives.ADAM_MEMORY), tl.constexpr(primitives.ADAM_EPSILON)
LARGEST_WEIGHT = tl.constexpr(layout.LARGEST_WEIGHT)
BIASES, PARTS = tl.constexpr(32), tl.constexpr(32)
BOOST = tl.constexpr(64.0)  # lifts weighted errors clear of float16's smallest numbers


@triton.jit
def load_moments(moments: tl.tensor, size: tl.tensor, inside: tl.tensor, N_MOMENTS: tl.constexpr) -> tl.tuple:
    """No moments is plain SGD, one is momentum, and two are Adam. The second lies `size` after the first."""
    velocity, squares = 0.0, 0.0
    if N_MOMENTS > 0:
        velocity = tl.load(moments, inside, other=0)
    if N_MOMENTS > 1:
        squares = tl.load(moments + size, inside, other=0)
    return velocity, squares


@triton.jit
def step_along(
    gradient: tl.tensor,
    loaded: tl.tuple,
    moments: tl.tensor,
    size: tl.tensor,
    inside: tl.tensor,
    momentum: tl.tensor,
    N_MOMENTS: tl.constexpr,
) -> tl.tensor:
    step = gradient
    if N_MOMENTS > 0:
        step += momentum * loaded[0]
        tl.store(moments, step, inside)
    if N_MOMENTS > 1:
        squares = ADAM_MEMORY * loaded[1] + gradient * gradient
        tl.store(moments + size, squares, inside)
        step /= tl.sqrt(squares) + ADAM_EPSILON
    return step


@triton.jit
def locate(part: tl.tuple, row_weights: tl.tensor, row: tl.tensor, n_rows: tl.tensor, widths: tl.tuple) -> tl.tuple:
    """Where some rows of a pair of factors start, and their weights."""
    states, errors, common_weight, rows_per_state = part
    inside = (row >= 0) & (row < n_rows)
    weight = tl.where(inside, common_weight, 0)
    if row_weights is not None:
        weight *= tl.load(row_weights + row, inside, other=0)
    return states + (row // rows_per_state).to(tl.int64) * widths[0], errors + row.to(tl.int64) * widths[1], weight


@triton.jit(do_not_specialize=["n_first", "n_second", "n_inputs", "n_units"], do_not_specialize_on_alignment=["rate"])
def step_weights(
    first: tl.tuple,
    first_weights: tl.tensor,
    n_first: tl.tensor,
    second: tl.tuple,
    second_weights: tl.tensor,
    n_second: tl.tensor,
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
    n_across = tl.cdiv(n_units + UNDIRECTED, UNITS)
    tile, block = tl.program_id(0) % n_across, tl.program_id(0) // n_across
    source, unit = (block * SOURCES + tl.arange(0, SOURCES))[:, None], (tile * UNITS + tl.arange(0, UNITS))[None, :]
    cell, inside = source.to(tl.int64) * width + unit, (source < input_width) & (unit < width)
    size = tl.cast(input_width, tl.int64) * width
    await_inputs(OVERLAP)
    input_centre = tl.load(input_centres + source, source < n_inputs, other=0)
    output_centre = tl.load(output_centres + unit, unit < n_units, other=0)
    weights, step_size = tl.load(master + cell, inside, other=0), tl.load(rate)
    loaded = load_moments(moments + cell, size, inside, N_MOMENTS)

    if first is None:
        gradient = tl.load(stored + cell, inside, other=0)
    else:
        product, error_terms = tl.zeros((SOURCES, UNITS), tl.float32), tl.zeros((DEPTH, UNITS), tl.float32)
        sources = (block * SOURCES + tl.arange(0, SOURCES))[None, :]
        for start in range(0, n_first + n_second, DEPTH):
            row = (start + tl.arange(0, DEPTH))[:, None]
            states, errors, weight = locate(first, first_weights, row, n_first, (input_width, width))
            if second is not None:
                others = locate(second, second_weights, row - n_first, n_second, (input_width, width))
                states, errors = tl.where(row < n_first, states, others[0]), tl.where(row < n_first, errors, others[1])
                weight += others[2]
            state = tl.load(states + sources, (row < n_first + n_second) & (sources < input_width), other=0)
            error = tl.load(errors + unit, (row < n_first + n_second) & (unit < width), other=0) - output_centre
            if UNDIRECTED:  # the input bias is the weight to one more output, which is always on
                error = tl.where(unit == n_units, 1, error)
            error = tl.clamp(error * (weight * BOOST), -6e4, 6e4).to(state.dtype)
            product = tl.dot(tl.trans(state), error, product)
            error_terms += error
        error_total = tl.sum(error_terms, 0, keep_dims=True) * (1 / BOOST)
        gradient = product * (1 / BOOST) - input_centre * error_total
        tl.store(bias_slopes + unit, error_total, (unit < width) & (block == 0))
        if UNDIRECTED and tile == n_across - 1:
            tl.store(bias_slopes + width + source + 0 * unit, gradient, (source < input_width) & (unit == n_units))

    if first is not None and stored is not None:
        tl.store(stored + cell, gradient, inside)
    else:
        exists = (source < n_inputs) & (unit < n_units)
        if mask is not None:
            exists &= tl.load(mask + cell, inside, other=0) != 0
        gradient = tl.where(exists, gradient - weight_decay * weights, 0)
        change = step_size * step_along(gradient, loaded, moments + cell, size, inside, momentum, N_MOMENTS)
        weights = tl.clamp(weights + change, -LARGEST_WEIGHT, LARGEST_WEIGHT)
        tl.store(master + cell, weights, inside)
        tl.store(rounded + cell, weights.to(tl.float16), inside)
        tl.store(remainder + cell, (weights - weights.to(tl.float16)).to(tl.float16), inside)
        shift = tl.sum(change * input_centre, 0, keep_dims=True)
        tl.store(shifts + block * (width + input_width) + unit, shift, unit < width)
        if UNDIRECTED:
            input_shift = tl.sum(change * output_centre, 1, keep_dims=True)
            tl.store(shifts + tile * (width + input_width) + width + source, input_shift, source < input_width)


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
    place = tl.program_id(0) * BIASES + tl.arange(0, BIASES)
    is_output, is_input = place < n_units, (place >= width) & (place < width + n_inputs)
    inside, n_parts = is_output | is_input, tl.where(is_output, n_down, n_across)
    bias = tl.where(is_output, output_bias + place, input_bias + place - width)
    await_inputs(OVERLAP)
    old, gradient, step_size = tl.load(bias, inside), tl.load(bias_slopes + place, inside, other=0), tl.load(rate)
    loaded = load_moments(moments + place, width + input_width, inside, N_MOMENTS)
    moved = tl.zeros((PARTS, BIASES), tl.float32)
    for start in range(0, tl.maximum(n_down, n_across), PARTS):
        part = (start + tl.arange(0, PARTS))[:, None]
        moved += tl.load(shifts + part * (width + input_width) + place, inside & (part < n_parts), other=0)
    step = step_along(gradient, loaded, moments + place, width + input_width, inside, momentum, N_MOMENTS)
    tl.store(bias, old + step_size * step - tl.sum(moved, 0), inside)
