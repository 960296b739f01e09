"""Kernels for one optimiser step: a tile of the gradient is multiplied out and applied while it is in registers.

A small step is all latency, so whatever it will need is loaded first, at once.
"""

import triton
import triton.language as tl

from beliefnet.backends import primitives
from beliefnet.backends.cuda import padding
from beliefnet.backends.cuda.factors import BOOST, weigh
from beliefnet.backends.cuda.overlap import await_inputs
from beliefnet.backends.cuda.precision import to_tf32

ADAM_MEMORY, ADAM_EPSILON = tl.constexpr(primitives.ADAM_MEMORY), tl.constexpr(primitives.ADAM_EPSILON)
LARGEST_WEIGHT, L1_KNEE = tl.constexpr(padding.LARGEST_WEIGHT), tl.constexpr(primitives.L1_KNEE)
BIASES, PARTS = tl.constexpr(32), tl.constexpr(32)


@triton.jit
def load_moments(moments, size, inside, N_MOMENTS: tl.constexpr):
    """No moments is plain SGD, one is momentum, and two are Adam. The second lies `size` after the first."""
    velocity, squares = 0.0, 0.0
    if N_MOMENTS > 0:
        velocity = tl.load(moments, inside, other=0)
    if N_MOMENTS > 1:
        squares = tl.load(moments + size, inside, other=0)
    return velocity, squares


@triton.jit
def step_along(gradient, loaded, moments, size, inside, momentum, N_MOMENTS: tl.constexpr):
    step = gradient
    if N_MOMENTS > 0:
        step += momentum * loaded[0]
        tl.store(moments, step, inside)
    if N_MOMENTS > 1:
        squares = ADAM_MEMORY * loaded[1] + gradient * gradient
        tl.store(moments + size, squares, inside)
        step /= tl.sqrt(squares) + ADAM_EPSILON
    return step


