"""Small functions that kernels inline: mostly exponentials and logarithms, for vectors of float32."""

import math
from typing import Any

import numpy as np

from beliefnet.jit.threads import inlined
from beliefnet.jit.vectors import Vector, absolute, convert, reinterpret

LOG2_E = math.log2(math.e)
ROUNDER = 1.5 * 2**23  # adding this to a float32 leaves the nearest integer in its low bits
TO_NEXT_OCTAVE = 0x3F800000 - 0x3F3504F3  # from the bits of sqrt(1/2) to those of 1


@inlined
def exp2(power: Any) -> Vector:
    """2 ** power for powers up to 120 in size, to a relative 2e-7."""
    shifted = power + ROUNDER
    r = power - (shifted - ROUNDER)
    near_one = 1 + r * (0.693146978 + r * (0.240222421 + r * (0.0555073375 + r * (0.00967151305 + r * 0.00132647273))))
    return reinterpret(reinterpret(near_one, np.int32) + (reinterpret(shifted, np.int32) << 23), np.float32)


@inlined
def falling_exp(value: Vector) -> Vector:
    """exp(value), for values that are not positive."""
    return exp2(max(value * LOG2_E, -120))


@inlined
def log(value: Any) -> Vector:
    """The logarithm of positive numbers, by the series of artanh within an octave around 1."""
    bits = reinterpret(value, np.int32)
    octave = ((bits + TO_NEXT_OCTAVE) >> 23) - 127
    near_one = reinterpret(bits - (octave << 23), np.float32)
    s = (near_one - 1) / (near_one + 1)
    z = s * s
    return s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9))))) + convert(octave, np.float32) * math.log(2)


@inlined
def cos_of_turn(share: Vector) -> Vector:
    """cos(2 pi share) for shares in [0, 1], as a sine within a quarter turn of zero."""
    x = (absolute(share - 0.5) - 0.25) * math.tau
    z = x * x
    return x * (1 - z * (1 / 6 - z * (1 / 120 - z * (1 / 5040 - z * (1 / 362880 - z * (1 / 39916800))))))


@inlined
def odds_against(field: Vector) -> Vector:
    return exp2(max(min(field * -LOG2_E, 120), -120))


@inlined
def smaller_odds(field: Vector) -> Vector:
    return exp2(max(absolute(field) * -LOG2_E, -120))


@inlined
def odds_for(field: Vector, smaller: Vector) -> Vector:
    """The probability of a one, times 1 + `smaller_odds(field)`."""
    return max(convert(0 < field, np.float32), smaller)  # noqa: SIM300


@inlined
def shared_row(row: int, n_shared: int, n_rows: int) -> int:
    """Which of a shorter array's rows serves this one. A division for each row would be slower than a narrow layer."""
    return int((row + 0.5) * (n_shared / n_rows))
