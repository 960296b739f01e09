"""What goes wrong for users of other RBM and DBN libraries. Each test has default settings, or says why not."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import bar_directions, bars, mixed_table
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from beliefnet import DBN, RBM, DBNClassifier, DBNRegressor, HelmholtzMachine

rng = np.random.default_rng
GREY, LABELS = datasets.load_digits(return_X_y=True)
SPLIT = train_test_split(GREY, LABELS, test_size=0.4, random_state=0)


def test_a_regressor_predicts_in_the_targets_units():
    rows = rng(0).normal(size=(300, 5))
    values = 5000 + 200 * rows[:, 0] + rng(1).normal(0, 10, 300)
    assert DBNRegressor(random_state=0).fit(rows[:200], values[:200]).score(rows[200:], values[200:]) > 0.9


@pytest.mark.parametrize(
    ("name", "allowance"), [("iris", 0.02), ("wine", 0.02), ("breast_cancer", 0.02), ("digits", 0)]
)
def test_defaults_learn_on_raw_tables(name, allowance):
    table, folds = getattr(datasets, f"load_{name}")(return_X_y=True), StratifiedKFold(5, shuffle=True, random_state=0)
    models = DBNClassifier(random_state=0), make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    ours, theirs = (cross_val_score(model, *table, cv=folds).mean() for model in models)
    assert ours > theirs - allowance


def test_depth_and_batch_size_hardly_matter():
    train, test, train_labels, test_labels = SPLIT
    models = [DBNClassifier((100,) * depth, batch_size=size) for depth in (1, 2, 3) for size in (10, 256)]
    scores = [
        [model.set_params(random_state=seed).fit(train, train_labels).score(test, test_labels) for model in models]
        for seed in (0, 1)  # the seed alone moves a score by up to a point
    ]
    assert np.ptp(np.mean(scores, axis=0)) < 0.02
    assert np.min(scores) > 0.95


def test_one_switch_turns_pretraining_off_and_unlabelled_rows_help_it():
    unlabelled = np.clip(np.resize(GREY, (2000, 64)) + rng(0).normal(0, 0.5, (2000, 64)), 0, 16)
    scores = {True: [], False: []}
    for seed in range(3):
        few, rest, few_labels, rest_labels = train_test_split(
            GREY, LABELS, train_size=50, stratify=LABELS, random_state=seed
        )
        with_rows = DBNClassifier(random_state=0).fit(few, few_labels, X_unlabeled=unlabelled)
        scores[True].append(with_rows.score(rest, rest_labels))
        scores[False].append(
            DBNClassifier(pretrain=False, random_state=0).fit(few, few_labels).score(rest, rest_labels)
        )
    start = DBNClassifier(n_iter=0, random_state=0).fit(few, few_labels, X_unlabeled=unlabelled)
    assert np.corrcoef(start.weights_[0].ravel(), with_rows.weights_[0].ravel())[0, 1] > 0.8
    assert np.mean(scores[True]) > np.mean(scores[False]) > 0.7


def test_real_values_of_any_size():
    rows = rng(0).normal([0.001, 20, 1e6, 7], [1e-4, 3, 1e5, 0], (400, 4))
    model = RBM(random_state=0).fit(rows[:300])
    drawn = model.sample(500)
    assert_allclose(drawn.mean(axis=0), rows.mean(axis=0), rtol=0.05)
    assert_allclose(drawn.std(axis=0), rows.std(axis=0), rtol=0.25)
    assert model.score(rows[300:]) > -np.log(np.sqrt(2 * np.pi * np.e) * np.array([1e-4, 3, 1e5])).sum() - 0.5
    with pytest.raises(ValueError, match="column 1, row 0"):
        RBM(visible="bernoulli").fit(rows)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("table", [mixed_table(200), bars(200)], ids=["mixed", "bits"])
def test_a_rate_of_100_gives_a_finite_model_or_an_error_that_names_it(make, table, optimizer):
    try:
        model = make(n_iter=50, optimizer=optimizer, learning_rate=100, weight_decay=0).fit(table)
    except ValueError as error:
        assert "learning_rate" in str(error)  # noqa: PT017
    else:
        assert np.isfinite(model.transform(table)).all()
        assert all(np.isfinite(weights).all() for weights in model.weights_)


def test_samples_of_grey_images_are_recognisable_and_have_the_datas_spread():
    model, reader = (
        RBM(n_iter=170, gibbs_steps=3, random_state=0).fit(GREY / 16),
        KNeighborsClassifier(10).fit(GREY / 16, LABELS),
    )
    drawn, means = (model.sample(250, means=means, n_steps=600, random_state=0) for means in (False, True))
    assert drawn.std(axis=0).mean() == pytest.approx(np.mean(GREY.std(axis=0)) / 16, rel=0.15)
    assert means.std(axis=0).mean() < drawn.std(axis=0).mean()
    sureness = [reader.predict_proba(rows).max(axis=1).mean() for rows in (drawn, rng(0).permuted(GREY / 16, axis=0))]
    assert sureness[0] > 0.8 > 0.7 > sureness[1]  # the second is for independent pixels
    assert len(set(reader.predict(drawn))) == 10


@pytest.mark.parametrize("estimator", [RBM, HelmholtzMachine])
def test_samples_of_bars_are_valid_in_both_directions(estimator):
    horizontal, vertical = bar_directions(
        estimator(n_iter="auto" if estimator is RBM else 300, random_state=0).fit(bars(2000)).sample(1000)
    )
    assert np.mean(horizontal | vertical) >= 0.9
    assert min(np.mean(horizontal & ~vertical), np.mean(vertical & ~horizontal)) > 0.2


@pytest.mark.parametrize("n_columns", [10, 1000])
def test_fair_coins_cost_a_bit_each(n_columns):
    rows = rng(0).integers(0, 2, (2200, n_columns))
    assert RBM(random_state=0).fit(rows[200:]).score(rows[:200]) / n_columns == pytest.approx(-np.log(2), abs=0.01)


def test_a_score_does_not_depend_on_the_batch(fitted, digits):
    whole, order = fitted.score_samples(digits[:64]), rng(0).permutation(64)
    for size in 1, 32:
        assert_allclose(np.concat([fitted.score_samples(part) for part in np.split(digits[:64], 64 // size)]), whole)
    assert_allclose(fitted.score_samples(digits[order]), whole[order])


def test_a_stream_of_uneven_chunks_comes_close_to_one_fit(make, digits):
    whole, stream = make(n_iter=40).fit(digits), make()
    for _ in range(40):
        for chunk in np.split(digits, [1000, 1001, 1008]):
            stream.partial_fit(chunk)
    assert stream.score(digits[:300]) > whole.score(digits[:300]) - 1


@pytest.mark.parametrize("verbose", [0, 1])
@pytest.mark.parametrize("rows", [GREY[:300], GREY[:300] > 8], ids=["grey", "bits"])
def test_a_sparse_matrix_gives_the_same_model(make, rows, verbose):
    assert_array_equal(make(verbose=verbose).fit(sparse.csr_array(rows)).weights_[0], make().fit(rows).weights_[0])


def test_a_saved_model_predicts_the_same_in_a_new_process(tmp_path):
    table = mixed_table(200, gaps=0.1)
    model = DBNClassifier(random_state=0).fit(table.drop(columns="sky"), table.sky.fillna("unseen"))
    model.save(tmp_path / "model")
    table.to_pickle(tmp_path / "table")
    code = """
