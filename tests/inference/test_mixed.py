"""Gaussian, categorical and mixed models, and rows with gaps, against enumeration and quadrature."""

from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from mixed_oracle import MixedTruth, small_table
from numpy.testing import assert_allclose
from oracle import Truth, assert_mean, slope
from scipy.special import logsumexp

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.backends import backend_for
from beliefnet.backends.randomness import seeded_noise
from beliefnet.estimators.saving import as_tree, from_tree
from beliefnet.inference import exact, missing
from beliefnet.models.units.layout import Layout

MODELS = {"RBM": (partial(RBM, tempering=False), 4), "DBN": (DBN, (3, 2)), "Helmholtz": (HelmholtzMachine, (3, 2))}
TABLES = {"gaussian": ["level"], "categorical": ["colour"], "discrete": ["colour", "switch"], "mixed": slice(None)}


@cache
def trained(kind, columns):
    estimator, size = MODELS[kind]
    table = small_table().loc[:, TABLES[columns]]
    visible = {"level": "gaussian"} if "level" in table else "auto"
    return estimator(size, n_iter=100, lateral=False, visible=visible, random_state=0).fit(table), table


def fresh(kind, columns, device, **settings):
    """A copy that remembers nothing, and the truth about it."""
    model, table = trained(kind, columns)
    return from_tree(as_tree(model), device).set_params(**settings), MixedTruth(model, table), table


@pytest.fixture(params=MODELS)
def kind(request):
    return request.param


@pytest.fixture(params=["listed", "estimated"])
def mixed(request, kind, fast_device, monkeypatch):
    """With the methods for small models, and with those for large ones."""
    if request.param == "estimated":
        monkeypatch.setattr(missing, "MOST_LISTED_UNITS", 0)
        monkeypatch.setattr(missing, "CHAINS", 64)  # the usual 16 leave a surprise about 0.15 nats off
    return *fresh(kind, "mixed", fast_device), request.param == "listed"


def with_every_pattern_of_gaps(rows):
    patterns = np.array(list(product([False, True], repeat=rows.shape[1])))
    return pd.concat([rows.mask(np.tile(pattern, (len(rows), 1))) for pattern in patterns], ignore_index=True)


@pytest.mark.parametrize(
    "layout", [Layout(3), Layout(0, (3, 2)), Layout(0, (), (0.1, 0.1)), Layout(1, (3,), (0.1,))], ids=str
)
def test_every_unit_type_obeys_the_same_laws(layout, device):
    backend = backend_for(device)
    units, field = layout.units(backend), np.random.default_rng(0).normal(size=(1, layout.n_units))

    def placed():
        return backend.array(field.astype("f"))

    means, states = backend.numpy(units.mean(placed())), units.draw_particles(placed(), seeded_noise(0), 20_000)
    assert_allclose(means, slope(lambda: float(units.log_normalizer(placed())[0]), field, step=0.01), atol=1e-3)
    assert_mean(backend.numpy(states), means[0])
    log_probability, errors = map(backend.numpy, units.compare(placed(), states[:1]))
    assert_allclose(
        errors, slope(lambda: float(units.log_probability(placed(), states[:1])[0]), field, 0.01), atol=1e-3
    )
    assert_allclose(backend.numpy(units.by_cell(placed(), states[:1])).sum(), log_probability, atol=1e-5)
    parts = backend.dot(states[:1], placed()[0]) + units.log_base(states[:1]) - units.log_normalizer(placed())
    assert_allclose(backend.numpy(parts), log_probability, atol=1e-5)


@pytest.mark.parametrize("columns", TABLES)
def test_scores_match_and_integrate_to_one_in_the_users_units(kind, columns, device):
    model, truth, _ = fresh(kind, columns, device)
    rows, probabilities = truth.everything()
    scores = model.score_samples(rows)
    assert_allclose(scores, truth.log_likelihood(rows), rtol=1e-5, atol=1e-4)
    assert np.sum(probabilities * np.exp(scores - truth.log_likelihood(rows))) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("columns", TABLES)
