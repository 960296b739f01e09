"""The regressor's intervals and forecasts."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from beliefnet import DBNRegressor, load


@pytest.mark.parametrize("n_rows", [1000, 4000])
def test_intervals_widen_where_the_noise_is_larger(n_rows, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (n_rows + 5000, 3))
    y = np.exp(X[:, 0]) * (1 + 0.25 * rng.normal(size=len(X))) + np.sin(3 * X[:, 1])
    DBNRegressor(random_state=0).fit(X[:n_rows], y[:n_rows]).save(tmp_path / "model")
    model, X, y = load(tmp_path / "model"), X[n_rows:], y[n_rows:]
    (lower, upper), fifths = model.predict_interval(X), np.argsort(model.predict(X)).reshape(5, -1)
    assert ((lower <= y) & (y <= upper))[fifths].mean(axis=1).min() > 0.83
    assert (upper - lower)[X[:, 0] > 1.6].mean() > 2.5 * (upper - lower)[X[:, 0] < 0.4].mean()


def test_a_forecast_beats_the_last_value_past_the_range_of_training():
    """The series wanders off, and one input only counts the rows."""
    steps = np.random.default_rng(0).normal(size=6001)
    windows = sliding_window_view(np.cumsum(steps[1:] + 0.7 * steps[:-1]), 4)
    X, y = np.column_stack([np.arange(len(windows)), windows[:, :3]]), windows[:, 3]
    errors = DBNRegressor(random_state=0).fit(X[:3000], y[:3000]).predict(X[3000:]) - y[3000:]
    assert np.mean(errors**2) < np.mean((X[3000:, -1] - y[3000:]) ** 2)


def test_a_curve_beside_a_steep_line_is_learned_by_the_stored_weights(tmp_path):
    X = np.random.default_rng(0).uniform(-2, 2, (3000, 3))
    y = np.column_stack([10 * X[:, 1] + np.sin(2 * X[:, 0]), X[:, 2]])
    DBNRegressor(random_state=0).fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2, axis=0)).max() < 0.25
    values = model.encode(X)
    for weights, biases in zip(model.weights_[:-1], model.biases_, strict=False):
        values = 1 / (1 + np.exp(-values @ weights - biases))
    standardised = values @ model.weights_[-1] + model.biases_[-1]
    assert_allclose(standardised * y.std(axis=0) + y.mean(axis=0), model.predict(X), atol=0.01)


def test_a_curve_beside_a_line_is_learned_under_noise_and_a_wild_input_gets_a_wide_interval():
    rng = np.random.default_rng(0)
    X = rng.random((2500, 4))
    truth = 5 * X[:, 0] + np.sin(6 * X[:, 1])
    model = DBNRegressor(random_state=0).fit(X[:1500], (truth + 0.4 * rng.normal(size=2500))[:1500])
    assert np.std(model.predict(X[1500:]) - truth[1500:]) < 0.2  # a line has 0.41
    lower, upper = model.predict_interval([[0.5] * 4, [999, 0.5, 0.5, 0.5]])
    assert upper[1] - lower[1] > 50 * (upper[0] - lower[0])
