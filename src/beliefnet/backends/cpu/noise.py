"""The random sequence of `backends.randomness`, for vectors."""

from typing import Any

import numpy as np

from beliefnet.arrays import Indices, Keys
from beliefnet.backends import randomness
from beliefnet.jit import Vector, inlined
from beliefnet.jit.vectors import convert, reinterpret

Position = tuple[Keys, Indices, int]  # in the sequence: keys, and a counter as the sum of an origin and a distance

mix, unit_bits, GOLDEN = inlined(randomness.mix), inlined(randomness.unit_bits), randomness.GOLDEN


@inlined
def seed_of(key: Any, counter: int, place: Any) -> Any:
    """Make the seed of the row at this place in its key's run."""
    return mix(mix(key + mix(np.uint64(counter))) + place * GOLDEN)


@inlined
def uniform_of(units: Vector, low: Any, high: Any) -> Vector:
    return convert(reinterpret(unit_bits(units, low, high), np.int32), np.float32) * 2.0**-23 + 2.0**-24
