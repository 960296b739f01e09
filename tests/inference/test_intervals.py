"""Cells that are intervals of their units, against quadrature over a tiny network's density at points."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import assert_mean
from scipy.special import ndtr
from scipy.stats import kstest, truncnorm

from beliefnet import RBM, HelmholtzMachine
from beliefnet.backends import seeded_noise
from beliefnet.estimators.saving import as_tree, from_tree
from beliefnet.inference import exact, missing
from beliefnet.tables import synthesis
from beliefnet.tables.intervals import Intervals

SKIES, NUMBERS, REACH = ["blue", "grey", "red"], ["visits", "rain"], 7
NODES, WEIGHTS = np.polynomial.legendre.leggauss(80)


class Quadrature:
    """The map is worked out here from the stored knots. A twin model whose columns are the scores gives the density."""

    def __init__(self, model):
        tree, ones, no = as_tree(model), np.ones(2), np.zeros(2, bool)
        self.part = (parts := tree["state"]["encoding"]["parts"])[-1]
        line = {"centre": 0 * ones, "spread": ones, "heavy": no, "whole": no, "low": -9 * ones, "high": 9 * ones}
        parts[-1] = {"type": "Reals", "columns": self.part["columns"], **line}
        self.twin = from_tree(tree, "cpu")

    def value(self, place, scores):
        span = slice(*self.part["starts"][place : place + 2])
        values, knots = self.part["values"][span], self.part["scores"][span]
        beyond = np.array([np.minimum(scores - knots[0], 0), np.maximum(scores - knots[-1], 0)])
        return np.interp(scores, knots, values) + self.part["tails"][place] @ (2 * np.sinh(beyond / 2))

    def nodes(self, place, cell):
        """Scores and their weights for a value, a range, or NaN."""
        low, high = cell if isinstance(cell, tuple) else (cell, cell) if cell == cell else (-np.inf, np.inf)
        grid, half = np.linspace(-REACH, REACH, 140_001), 0.5 * (place == 0)
        values = self.value(place, grid)
        if low == high != 0 and not half:
            score = np.interp([low], values, grid)
            return score, 2e-6 / (self.value(place, score + 1e-6) - self.value(place, score - 1e-6))
        first, last = grid[(values >= low - half) & (values <= high + half)][[0, -1]]
        return (first + last + (last - first) * NODES) / 2, WEIGHTS * (last - first) / 2

    def rows(self, sky=None, visits=np.nan, rain=np.nan):
        """Rows that fit, in the user's units, and their probabilities."""
        (a, a_weights), (b, b_weights) = self.nodes(0, visits), self.nodes(1, rain)
        skies = sky if isinstance(sky, list) else [sky] if isinstance(sky, str) else SKIES
        scores = pd.MultiIndex.from_product([skies, a, b], names=["sky", *NUMBERS]).to_frame(index=False)
        weights = np.exp(self.twin.score_samples(scores)) * np.tile(np.outer(a_weights, b_weights).ravel(), len(skies))
        return scores.assign(**{x: self.value(j, scores[x].to_numpy()) for j, x in enumerate(NUMBERS)}), weights

    def log_probability(self, row):
        return np.log(self.rows(**row)[1].sum())


@cache
def trained(estimator, are_tied=False, **settings):
    rng = np.random.default_rng(0)
    cause = rng.integers(3, size=600)
    sky = np.array(SKIES)[np.where(rng.random(600) < 0.7, cause, rng.integers(3, size=600))]
    rain = np.where(rng.random(600) < 0.8 - 0.3 * cause, 0, rng.lognormal(cause, 0.7))
    table = pd.DataFrame({"sky": sky, "visits": rng.poisson(3 + 4 * cause), "rain": rain})
    if are_tied:  # a spike in one column all but settles that in the other
        table["visits"] *= rain > 0
    model = estimator(4 if estimator is RBM else (3, 2), n_iter=150, random_state=0, **settings).fit(table)
    return model, Quadrature(model), table


@pytest.fixture(params=[RBM, HelmholtzMachine], ids=["RBM", "Helmholtz"])
def tiny(request):
    model, truth, table = trained(request.param)
    return from_tree(as_tree(model), "cpu"), truth, table


@pytest.fixture(params=["listed", "estimated"])
def is_listed(request, tiny, monkeypatch):
    """With the methods for small models, and with those for large ones."""
    if request.param == "estimated":
        monkeypatch.setattr(missing, "MOST_LISTED_UNITS", 0)
        monkeypatch.setattr(exact, "MOST_RBM_TERMS", 0)
    return request.param == "listed"


def some_rows(table):
    rows = pd.concat([table[table.rain == 0][:4], table[table.rain > 0][:4]], ignore_index=True)
    return rows.mask(np.eye(8, 3, dtype=bool) | np.eye(8, 3, k=-4, dtype=bool))


@pytest.mark.parametrize(("low", "high"), [(-7, 1.3), (-0.2, 0.3), (2.5, 6), (-12, -9), (0.5, 0.55)])
def test_points_follow_the_normal_density_within_their_interval(low, high):
    intervals = Intervals(np.full((2, 4000, 1), [[[low]], [[high]]], np.float32))
    mass = ndtr(high) - ndtr(low)
    assert (
        kstest((ndtr(intervals.draw(seeded_noise(0)).ravel().astype(float)) - ndtr(low)) / mass, "uniform").pvalue
        > 1e-4
    )
    assert intervals.means()[0, 0] == pytest.approx(truncnorm.mean(low, high), abs=1e-6 if high - low > 0.1 else 1e-3)
    points, log_ratios = intervals.stratified(4, seeded_noise(0))
    estimates = np.exp(log_ratios[..., 0] - points.reshape(-1, 4) ** 2 / 2).mean(axis=1) / np.sqrt(2 * np.pi)
    assert_mean(estimates * (high - low) / mass, 1)