def test_estimators_match_within_their_standard_errors(kind, columns, fast_device):
    model, truth, table = fresh(kind, columns, fast_device)
    result = model.evaluate(table[:30], allow_exact=False, n_temperatures=300)
    assert (
        abs(result.log_likelihood - truth.log_likelihood(table[:30]).mean()) < 4.5 * result.standard_error + 1e-5 < 0.2
    )
    assert result.directions_agree is not False


@pytest.mark.parametrize(
    "values",
    [
        lambda rng: np.where(rng.random(500) < 0.7, 0, rng.gamma(2, 30, 500)),
        lambda rng: np.where(rng.random(500) < 0.5, 40, rng.poisson(38, 500)),
        lambda rng: rng.poisson(12, 500),
        lambda rng: np.append(rng.normal(50, 2, 499), 900),
    ],
    ids=["mostly zero", "whole and mostly 40", "whole", "heavy tail"],
)
@pytest.mark.parametrize("visible", ["auto", "binned"])
def test_every_kind_of_numeric_column_adds_up_to_one(values, visible):
    column = values(np.random.default_rng(0))[:, None]
    model = RBM(3, n_iter=100, visible=visible, random_state=0).fit(column)
    if np.all(column % 1 == 0):
        total = np.exp(model.score_samples(np.arange(-300, 400)[:, None])).sum()
    else:
        grid = 50 + np.sinh(np.linspace(-15, 15, 200_001))
        total = np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid)
        total += np.exp(model.score_samples([[0]])[0]) if np.any(column == 0) else 0
    assert total == pytest.approx(1, abs=2e-3)


def test_rows_with_gaps_score_their_known_cells(mixed):
    model, truth, table, is_listed = mixed
    rows = with_every_pattern_of_gaps(table[:8])
    errors = model.score_samples(rows) - truth.log_likelihood(rows)
    assert np.abs(errors).max() < (1e-4 if is_listed else 0.3)
    result = model.evaluate(rows, allow_exact=is_listed, n_temperatures=300)
    assert abs(result.log_likelihood - truth.log_likelihood(rows).mean()) < 4.5 * result.standard_error + 1e-5 < 0.1
    assert result.kind == ("exact" if is_listed else "estimate")


def test_few_discrete_gaps_in_a_large_rbm_are_enumerated(fast_device):
    truth = Truth.random((6, 12), boltzmann_top=True)
    known = np.random.default_rng(0).random(truth.rows.shape) < 0.6
    agrees = np.all((truth.rows[:, None] == truth.rows) | ~known[:, None], axis=2)
    scores = truth.build(RBM, device=fast_device).score_samples(np.where(known, truth.rows, np.nan))
    assert_allclose(scores, logsumexp(np.where(agrees, truth.log_likelihood(), -np.inf), axis=1), atol=1e-4)


def moments(table, truth):
    level = ((table.level - truth.centre) / truth.spread).clip(-2, 2)  # samples stay within the training range
    features = [level, level**2, table.colour == "red", table.colour == "blue", table.switch == "on"]
    return np.stack([*features, features[0] * features[2], features[0] * features[4]], axis=1).astype(float)


@pytest.mark.parametrize("given", [{}, {"colour": "red"}, {"switch": "on", 1: "blue"}, {"level": None}], ids=str)
def test_samples_and_draws_follow_the_conditional(mixed, given, monkeypatch):
    model, truth, _, is_listed = mixed
    if not is_listed:
        monkeypatch.setattr(exact, "MOST_RBM_TERMS", 0)
    rows, probabilities = truth.everything()
    given = {key: truth.centre + truth.spread if value is None else value for key, value in given.items()}
    named = {"colour" if key == 1 else key: value for key, value in given.items()}
    for name, value in named.items():
        probabilities = probabilities * (
            np.isclose(rows[name], value) if name == "level" else (rows[name] == value).to_numpy()
        )
    expected = probabilities @ moments(rows, truth) / probabilities.sum()
    gappy = pd.DataFrame([named] * 1500, columns=truth.columns).astype({"level": float})
    for drawn in (
        model.sample(1500, given=given, random_state=0, n_steps=100),
        *model.impute(gappy, n_draws=1, random_state=0),
    ):
        assert all((drawn[name] == value).all() for name, value in named.items())
        assert_mean(moments(drawn, truth), expected)


