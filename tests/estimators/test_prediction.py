"""The classifiers and the regressor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracle import Truth, all_states, assert_frequencies, assert_mean, mixed_table, slope
from scipy.special import expit, log_softmax, logsumexp, ndtri, softmax
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, load_iris, load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from training.test_checkpoints import fit_with_stops, learned

from beliefnet import (
    DBN,
    RBM,
    DBNClassifier,
    DBNRegressor,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
    load,
)
from beliefnet.selection import rules
from beliefnet.selection.calibration import Calibration, HeldOut, folds
from beliefnet.selection.holdout import hold_out

rng = np.random.default_rng
PLAIN = {"optimizer": "sgd", "schedule": "constant", "weight_decay": 0, "early_stopping": False, "pretrain": False}


@pytest.mark.parametrize("estimator", [DBNClassifier, DBNRegressor])
def test_a_step_of_fine_tuning_is_the_gradient_of_the_log_likelihood(estimator, device):
    """Centred: each bias then makes up for what its weights' step did at the mean input."""
    rows, labels = load_iris(return_X_y=True)
    rows, labels, rate = rows[::3], labels[::3], 1.0
    settings = PLAIN | {"learning_rate": rate, "dropout": 0, "device": device, "random_state": 0}
    before, after = (estimator((5, 4), n_iter=n, **settings).fit(rows, labels) for n in (3, 4))
    w, b = ([array.astype(float) for array in arrays] for arrays in (before.weights_, before.biases_))

    def objective():
        field = expit(expit((rows - rows.mean(0)) / rows.std(0) @ w[0] + b[0]) @ w[1] + b[1]) @ w[2] + b[2]
        if estimator is DBNClassifier:
            return log_softmax(field, axis=1)[np.arange(len(rows)), labels].mean()
        return -np.mean((field[:, 0] - (labels - labels.mean()) / labels.std()) ** 2) / 2

    for depth in range(3):
        change, bias_slope = (after.weights_[depth] - w[depth]) / rate, slope(objective, b[depth])
        excess = slope(objective, w[depth]) - change  # must be outer(centre, bias_slope)
        centre = excess @ bias_slope / (bias_slope @ bias_slope)
        close = {"atol": 4e-3 * np.abs(change).max()}
        assert_allclose(excess, np.outer(centre, bias_slope), **close)
        assert_allclose((after.biases_[depth] - b[depth]) / rate, bias_slope - centre @ change, **close)
        assert np.all((centre > -0.01) & (centre < 1))


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("pretrain", [True, False])
def test_a_raw_table_with_text_and_gaps(gaps, pretrain):
    table, labels = mixed_table(900, gaps).drop(columns="umbrella"), mixed_table(900).umbrella
    model = DBNClassifier(pretrain=pretrain, random_state=0).fit(table[:600], labels[:600])
    assert model.score(table[600:], labels[600:]) > 0.91  # 5% of the labels are flipped
    assert {record["stage"] for record in model.history_} == {"fine-tuning", *["RBM 1", "RBM 2"][: 2 * pretrain]}


def test_a_gap_is_inferred_from_the_rest_of_its_row():
    rows = rng(0).normal(size=(600, 1)) + rng(1).normal(0, 0.2, (600, 4))
    model = DBNRegressor(random_state=0).fit(rows, rows[:, 0])
    assert model.score(rows * [np.nan, 1, 1, 1], rows[:, 0]) > 0.8


def test_class_weights_move_the_boundary():
    labels = rng(0).random(1500) < 0.1
    rows = rng(1).normal(labels[:, None], 1, (1500, 1))
    plain, balanced = (DBNClassifier(class_weight=w, random_state=0).fit(rows, labels) for w in (None, "balanced"))
    assert plain.predict_proba([[0.5]])[0, 1] == pytest.approx(0.1, abs=0.05)
    assert balanced.predict_proba([[0.5]])[0, 1] == pytest.approx(0.5, abs=0.12)


