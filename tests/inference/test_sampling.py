"""Sample frequencies and passes through the layers against enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, all_states, assert_frequencies, assert_mean, log_bernoulli, two_modes
from scipy.special import expit

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.inference import exact


def test_samples_have_the_exact_frequencies(tiny):
    model, truth = tiny
    probabilities = np.exp(truth.log_likelihood())
    assert_frequencies(model.sample(50_000, random_state=0), probabilities)
    assert_mean(model.sample(20_000, random_state=0, means=True), probabilities @ truth.rows)


def test_annealed_chains_have_the_exact_frequencies(tiny, monkeypatch):
    monkeypatch.setattr(exact, "MOST_RBM_TERMS", 0)
    model, truth = tiny
    assert_frequencies(model.sample(10_000, random_state=0, n_steps=100), np.exp(truth.log_likelihood()))


@pytest.mark.parametrize("most_terms", [exact.MOST_RBM_TERMS, 0], ids=["listed", "chains"])
def test_2000_samples_of_a_2_2_2_dbn_are_within_three_points(most_terms, monkeypatch):
    monkeypatch.setattr(exact, "MOST_RBM_TERMS", most_terms)
    truth = Truth.random((2, 2, 2), boltzmann_top=True, spread=2)
    samples = truth.build(DBN).sample(2000, random_state=0)
    assert_allclose(np.bincount(samples @ [2, 1]) / 2000, np.exp(truth.log_likelihood()), atol=0.03)


@pytest.mark.parametrize("share", [0.15, 0.7])
def test_far_apart_modes_get_their_share_by_default(share):
    weights, biases = two_modes(60, 30, tilt=0.0)
    biases[1] += np.log(share / (1 - share)) / 30  # the hidden units are all on or all off, but for 1 in 400
    samples = RBM.from_parameters(weights, biases).sample(2000, random_state=0)
    assert np.mean(samples.mean(axis=1) > 0.5) == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize("n_steps", [1, 3])
def test_gibbs_follows_the_exact_transition_matrix(device, n_steps):
    truth = Truth.random((4, 3), boltzmann_top=True, spread=2)
    joint = np.exp(truth.log_joint())
    sweep = (joint / joint.sum(axis=1, keepdims=True)) @ (joint / joint.sum(axis=0)).T
    ends = truth.build(RBM, device=device, random_state=0).gibbs(truth.rows[np.full(50_000, 5)], n_steps)
    assert_frequencies(ends, np.linalg.matrix_power(sweep, n_steps)[5])


@pytest.mark.parametrize("n_steps", [1, 2])
def test_gibbs_returns_hidden_states_that_are_drawn_from_its_visible_ones(device, n_steps):
    truth = Truth.random((4, 3), boltzmann_top=True, spread=2)
    joint, model = np.exp(truth.log_joint()), truth.build(RBM, device=device, random_state=0)
    upward = joint / joint.sum(axis=1, keepdims=True)
    ends = np.linalg.matrix_power(upward @ (joint / joint.sum(axis=0)).T, n_steps)[5]
    pairs = model.gibbs(truth.rows[np.full(50_000, 5)], n_steps, return_hidden=True)
    assert_frequencies(np.hstack(pairs), (ends[:, None] * upward).ravel())
    visible, hidden = model.gibbs(truth.rows[5], return_hidden=True)
    assert (visible.shape, visible.dtype, hidden.shape, hidden.dtype) == ((4,), bool, (3,), bool)


def test_recognize_draws_from_q(device):
    truth = Truth.random((3, 3, 2), boltzmann_top=False)
    states = truth.build(HelmholtzMachine, device=device).recognize(truth.rows[np.full(50_000, 6)], random_state=0)
    assert_frequencies(np.hstack(states), np.exp(truth.log_q())[6].ravel())


def test_deterministic_passes(tiny):
    model, truth = tiny
    values = truth.rows
    for depth in range(1, truth.depth + 1):
        values = back = expit(values @ truth.r[depth - 1] + truth.c[depth - 1])
        for layer in reversed(range(depth)):
            back = expit(back @ truth.w[layer].T + truth.b[layer])
        assert_allclose(model.transform(truth.rows, layer=depth), values, atol=1e-6)
        assert_allclose(model.inverse_transform(values, layer=depth), back, atol=1e-6)
        assert_allclose(model.reconstruct(truth.rows, layer=depth), back, atol=1e-6)
    assert_allclose(model.transform(truth.rows), values, atol=1e-6)


def test_the_cost_of_one_given_state():
    truth = Truth.random((3, 2, 2), boltzmann_top=False)
    states = [all_states(3)[[5]], all_states(2)[[1]], all_states(2)[[2]]]
    terms = truth.build(HelmholtzMachine).network_.log_joint_terms(states)
    assert_allclose(sum(terms), truth.log_joint()[5, 1, 2], atol=1e-5)
    assert_allclose(terms[-1], log_bernoulli(truth.b[-1], states[-1]), atol=1e-5)


def test_a_seed_repeats_samples_and_successive_calls_do_not(fitted):
    assert_array_equal(fitted.sample(20, random_state=1, n_steps=20), fitted.sample(20, random_state=1, n_steps=20))
    assert not np.array_equal(fitted.sample(20, n_steps=20), fitted.sample(20, n_steps=20))
