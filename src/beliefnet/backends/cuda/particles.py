"""Small kernels over one number for each particle. As array code they would be a dozen launches."""

import triton
import triton.language as tl

from beliefnet.backends.cuda.overlap import await_inputs

ROWS, PARTS, MOST_PARTICLES = tl.constexpr(128), tl.constexpr(16), tl.constexpr(256)


@triton.jit(do_not_specialize=["n_parts", "n_rows"])
def add_parts(parts, totals, n_parts, n_rows, OVERLAP: tl.constexpr):
    row, total = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.zeros((PARTS, ROWS), tl.float64)
    await_inputs(OVERLAP)
    for start in range(0, n_parts, PARTS):
        part = (start + tl.arange(0, PARTS))[:, None]
        total += tl.load(parts + part.to(tl.int64) * n_rows + row, (part < n_parts) & (row < n_rows), other=0)
    tl.store(totals + row, tl.sum(total, 0), row < n_rows)


@triton.jit(do_not_specialize=["n_gains", "n_rows", "n_particles"])
def normalize(terms, n_gains, out, n_rows, n_particles, OVERLAP: tl.constexpr):
    """One row's weights. The first terms are added, and the others subtracted."""
    particle, total = tl.arange(0, MOST_PARTICLES), tl.zeros((MOST_PARTICLES,), tl.float64)
    place, inside = tl.program_id(0).to(tl.int64) * n_particles + particle, particle < n_particles
    await_inputs(OVERLAP)
    for number in tl.static_range(len(terms)):
        term = tl.load(terms[number] + place, inside, other=0).to(tl.float64)
        total += tl.where(number < n_gains, term, -term)
    total = tl.where(inside, total, -1e300)
    weights = tl.exp(tl.maximum(total - tl.max(total, 0), -200).to(tl.float32))
    tl.store(out + place, weights / (tl.sum(weights, 0) * n_rows), inside)
