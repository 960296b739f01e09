"""What compiled kernels are written with, on Numba: vectors, threads, scratch memory and a cache on disk."""

from beliefnet.jit.arena import carve
from beliefnet.jit.threads import Board, called, inlined, job, lead, parallel, pasted, serial
from beliefnet.jit.vectors import LANES, Vector

__all__ = ["LANES", "Board", "Vector", "called", "carve", "inlined", "job", "lead", "parallel", "pasted", "serial"]
