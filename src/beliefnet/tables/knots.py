"""Fit a monotone map from a column's values to normal scores: straight between knots, and with endless tails."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, ndtr, ndtri

from beliefnet.arrays import Array, Doubles, Indices
from beliefnet.tables.lattice import Lattice
from beliefnet.tables.regimes import Regimes

KNEE = 2.0  # in scores past the last knot: where a tail turns from a straight line into a logarithm
SPACING = 1.6  # of the knots in scores, times the fifth root of the number of rows
GAIN_FOR_A_KNOT = 7.0  # nats; one more knot anywhere among uniform values seldom gains as much
SURELY_NORMAL, SURELY_NOT = 4.0, 8.0  # the squared residuals of a normal plot; for normal values they sum to about 2
RECURRING = 5  # a value in so many rows may be stored: it is no one person's
MOST_SPIKES, SPIKE_CHANCE, NEIGHBOURS = 256, 1e-5, 4
WILD = 10  # times the range of the other values
NEVER = 7.0  # the score of a change of sign that no row showed
TAIL_SCORES = np.array([4, 3, 2, 1, 0.5])  # past the last knot, where a tail that must bend gets more
ESCAPE = 1e-4  # of the rows outside spikes are shared out among all pieces, so that none is empty
SEPARATE, EDGE, GAP = 6.0, 3.5, 0.2  # in spreads: regimes that get maps of their own, their reach, and the room between


class Knots(NamedTuple):
    """Scores rise throughout. Two knots with the same value make it a spike, with all the scores between them."""

    values: Doubles
    scores: Doubles
    slopes: tuple[float, float]  # of the value against the score, where each tail begins

    def mirrored(self) -> "Knots":
        return Knots(-self.values[::-1], -self.scores[::-1], (self.slopes[1], self.slopes[0]))

    def after(self, values: Doubles | list[float], scores: Doubles | list[float]) -> "Knots":
        return Knots(np.concat([values, self.values]), np.concat([scores, self.scores]), self.slopes)

    def rescaled(self, centre: float, scale: float) -> "Knots":
        return Knots(self.values, (self.scores - centre) / scale, (self.slopes[0] * scale, self.slopes[1] * scale))

    def score(self, values: Doubles) -> Doubles:
        below, above = np.minimum(values - self.values[0], 0), np.maximum(values - self.values[-1], 0)
        beyond = np.arcsinh((below / self.slopes[0] + above / self.slopes[1]) / KNEE)
        return np.interp(values, self.values, self.scores) + KNEE * beyond


def fit_knots(distinct: Doubles, counts: Indices, lattice: Lattice, regimes: Regimes | None = None) -> Knots:
    """`distinct` are the column's sorted values, on its lattice."""
    column = distinct, counts, lattice.step
    knots = _normal_scores(*column) if regimes is None else _by_regime(*column, regimes)
    for sign in (1, -1):
        end, origin = (0 if sign > 0 else -1), sign * lattice.origin
        knots = _bounded(knots, sign * distinct[end], int(counts[end]), int(counts.sum()), origin, lattice.step)
        knots = knots.mirrored()
    return knots


def tamed(knots: Knots, n_rows: int) -> Knots:
    """Cut each tail before a piece that only a few rows lie past, and that is far longer than all the rest."""
    rare = max(-float(ndtri(min(2 * RECURRING / max(n_rows, 1), 0.5))), 1.0)
    for _ in range(2):
        values, scores, slopes = knots
        rest = np.interp(rare, scores, values) - values[1:]
        if len(wild := np.flatnonzero((scores[1:] < -rare) & (np.diff(values) > WILD * rest) & (rest > 0))):
            values, scores = values[wild[-1] + 1 :], scores[wild[-1] + 1 :]
            knots = Knots(values, scores, (_slope(values, scores) or slopes[0], slopes[1]))
        knots = knots.mirrored()
    return knots


