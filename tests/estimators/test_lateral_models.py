"""What lateral links give a user, and that they work with all else that a model does."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_states, assert_frequencies, log_bernoulli
from scipy.special import logsumexp
from scipy.stats import norm

from beliefnet import DBN, RBM, DBNClassifier, HelmholtzMachine, load
from beliefnet.models.units.layout import Layout

STORED = Path(__file__).parents[1] / "models"


def twins(n_rows=500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    return pd.DataFrame({"a": x, "b": x + 0.01 * rng.normal(size=n_rows)})


def schooling(n_rows=2000):
    """A number that only repeats a label, some of whose values are rare."""
    rng, shares = np.random.default_rng(0), 0.8 ** np.arange(16)
    years = rng.choice(16, n_rows, p=shares / shares.sum())
    return pd.DataFrame(
        {
            "years": years + 1,
            "sex": rng.choice(["f", "m"], n_rows),
            "education": np.array([f"level {7 * n % 16}" for n in range(16)])[years],
            "pay": rng.normal(years / 4, 1 + years / 8),
        }
    )


@cache
def linked(estimator):
    sizes = 4 if estimator is RBM else (4, 3)
    table = schooling(300).assign(**twins(300))
    return estimator(sizes, n_iter=10, random_state=0, visible={"years": "gaussian"}).fit(table), table


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_a_column_follows_its_near_copy(estimator, gaps):
    table, new = twins().mask(np.random.default_rng(1).random((500, 2)) < gaps), twins(200, seed=1)
    model = estimator(random_state=0, n_iter=30 if gaps else "auto").fit(table)
    drawn = model.sample(2000)
    assert 0.005 < (drawn.a - drawn.b).std() < 0.02
    for name in "ab":
        errors = model.impute(new.assign(**{name: np.nan}))[name] - new[name]
        assert np.sqrt(np.mean(errors[new.a.abs() < 2.5] ** 2)) < 0.02


@pytest.mark.parametrize("visible", ["auto", {"years": "quantile"}], ids=str)
def test_the_number_of_an_education_follows_it(visible):
    table = schooling()
    model = HelmholtzMachine(random_state=0, visible=visible, n_iter=100).fit(table)
    years = table.groupby("education").years.max()
    drawn, rarest = model.sample(5000), years.idxmax()
    assert np.mean(drawn.years == drawn.education.map(years)) > (0.95 if visible == "auto" else 0.85)
    assert np.mean(model.sample(200, given={"education": rarest}).years == 16) > 0.7
    for name in "years", "education":
        assert np.mean(model.impute(table[:200].assign(**{name: np.nan}))[name] == table[name][:200]) > 0.97


def test_a_full_covariance_leaves_clusters_to_the_hidden_units():
    """Within them the columns are independent, so the classic RBM has nothing to lose."""
    rng = np.random.default_rng(0)
    rows = 1.2 * rng.normal(size=(6, 20))[rng.integers(6, size=2500)] + rng.normal(size=(2500, 20))
    models = (RBM(10, n_iter=40, lateral=lateral, visible="gaussian", random_state=0) for lateral in ("auto", False))
    with_links, without = (model.fit(rows[:2000]).score(rows[2000:]) for model in models)
    assert with_links > without - 0.25


def test_a_spread_follows_its_causes():
    rng = np.random.default_rng(0)
    kind = rng.choice(["calm", "wild"], 1000)
    table = pd.DataFrame({"kind": kind, "x": rng.normal(0, np.where(kind == "calm", 1, 4))})
    drawn = HelmholtzMachine((1,), n_iter=50, random_state=0, visible={"x": "gaussian"}).fit(table).sample(4000)
    assert_allclose(drawn.groupby("kind").x.std(), table.groupby("kind").x.std(), rtol=0.12)


def test_auto_leaves_links_out_where_they_do_not_belong(digits, shorten_defaults):
    shorten_defaults(3)
    table, wide = schooling(100), np.random.default_rng(0).integers(2, size=(30, 1001))

    def is_linked(model, X):
        return model.fit(X).lateral_weights_ is not None

    assert all(is_linked(model, table) for model in (HelmholtzMachine(n_iter=1), DBN(n_iter=5)))
    assert is_linked(HelmholtzMachine(), digits[:40])
    assert is_linked(HelmholtzMachine(n_iter=1, n_particles=1, lateral=True), table)
    assert not is_linked(HelmholtzMachine(n_iter=1, n_particles=1), table)
    assert not is_linked(HelmholtzMachine(n_iter=1, lateral=False), table)
    assert not is_linked(HelmholtzMachine(n_iter=1, masks=[np.eye(4)]), table)
    assert not is_linked(HelmholtzMachine(n_iter=1), digits[:40])
    assert not is_linked(HelmholtzMachine((4,), weight_decay=0), wide)
    assert not is_linked(RBM(4, n_iter=1, lateral=True), digits[:40])
    for pretrain in True, HelmholtzMachine((4,), n_iter=1):
        filler = DBNClassifier(pretrain=pretrain, n_iter=1).fit(twins(100), np.arange(100) % 2).mlp_.filler
        assert filler.linked is filler.units.whitening is None
    with pytest.raises(ValueError, match="lateral must be one of"):
        RBM(lateral="yes").fit(table)


@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_a_linked_model_is_saved_and_trains_on(estimator, tmp_path):
    model, table = linked(estimator)
    model.save(tmp_path / "model")
    copy, rows = load(tmp_path / "model"), table[:6].mask(np.eye(6, dtype=bool) & (np.arange(6) > 2))
    assert_array_equal(copy.score_samples(rows), model.score_samples(rows))
    assert copy.partial_fit(table).network_.units.whitening is not None
    assert not np.array_equal(copy.weights_[0], model.weights_[0])
    assert estimator is RBM or not np.array_equal(copy.lateral_weights_, model.lateral_weights_)
    with pytest.raises(ValueError, match="cannot add or remove lateral links"):
        copy.set_params(lateral=False).partial_fit(table)


@pytest.mark.parametrize("estimator", [RBM, HelmholtzMachine])
def test_the_stored_linked_models_score_as_they_did(estimator):
    model = load(STORED / f"lateral-{estimator.__name__}.safetensors")
    assert_allclose(model.score_samples(linked(estimator)[1][:3]), model.notes_["scores"], atol=1e-3)


def test_a_linked_fit_resumes_to_the_same_weights(tmp_path):
    model, table = linked(HelmholtzMachine)
    resumed = HelmholtzMachine(**model.get_params())
    resumed.fit(table, checkpoint=tmp_path / "run", callback=lambda record: record["epoch"] == 5)
    resumed.fit(table, checkpoint=tmp_path / "run")
    assert_array_equal(resumed.lateral_weights_, model.lateral_weights_)
    assert_array_equal(resumed.precisions_, model.precisions_)


def test_the_public_parameters_of_an_rbm_are_its_density():
    table = twins().assign(c=lambda x: np.abs(x.a)).mask(lambda x: x > [9, 1, 9])
    model = RBM(3, n_iter=30, visible="gaussian", random_state=0).fit(table)
    (weights,), (bias, hidden_bias), hidden = model.weights_, model.biases_, all_states(3)
    values, precisions = ((table - table.mean()) / table.std(ddof=0)).dropna().to_numpy()[:20], model.precisions_
    means = bias + hidden @ weights.T
    log_shares = hidden @ hidden_bias + (precisions * (means**2 - bias**2)).sum(axis=1) / 2
    terms = norm.logpdf((values - values @ model.lateral_weights_)[:, None], means, precisions**-0.5).sum(axis=2)
    expected = logsumexp(terms + log_shares - logsumexp(log_shares), axis=1) - np.log(table.std(ddof=0)).sum()
    assert_allclose(model.score_samples(table.dropna()[:20]), expected, atol=1e-3)


def test_a_model_of_bits_from_lateral_weights(device):
    rng, rows, hidden = np.random.default_rng(0), all_states(5), all_states(2)
    weights, links, biases = rng.normal(size=(5, 2)), np.triu(rng.normal(size=(5, 5)), 1), [np.zeros(5), np.ones(2)]
    model = HelmholtzMachine.from_parameters([weights], biases, lateral_weights=links, device=device, random_state=0)
    fits = log_bernoulli((rows @ links)[:, None] + hidden @ weights.T, rows[:, None])
    expected = logsumexp(fits + log_bernoulli(biases[1], hidden), axis=1)
    assert_allclose(model.score_samples(rows), expected, atol=1e-5)
    assert_allclose(model.lateral_weights_, links, atol=1e-6)
    assert_frequencies(model.sample(10_000), np.exp(expected))
    with pytest.raises(ValueError, match="zero on and below its diagonal"):
        HelmholtzMachine.from_parameters([weights], biases, lateral_weights=links.T)


def test_masks_hold_beside_links():
    mask = np.eye(4, 3, dtype=bool)
    model = HelmholtzMachine(masks=[mask], lateral=True, n_iter=5, random_state=0).fit(schooling(300))
    assert_array_equal(model.weights_[0] != 0, mask[model.unit_columns_])
    spread_weights = model.network_.parameters().lateral.spread_weights
    assert_array_equal(spread_weights != 0, mask[model.unit_columns_[-len(spread_weights) :]])
    is_earlier = model.unit_columns_[:, None] != model.unit_columns_
    assert not model.lateral_weights_[~np.triu(is_earlier)].any()


def test_a_predictor_starts_from_a_fitted_linked_model(tmp_path):
    stack, table = linked(HelmholtzMachine)
    model = DBNClassifier(pretrain=stack, n_iter=0).fit(table, table.a > 0)
    gappy = table[:20].assign(b=np.nan)
    assert_allclose(model.encode(gappy), model.encode(table[:20]), atol=0.1)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(gappy), model.predict_proba(gappy))


@pytest.mark.parametrize("n_particles", [1, 5])
def test_a_linked_model_compresses_to_its_description_length(n_particles):
    table = schooling().assign(pay=lambda x: x.pay > 1)
    model = HelmholtzMachine((6, 3), n_iter=20, random_state=0).fit(table)
    assert model.network_.architecture.visible == Layout(2, (16, 16))
    data = model.compress(table, n_particles=n_particles)
    assert model.decompress(data).equals(table)
    least, most = -model.score(table) / np.log(2), model.description_length(table, n_particles=10).total.mean()
    start = 0.3 if n_particles == 1 else 2  # rows as short as these repay the particles' first bits slowly
    assert least - 0.1 < 8 * len(data) / len(table) < most + start


def test_a_rare_huge_spread_gives_no_absurd_sample():
    rng = np.random.default_rng(0)
    amount, late = rng.lognormal(9, 1, 2000).round(2), rng.poisson(rng.gamma(0.3, 6, 2000))
    score = np.where(rng.random(2000) < 0.03, -999, rng.normal(720 - 12 * late, 55).round())
    rows = np.column_stack([amount, (0.015 * amount).round(2), late, late * rng.lognormal(5, 1, 2000).round(), score])
    samples = HelmholtzMachine(n_iter=30, random_state=0).fit(rows).sample(100_000)
    assert np.all(np.abs(samples).max(axis=0) < 10 * np.abs(rows).max(axis=0))


def test_a_frequent_value_of_a_rescaled_column_is_sampled_to_the_last_bit():
    rng = np.random.default_rng(0)
    whole = np.where(rng.random(1000) < 0.5, rng.choice([20, 30, 40], 1000), rng.integers(10, 50, 1000))
    column = (whole - whole.mean()) / whole.std()
    samples = HelmholtzMachine(n_iter=5, random_state=0).fit(column[:, None]).sample(1000)
    assert np.isin(samples, column[np.isin(whole, [20, 30, 40])]).mean() > 0.4
