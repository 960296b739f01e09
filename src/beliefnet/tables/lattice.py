"""The evenly spaced values that a column can take: whole numbers, cents, multiples of five, days."""

import math
from typing import NamedTuple

import numpy as np

from beliefnet.arrays import Doubles, Indices, Mask

MOST_DECIMALS = 12
USUAL_SHARE = 0.98  # of the distinct values must fit. Another may be a mean that was filled in
CHANCE = 1e-3  # a common factor that is likelier than this may be luck
SLACK = 0.01  # in steps: how far rounding may have moved a rescaled value


class Lattice(NamedTuple):
    """The values origin + k * step, rounded to multiples of 1 / scale. A step or scale of 0 stands for none."""

    origin: float = 0.0
    step: float = 0.0
    scale: float = 0.0

    def nearest(self, values: Doubles, keeps_bits: Mask | bool = False) -> Doubles:
        """Where it `keeps_bits`, a value that only rounding has moved off the lattice stays as it is."""
        exact = self.origin + np.rint((values - self.origin) / self.step) * self.step if self.step else values
        return np.where(keeps_bits & (abs(exact - values) < SLACK * self.step) & (not self.scale), values, exact)


def find_lattice(distinct: Doubles, counts: Indices) -> Lattice:
    """From a column's sorted values. Whole numbers that were rescaled, as by a `StandardScaler`, keep their steps."""
    lattice, gaps = _in_decimals(distinct), np.diff(distinct)
    if not 2 < len(distinct) <= counts.sum() / 2 or gaps.min() < 2 * lattice.step:
        return lattice
    step = float(gaps.sum() / np.rint(gaps / gaps.min()).sum())
    rescaled = Lattice(float(distinct[counts.argmax()]), step, lattice.scale)
    is_resolved = step > 2**-30 * abs(distinct).max()
    return rescaled if is_resolved and abs(rescaled.nearest(distinct) - distinct).max() < SLACK * step else lattice


def _in_decimals(distinct: Doubles) -> Lattice:
    largest = abs(distinct).max()
    is_single = largest < 2**127 and np.array_equal(distinct.astype(np.float32), distinct)
    error = largest * 2.0 ** (-23 if is_single else -50)
    for decimals in range(MOST_DECIMALS + 1):
        scale = 10.0**decimals
        if largest * scale > 2**52 or (decimals and error * scale > 1 / 16):
            break
        whole = np.rint(scaled := distinct * scale)
        fits = abs(scaled - whole) <= (abs(scaled) * error / largest if decimals else 0)
        if np.count_nonzero(fits) >= USUAL_SHARE * len(distinct):
            whole = whole[fits].astype(np.int64)
            factor = int(np.gcd.reduce(whole - whole[0])) or 1
            factor = factor if (len(whole) - 2) * math.log(factor) > -math.log(CHANCE) else 1
            return Lattice(whole[0] % factor / scale, factor / scale, scale)
    return Lattice()
