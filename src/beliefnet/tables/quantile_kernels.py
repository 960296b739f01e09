"""The compiled passes of `Quantiles`: values to intervals of scores, points within those, and scores to values."""

import math

import numpy as np

from beliefnet.arrays import Doubles, Floats, Indices, Numbers
from beliefnet.jit import inlined, parallel
from beliefnet.tables.kernels import rows_of
from beliefnet.tables.knots import KNEE

NARROW = 0.1  # in scores. One point stands for such an interval, and the normal density counts as flat over it
FARTHEST = 30.0  # in scores; past it, the normal density underflows
SMALLEST_WIDTH = 1e-7  # in scores; a difference of two scores cannot tell a smaller one
SQRT_2, SQRT_TAU, HALF_LOG_TAU = math.sqrt(2), math.sqrt(math.tau), math.log(math.tau) / 2


@inlined
def _place(knots: Doubles, first: int, last: int, x: float, from_above: bool) -> int:
    """The last knot below x, or if `from_above` at x too. One before the first if there is none."""
    place, size = first - 1, last - first + 2
    while size > 1:
        half = size // 2
        knot = knots[np.uint64(place + half)]  # unsigned: no check for negative indices
        place += half * (knot <= x if from_above else knot < x)
        size -= half
    return place


@inlined
def _score(
    values: Doubles, scores: Doubles, first: int, last: int, tails: Doubles, x: float, place: int
) -> tuple[float, float]:
    """The score of x, whose `_place` that is, and the slope there."""
    if first <= place < last:
        slope = (scores[place + 1] - scores[place]) / (values[place + 1] - values[place])
        return scores[place] + (x - values[place]) * slope, slope
    end, run = (first, tails[0]) if place < first else (last, tails[1])
    beyond = min(max((x - values[end]) / (run * KNEE), -1e150), 1e150)
    return scores[end] + KNEE * math.asinh(beyond), 1 / run / math.sqrt(1 + beyond * beyond)


@parallel
def to_intervals(
    task: int,
    thread: int,
    cells: Numbers,
    starts: Indices,
    values: Doubles,
    scores: Doubles,
    tails: Doubles,
    steps: Doubles,
    ends: Floats,
    widths: Doubles,
) -> None:
    """Each cell's lowest and highest score. Unless it is empty, `widths` gets their distance, or else the slope."""
    for column in range(cells.shape[1]):
        first, last, step, tail = starts[column], starts[column + 1] - 1, steps[column], tails[column]
        before = low = high = width = math.nan
        for row in rows_of(task, cells):
            x = np.float64(cells[row, column])
            if x != x:
                before = low = high = width = math.nan
            elif x != before:
                place = _place(values, first, last, x - step / 2, False)
                low, slope = _score(values, scores, first, last, tail, x - step / 2, place)
                while place < last and values[place + 1] <= x + step / 2:  # seldom far, and past any spike
                    place += 1
                high, _ = _score(values, scores, first, last, tail, x + step / 2, place)
                before, width = x, high - low if high - low > SMALLEST_WIDTH else slope * (step if step else 1.0)
            ends[0, row, column], ends[1, row, column] = low, high
            if len(widths):
                widths[row, column] = width


@inlined
def _normal_quantile(share: float) -> float:
    """Acklam's rational functions, good to a relative 1e-9."""
    q = share - 0.5
    if abs(q) < 0.47575:
        r = q * q
        above = ((-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687) * r + 138.357751867269
        below = ((-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866) * r + 66.80131188771972
        return q * ((above * r - 30.66479806614716) * r + 2.506628277459239) / ((below * r - 13.28068155288572) * r + 1)
    r = math.sqrt(-2 * math.log(max(min(share, 1 - share), 1e-300)))
    above = ((-7.784894002430293e-3 * r - 0.3223964580411365) * r - 2.400758277161838) * r - 2.549732539343734
    below = ((7.784695709041462e-3 * r + 0.3224671290700398) * r + 2.445134137142996) * r + 3.754408661907416
    return math.copysign(((above * r + 4.374664141464968) * r + 2.938163982698783) / (below * r + 1), q)


@parallel
def to_points(task: int, thread: int, ends: Floats, shares: Doubles, points: Floats, log_ratios: Floats) -> None:
    """The points below which these shares of each interval's normal mass lie, or without any its mean.

    A row's points are consecutive. Unless it is empty, `log_ratios` gets the log of a
    uniform density over the interval divided by that normal one.
    """
    n_points = len(points) // ends.shape[1]
    for column in range(points.shape[1]):
        last_low = last_high = sign = below = mass = log_mean = mean = math.nan
        for place in rows_of(task, points):
            low, high = np.float64(ends[0, place // n_points, column]), np.float64(ends[1, place // n_points, column])
            share, log_ratio = shares[place, column] if len(shares) else 0.5, 0.0
            point = low + share * (high - low)
            if high - low > NARROW and low < FARTHEST and high > -FARTHEST:
                if low != last_low or high != last_high:
                    last_low, last_high = low, high
                    sign = -1.0 if low + high > 0 else 1.0  # the lower tail has the digits, so the upper is mirrored
                    below = math.erfc(-min(sign * low, sign * high) / SQRT_2) / 2
                    mass = math.erfc(-max(sign * low, sign * high) / SQRT_2) / 2 - below
                    log_mean = math.log(mass / (high - low)) if len(log_ratios) else 0.0
                    mean = (
                        0.0
                        if len(shares)
                        else (math.exp(-low * low / 2) - math.exp(-high * high / 2)) / mass / SQRT_TAU
                    )
                point = sign * _normal_quantile(below + mass * (0.5 + sign * (share - 0.5))) if len(shares) else mean
                point = min(max(point, low), high)
                log_ratio = log_mean + point * point / 2 + HALF_LOG_TAU
            points[place, column] = point
            if len(log_ratios):
                log_ratios[place, column] = log_ratio


@parallel
def to_values(
    task: int,
    thread: int,
    points: Numbers,
    starts: Indices,
    values: Doubles,
    scores: Doubles,
    tails: Doubles,
    cells: Doubles,
) -> None:
    for column in range(points.shape[1]):
        first, last = starts[column], starts[column + 1] - 1
        for row in rows_of(task, points):
            z = points[row, column]
            place = _place(scores, first, last, z, True)
            if first <= place < last:
                run = (values[place + 1] - values[place]) / (scores[place + 1] - scores[place])
                cells[row, column] = values[place] + (z - scores[place]) * run
            else:
                end, run = (first, tails[column, 0]) if place < first else (last, tails[column, 1])
                cells[row, column] = values[end] + run * KNEE * math.sinh(min(max((z - scores[end]) / KNEE, -50), 50))
