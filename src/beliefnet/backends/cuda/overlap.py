"""Programmatic dependent launch: a kernel is set up while the one before it still runs."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

FIRST_CAPABILITY = 9, 0


@triton.jit
def await_inputs(OVERLAP: tl.constexpr) -> None:
    """Every kernel calls this before it touches memory."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()