def _spikes(distinct: Doubles, counts: Indices, step: float) -> Indices:
    """For each value, the rows by which it is surely more frequent than its neighbours."""
    excess, places = np.zeros_like(counts), np.flatnonzero(counts >= RECURRING)
    expected = np.zeros(len(places))
    if step and len(places):
        middles = np.maximum(np.minimum(places, len(counts) - 1 - NEIGHBOURS), NEIGHBOURS)
        around = np.clip(middles[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1), 0, len(counts) - 1)
        n_steps = (distinct[around[:, -1]] - distinct[around[:, 0]]) / step
        occupied = (around[:, -1] - around[:, 0]) / np.maximum(n_steps, 1)
        expected = np.sort(counts[around])[:, NEIGHBOURS] * occupied
    is_spike = gammainc(counts[places] - 1, expected) < SPIKE_CHANCE
    is_spike |= np.isin(places, (0, len(counts) - 1))  # a frequent end would otherwise spill into the tail
    excess[places] = is_spike * (counts[places] - np.minimum(np.rint(expected), counts[places] - 1))
    excess[np.argsort(excess)[:-MOST_SPIKES]] = 0
    return excess if np.count_nonzero(counts - excess) >= RECURRING else np.minimum(excess, counts - 1)


def _spread_out(distinct: Doubles, counts: Indices, step: float) -> Doubles:
    """The sorted values, with those that are tied spread evenly over their step."""
    values, sizes = np.repeat(distinct, counts), np.repeat(counts, counts)
    places = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    return values + step * ((places + 0.5) / sizes - 0.5)


def _smooth(ordered: Doubles, *, is_straight: bool) -> Knots:
    """A knot lies halfway between two rows, so that it gives neither away."""
    n_rows, (below,) = len(ordered), np.nonzero(ordered[1:] > ordered[:-1])
    centre, spread = ordered.mean(), ordered.std() or max(abs(ordered[0]), 1)
    values, ranks = (ordered[below] + ordered[below + 1]) / 2, below + 1.5
    if len(below) < 2 or not np.all(values[1:] > values[:-1]) or spread == np.inf:
        spread = max(np.ptp(ordered) / 2, 0) or spread
        return Knots(centre + spread * np.array([-0.5, 0.5]), np.array([-0.5, 0.5]), (spread, spread))
    scores, standardised = ndtri(ranks / (n_rows + 1)), (values - centre) / spread
    misfit = np.sum(((ordered - centre) / spread - ndtri((np.arange(n_rows) + 0.625) / (n_rows + 0.25))) ** 2)
    bend = 0 if is_straight else min(max((misfit - SURELY_NORMAL) / (SURELY_NOT - SURELY_NORMAL), 0), 1)
    n_pieces = math.ceil((scores[-1] - scores[0]) / (SPACING * n_rows**-0.2))
    chosen: Indices = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], n_pieces + 1)))
    chosen = _refined(values, ranks, chosen) if bend else chosen[[0, -1]]
    values, scores = values[chosen], bend * scores[chosen] + (1 - bend) * standardised[chosen]
    return Knots(values, scores, (_slope(values, scores), _slope(-values[::-1], -scores[::-1])))


def _normal_scores(distinct: Doubles, counts: Indices, step: float, spread: float | None = None) -> Knots:
    """Given the `spread` within regimes that overlap, it is instead a straight line, whose scores count in that."""
    excess = _spikes(distinct, counts, step)
    ordered = _spread_out(distinct, counts - excess, step)
    knots = _smooth(ordered, is_straight=spread is not None)
    scale = spread / knots.slopes[0] if spread else 1.0
    if excess.any():
        knots = _with_spikes(knots, distinct[excess > 0], excess[excess > 0] / counts.sum())
    return knots.rescaled(0.0, scale)


def _by_regime(distinct: Doubles, counts: Indices, step: float, regimes: Regimes) -> Knots:
    """Each regime gets the same spread of scores, and each gap the same width, which a model's weights can span."""
    means, spreads, shares = (array[regimes.spreads > 0] for array in regimes)  # any other is a spike
    reaches = np.diff(means) / (spreads[:-1] + spreads[1:])
    firsts = 1 + np.flatnonzero(2 * reaches > SEPARATE)
    borders, groups = (means[:-1] + reaches * spreads[:-1])[firsts - 1], np.split(np.arange(len(means)), firsts)
    parts = np.split(np.arange(len(distinct)), np.searchsorted(distinct, borders, "right"))
    if min(map(len, parts)) < 2:
        return _normal_scores(distinct, counts, step)
    within = [np.average(spreads[group], weights=shares[group]) if len(group) > 1 else None for group in groups]
    maps = [_normal_scores(distinct[x], counts[x], step, spread) for x, spread in zip(parts, within, strict=True)]
    knots, centre = maps[0], 0.0
    for following, border in zip(maps[1:], borders, strict=True):
        below = _ending(knots.mirrored(), -border, -centre).mirrored()
        values, scores, slopes = _ending(following, border, 0.0)
        centre = below.scores[-1] + GAP - scores[0]
        knots = Knots(values, scores + centre, (knots.slopes[0], slopes[1])).after(below.values, below.scores)
    knots = knots._replace(values=np.maximum.accumulate(knots.values))  # the steps at a border may reach past it
    scores = np.repeat(knots.score(distinct), counts)
    # No gap lies far out, where it would pass for the stretch to a wild value.
    return knots.rescaled(scores.mean(), np.max(abs(knots.score(borders) - scores.mean()), initial=scores.std()))


