"""The errors of a gradient as tensor cores take them: weighted, centred, and in the type of its states."""

import triton
import triton.language as tl

from beliefnet.backends.cuda.overlap import await_inputs

BOOST = tl.constexpr(64.0)  # lifts weighted errors clear of float16's smallest numbers
ROWS, UNITS = tl.constexpr(8), tl.constexpr(128)


@triton.jit
def weigh(part, row_weights, row, n_rows, unit, centre, n_units, width):
    """A tile of one part's errors, with zeros in the rows that it lacks.

    Past its last unit comes one that is always on. Its weights are the input biases.
    """
    _, errors, common_weight = part
    inside = (row >= 0) & (row < n_rows)
    weight = tl.where(inside, common_weight * BOOST, 0)
    if row_weights is not None:
        weight *= tl.load(row_weights + row, inside, other=0)
    error = tl.load(errors + row.to(tl.int64) * width + unit, inside & (unit < width), other=0)
    return tl.where(unit == n_units, 1, error - centre) * weight


@triton.jit(do_not_specialize=["n_rows", "n_particles", "n_units"], do_not_specialize_on_alignment=["centres"])
def prepare(part, row_weights, n_rows, n_particles, centres, out, n_units, width, out_width, OVERLAP: tl.constexpr):
    """For many rows it pays to weigh them once, and not in each tile of the gradient. Adds up each row's particles."""
    n_across = tl.cdiv(out_width, UNITS)
    row = (tl.program_id(0) // n_across * ROWS + tl.arange(0, ROWS))[:, None]
    unit = (tl.program_id(0) % n_across * UNITS + tl.arange(0, UNITS))[None, :]
    await_inputs(OVERLAP)
    centre, total = tl.load(centres + unit, unit < n_units, other=0), tl.zeros((ROWS, UNITS), tl.float32)
    for particle in tl.range(n_particles, loop_unroll_factor=4):
        source = row * n_particles + particle
        total += weigh(part, row_weights, source, n_rows * n_particles, unit, centre, n_units, width)
    tl.store(out + row.to(tl.int64) * out_width + unit, tl.clamp(total, -6e4, 6e4), (row < n_rows) & (unit < out_width))