def test_several_outputs():
    rows = rng(0).normal(size=(400, 3))
    labels = pd.DataFrame(
        {"side": np.where(rows[:, 0] > 0, "right", "left"), "band": pd.cut(rows[:, 1], 3, labels=list("abc"))}
    )
    model = DBNClassifier(random_state=0).fit(rows, labels)
    assert [values.shape for values in model.predict_proba(rows)] == [(400, 2), (400, 3)]
    assert model.score(rows, labels) > 0.93
    values = rows[:, :2] * [1e-4, 1e6] + [3, 0]
    assert DBNRegressor(random_state=0).fit(rows, values).score(rows, values) > 0.98


def test_early_stopping_keeps_the_best_weights():
    rows, labels = rng(0).normal(size=(300, 20)), rng(1).integers(2, size=300)
    model = DBNClassifier(n_iter=150, dropout=0, weight_decay=0, random_state=0)
    model.fit(rows[:200], labels[:200], X_val=rows[200:], y_val=labels[200:])
    scores = [record["validation"] for record in model.history_ if record["stage"] == "fine-tuning"]
    assert model.n_iter_ < 150
    assert model.predict_log_proba(rows[200:])[np.arange(100), labels[200:]].mean() == pytest.approx(
        max(scores), abs=1e-5
    )


def test_probabilities_on_a_small_table_are_as_good_as_logistic_regressions():
    rows = rng(0).normal(size=(2400, 15))
    labels = rows[:, :4].sum(axis=1) / 2 + rng(1).logistic(size=2400) > 1
    ours, theirs = (
        log_loss(labels[400:], model.fit(rows[:400], labels[:400]).predict_proba(rows[400:]))
        for model in (DBNClassifier(random_state=0), LogisticRegression())
    )
    assert ours < 1.1 * theirs


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "share", "n_copies"),
    [(20, 5, 0.5, 1), (40, 200, 0.5, 1), (300, 10, 0.03, 1), (60, 10, 0.3, 5), (420, 10, 0.3, 5)],
    ids=["few rows", "wide", "a rare class", "copies", "copies in a larger table"],
)
def test_labels_that_are_noise_get_their_base_rate(n_rows, n_columns, share, n_copies):
    rows, labels = rng(0).normal(size=(n_rows + 500, n_columns)), np.arange(n_rows) < share * n_rows
    model = DBNClassifier((64, 64), random_state=0).fit(rows[:n_rows].repeat(n_copies, 0), labels.repeat(n_copies))
    rates = np.array([1 - labels.mean(), labels.mean()])
    assert -model.predict_log_proba(rows[n_rows:]).mean(axis=0) @ rates < -1.05 * np.log(rates) @ rates


def test_with_one_row_for_each_class_it_claims_little():
    rows = rng(0).normal(size=(520, 10))
    model = DBNClassifier(random_state=0).fit(rows[:20], np.arange(20))
    assert model.score(rows[:20], np.arange(20)) == 1
    assert 1 / 3 < model.predict_proba(rows[:20]).diagonal().mean() < 2 / 3  # Laplace's rule gives a half
    assert -model.predict_log_proba(rows[20:]).mean() < 1.2 * np.log(20)


def test_one_extreme_target_does_not_stretch_the_other_predictions():
    fields = rng(0).normal(size=(200, 1))
    fields[0], values = 4, np.vstack([[100.0], fields[1:]])
    assert Calibration(np.zeros(1), ()).gain(HeldOut(fields, values, np.ones(200))) <= 1


def test_twenty_rows_are_enough_for_xor():
    rows = np.tile(all_states(2), (5, 1))
    assert DBNClassifier(random_state=0).fit(rows, rows.sum(axis=1) == 1).score(rows, rows.sum(axis=1) == 1) == 1


