"""Kernels for normal numbers, and for rectified units, whose states are normal numbers cut off at zero.

Here mass(x) is the integral of exp(x u - u^2 / 2) over u > 0. See `Primitives.rectified` for the `sides` of a unit.
"""

import math
from typing import Any

import numpy as np

from beliefnet.arrays import Floats
from beliefnet.backends.cpu.bernoulli import patch, row_seed, uniform
from beliefnet.backends.cpu.noise import Position
from beliefnet.backends.primitives import DEEPEST_CUT
from beliefnet.jit import LANES, Vector, inlined, parallel
from beliefnet.jit.functions import cos_of_turn, falling_exp, log, odds_against, odds_for, smaller_odds
from beliefnet.jit.vectors import absolute, convert, load, load_clipped, sqrt, store, store_clipped

ROOT_TAU, HALF_LOG_TAU = math.sqrt(math.tau), math.log(math.tau) / 2


@inlined
def mills_ratio(t: Any) -> Any:
    """mass(-t) for t >= 0, by a polynomial that was fitted to a relative 1e-7."""
    y = 1 / (1 + 0.3 * t)
    high = -0.0443540851 + y * (0.259696206 + y * (-0.37988511 + y * (0.189021779 - y * 0.0326169685)))
    return y * (0.300000032 + y * (0.299992579 + y * (0.273275907 + y * (0.215079968 + y * (0.173103913 + y * high)))))


@inlined
def tail_quantile(log_share: Vector) -> Vector:
    """The point beyond which a normal has this share, from exp(-496) to a half; likewise, to within 4e-6."""
    radius = sqrt(-2 * log_share)
    v = 1 / sqrt(radius)
    high = 8.82422431 + v * (-7.11280885 + v * (3.49547987 - v * 0.765909462))
    return radius - (-0.00865644237 + v * (0.28954293 + v * (4.13031385 + v * (-7.58208017 + v * high))))


@inlined
def pick(first: Any, second: Any, is_first: Any) -> Any:
    share = convert(is_first, np.float32)
    return first * share + second * (1 - share)


@inlined
def scaled_mass(x: Vector) -> tuple[Vector, Vector]:
    """mass(x) and 1, both over exp(max(x, 0)^2 / 2)."""
    ratio, scale = mills_ratio(absolute(x)), falling_exp(max(x, 0) * x * -0.5)
    return pick(ratio, ROOT_TAU - ratio * scale, x < 0), scale


@inlined
def side_of(field: Vector, sides: Floats, side: int, start: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The scale of one side, its x, the logarithm of its weight, and the mean of the states on it."""
    scale = load_clipped(sides, (side, start), LANES)
    x = field * scale + load_clipped(sides, (0, start), LANES)
    mass, one = scaled_mass(x)
    return scale, x, log(mass * absolute(scale)) + max(x, 0) * x * 0.5, max(x + one / mass, 0) * scale


@parallel
def rectified(task: int, thread: int, field: Floats, sides: Floats, wants_means: bool, results: Floats) -> None:
    _, rows, starts = patch(task, *field.shape)
    for row in rows:
        for start in starts:
            f = load_clipped(field, (row, start), LANES)
            _, _, log_weight, mean = side_of(f, sides, 1, start)
            if len(sides) == 2:
                store_clipped(results, (row, start), mean if wants_means else log_weight)
                continue
            _, _, other_weight, other_mean = side_of(f, sides, 2, start)
            odds = smaller_odds(other_weight - log_weight)
            if wants_means:
                share = odds_for(other_weight - log_weight, odds) / (1 + odds)
                store_clipped(results, (row, start), mean + (other_mean - mean) * share)
            else:
                store_clipped(results, (row, start), max(log_weight, other_weight) + log(1 + odds))


@inlined
def log_share_below(x: Any, chance: Vector) -> Vector:
    """Of a whole normal: this share of what it has below x."""
    held: Any = max(x, -DEEPEST_CUT)
    return log(scaled_mass(held)[0] * chance) - min(held, 0) * held * 0.5 - HALF_LOG_TAU


@inlined
def smaller_tail(log_below: Vector) -> Any:
    """The logarithm of the smaller of the shares below and above, with its sign turned if that is the one below."""
    below = falling_exp(log_below)
    return pick(0 - log_below, log(max(1 - below, 2.0**-25)), below < 0.5)


@inlined
def cut_normal(x: Any, tail: Any) -> Any:
    """The point u > 0 beyond which exp(x u - u^2 / 2) has the share of its mass that gave this `smaller_tail`."""
    distance = tail_quantile(0 - absolute(tail))
    point = max(x, -DEEPEST_CUT) + pick(0 - distance, distance, tail < 0)
    return max(point, 0) * (DEEPEST_CUT / max(0 - x, DEEPEST_CUT))


@parallel
def draw_rectified(
    task: int, thread: int, field: Floats, sides: Floats, noise: Position, states: Floats, scratch: Floats
) -> None:
    """A unit of two sides picks one with the next counter.

    A draw is a long chain of steps that wait for each other. In short loops the processor overlaps several vectors.
    """
    _, rows, starts = patch(task, *field.shape)
    held = scratch[thread]
    for row in rows:
        seed, side_seed = row_seed(noise, row, len(field)), row_seed(noise, row, len(field), 1)
        for side in range(1, len(sides) if len(sides) > 2 else 1):
            for start in starts:
                store(held, (side, start), side_of(load_clipped(field, (row, start), LANES), sides, side, start)[2])
        for start in starts:
            scale = load_clipped(sides, (1, start), LANES)
            if len(sides) > 2:
                odds = odds_against(load(held, (1, start), LANES) - load(held, (2, start), LANES))
                scale = pick(scale, load_clipped(sides, (2, start), LANES), uniform(side_seed, start) * (1 + odds) < 1)
            x = load_clipped(field, (row, start), LANES) * scale + load_clipped(sides, (0, start), LANES)
            store(held, (0, start), scale)
            store(held, (1, start), x)
        for start in starts:
            store(held, (2, start), log_share_below(load(held, (1, start), LANES), uniform(seed, start)))
        for start in starts:
            store(held, (2, start), smaller_tail(load(held, (2, start), LANES)))
        for start in starts:
            point = cut_normal(load(held, (1, start), LANES), load(held, (2, start), LANES))
            store_clipped(states, (row, start), load(held, (0, start), LANES) * point)


@parallel
def fill_normal(task: int, thread: int, noise: Position, values: Floats) -> None:
    """The angles take the next counter."""
    _, rows, starts = patch(task, *values.shape)
    for row in rows:
        radii, angles = row_seed(noise, row, len(values)), row_seed(noise, row, len(values), 1)
        for start in starts:
            value = sqrt(-2 * log(uniform(radii, start))) * cos_of_turn(uniform(angles, start))
            store_clipped(values, (row, start), value)