def _ending(knots: Knots, border: float, centre: float) -> Knots:
    """The lower tail goes on to the edge of the regime around that score, but stops short of the border."""
    score = min(centre - EDGE, knots.scores[0] - GAP)
    value = knots.values[0] - knots.slopes[0] * (knots.scores[0] - score)
    return knots.after([max(value, border + (knots.values[0] - border) / 10)], [score])


def _refined(values: Doubles, ranks: Array, chosen: Indices) -> Indices:
    """Split each piece in which the density surely changes, as at the edge of an empty range, until none does."""
    while len(inner := np.setdiff1d(np.arange(len(values)), chosen, assume_unique=True)):
        piece = np.searchsorted(chosen, inner)
        first, last = chosen[piece - 1], chosen[piece]

        def log_likelihood(first: Indices, last: Indices) -> Doubles:
            n_rows = ranks[last] - ranks[first]
            return n_rows * (np.log(n_rows) - np.log(values[last] - values[first]))

        gains = log_likelihood(first, inner) + log_likelihood(inner, last) - log_likelihood(first, last)
        best = np.full(len(chosen), GAIN_FOR_A_KNOT)
        np.maximum.at(best, piece, gains)
        if not len(splits := inner[gains == best[piece]]):
            break
        chosen = np.union1d(chosen, splits)
    return chosen


def _slope(values: Doubles, scores: Doubles) -> float:
    """For the lower tail: the steepest line to a knot within one score, since a few close rows prove no end."""
    n_near = max(int(np.searchsorted(scores, scores[0] + 1)), 2)
    return float(np.max((values[1:n_near] - values[0]) / (scores[1:n_near] - scores[0])))


def _with_spikes(rest: Knots, spikes: Doubles, shares: Doubles) -> Knots:
    """The tails of the other rows get knots too, so that they do not fill an empty range before a spike."""
    reaches = KNEE * np.sinh(TAIL_SCORES / KNEE)
    tails = np.concat([rest.values[0] - rest.slopes[0] * reaches, rest.values[-1] + rest.slopes[1] * reaches])
    is_inside = (min(spikes[0], rest.values[0]) < tails) & (tails < max(spikes[-1], rest.values[-1]))
    distinct = np.unique(np.concat([rest.values, tails[is_inside], spikes]))
    below = (1 - ESCAPE) * ndtr(rest.score(distinct)) + ESCAPE * (np.arange(len(distinct)) + 0.5) / len(distinct)
    values = np.sort(np.concat([distinct, spikes]))
    jumps = np.zeros(len(values))
    jumps[np.searchsorted(values, spikes) + 1] = shares
    cumulative = (1 - shares.sum()) * below[np.searchsorted(distinct, values)] + np.cumsum(jumps)
    return Knots(values, ndtri(cumulative), rest.slopes)


def _bounded(knots: Knots, least: float, count: int, n_rows: int, origin: float, step: float) -> Knots:
    """Thin the lower tail past a least value that recurs, and past zero if no value was negative."""
    if count >= RECURRING:
        knots = knots.after([least - step / 2], [min(ndtri(1 / (n_rows * count**2)), knots.scores[0] - 0.1)])
        knots = knots._replace(values=np.minimum.accumulate(knots.values[::-1])[::-1])
    floor = origin + (math.ceil(-origin / step - 1e-6) - 0.5) * step if step else 0.0
    room, first, slope = knots.values[0] - floor, knots.scores[0], knots.slopes[0]
    if least < 0 or first <= -NEVER or room > slope * KNEE * math.sinh((NEVER + first) / KNEE):
        return knots
    if room > 1e-9 * step:  # the tail goes on as a log-normal one would
        knots = knots.after(floor + room * np.exp(-min(slope / room, 4) * TAIL_SCORES), first - TAIL_SCORES)
    return knots.after([min(floor, knots.values[0])], [min(knots.scores[0] - 1, -NEVER)])
