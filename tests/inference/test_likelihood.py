"""Likelihoods, bounds and description lengths against enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Truth, all_states, assert_mean, log_bernoulli, two_modes
from scipy.special import gammaln, logsumexp

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.inference import likelihood


def test_small_models_are_scored_exactly(tiny):
    model, truth = tiny
    assert_allclose(model.score_samples(truth.rows), truth.log_likelihood(), atol=1e-5)
    result = model.evaluate(truth.rows)
    assert (result.kind, result.standard_error) == ("exact", 0)
    assert result.log_likelihood == pytest.approx(truth.log_likelihood().mean(), abs=1e-5)
    assert result.log_partition == (pytest.approx(truth.log_partition(), abs=1e-5) if truth.boltzmann_top else None)


def test_enumeration_in_several_blocks():
    truth = Truth.random((3, 12, 3), boltzmann_top=False)
    assert_allclose(truth.build(HelmholtzMachine).score_samples(truth.rows), truth.log_likelihood(), atol=1e-5)


def test_free_energy_and_log_partition(device):
    truth = Truth.random((5, 4), boltzmann_top=True)
    model = truth.build(RBM, device=device)
    assert_allclose(model.free_energy(truth.rows), -logsumexp(truth.exponent(), axis=1), atol=1e-5)
    assert model.log_partition() == pytest.approx((truth.log_partition(), 0), abs=1e-5)


def test_estimators_match_within_their_standard_errors(tiny):
    model, truth = tiny
    result = model.evaluate(truth.rows, allow_exact=False, n_particles=2500, n_temperatures=200)
    exact = truth.log_likelihood().mean()
    assert result.kind == "estimate"
    assert abs(result.log_likelihood - exact) < 4.5 * result.standard_error < 0.2
    if truth.n_directed:
        assert abs(result.bound - truth.bound().mean()) < 4.5 * result.bound_standard_error < 0.2
    if truth.boltzmann_top:
        assert abs(result.reverse_ais - exact) < 4.5 * result.reverse_ais_standard_error < 0.2


@pytest.mark.parametrize(("estimator", "sizes"), [(RBM, (5, 4)), (HelmholtzMachine, (3, 3)), (DBN, (3, 3, 3))])
def test_standard_error_is_the_spread_over_seeds_even_with_repeated_rows(estimator, sizes):
    truth = Truth.random(sizes, boltzmann_top=estimator is not HelmholtzMachine)
    rows = np.repeat(truth.rows, 20, axis=0)
    models = (truth.build(estimator, random_state=seed) for seed in range(60))
    results = [model.evaluate(rows, allow_exact=False, n_temperatures=30) for model in models]
    spread = np.std([result.log_likelihood for result in results], ddof=1)
    assert spread / np.mean([result.standard_error for result in results]) == pytest.approx(1, abs=4.5 / np.sqrt(120))


def test_ais_and_raise_find_the_likelihood_of_far_apart_modes():
    weights, biases = two_modes(40, 12, tilt=1.0)
    exact = RBM.from_parameters(weights, biases)
    on = np.arange(13)  # the hidden units are alike, so only their number matters
    log_counts = gammaln(13) - gammaln(on + 1) - gammaln(13 - on)
    log_z = logsumexp(log_counts + on * biases[1][0] + 40 * np.logaddexp(0, biases[0][0] + on * weights[0][0, 0]))
    assert exact.log_partition().value == pytest.approx(log_z, abs=1e-4)
    rows = exact.sample(200, random_state=0)
    assert 0.2 < np.mean(rows.mean(axis=1) > 0.5) < 0.9

    models = (RBM.from_parameters(weights, biases, random_state=seed) for seed in range(3))
    for result in (model.evaluate(rows, allow_exact=False) for model in models):
        assert_allclose([result.ais, result.reverse_ais], exact.score(rows), atol=0.1)


def test_hasty_annealing_flatters_and_its_reverse_does_not(digits):
    exact = RBM(16, n_iter=100, random_state=0).fit(digits)
    rows, effort = exact.sample(200), {"n_temperatures": 1, "n_chains": 10, "allow_exact": False}
    models = (RBM.from_parameters(exact.weights_, exact.biases_, random_state=seed) for seed in range(60))
    results = [model.evaluate(rows, **effort) for model in models]
    errors = np.array([(result.ais, result.reverse_ais) for result in results]) - exact.score(rows)
    flattery, caution = errors.mean(axis=0) / (errors.std(axis=0) / 60**0.5)
    assert flattery > 4.5
    assert caution < -4.5


def test_evaluate_anneals_for_longer_and_says_when_that_fails(digits, monkeypatch):
    monkeypatch.setattr(likelihood, "TEMPERATURES", (1, 500, 2000, 8000))
    model = RBM(60, n_iter=100, random_state=0).fit(digits)
    hasty, patient = model.evaluate(digits, n_temperatures=1), model.evaluate(digits)
    assert (hasty.directions_agree, patient.directions_agree, patient.n_temperatures) == (False, True, 2000)
    assert "DISAGREES" in str(hasty)


def test_annealing_a_trained_rbm_whose_chains_use_rounded_weights(digits):
    model = RBM(18, n_iter=200, gibbs_steps=5, random_state=0).fit(digits)
    estimate = model.log_partition(allow_exact=False, n_temperatures=8000)
    assert abs(estimate.value - model.log_partition().value) < 4.5 * estimate.standard_error < 0.1


def test_description_length_by_layer(tiny):
    _, truth = tiny
    models = (truth.build(type(tiny[0]), device=tiny[0].device, random_state=seed) for seed in range(40))
    results = [model.description_length(truth.rows) for model in models]
    sent, returned = (
        -np.transpose([truth.expected_under_q(term) for term in terms]) / np.log(2)
        for terms in (truth.log_p_terms(), [0, *truth.log_q_terms()])
    )
    assert_mean([result.by_layer for result in results], sent)
    assert_mean([result.bits_back for result in results], returned)
    assert_mean([result.total for result in results], -truth.bound() / np.log(2))


def test_fractions_score_below_the_bits_that_they_stand_for(tiny):
    model, truth = tiny
    fractions = np.random.default_rng(0).uniform(0.05, 0.95, (10, truth.rows.shape[1]))
    chances = np.exp(log_bernoulli(np.log(fractions / (1 - fractions))[:, None], all_states(fractions.shape[1]) * 1.0))
    assert np.all(model.score_samples(fractions) < chances @ truth.log_likelihood())
    assert model.evaluate(fractions).kind == "bound"


def test_weights_count_as_repeated_rows_do(fitted, digits):
    rows, counts = np.where(np.eye(6, 64), np.nan, digits[:6]), np.array([1, 4, 0, 2, 1, 3, 2, 1])
    rows, effort = np.vstack([rows, digits[6:8]]), {"n_particles": 20, "n_chains": 20, "n_temperatures": 20}
    weighted = fitted.evaluate(rows, sample_weight=counts / 7, **effort)
    repeated = fitted.evaluate(np.repeat(rows, counts, axis=0), **effort)
    for name in "log_likelihood", "standard_error", "effective_sample_size":
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name)), name
    assert weighted.n_rows == 8
    assert weighted.row_standard_error > repeated.row_standard_error
