"""The random sequence of `backends.randomness`, and the kernels that need nothing else."""

import triton
import triton.language as tl

from beliefnet.backends.cuda.overlap import await_inputs


@triton.jit
def mix(word):
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB
    return word ^ (word >> 31)


@triton.jit
def load_keys(keys, rows_per_key, row):
    """keys[0] is added to the counter: that is how a replay draws new numbers. The keys proper follow it."""
    return tl.load(keys), tl.load(keys + 1 + row // rows_per_key), row % rows_per_key


@triton.jit
def row_seeds(loaded, counter):
    first_counter, key, place = loaded
    stream = mix(key.to(tl.uint64) + mix((first_counter + counter).to(tl.uint64)))
    return mix(stream + place.to(tl.uint64) * 0x9E3779B97F4A7C15)


@triton.jit
def uniform_at(seed, unit):
    word = unit.to(tl.uint32) * 0x9E3779B9 + seed.to(tl.uint32)
    word = (word ^ (word >> 16)) * 0x21F0AAAD
    word = (word ^ (word >> 15) ^ (seed >> 32).to(tl.uint32)) * 0x735A2D97
    word = (word ^ (word >> 15)) * 0x846CA68B
    return ((word >> 9) | 0x3F800000).to(tl.float32, bitcast=True) - 0.999999940395355225  # from [1, 2) to (0, 1)


@triton.jit(do_not_specialize=["counter", "rows_per_key", "n_rows"])
def fill_uniform(
    keys,
    counter,
    rows_per_key,
    thresholds,
    out,
    n_rows,
    width,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    OVERLAP: tl.constexpr,
):
    """Uniform numbers or, given `thresholds`, whether they fall below those."""
    await_inputs(OVERLAP)
    n_across = tl.cdiv(width, UNITS)
    row = (tl.program_id(0) // n_across * ROWS + tl.arange(0, ROWS))[:, None]
    unit = (tl.program_id(0) % n_across * UNITS + tl.arange(0, UNITS))[None, :]
    cell, inside = row.to(tl.int64) * width + unit, (row < n_rows) & (unit < width)
    values = uniform_at(row_seeds(load_keys(keys, rows_per_key, tl.minimum(row, n_rows - 1)), counter), unit)
    if thresholds is not None:
        values = (values < tl.load(thresholds + cell, inside)).to(tl.float32)
    tl.store(out + cell, values, inside)