def test_a_score_is_the_probability_of_its_intervals(tiny):
    model, truth, table = tiny
    rows = some_rows(table)
    expected = np.array([truth.log_probability(row) for row in rows.to_dict("records")])
    assert_allclose(model.score_samples(rows), expected, atol=0.1)
    result = model.evaluate(rows, n_particles=2**16)
    assert abs(result.log_likelihood - expected.mean()) < 4.5 * result.standard_error < 0.1
    assert (result.kind, result.method) == ("estimate", "importance sampling")


def test_probabilities_sum_to_one_in_the_users_units(tiny):
    rain = np.append(0, np.geomspace(1e-3, 500, 400))
    rows = pd.MultiIndex.from_product([SKIES, range(-2, 30), rain], names=["sky", *NUMBERS]).to_frame(index=False)
    by_rain = np.exp(tiny[0].score_samples(rows)).reshape(-1, len(rain)).sum(axis=0)
    assert by_rain[0] + np.trapezoid(by_rain[1:], rain[1:]) == pytest.approx(1, abs=0.01)


def test_surprise_is_what_an_interval_adds_to_the_cost_of_its_row(tiny):
    model, truth, table = tiny
    rows = some_rows(table)[2:]
    expected = [
        [truth.log_probability(row | {name: np.nan}) - truth.log_probability(row) for name in row]
        for row in rows.to_dict("records")
    ]
    errors = model.surprise(rows) - np.where(rows.isna(), np.nan, expected)
    assert np.sqrt(np.nanmean(errors**2)) < 0.1


@pytest.mark.parametrize("lateral", [False, True])
@pytest.mark.parametrize("estimator", [RBM, HelmholtzMachine])
@pytest.mark.parametrize("is_listed", [True, False], ids=["listed", "estimated"])
def test_a_spike_that_is_all_but_certain_has_a_small_positive_surprise(estimator, lateral, is_listed, monkeypatch):
    model, truth, _ = trained(estimator, are_tied=True, lateral=lateral)
    model = from_tree(as_tree(model), "cpu")
    monkeypatch.setattr(missing, "MOST_LISTED_UNITS", 10 * is_listed)
    rows = pd.DataFrame({"sky": [*SKIES, None, None], "visits": [0, 0, 0, 0, np.nan], "rain": 0.0})
    expected = [
        [truth.log_probability(row | {name: np.nan}) - truth.log_probability(row) for name in NUMBERS]
        for row in rows.to_dict("records")
    ]
    found = model.surprise(rows)[NUMBERS].fillna(1e-9).to_numpy()  # a missing cell adds nothing
    assert found.min() > 0
    errors = found - expected
    assert np.sqrt(np.mean(errors[:-1] ** 2)) < 0.06
    assert abs(errors[-1, 1]) < 0.4  # a large RBM has only seven chains at each point for the missing number


def test_the_bits_of_a_row_of_intervals_bound_its_probability(tiny):
    model, _, table = tiny
    excess = model.description_length(table[:200]).total.mean() * np.log(2) + model.score(table[:200])
    assert 0 < excess < 0.5


def moments(table):
    wet, many = np.log1p(table.rain), table.visits.round()
    return np.column_stack([table.sky == "blue", table.sky == "red", many, wet, wet * many]).astype(float)


GIVENS = [{"rain": 0}, {"rain": (2, 6), "sky": ["blue", "red"]}, {"visits": (14, 20)}, {"rain": 3.5, "visits": (2, 9)}]


@pytest.mark.parametrize("fair_share", [0, 2], ids=["kept if they fit", "inferred"])
@pytest.mark.parametrize("given", GIVENS, ids=str)
def test_samples_follow_the_conditional_within_ranges(tiny, is_listed, given, fair_share, monkeypatch):
    monkeypatch.setattr(synthesis, "FAIR_SHARE", fair_share)
    monkeypatch.setattr(synthesis, "FIRST_TRIES", 1 if fair_share else 1024)
    model, truth, _ = tiny
    rows, weights = truth.rows(**given)
    drawn = model.sample(400, given=given, random_state=0, n_steps=60)
    for name, wanted in given.items():
        assert (drawn[name].between(*wanted) if isinstance(wanted, tuple) else drawn[name].isin(np.ravel(wanted))).all()
    assert_mean(moments(drawn), weights @ moments(rows) / weights.sum(), slack=0.02)


def test_drawn_cells_follow_the_conditional_given_a_spike(tiny):
    model, truth, _ = tiny
    rows, weights = truth.rows(rain=0)
    (drawn,) = model.impute(
        pd.DataFrame({"sky": None, "visits": np.nan, "rain": np.zeros(4000)}), n_draws=1, random_state=0
    )
    assert_mean(moments(drawn), weights @ moments(rows) / weights.sum(), slack=0.005)


def test_the_best_guess_is_the_mean_in_the_users_units(tiny, is_listed):
    model, truth, _ = tiny
    table = pd.DataFrame({"sky": SKIES * 2, "visits": [2, 7, 12, 9, 3, np.nan], "rain": np.nan})
    completions = [truth.rows(**row) for row in table.to_dict("records")]
    means = np.array([weights @ rows.rain / weights.sum() for rows, weights in completions])
    spreads = np.sqrt([weights @ rows.rain**2 / weights.sum() for rows, weights in completions] - means**2)
    assert np.all(abs(model.impute(table).rain - means) < (0.15 if is_listed else 0.4) * spreads)