def test_a_regressor_matches_the_mean_on_noise_and_ridge_on_a_line():
    rows, values = load_diabetes(return_X_y=True)
    ours, theirs = (
        model.fit(rows[:300], values[:300]).score(rows[300:], values[300:])
        for model in (DBNRegressor(random_state=0), RidgeCV())
    )
    assert ours > theirs - 0.04
    models = [DBNRegressor(random_state=0).fit(rows[:60], noise) for noise in rng(0).normal(size=(3, 60))]
    assert np.mean([model.predict(rows[60:]).var() for model in models]) < 0.03


@pytest.mark.parametrize("spread", [0.01, 0], ids=["groups", "copies without groups"])
def test_intervals_cover_new_patients(spread):
    patients, groups = rng(0).normal(size=(2120, 8)), np.arange(120).repeat(6)
    values = patients[:, 0] + np.resize(rng(1).permutation(ndtri((np.arange(120) + 0.5) / 120)), 2120)
    visits = patients[groups] + rng(2).normal(0, spread, (720, 8))
    model = DBNRegressor(random_state=0).fit(visits, values[groups], groups=groups if spread else None)
    lower, upper = model.predict_interval(patients[120:], coverage=0.9)
    covered = np.mean((lower <= values[120:]) & (values[120:] <= upper))
    assert covered == pytest.approx(0.9, abs=0.05)


def test_settings_that_are_given_are_followed():
    rows, labels = rng(0).normal(size=(100, 5)), np.arange(100) % 2
    for settings, n_epochs in ({"early_stopping": False}, 1000), ({"n_iter": 700}, 700):
        model = DBNClassifier(pretrain=False, dropout=0, random_state=0, **settings).fit(rows, labels)
        assert model.n_iter_ == n_epochs
        assert model.score(rows, labels) > 0.95
    assert DBNClassifier(validation_fraction=0.3).fit(rows, labels).history_[-1]["validation"] is not None
    smoothed = DBNClassifier(label_smoothing=0.2, random_state=0).fit(rows + 9 * labels[:, None], labels)
    assert smoothed.predict_proba([[0] * 5, [9] * 5]).diagonal().mean() == pytest.approx(0.9, abs=0.03)


def test_a_cross_validated_fit_resumes_bit_for_bit(monkeypatch, tmp_path):
    monkeypatch.setattr(rules, "BACKPROP_STEPS", 30)
    data, model = (rng(0).normal(size=(50, 3)), np.arange(50)), DBNRegressor((4,), pretrain_iter=2, random_state=0)
    resumed, n_stops = fit_with_stops(model, data, tmp_path / "checkpoint", monkeypatch, 8)
    assert n_stops >= 2
    assert_equal(learned(resumed), learned(model.fit(*data)))


def test_folds_hold_no_row_out_twice_and_split_no_group():
    groups, strata = np.arange(200) // 4, np.arange(200) // 196
    splits = list(folds(np.ones(200), rng(0), groups, strata))
    assert len(splits) == 4
    assert sum(held for _, held in splits).max() == 1
    for kept, held in splits:
        assert not set(groups[kept > 0]) & set(groups[held > 0])
        assert set(strata[kept > 0]) == {0, 1}


@pytest.mark.parametrize("is_joint", [False, True])
def test_a_generative_classifier_claims_nothing_from_noise(is_joint, shorten_defaults, tmp_path):
    shorten_defaults(600 if is_joint else 50)
    patients, groups = rng(0).normal(size=(360, 12)), np.arange(60).repeat(3)
    visits = patients[groups] + rng(1).normal(0, 0.01, (180, 12))
    if is_joint:
        model = JointDBNClassifier(weight_decay=0, random_state=0).fit(patients[groups], groups % 2)
    else:
        model = GenerativeClassifier(HelmholtzMachine((4,)), random_state=0).fit(visits, groups % 2, groups=groups)
    assert -model.predict_log_proba(patients[60:]).mean() < 1.05 * np.log(2)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").temperature_ == model.temperature_ > 1


