"""The scikit-learn contract, the kinds of input, and bad input."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import mixed_table
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline

from beliefnet import DBN, RBM, HelmholtzMachine, load
from beliefnet.training.optimizer import Optimizer


def assert_same_model(one, other):
    for mine, theirs in zip(one.weights_ + one.biases_, other.weights_ + other.biases_, strict=True):
        assert_array_equal(mine, theirs)


def test_a_seed_gives_one_model_and_another_seed_another(make, fitted, digits):
    assert_same_model(clone(fitted).fit(digits[:100]).fit(digits), fitted)
    assert not np.array_equal(make(random_state=1).fit(digits).weights_[0], fitted.weights_[0])


@pytest.mark.parametrize(
    "convert",
    [np.float64, np.bool_, np.asfortranarray, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix, pd.DataFrame],
)
def test_every_container_gives_the_same_model(make, fitted, digits, convert):
    model = make().fit(convert(digits))
    assert_same_model(model, fitted)
    assert_array_equal(model.transform(convert(digits[:9])), fitted.transform(digits[:9]))


def test_a_read_only_memory_map_is_an_array_like_any_other(make, fitted, digits, tmp_path):
    np.save(tmp_path / "rows.npy", digits)
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_array_equal(make().fit(rows).transform(rows), fitted.transform(digits))


@pytest.mark.parametrize("fractions", [False, True])
def test_a_row_gets_the_same_answer_in_any_batch(fitted, digits, fractions):
    rows = digits[:40] * np.where(np.arange(40) % 2 & fractions, 0.7, 1)[:, None]
    for method in fitted.score_samples, fitted.transform, lambda rows: fitted.description_length(rows).total:
        whole = method(rows)
        tolerance = {"rtol": 1e-5 if fractions else 1e-12}
        assert_allclose(method(rows[::-1])[::-1], whole, **tolerance)
        assert_allclose(np.concat([method(row[None]) for row in rows]), whole, **tolerance)


def test_column_names_come_back_in_samples(make, digits):
    frame = pd.DataFrame(digits).add_prefix("pixel ")
    model = make().fit(frame).set_output(transform="pandas")
    assert list(model.sample(3, n_steps=10).columns) == list(frame.columns)
    assert list(model.transform(frame).columns) == list(model.get_feature_names_out())
    with pytest.raises(ValueError, match="feature names should match"):
        model.score(frame.iloc[:, ::-1])


@pytest.mark.parametrize("library", [pickle, joblib])
def test_a_stream_continues_unchanged_after_pickling(make, digits, library, tmp_path):
    model = make().partial_fit(digits)
    with (tmp_path / "model").open("wb") as file:
        library.dump(model, file)
    with (tmp_path / "model").open("rb") as file:
        assert_same_model(library.load(file).partial_fit(digits), model.partial_fit(digits))


def test_settings_may_change_within_a_stream_but_sizes_may_not(digits):
    model = RBM(8, random_state=0).partial_fit(digits)
    before = model.weights_[0]
    model.set_params(optimizer="sgd", learning_rate=1e-7).partial_fit(digits)
    assert_allclose(model.weights_[0], before, atol=1e-5)
    with pytest.raises(ValueError, match="cannot resize"):
        model.set_params(n_components=9).partial_fit(digits)


def test_history_and_progress_do_not_change_the_model(make, fitted, digits, capsys):
    model = make(verbose=1).fit(digits, X_val=digits[:50])
    assert_same_model(model, fitted)
    last, shown = model.history_[-1], capsys.readouterr()
    assert last["stage"] in shown.err
    assert "100%" in shown.err
    assert not shown.out
    assert [record["epoch"] for record in model.history_ if record["stage"] == last["stage"]] == [
        *range(1, last["epoch"] + 1)
    ]
    assert -64 < last["train"] < 0
    assert -64 < last["validation"] < 0


def test_it_stands_in_for_bernoulli_rbm(digits):
    settings = BernoulliRBM(12, n_iter=2, random_state=0).get_params()
    ours, theirs = RBM(**settings, optimizer="sgd").fit(digits), BernoulliRBM(**settings).fit(digits)
    for name in "components_", "intercept_hidden_", "intercept_visible_", "h_samples_":
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        setattr(theirs, name, getattr(ours, name))
    assert_allclose(ours.transform(digits), theirs.transform(digits), atol=1e-5)
    for start in digits[0], digits[:5]:
        assert (ours.gibbs(start).shape, ours.gibbs(start).dtype) == (start.shape, theirs.gibbs(start).dtype)
    with pytest.raises(ValueError, match=r'learning_rate=0\.1 suits SGD.*optimizer="sgd"'):
        RBM(**settings).fit(digits)


def test_features_of_grey_digits_serve_a_pipeline():
    from sklearn.datasets import load_digits

    rows, labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(RBM(64, n_iter=200, random_state=0), LogisticRegression(max_iter=2000))
    assert pipeline.fit(rows[::2] / 16, labels[::2]).score(rows[1::2] / 16, labels[1::2]) > 0.9


def test_parameters_refuse_writes_that_would_have_no_effect(fitted):
    with pytest.raises(ValueError, match="read-only"):
        fitted.weights_[0][0, 0] = 1


def with_cell(value):
    rows = np.zeros((1500, 64))
    rows[1200, 3] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros((0, 64)), "0 sample"),
        (np.zeros(64), "2D array"),
        (np.zeros((2, 8, 8)), "dim 3"),
        (with_cell(np.inf), "column 3, row 1200 .* is infinite"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit", "transform", "score", "evaluate", "impute", "surprise"])
def test_bad_rows_are_named_and_the_model_survives(fitted, digits, rows, message, method):
    before = fitted.transform(digits[:5])
    with pytest.raises(ValueError, match=message):
        getattr(fitted, method)(rows)
    assert_array_equal(fitted.transform(digits[:5]), before)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_cell(255), r"column 3, row 1200 .* holds 255, but .* \[0, 1\]"),
        (sparse.csr_array(with_cell(-1)), "column 3, row 1200 .* holds -1"),
        ([["yes"] * 64], "Column 0 held numbers in training, but now holds 'yes'"),
    ],
)
@pytest.mark.parametrize("method", ["partial_fit", "transform", "score", "description_length"])
def test_a_model_of_bits_refuses_other_values(fitted, rows, message, method):
    with pytest.raises(ValueError, match=message):
        getattr(fitted, method)(rows)


def test_a_bad_cell_in_a_frame_is_named_by_its_column():
    with pytest.raises(ValueError, match=r"column 'pressure'.* holds 1013\.2"):
        RBM(visible="bernoulli").fit(pd.DataFrame({"rain": [True, False], "pressure": [1013.2, 990]}))


def test_bad_arguments_to_a_fitted_model(fitted, digits):
    for call, message in [
        (lambda: fitted.score(digits[:, :60]), "60 features.* expecting 64"),
        (lambda: fitted.partial_fit(digits[:, :60]), "60 features.* expecting 64"),
        (lambda: fitted.inverse_transform(digits), "64 columns, but hidden layer"),
        (lambda: fitted.transform(digits, layer=3), "layer must be a whole number from 1 to"),
        (lambda: fitted.sample(0), "n_samples must be"),
        (lambda: fitted.evaluate(digits, n_chains=1), "n_chains must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RBM(0), "n_components"),
        (RBM(2.5), "n_components"),
        (RBM(10**9), "limit"),
        (DBN(()), "hidden_layer_sizes"),
        (DBN("500,2000"), "hidden_layer_sizes"),
        (DBN(None), "hidden_layer_sizes"),
        (HelmholtzMachine((10, -1)), "hidden_layer_sizes"),
        (HelmholtzMachine(n_particles=0), "n_particles"),
        (RBM(batch_size=0), "batch_size"),
        (RBM(n_iter=-1), "n_iter"),
        (RBM(learning_rate=np.nan), "learning_rate"),
        (RBM(learning_rate=100), "learning_rate"),
        (RBM(optimizer="sgd", learning_rate=100, weight_decay=0.1), "learning rate of 100 .* diverge"),
        (RBM(optimizer="rmsprop"), "'adam', 'sgd'"),
        (RBM(momentum=1), "momentum"),
        (RBM(device="tpu"), "device='tpu'"),
    ],
    ids=str,
)
def test_nonsense_settings_are_named(model, message, digits):
    with pytest.raises(ValueError, match=message):
        model.fit(digits)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("estimator", "lists", "message"),
    [
        (RBM, ([], []), "list of matrices"),
        (RBM, (np.ones((2, 3)), [[0, 0], [0, 0, 0]]), "list of matrices"),
        (RBM, ([np.ones((2, 3))], [[0, 0]]), "biases must be a list of 2"),
        (RBM, ([np.ones((2, 3))], [[0, 0, 0], [0, 0]]), r"biases\[0\] has shape \(3,\)"),
        (RBM, ([[[np.nan]]], [[0], [0]]), "NaN"),
        (RBM, ([[[1]], [[1]]], [[0]] * 3), "Use a DBN"),
        (DBN, ([[[1, 1]], [[1]]], [[0], [0, 0], [0]]), r"weights\[1\] has shape"),
        (DBN, ([[[1]], [[1]]], [[0]] * 3, [[[2]], [[2]]]), "its own recognition layer"),
    ],
)
def test_parameters_that_do_not_fit_together_are_named(estimator, lists, message):
    with pytest.raises(ValueError, match=message):
        estimator.from_parameters(*lists)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "score", "evaluate", "sample", "save"])
def test_an_unfitted_model_says_so(make, digits, method):
    with pytest.raises(NotFittedError):
        getattr(make(), method)(digits)
    assert not hasattr(make(), "weights_")


@pytest.mark.parametrize("rows", [np.zeros((1, 1)), np.ones((3, 70)), np.eye(40)], ids=["1x1", "constant", "eye"])
@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd", "learning_rate": 1000, "weight_decay": 0}], ids=str)
def test_training_never_gives_nan(make, rows, settings):
    model = make(n_iter=20, **settings).fit(rows)
    assert all(np.isfinite(array).all() for array in model.weights_ + model.biases_)
    assert np.isfinite(model.evaluate(rows, n_temperatures=10).log_likelihood)


def test_an_interrupted_fit_leaves_the_model_that_was_there(fitted, digits, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = pickle.loads(pickle.dumps(fitted))
    monkeypatch.setattr(Optimizer, "stepper", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(digits[:, :10])
    assert_array_equal(model.transform(digits), fitted.transform(digits))


def test_a_model_knows_its_training_table(tmp_path):
    table = mixed_table(600, gaps=0.1)
    RBM(2, n_iter=0).fit(table[:300]).save(tmp_path / "model")
    model, mixed_up = load(tmp_path / "model"), table[:300].assign(walkers=np.roll(table["walkers"][:300], 1))
    assert all(map(model.was_fitted_on, [table[:300].astype({"walkers": np.float32}), table[:300].sort_values("sky")]))
    assert list(map(model.was_fitted_on, [table[300:], table[:299], table, mixed_up])) == [False] * 4
    model.partial_fit(table[300:]).save(tmp_path / "model")
    assert list(map(load(tmp_path / "model").was_fitted_on, [table[:300], table])) == [True, None]
    assert RBM.from_parameters([np.ones((2, 1))], [np.zeros(2), np.zeros(1)]).was_fitted_on(np.eye(2)) is None
