"""Every type of hidden unit, against sums and integrals that know nothing but its base measure."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import all_states, assert_frequencies, assert_mean, independent_log_likelihood, mixed_table, slope
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from beliefnet import RBM, DBNClassifier, load
from beliefnet.backends import backend_for, seeded_noise
from beliefnet.models import HIDDEN_UNITS

GRID = np.linspace(-12, 12, 121)
# The values of one unit, and the logarithm of the weight of each.
MEASURES = {"bernoulli": (np.array([0.0, 1.0]), np.zeros(2)), "gaussian": (GRID, norm.logpdf(GRID) + np.log(0.2))}
ROWS = all_states(4)


@pytest.fixture(params=HIDDEN_UNITS)
def name(request):
    return request.param


class Quadrature:
    """An RBM of four bits and two hidden units."""

    def __init__(self, name):
        rng, self.name = np.random.default_rng(0), name
        self.w, self.b, self.c = (rng.normal(0, 0.6, shape).astype("f").astype(float) for shape in ((4, 2), 4, 2))
        self.hidden, log_weights = (np.array(list(product(each, repeat=2))) for each in MEASURES[name])
        self.log_base = log_weights.sum(axis=1)

    def exponent(self):
        return (ROWS @ self.b)[:, None] + (ROWS @ self.w + self.c) @ self.hidden.T + self.log_base

    def log_likelihood(self):
        return logsumexp(self.exponent(), axis=1) - logsumexp(self.exponent())

    def build(self, **settings):
        return RBM.from_parameters([self.w], [self.b, self.c], hidden_units=self.name, **{"random_state": 0} | settings)


def test_a_type_obeys_the_laws_of_an_exponential_family(name, device):
    backend, (values, log_base) = backend_for(device), MEASURES[name]
    units, field = HIDDEN_UNITS[name](backend), np.float32([[-2.0, 0.3, 1.5]])
    exponents = field.T * values + log_base
    means, placed = softmax(exponents, axis=1) @ values, backend.array(field)
    assert_allclose(backend.numpy(units.log_normalizer(placed)), logsumexp(exponents, axis=1).sum(), atol=1e-5)
    assert_allclose(backend.numpy(units.mean(placed))[0], means, atol=1e-5)
    assert_allclose(units.field_for(means, 10**9), field[0], atol=1e-5)
    states, log_probability = units.draw_scored(placed, seeded_noise(0), 20_000)
    drawn = backend.numpy(states).astype(float)
    assert_mean(drawn, means)
    assert_mean(drawn**2, softmax(exponents, axis=1) @ values**2)
    parts = backend.dot(states, placed[0]) + units.log_base(states) - units.log_normalizer(placed)
    assert_allclose(backend.numpy(log_probability), backend.numpy(parts), atol=1e-4)
    assert_allclose(backend.numpy(units.errors(placed, states)), drawn - means, atol=1e-5)


def test_likelihoods_features_and_missing_cells_match(name, device):
    truth = Quadrature(name)
    model, exact = truth.build(device=device), truth.log_likelihood()
    assert_allclose(model.score_samples(ROWS), exact, atol=1e-5)
    assert_allclose(model.transform(ROWS), softmax(truth.exponent(), axis=1) @ truth.hidden, atol=1e-5)
    assert_allclose(model.description_length(ROWS, n_particles=2).total, -exact / np.log(2), atol=1e-4)
    without_last = np.logaddexp(exact[::2], exact[1::2])
    assert_allclose(model.score_samples(ROWS[::2] * [1, 1, 1, np.nan]), without_last, atol=1e-5)
    assert_allclose(model.surprise(ROWS)[:, 3], np.repeat(without_last, 2) - exact, atol=1e-4)
    for rows, expected in (ROWS, exact), (ROWS[::2] * [1, 1, 1, np.nan], without_last):
        result = model.evaluate(rows, allow_exact=False, n_temperatures=200)
        assert abs(result.log_likelihood - expected.mean()) < 4.5 * result.standard_error
        assert result.directions_agree


def test_samples_and_chains_match(name, fast_device, monkeypatch):
    truth = Quadrature(name)
    model, exact = truth.build(device=fast_device), np.exp(truth.log_likelihood())
    assert_frequencies(model.sample(20_000), exact)
    visible, hidden = model.gibbs(np.zeros((10_000, 4)), 50, return_hidden=True)
    assert_frequencies(visible, exact)
    assert_mean(hidden, softmax(logsumexp(truth.exponent(), axis=0)) @ truth.hidden)
    monkeypatch.setattr("beliefnet.inference.exact.MOST_RBM_TERMS", 0)
    assert_frequencies(model.sample(4000, n_steps=60), exact)
    assert_frequencies(model.sample(4000, given={0: 1}, n_steps=60)[:, 1:], exact[8:] / exact[8:].sum())


def test_an_update_is_on_average_the_gradient_of_the_likelihood(name, device):
    truth, rows, rate = Quadrature(name), np.repeat([1, 6, 6, 15], 250), 0.5
    settings = {"optimizer": "sgd", "learning_rate": rate, "schedule": "constant", "weight_decay": 0, "centered": False}
    settings |= {"n_iter": 1, "batch_size": 1000, "gibbs_steps": 30, "tempering": False, "warm_start": True}
    models = [truth.build(**settings, device=device, random_state=seed).fit(ROWS[rows]) for seed in range(12)]
    for before, afters in zip(
        (truth.w, truth.b, truth.c), zip(*([*x.weights_, *x.biases_] for x in models), strict=True), strict=True
    ):
        assert_mean((np.array(afters) - before) / rate, slope(lambda: truth.log_likelihood()[rows].mean(), before))


def test_it_learns_and_is_saved(name, digits, tmp_path):
    model = RBM(24, hidden_units=name, n_iter=40, random_state=0).fit(digits[:1400])
    assert model.score(digits[1400:]) > independent_log_likelihood(digits[:1400], digits[1400:]) + 3
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score(digits[1400:]) == model.score(digits[1400:])
    assert model.inverse_transform(model.transform(digits[:3])).shape == (3, 64)


def test_unbounded_hidden_units_never_meet_unbounded_visible_ones():
    table = mixed_table(300, gaps=0.1)
    model = RBM(4, hidden_units="gaussian", n_iter=30, random_state=0).fit(table)
    assert model.visible_ == ["binned", "categorical", "binned", "bernoulli", "binned"]
    assert np.isfinite(model.score(table))
    for call, message in [
        (lambda: RBM(hidden_units="gaussian", visible={"rain": "gaussian"}).fit(table), "no finite likelihood"),
        (lambda: RBM(hidden_units="spin").fit(table), "hidden_units must be one of 'bernoulli', 'gaussian'"),
        (lambda: DBNClassifier(pretrain=model).fit(table, np.arange(300) % 2), "sigmoid units"),
        (lambda: model.set_params(hidden_units="bernoulli").partial_fit(table), "cannot change hidden_units"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