def test_held_out_rows_never_split_a_group_or_take_a_whole_class():
    groups = rng(0).integers(30, size=500)
    training, held = hold_out(500, 0.2, rng(1), None, groups)
    assert not set(groups[training > 0]) & set(groups[held > 0])
    assert 0.2 <= held.mean() < 0.27
    strata = np.append(np.zeros(499), 1)
    assert all(hold_out(500, 0.5, rng(seed), None, None, strata)[0][-1] for seed in range(20))


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator])
def test_it_starts_from_a_fitted_stack_which_clones_keep(wrap, digits):
    stack = DBN((20, 30), n_iter=20, random_state=0).fit(digits)
    before = stack.weights_[0]
    model = clone(DBNClassifier(pretrain=wrap(stack), n_iter=0)).fit(digits[:50], np.arange(50) % 2)
    for ours, theirs in zip(model.weights_, stack.recognition_weights_, strict=False):
        assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.9
    assert_array_equal(stack.weights_[0], before)


@pytest.mark.parametrize("table", ["wine", "digits", "mixed"])
@pytest.mark.parametrize("estimator", [DBNClassifier, DBNRegressor])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_to_torch_is_equivalent(table, estimator, n_outputs):
    torch = pytest.importorskip("torch")
    rows = mixed_table(150, 0.1) if table == "mixed" else {"wine": load_wine, "digits": load_digits}[table]().data[:150]
    labels = np.squeeze(np.arange(150)[:, None] % [3, 2][:n_outputs])
    model = estimator(n_iter=5, pretrain_iter=5, random_state=0).fit(rows, labels)
    network = model.to_torch()
    expected = model.predict_proba(rows) if estimator is DBNClassifier else model.predict(rows)
    with torch.no_grad():
        result = network(rows if table == "mixed" else torch.tensor(rows, dtype=torch.float32))
    assert_allclose(
        *(np.hstack(each) if isinstance(each, list) else np.asarray(each) for each in (result, expected)), atol=1e-4
    )
    assert isinstance(network[0], torch.nn.Linear) == (table != "mixed")


def test_to_torch_takes_doubles_and_missing_numbers_and_can_be_exported():
    torch = pytest.importorskip("torch")
    rows = load_wine().data
    model = DBNRegressor(n_iter=5, pretrain_iter=5, early_stopping=False, random_state=0).fit(rows[:, 1:], rows[:, 0])
    network, incomplete = model.to_torch(), np.where(np.eye(4, 12), np.nan, rows[:4, 1:])
    assert_allclose(network(torch.tensor(incomplete)).detach(), model.predict(incomplete), atol=1e-4)
    graph = torch.fx.symbolic_trace(network)
    assert_allclose(graph(torch.tensor(rows[:4, 1:])).detach(), model.predict(rows[:4, 1:]), atol=1e-4)


def test_one_wild_target_does_not_ruin_a_regressor():
    rows = rng(0).normal(size=(300, 3))
    y = 2 * rows[:, 0] + 0.3 * rng(1).normal(size=300)
    with pytest.warns(UserWarning, match=r"1 of 300 rows, such as 1e\+06 in row 299"):
        model = DBNRegressor(n_iter=100, pretrain_iter=5, random_state=0).fit(rows, [*y[:-1], 1e6])
    assert model.score(rows, y) > 0.9


def test_the_class_with_the_shortest_description_wins():
    table = mixed_table(900, gaps=0.1)
    rows, labels = table.drop(columns="sky"), np.where(mixed_table(900).sky == "grey", "wet", "dry")
    model = GenerativeClassifier(HelmholtzMachine((6, 2), n_iter=50), random_state=0).fit(rows[:600], labels[:600])
    joint = np.transpose([each.score_samples(rows[600:]) for each in model.estimators_])
    joint += np.log([np.mean(labels[:600] == name) for name in ("dry", "wet")])
    assert_allclose(model.predict_proba(rows[600:]), softmax(joint, axis=1), atol=1e-9)
    assert model.score(rows[600:], labels[600:]) > 0.97