@triton.jit(
    do_not_specialize=["n_first", "n_second", "n_inputs", "n_units"],
    do_not_specialize_on_alignment=["rate", "output_centres"],
)
def step_weights(
    first,
    first_weights,
    n_first,
    second,
    second_weights,
    n_second,
    prepared,
    prepared_width,
    stored,
    bias_slopes,
    output_shifts,
    input_shifts,
    input_centres,
    output_centres,
    master,
    rounded,
    remainder,
    mask,
    moments,
    rate,
    momentum,
    weight_decay,
    l1_penalty,
    l1_by_unit,
    n_inputs,
    n_units,
    input_width,
    width,
    UNDIRECTED: tl.constexpr,
    N_MOMENTS: tl.constexpr,
    SOURCES: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """Given `stored`, one call with factors writes the gradient there, and one without takes the step.

    `prepared` may hold the errors of both parts, from `factors.prepare`.
    `bias_slopes` holds the outputs and then the inputs. A shift is how far this tile's step moved a field at the
    centres: the outputs have a row of those for each block of inputs, and the inputs likewise.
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
        product, error_total = tl.zeros((SOURCES, UNITS), tl.float32), tl.zeros((SOURCES, UNITS), tl.float32)
        sources, n_rows = (block * SOURCES + tl.arange(0, SOURCES))[None, :], n_first + n_second
        ones = tl.full((SOURCES, DEPTH), 1, first[0].dtype.element_ty)  # tensor cores also add up columns fastest
        for start in range(0, n_rows, DEPTH):
            row = (start + tl.arange(0, DEPTH))[:, None]
            states = first[0] + row.to(tl.int64) * input_width
            if second is not None:
                states = tl.where(row < n_first, states, second[0] + (row - n_first).to(tl.int64) * input_width)
            state = tl.load(states + sources, (row < n_rows) & (sources < input_width), other=0)
            if prepared is not None:
                places = row.to(tl.int64) * prepared_width + unit
                error = tl.load(prepared + places, (row < n_rows) & (unit < prepared_width), other=0)
            else:
                error = weigh(first, first_weights, row, n_first, unit, output_centre, n_units, width)
                if second is not None:
                    error += weigh(second, second_weights, row - n_first, n_second, unit, output_centre, n_units, width)
                error = tl.clamp(error, -6e4, 6e4).to(state.dtype)
            state, error = to_tf32(state), to_tf32(error)
            product, error_total = tl.dot(tl.trans(state), error, product), tl.dot(ones, error, error_total)
        gradient = (product - input_centre * error_total) * (1 / BOOST)
        if block == 0:
            tl.store(bias_slopes + unit + 0 * source, error_total * (1 / BOOST), (unit < width) & (source == 0))
        if UNDIRECTED and tile == n_across - 1:
            tl.store(bias_slopes + width + source + 0 * unit, gradient, (source < input_width) & (unit == n_units))

    if first is not None and stored is not None:
        tl.store(stored + cell, gradient, inside)
    else:
        exists = (source < n_inputs) & (unit < n_units)
        if mask is not None:
            exists &= tl.load(mask + cell, inside, other=0) != 0
        l1 = l1_penalty
        if l1_by_unit is not None:
            l1 = l1_penalty + tl.load(l1_by_unit + unit, unit < n_units, other=0)
        penalty = weight_decay * weights + l1 * tl.clamp(weights * (1 / L1_KNEE), -1.0, 1.0)
        gradient = tl.where(exists, gradient - penalty, 0)
        change = step_size * step_along(gradient, loaded, moments + cell, size, inside, momentum, N_MOMENTS)
        weights = tl.clamp(weights + change, -LARGEST_WEIGHT, LARGEST_WEIGHT)
        tl.store(master + cell, weights, inside)
        tl.store(rounded + cell, weights.to(tl.float16), inside)
        tl.store(remainder + cell, (weights - weights.to(tl.float16)).to(tl.float16), inside)
        shift = tl.sum(change * input_centre, 0, keep_dims=True)
        tl.store(output_shifts + block.to(tl.int64) * width + unit, shift, unit < width)
        if UNDIRECTED:
            input_shift = tl.sum(change * output_centre, 1, keep_dims=True)
            tl.store(input_shifts + tile.to(tl.int64) * input_width + source, input_shift, source < input_width)


@triton.jit(
    do_not_specialize=["n_inputs", "n_units", "n_down", "n_across"],
    do_not_specialize_on_alignment=["rate", "input_bias", "output_bias"],
)
def step_biases(
    bias_slopes,
    output_shifts,
    input_shifts,
    input_bias,
    output_bias,
    moments,
    rate,
    momentum,
    n_inputs,
    n_units,
    n_down,
    n_across,
    input_width,
    width,
    N_MOMENTS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """The first programs take the outputs, and any others the inputs."""
    first, bias, shifts = tl.program_id(0) * BIASES, output_bias, output_shifts
    size, stride, n_parts, start = n_units, width, n_down, 0
    if first >= n_units:
        first, bias, shifts = first - tl.cdiv(n_units, BIASES) * BIASES, input_bias, input_shifts
        size, stride, n_parts, start = n_inputs, input_width, n_across, width
    unit = first + tl.arange(0, BIASES)
    place, inside = start + unit, unit < size
    await_inputs(OVERLAP)
    old, gradient = tl.load(bias + unit, inside), tl.load(bias_slopes + place, inside, other=0)
    step_size, loaded = tl.load(rate), load_moments(moments + place, width + input_width, inside, N_MOMENTS)
    moved = tl.zeros((PARTS, BIASES), tl.float32)
    for first_part in range(0, n_parts, PARTS):
        part = (first_part + tl.arange(0, PARTS))[:, None]
        moved += tl.load(shifts + part.to(tl.int64) * stride + unit, inside & (part < n_parts), other=0)
    step = step_along(gradient, loaded, moments + place, width + input_width, inside, momentum, N_MOMENTS)
    tl.store(bias + unit, old + step_size * step - tl.sum(moved, 0), inside)