import beliefnet, pandas
model = beliefnet.load("model")
rows = pandas.read_pickle("table")[model.feature_names_in_]
print(model.predict(rows).tolist(), model.predict_proba(rows).tolist())
"""
    rows, output = (
        table.drop(columns="sky"),
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True),
    )
    assert output == f"{model.predict(rows).tolist()} {model.predict_proba(rows).tolist()}\n"


def test_intervals_cover_their_share():
    rows = rng(0).uniform(-2, 2, (4000, 3))
    values = 100 + 10 * np.sin(rows[:, 0]) + rng(1).normal(0, 2, 4000)
    lower, upper = DBNRegressor(random_state=0).fit(rows[:2000], values[:2000]).predict_interval(rows[2000:])
    assert np.mean((lower <= values[2000:]) & (values[2000:] <= upper)) == pytest.approx(0.9, abs=0.04)
    assert np.mean(upper - lower) == pytest.approx(2 * 1.645 * 2, rel=0.15)


def test_a_forecast_beats_repeating_the_last_value():
    windows = np.lib.stride_tricks.sliding_window_view(np.sin(np.arange(600) / 5) + rng(0).normal(0, 0.1, 600), 15)
    lags, ahead = windows[:, :12], windows[:, 12:]
    errors = DBNRegressor(random_state=0).fit(lags[:400], ahead[:400]).predict(lags[415:]) - ahead[415:]
    assert np.mean(errors**2) < np.mean((lags[415:, -1:] - ahead[415:]) ** 2) / 3


def test_each_layers_features_are_in_reach(digits):
    model = DBN((8, 3), n_iter=50).fit(digits[:300])
    for layer, size in (1, 8), (2, 3):
        assert model.transform(digits, layer=layer).shape == (len(digits), size)
        assert_array_equal(model.transform(digits, layer=layer), model.transform(digits, layer=layer))


@pytest.mark.parametrize("names", [[3, 12, 40], ["setosa", "versicolor", "virginica"]])
def test_the_same_labels_come_back(names):
    rows, labels = datasets.load_iris(return_X_y=True)
    labels = np.array(names)[labels]
    assert np.mean(DBNClassifier(random_state=0).fit(rows, labels).predict(rows) == labels) > 0.95


def test_a_frame_works_or_its_error_names_the_column():
    table = mixed_table(200)
    assert DBNClassifier(random_state=0).fit(table, table.umbrella).score(table, table.umbrella) > 0.95
    with pytest.raises(ValueError, match="Column 'day'"):
        DBNClassifier().fit(table.assign(day=pd.period_range("2024", periods=200)), table.umbrella)


def test_a_stack_on_a_memory_map_takes_bounded_memory_and_shows_progress(tmp_path, capsys):
    """Smaller layers and one epoch, for the sake of time."""
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (200_000, 100))
    rng(0).standard_normal(dtype=np.float32, out=rows)
    model = DBN((100, 20), n_iter=1, fine_tune_iter=0, verbose=1).fit(rows[:500])  # so that compiling is not measured
    tracemalloc.start()
    model.fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2  # the first hidden layer alone would take all of that again
    assert "RBM 2" in capsys.readouterr().err


def test_categories_come_out_valid_and_clamped_cells_never_change():
    letters = rng(0).choice(list("ACGT"), 400)
    model = RBM(random_state=0).fit(
        pd.DataFrame({"base": letters, "mass": rng(1).normal(130 + 20 * (letters == "G"), 4)})
    )
    assert set(model.sample(300).base) == set("ACGT")
    assert set(model.sample(300, given={"base": "T"}).base) == {"T"}
    heavy = model.sample(300, given={"mass": 151.25})
    assert set(heavy.mass) == {151.25}
    assert np.mean(heavy.base == "G") > 0.85


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian", "categorical", "binned", "auto"])
def test_every_method_works_on_every_unit_type(make, visible, tmp_path):
    table = mixed_table(60) if visible == "auto" else pd.DataFrame(rng(0).integers(0, 5, (60, 3)) / 4)
    model = make(visible=visible).fit(table).partial_fit(table)
    rows, gappy = table[:4], table[:4].mask(np.eye(4, table.shape[1], dtype=bool))
    like_rows = [model.reconstruct(gappy), model.inverse_transform(model.transform(gappy)), model.impute(gappy)]
    like_rows += [
        model.sample(4, n_steps=10, **options) for options in ({}, {"means": True}, {"given": {0: rows.iat[0, 0]}})
    ]
    like_rows += [model.surprise(rows), *([model.gibbs(gappy)] if isinstance(model, RBM) else [])]
    assert all(np.shape(result) == rows.shape and pd.DataFrame(result).notna().all(axis=None) for result in like_rows)
    figures = [model.score_samples(gappy), model.description_length(rows).total]
    figures += [model.free_energy(gappy)] if isinstance(model, RBM) else [model.recognize(gappy)[0].sum(axis=1)]
    assert np.isfinite([*np.concat(figures), model.evaluate(gappy, n_temperatures=10).log_likelihood]).all()
    model.save(tmp_path / "model")