def test_the_joint_dbn_classifies_by_free_energy_and_samples_its_conditional(device):
    labels = rng(0).integers(3, size=600)
    rows = (rng(1).random((600, 3)) < 0.2 + 0.6 * np.eye(3)[labels]).astype(np.uint8)
    model = JointDBNClassifier((3, 4), n_iter=60, device=device, random_state=0).fit(
        rows, np.array(list("abc"))[labels]
    )
    (w0, w1), (b0, b1, b2), top = model.weights_, model.biases_, all_states(4)
    recognition = model.network_.recognition[0]
    features = expit(rows @ recognition.matrix() + recognition.biases())
    visible = [np.hstack([features, np.tile(label, (600, 1))]) for label in np.eye(3)]
    log_weights = np.transpose([logsumexp((v @ b1)[:, None] + (v @ w1 + b2) @ top.T, axis=1) for v in visible])
    assert_allclose(model.predict_proba(rows), softmax(log_weights, axis=1), atol=1e-4)

    truth = Truth([w0, w1[:3]], [b0, b1[:3], b2 + w1[4]], boltzmann_top=True)
    assert_frequencies(model.sample(20_000, label="b", random_state=0), np.exp(truth.log_likelihood()))
    assert_mean(model.sample(5000, label="b", means=True, random_state=0), np.exp(truth.log_likelihood()) @ truth.rows)


def test_the_joint_dbn_reads_and_draws_digits():
    rows, labels = load_digits(return_X_y=True)
    model = JointDBNClassifier((64, 150), n_iter=100, random_state=0).fit(rows[::2], labels[::2])
    assert model.score(rows[1::2], labels[1::2]) > 0.9
    assert np.mean(model.predict(model.sample(100, label=4, means=True, n_steps=400)) == 4) > 0.8  # by chance, 0.1


@pytest.mark.parametrize(
    "model",
    [
        DBNClassifier((4,), n_iter=2, class_weight={3: 2.0}, pretrain=RBM(4, n_iter=2)),
        DBNRegressor(n_iter=2),
        GenerativeClassifier(RBM(4, n_iter=2)),
        JointDBNClassifier((4, 5), n_iter=2, masks=[None, np.eye(4, 5)]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_loaded_predictor_gives_the_same_answers(model, tmp_path):
    table = mixed_table(100, gaps=0.1)
    model.fit(table, np.resize([3, 12, 40], 100)).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    for method in "predict", "predict_proba", "predict_interval":
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(table), getattr(model, method)(table))


def test_bad_calls_are_named():
    rows, labels = load_iris(return_X_y=True)
    for call, message in [
        (lambda: DBNClassifier().fit(rows, ["a"] * 149 + [None]), "row 149 is missing.*X_unlabeled"),
        (lambda: DBNClassifier().fit(rows, labels, X_val=rows), "X_val and y_val"),
        (lambda: DBNClassifier(pretrain=False).fit(rows, labels, X_unlabeled=rows), "X_unlabeled serves pre-training"),
        (lambda: DBNClassifier((3,), pretrain=RBM(4, n_iter=1)).fit(rows, labels), r"differs from the \(4,\)"),
        (lambda: DBNClassifier(dropout=1).fit(rows, labels), "dropout must be"),
        (lambda: DBNRegressor(optimizer="sgd", learning_rate=100, weight_decay=0).fit(rows, labels), "rate of 100"),
        (lambda: DBNRegressor(n_iter=1).fit(rows, labels).predict_interval(rows, 0.99), "needs 99 held-out rows"),
        (lambda: GenerativeClassifier(DBNClassifier()).fit(rows, labels), "estimator must be an RBM"),
        (lambda: JointDBNClassifier((4,)).fit(rows, labels), "two layers or more"),
        (lambda: JointDBNClassifier((4, 4), n_iter=1).fit(rows, labels).sample(label=7), "none of the classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
