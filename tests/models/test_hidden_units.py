"""Every type of hidden unit, against sums and integrals that know nothing but its base measure."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import all_states, assert_frequencies, assert_mean, independent_log_likelihood, mixed_table, slope
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.base import clone

from beliefnet import RBM, DBNClassifier, load
from beliefnet.backends import backend_for, seeded_noise
from beliefnet.models import HIDDEN_UNITS

GRID = np.linspace(-12, 12, 121)
HALF, WIDTHS = (6 * part for part in np.polynomial.legendre.leggauss(40) + np.array([[1], [0]]))  # from 0 to 12
SHAPES = {"drelu": (0.8, 0.3)}  # its gap and skew
ROWS = all_states(4)


def double_relu(gap, skew):
    values = np.concat([HALF * np.exp(skew), -HALF * np.exp(-skew)])
    weights = np.outer(np.exp([skew, -skew]), WIDTHS * np.exp(gap * HALF - HALF**2 / 2)).ravel()
    return values / np.sqrt(np.average(values**2, weights=weights)), np.log(weights / weights.sum())


# The values of one unit, and the logarithm of the weight of each.
MEASURES = {
    "bernoulli": (np.array([0.0, 1.0]), np.zeros(2)),
    "gaussian": (GRID, norm.logpdf(GRID) + np.log(0.2)),
    "relu": (HALF, norm.logpdf(HALF) + np.log(2 * WIDTHS)),
    "drelu": double_relu(*SHAPES["drelu"]),
}


def shape_of(name, n_units):
    return np.tile(SHAPES[name], (n_units, 1)).T if name in SHAPES else None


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
        settings |= {"hidden_shape": shape_of(self.name, 2)}
        return RBM.from_parameters([self.w], [self.b, self.c], hidden_units=self.name, **{"random_state": 0} | settings)


def test_a_type_obeys_the_laws_of_an_exponential_family(name, device):
    backend, (values, log_base) = backend_for(device), MEASURES[name]
    units, field = HIDDEN_UNITS[name](backend).shaped(shape_of(name, 3)), np.float32([[-2.0, 0.3, 1.5]])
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


@pytest.mark.parametrize("name", ["relu", "drelu"])
def test_the_kernels_of_rectified_units_match_the_reference_far_into_the_tails(name, tuned_device):
    rng, results = np.random.default_rng(0), []
    field, shape = np.float32(rng.normal(size=(30, 37)) * np.geomspace(0.1, 100, 37)), rng.uniform(-1.5, 1.5, (2, 37))
    for backend in map(backend_for, (tuned_device, "reference")):
        units, placed = HIDDEN_UNITS[name](backend).shaped(shape), backend.array(field)
        drawn = units.draw(placed, seeded_noise(0))
        parts = units.mean(placed), units.log_normalizer_by_unit(placed), drawn, units.log_base_by_unit(drawn)
        results.append(list(map(backend.numpy, parts)))
    assert_allclose(*results, rtol=1e-4, atol=1e-4)


def test_the_shape_of_a_double_relu_steps_along_the_slope_of_the_likelihood(device):
    """Its step is the slope over the Fisher information, damped; both come from quadrature here."""
    truth, shape, rows = Quadrature("drelu"), np.array(SHAPES["drelu"]), np.repeat([1, 6, 6, 15], 500)
    chains = np.searchsorted(np.cumsum(np.exp(truth.log_likelihood())), (np.arange(2000) + 0.5) / 2000)
    fields, backend = ROWS @ truth.w + truth.c, backend_for(device)

    def log_normalizer(field):
        values, log_base = double_relu(*shape)
        return logsumexp(field * values + log_base)

    slopes = np.array([[slope(lambda x=x: log_normalizer(x), shape) for x in row] for row in fields])
    expected = (slopes[rows].mean(axis=0) - slopes[chains].mean(axis=0)) / (slopes[[*rows, *chains]].var(axis=0) + 0.01)
    units = truth.build(device=device).network_.prior.up.units
    step = units.shape_step(*(backend.array(np.float32(fields[each])) for each in (rows, chains)))
    assert_allclose(backend.numpy(step), expected.T / 4, rtol=0.02, atol=1e-3)


def test_double_relus_learn_their_shape_and_resume_it(tmp_path):
    """Rows that are either mostly on or mostly off need a unit with two wells."""
    rng = np.random.default_rng(0)
    rows = rng.random((1000, 16)) < rng.choice([0.3, 0.7], (1000, 1))
    gaussian, double = (RBM(1, hidden_units=name, n_iter=400, random_state=0) for name in ("gaussian", "drelu"))
    assert double.fit(rows).hidden_shape_[0, 0] > 1
    assert double.score(rows) > gaussian.set_params(n_iter=100).fit(rows).score(rows) + 0.02
    resumed = clone(double.set_params(n_iter=9))
    resumed.fit(rows, checkpoint=tmp_path / "kept", callback=lambda record: record["epoch"] > 4)
    assert_array_equal(resumed.fit(rows, checkpoint=tmp_path / "kept").hidden_shape_, double.fit(rows).hidden_shape_)


def test_every_back_end_trains_double_relus_alike(tuned_device):
    rows = np.tile(ROWS[6:], (20, 1))
    settings = {"n_iter": 1, "optimizer": "sgd", "tempering": False, "warm_start": True, "squared_l1_penalty": 0.1}
    ours, plain = (Quadrature("drelu").build(**settings, device=x).fit(rows) for x in (tuned_device, "reference"))
    assert_allclose(ours.weights_[0], plain.weights_[0], atol=1e-3)
    assert_allclose(ours.hidden_shape_, plain.hidden_shape_, atol=1e-4)
    assert np.abs(plain.hidden_shape_ - shape_of("drelu", 2)).max() > 1e-3


def test_the_squared_l1_penalty_has_the_slope_of_its_formula(device):
    truth, settings = Quadrature("bernoulli"), {"optimizer": "sgd", "learning_rate": 0.5, "weight_decay": 0}
    settings |= {"n_iter": 1, "schedule": "constant", "tempering": False, "warm_start": True, "device": device}
    plain, penalised = (truth.build(**settings, squared_l1_penalty=x).fit(ROWS).weights_[0] for x in (0, 0.3))
    expected = slope(lambda: 0.3 / 2 * np.sum(np.abs(truth.w).sum(axis=0) ** 2) / 4, truth.w)
    assert_allclose((plain - penalised) / 0.5, expected, atol=1e-4)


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
