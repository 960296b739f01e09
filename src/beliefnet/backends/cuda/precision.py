"""Tensor cores read only the upper 11 bits of a float32's significand, and drop the rest without rounding."""

import triton
import triton.language as tl


@triton.jit
def to_tf32(values):
    """The nearest numbers that they read whole. Float16 stays as it is."""
    if values.dtype == tl.float32:
        values = ((values.to(tl.uint32, bitcast=True) + 0x1000) & 0xFFFFE000).to(tl.float32, bitcast=True)
    return values


@triton.jit
def add_product(states, weights, total):
    """total + states @ weights, for float16 weights. States of float32 go in two parts, which keep 22 bits."""
    if states.dtype == tl.float32:
        upper, weights = to_tf32(states), weights.to(tl.float32)
        total = tl.dot(states - upper, weights, total)
        states = upper
    return tl.dot(states, weights, total)
