"""Far-apart modes: in the weights that training gives, in samples, and in log Z."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import all_states, clusters, ising
from scipy.linalg import block_diag
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from beliefnet import DBN, RBM, HelmholtzMachine, load
from beliefnet.inference import likelihood, sampling
from beliefnet.inference.annealing import Path


def narrow_block(n_visible, hidden_bias):
    return [np.full((n_visible, 10), 0.5)], [np.zeros(n_visible), np.full(10, hidden_bias)]


def nearest_shares(rows, centres, weights=None):
    nearest = np.abs(rows[:, None] - centres.astype(float)).sum(axis=2).argmin(axis=1)
    return np.bincount(nearest, weights, len(centres)) / (len(rows) if weights is None else 1)


def exact_shares(model, centres):
    """By a sum over the hidden states."""
    (weights,), (visible_bias, hidden_bias) = model.weights_, model.biases_
    hidden = all_states(len(hidden_bias)).astype(float)
    fields = hidden @ weights.T + visible_bias
    return nearest_shares(fields > 0, centres, softmax(hidden @ hidden_bias + np.logaddexp(0, fields).sum(axis=1)))


def test_a_heavy_mode_far_from_the_rows_is_found():
    model = RBM.from_parameters(*narrow_block(200, -85), random_state=0)
    coins = np.random.default_rng(0).random((200, 200)) < 0.5
    result = model.evaluate(coins, allow_exact=False)
    assert result.log_likelihood == pytest.approx(model.score(coins), abs=0.05)
    assert model.score(coins) < -151


def test_log_z_of_separate_blocks_is_the_sum_of_theirs():
    (weights,), biases = block = narrow_block(60, -25.66)
    whole = RBM.from_parameters([block_diag(*[weights] * 3)], [np.tile(x, 3) for x in biases], random_state=0)
    assert whole.log_partition().value == pytest.approx(3 * RBM.from_parameters(*block).log_partition().value, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_give_clusters_their_exact_shares(seed):
    rows, centres = clusters(3000, flip=0.05)
    model = RBM(16, n_iter=100, random_state=seed).fit(rows)
    assert_allclose(exact_shares(model, centres), nearest_shares(rows, centres), atol=0.04)


@pytest.mark.parametrize("model", [RBM(100, n_iter=100), DBN((50, 100), n_iter=100)], ids=repr)
def test_far_apart_clusters_get_their_shares_and_their_likelihood(model, tmp_path):
    rows, centres = clusters(3000, flip=0.05)
    model.set_params(random_state=0).fit(rows).save(tmp_path / "model")
    assert_allclose(nearest_shares(load(tmp_path / "model").sample(2000), centres), [0.7, 0.2, 0.1], atol=0.05)
    assert model.score(rows[:200]) > -15  # the source has -12.7, and independent bits about -27


def test_a_short_fit_on_clusters_does_not_run_away_or_start_again():
    rng, records = np.random.default_rng(0), []
    rows = (rng.random((3, 100)) < 0.5)[rng.choice(3, 3000, p=[0.7, 0.2, 0.1])] ^ (rng.random((3000, 100)) < 0.1)
    model = RBM(100, n_iter=5, random_state=0).fit(rows, callback=records.append)
    assert [record["epoch"] for record in records] == [1, 2, 3, 4, 5]
    assert np.abs(model.sample(500).mean(axis=0) - rows.mean(axis=0)).mean() < 0.04
    assert model.score(rows[:300]) > -40  # the source has -33, and coins -48


def test_an_ordered_magnet_gets_even_odds_and_so_does_a_copy_of_its_weights():
    spins = ising(5000)
    model = RBM(n_iter=30, random_state=0).fit(spins)
    copy = RBM.from_parameters(model.weights_, model.biases_, random_state=1)
    up = np.where(spins.mean(axis=1, keepdims=True) > 0.5, spins, ~spins)
    assert abs(np.mean(model.free_energy(up) - model.free_energy(~up))) < 0.3
    assert_allclose([np.mean(each.sample(2000).mean(axis=1) > 0.5) for each in (model, copy)], 0.5, atol=0.05)
    assert copy.log_partition().value == pytest.approx(model.log_partition().value, abs=0.2)


@pytest.mark.parametrize(("visible", "seed"), [("gaussian", 2), ("auto", 10)])
def test_sensor_regimes_get_their_shares_and_no_false_mode_between_them(visible, seed):
    rng = np.random.default_rng(0)
    regimes, centres = rng.choice(3, 1500, p=[0.7, 0.25, 0.05]), rng.normal(0, 5, (3, 8))
    rows = centres[regimes] + rng.normal(size=(1500, 8)) + 0.5 * rng.normal(size=(1500, 1))
    samples = RBM(n_iter=200, gibbs_steps=3, visible=visible, random_state=seed).fit(rows).sample(2000)
    assert_allclose(nearest_shares(samples, centres), np.bincount(regimes) / 1500, atol=0.04)
    assert np.mean(((samples[:, None] - centres) ** 2).sum(axis=2).min(axis=1) > 40) < 0.03


def test_a_cluster_between_two_others_gets_its_share():
    """As with a small, mixed population."""
    rng = np.random.default_rng(0)
    ends = rng.beta(0.5, 0.5, (3, 400))
    centres = np.vstack([ends, ends[:2].mean(axis=0)])
    rows = rng.random((3000, 400)) < centres[rng.choice(4, 3000, p=[0.35, 0.3, 0.28, 0.07])]
    samples = RBM(n_iter=150, random_state=0).fit(rows).sample(3000)
    shares = [np.bincount(((x[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)) / 3000 for x in (samples, rows)]
    assert_allclose(*shares, atol=0.03)


def test_balancing_a_short_fit_takes_fewer_sweeps_than_its_training(monkeypatch):
    """A sweep of a chain is about a third of what an update does for a row."""
    rng, sweeps, anneal = np.random.default_rng(0), [], Path.anneal
    rows = (rng.random((10, 200)) < 0.5)[rng.integers(10, size=60_000)] ^ (rng.random((60_000, 200), "f") < 0.1)
    monkeypatch.setattr(Path, "anneal", lambda *x: sweeps.append(len(x[1]) * len(x[3])) or anneal(*x))
    model = RBM(n_iter=2, random_state=0).fit(rows)
    assert len(model.history_) == 2
    assert 0 < sum(sweeps) < 3 * 2 * len(rows)
    assert model.score(rows[:300]) > -70  # the source has -67.3


def test_a_figure_that_has_not_settled_comes_with_a_warning(digits, monkeypatch):
    model = RBM(60, n_iter=30, random_state=0).fit(digits)
    with warnings.catch_warnings(action="error"):
        model.sample(10), model.log_partition()
    monkeypatch.setattr(likelihood, "TEMPERATURES", (1, 2))
    monkeypatch.setattr(sampling, "TEMPERATURES", (1, 2))
    with pytest.warns(ConvergenceWarning, match="likelihoods may be off"):
        model.log_partition(n_chains=50)
    with pytest.warns(ConvergenceWarning, match="miss a mode"):
        model.sample(10)


def test_the_history_can_show_the_likelihood(digits):
    model = RBM(40, n_iter=4, monitor="likelihood", random_state=0).fit(digits[200:], X_val=digits[:200])
    assert model.history_[-1]["measure"] == "log-likelihood"
    assert model.history_[-1]["validation"] == pytest.approx(model.score(digits[:200]), abs=0.4)


@pytest.mark.parametrize("model", [RBM(), DBN()], ids=repr)
def test_tight_regimes_are_not_mixed_in_samples(model):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, 8))
    rows = centres[rng.choice(3, 1000, p=[0.2, 0.3, 0.5])] + 0.01 * rng.normal(size=(1000, 8))
    rows[:, :3] = rows[:, :3].round(2)
    samples = model.set_params(random_state=0).fit(rows).sample(500)
    assert np.mean(np.abs(samples[:, None] - centres).max(axis=2).min(axis=1) > 0.06) < 0.04


def test_regimes_of_unequal_noise_are_not_mixed_in_samples():
    rng = np.random.default_rng(0)
    centres = np.array([[20, 100, 1], [65, 1500, 4], [90, 3000, 7]])
    spreads, regimes = np.array([[1, 5, 0.02], [2, 20, 0.1], [4, 60, 0.2]]), rng.choice(3, 1500, p=[0.2, 0.7, 0.1])
    model = HelmholtzMachine(n_iter=150, random_state=0)
    samples = model.fit(centres[regimes] + spreads[regimes] * rng.normal(size=(1500, 3))).sample(2000)
    assert np.mean(np.abs((samples[:, None] - centres) / spreads).max(axis=2).min(axis=1) > 6) < 0.06