def test_the_best_guess_is_the_conditional_mean_or_mode(mixed):
    model, truth, table, is_listed = mixed
    rows, probabilities = truth.everything()
    joint = rows.assign(p=probabilities, weighted=probabilities * rows.level)
    totals = joint.groupby(["colour", "switch"])[["p", "weighted"]].sum()
    guesses = model.impute(totals.index.to_frame(index=False).assign(level=np.nan)[truth.columns])
    assert_allclose(guesses.level, totals.weighted / totals.p, atol=1e-2 if is_listed else 0.5 * truth.spread)

    for_colour = table[:40].assign(colour=None)
    scores = np.transpose([truth.log_likelihood(for_colour.assign(colour=name)) for name in ("blue", "green", "red")])
    is_clear = np.diff(np.sort(scores))[:, -1] > (1e-3 if is_listed else 0.7)
    assert list(model.impute(for_colour).colour[is_clear]) == list(
        np.array(["blue", "green", "red"])[scores.argmax(1)][is_clear]
    )


def test_surprise_is_what_a_cell_adds_to_the_cost_of_its_row(mixed):
    model, truth, table, is_listed = mixed
    rows = with_every_pattern_of_gaps(table[:6])
    without = np.transpose([truth.log_likelihood(rows.assign(**{name: np.nan})) for name in rows])
    expected = np.where(rows.isna(), np.nan, without - truth.log_likelihood(rows)[:, None])
    errors = model.surprise(rows).to_numpy() - expected
    assert np.array_equal(np.isnan(errors), rows.isna())
    if is_listed or isinstance(model, RBM):
        assert np.abs(errors[:6]).max() < 1e-3  # the complete rows
    assert np.sqrt(np.nanmean(errors**2)) < (1e-3 if is_listed else 0.15)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_an_update_climbs_the_likelihood_of_the_known_cells(kind, gaps, fast_device):
    """With many sweeps or particles. Gaussian weights step in units of their spread."""
    rate, (_, truth, table) = 1e-3, fresh(kind, "mixed", "cpu")
    rows = table[table.colour != "green"][:40]
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < gaps)
    settings = {"optimizer": "sgd", "learning_rate": rate, "schedule": "constant", "weight_decay": 0, "centered": False}
    settings |= {} if kind == "RBM" else {"n_particles": 300}
    settings |= {} if kind == "Helmholtz" else {"gibbs_steps": 60}
    settings |= {"fine_tune_rate": rate} if kind == "DBN" else {}
    scale, steps, rescalings = np.append(np.ones(4), np.sqrt(truth.precision)), [], []
    for seed in range(64):  # in larger batches, the few values that an error can take would all be rounded alike
        model = fresh(kind, "mixed", fast_device, batch_size=200, **settings)[0]
        model._seed = seed
        model.partial_fit(pd.concat([rows] * 5))
        new_scale = np.append(np.ones(4), np.sqrt(model.precisions_))
        steps.append((model.weights_[0] * new_scale[:, None] - truth.w[0] * scale[:, None]) / rate)
        rescalings.append(np.log(new_scale[-1] / scale[-1]))
    assert_mean(steps, slope(lambda: truth.log_likelihood(rows).mean(), truth.w[0]) / scale[:, None], slack=3e-3)

    def rescaled(change):
        other = fresh(kind, "mixed", "cpu")[1]
        other.precision *= np.exp(2 * change)
        other.w[0][-1] /= np.exp(change)
        other.b[0][-1] /= np.exp(change)
        return other.log_likelihood(rows).mean()

    assert rescaled(np.mean(rescalings)) > rescaled(0)
