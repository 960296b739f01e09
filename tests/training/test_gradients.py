"""The expectation of each update against a finite-difference gradient of its own objective."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Truth, all_states, assert_mean, slope
from scipy.special import logsumexp, softmax

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.backends import backend_for
from beliefnet.backends.randomness import seeded_noise
from beliefnet.models.labels import Labels
from beliefnet.models.parameters import Parameters
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Bernoulli
from beliefnet.models.units.layout import Layout
from beliefnet.training.wake_sleep import discriminate

RATE, N_ROWS, N_TRIALS = 0.01, 4000, 24
PLAIN = {"optimizer": "sgd", "learning_rate": RATE, "schedule": "constant", "weight_decay": 0, "centered": False}


def data_for(truth):
    """Rows with uneven frequencies, and those frequencies."""
    counts = np.random.default_rng(1).multinomial(N_ROWS, softmax(np.sin(np.arange(len(truth.rows)) * 2.0)))
    return np.repeat(truth.rows, counts, axis=0), counts / N_ROWS


def updates(truth, estimator, rows, **settings):
    """The change that one step on all the rows makes, over the rate, in several trials."""
    trials = []
    for seed in range(N_TRIALS):
        model = truth.build(estimator, **PLAIN | settings, batch_size=len(rows), random_state=seed).partial_fit(rows)
        after = Truth.of(model)
        trials.append(
            {
                name: [(new - old) / RATE for new, old in zip(vars(after)[name], vars(truth)[name], strict=True)]
                for name in "wbrc"
            }
        )
    return trials


def assert_climbs(trials, truth, names, objective, n_arrays=None):
    for name in names:
        for depth, array in enumerate(vars(truth)[name][:n_arrays]):
            assert_mean([trial[name][depth] for trial in trials], slope(objective, array), slack=1e-4)


def by_row(frequencies, table):
    return frequencies.reshape(-1, *[1] * (table.ndim - 1)) * table


@pytest.mark.parametrize("estimator", [RBM, DBN])
def test_persistent_chains_climb_the_likelihood(estimator, device):
    truth = Truth.random((3, 2), boltzmann_top=True)
    rows, frequencies = data_for(truth)
    trials = updates(truth, estimator, rows, gibbs_steps=15, weight_decay=0.1, device=device)
    assert_climbs(trials, truth, "wb", lambda: frequencies @ truth.log_likelihood() - 0.05 * np.sum(truth.w[0] ** 2))


@pytest.mark.parametrize("k", [1, 2])
def test_contrastive_divergence_contrasts_data_with_k_sweeps(k, device):
    truth = Truth.random((3, 2), boltzmann_top=True, spread=2)
    rows, frequencies = data_for(truth)
    joint = np.exp(truth.log_joint())
    sweep = (joint / joint.sum(axis=1, keepdims=True)) @ (joint / joint.sum(axis=0)).T
    contrast = frequencies - frequencies @ np.linalg.matrix_power(sweep, k)
    trials = updates(truth, RBM, rows, gibbs_steps=k, persistent=False, device=device)
    assert_climbs(trials, truth, "wb", lambda: contrast @ logsumexp(truth.exponent(), axis=1))


def test_fractions_are_learned_as_probabilities():
    truth, row = Truth.random((3, 2), boltzmann_top=True), np.array([0.2, 0.9, 0.5])
    frequencies = np.where(truth.rows, row, 1 - row).prod(axis=1)
    trials = updates(truth, RBM, np.tile(row, (N_ROWS, 1)), gibbs_steps=15)
    assert_climbs(trials, truth, "wb", lambda: frequencies @ truth.log_likelihood())


def test_the_centred_step_is_the_gradient_in_centred_coordinates(device):
    truth = Truth.random((3, 2), boltzmann_top=True)
    rows = truth.rows[np.full(N_ROWS, 6)]  # one row, so that the centres are known
    mu, lam = rows[0], np.exp(truth.log_q())[6] @ all_states(2)
    w, b, c = truth.w[0].copy(), truth.b[0] + truth.w[0] @ lam, truth.b[1] + mu @ truth.w[0]

    def objective():
        return Truth([w], [b - w @ lam, c - mu @ w], boltzmann_top=True).log_likelihood()[6]

    dw, db, dc = (slope(objective, array) for array in (w, b, c))
    trials = updates(truth, RBM, rows, gibbs_steps=15, centered=True, device=device)
    assert_mean([trial["w"][0] for trial in trials], dw, slack=1e-4)
    assert_mean([np.concat(trial["b"]) for trial in trials], np.concat([db - dw @ lam, dc - mu @ dw]), slack=1e-4)


def deep_settings(estimator):
    return {"gibbs_steps": 15, "fine_tune_rate": RATE} if estimator is DBN else {"pretrain": False}


DEEP = pytest.mark.parametrize(
    ("estimator", "sizes"),
    [(HelmholtzMachine, (3, 2)), (HelmholtzMachine, (3, 2, 2)), (DBN, (3, 2, 2)), (DBN, (2, 2, 2, 2))],
)


@DEEP
def test_wake_climbs_the_bound_and_sleep_fits_the_dreams(estimator, sizes, device):
    truth = Truth.random(sizes, boltzmann_top=estimator is DBN)
    rows, frequencies = data_for(truth)
    trials = updates(truth, estimator, rows, n_particles=1, device=device, **deep_settings(estimator))
    assert_climbs(trials, truth, "wb", lambda: frequencies @ truth.bound())
    assert_climbs(trials, truth, "rc", lambda: np.sum(np.exp(truth.log_joint()) * truth.log_q()), truth.n_directed)


@DEEP
def test_reweighted_wake_climbs_the_bound_of_its_particles(estimator, sizes, device):
    truth, n_particles = Truth.random(sizes, boltzmann_top=estimator is DBN), 3
    rows, frequencies = data_for(truth)

    def tables():
        """log p and log q over (row, hidden state), with the top of an RBM summed out."""
        both = truth.log_joint(), truth.log_q()
        return [(logsumexp(t, axis=-1) if truth.boltzmann_top else t).reshape(len(truth.rows), -1) for t in both]

    log_p, log_q = tables()
    draws = np.array(list(product(range(log_q.shape[1]), repeat=n_particles)))
    chances = by_row(frequencies, np.exp(log_q[:, draws].sum(axis=-1)))
    shares = chances[..., None] * softmax((log_p - log_q)[:, draws], axis=-1)
    dreams = np.exp(log_p)

    def generative_objective():
        return np.sum(chances * logsumexp((tables()[0] - log_q)[:, draws], axis=-1))

    def recognition_objective():
        return np.sum(shares * tables()[1][:, draws]) + np.sum(dreams * tables()[1])

    trials = updates(truth, estimator, rows, n_particles=n_particles, device=device, **deep_settings(estimator))
    assert_climbs(trials, truth, "wb", generative_objective)
    assert_climbs(trials, truth, "rc", recognition_objective, truth.n_directed)


def test_an_upper_rbm_climbs_the_likelihood_of_the_states_below():
    truth = Truth.random((3, 2, 2), boltzmann_top=True)
    truth.r[0] = truth.w[0].copy()
    rows, frequencies = data_for(truth)
    below = frequencies @ np.exp(truth.log_q()).sum(axis=-1)
    trials = updates(truth, DBN, rows, fine_tune_iter=0, gibbs_steps=15)

    def objective():
        return below @ (logsumexp(truth.exponent(), axis=-1).ravel() - truth.log_partition())

    assert_mean([trial["w"][1] for trial in trials], slope(objective, truth.w[1]), slack=2e-3)  # the layer below moved


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_optimizers_follow_their_published_recursions(optimizer, device):
    """Certain units have a gradient of zero, which leaves the weight decay to be followed exactly."""
    w = np.random.default_rng(0).normal(size=(3, 2))
    settings = PLAIN | {
        "optimizer": optimizer,
        "momentum": 0.8,
        "weight_decay": 0.5,
        "batch_size": 10,
        "device": device,
    }
    model = RBM.from_parameters([w], [np.full(3, -90), np.full(2, -90)], **settings)
    first = second = 0
    for step in range(1, 31):
        gradient = -0.5 * w
        if optimizer == "sgd":
            first = 0.8 * first + gradient
            w += RATE * first
        else:
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            w += RATE * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    for _ in range(3):
        model.partial_fit(np.zeros((100, 3)))
    assert_allclose(model.weights_[0], w, atol=1e-5)


def test_label_emphasis_climbs_the_probability_of_the_label(device):
    """The last three visible units are the labels."""
    truth, backend = Truth.random((5, 3), boltzmann_top=True), backend_for(device)
    (w,), (b, c), features = truth.w, truth.b, np.array([0.9, 0.2])
    visible = np.hstack([np.tile(features, (3, 1)), np.eye(3)])

    def objective():
        log_weights = logsumexp((visible @ b)[:, None] + (visible @ w + c) @ all_states(3).T, axis=1)
        return 7 * (log_weights[1] - logsumexp(log_weights))

    rbm = BoltzmannPrior.from_parameters(
        Layout(2, (3,)).units(backend), Bernoulli(backend), Parameters([w], [b, c], [], []), None
    )
    rows = np.tile(visible[1].astype(np.float32), (N_ROWS, 1))
    given, trials = (backend.array(rows[:, :2].copy()), backend.array(rows[:, 2:].astype(np.uint8))), []
    for seed in range(N_TRIALS):
        states, means, weights = map(backend.numpy, discriminate(Labels(rbm, 3), *given, 7.0, seeded_noise(seed)))
        trials.append(states.T * weights @ means)
    assert_mean(trials, slope(objective, w), slack=1e-3)
