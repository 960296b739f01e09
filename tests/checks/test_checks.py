"""Each check tells a model that has its fault from one that has not, and is never fine without having looked."""

import json
import math
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracle import mixed_table
from scipy import sparse
from scipy.stats import norm

from beliefnet import RBM, BayesNet, DBNClassifier, DBNRegressor, HelmholtzMachine, OutlierDetector, checks
from beliefnet.checks.study import Study
from beliefnet.checks.summary import premise
from beliefnet.checks.verdicts import excess

FAULT, FINE, UNCHECKED = "fault", "fine", "not checked"
QUICK = {"pretrain": False, "learning_rate": 0.01, "random_state": 0}


def verdicts(findings):
    return {name: finding.verdict for name, finding in findings.items()}


def blends(n_rows, seed):
    """24 bits, which three hidden ones set, but for noise."""
    rng = np.random.default_rng(seed)
    return (np.repeat(rng.random((n_rows, 3)) < 0.5, 8, axis=1) ^ (rng.random((n_rows, 24)) < 0.2)).astype(np.uint8)


OLD, NEW = blends(600, 0), blends(400, 1)


@pytest.fixture(scope="module")
def sound():
    return HelmholtzMachine((6,), n_iter=200, lateral=False, random_state=0).fit(OLD)


@pytest.fixture(scope="module")
def memoriser():
    settings = {"n_iter": 1000, "weight_decay": 0, "l1_penalty": 0, "learning_rate": 0.05, "lateral": True}
    return HelmholtzMachine((12,), **settings, random_state=0).fit(OLD[:30], X_val=NEW[:100])


@pytest.fixture(scope="module")
def untrained():
    return RBM(4, n_iter=0, random_state=0).fit(OLD)


def test_a_sound_model_passes_every_check(sound):
    findings = checks.run(sound, NEW, X_train=OLD)
    assert set(verdicts(findings).values()) == {FINE}
    assert asdict(sound.evaluate(NEW)).items() <= findings["likelihood"].figures.items()
    shares = OLD.mean(axis=0)
    independent = np.mean(NEW @ np.log(shares) + (1 - NEW) @ np.log(1 - shares))
    assert findings["likelihood"].figures["baseline"] == pytest.approx(independent, abs=0.02)
    assert findings["overfitting"].figures["training"] == pytest.approx(sound.score(OLD))
    assert checks.pairs(sound, sparse.csr_array(NEW)) == findings["pairs"]
    json.dumps([asdict(finding) for finding in findings.values()], allow_nan=False)


def test_a_model_that_has_learned_nothing_but_the_columns(untrained):
    found = verdicts(checks.run(untrained, NEW))
    assert [found[name] for name in ("pairs", "detection", "dead_units", "columns")] == [FAULT, FAULT, FAULT, FINE]
    assert found["likelihood"] == FAULT


def test_chance_raises_no_alarm(sound):
    """The model is the truth about its own samples."""
    tables = [sound.sample(n_rows, random_state=1 + seed) for seed, n_rows in enumerate([40, 60, 150] * 2)]
    assert FAULT not in {check(sound, rows).verdict for rows in tables for check in (checks.columns, checks.pairs)}


def test_columns_name_the_one_that_differs(sound):
    found = checks.columns(sound, np.column_stack([NEW[:, :5], NEW[:, 5] | NEW[:, 20], NEW[:, 6:]]))
    assert (found.verdict, found.table[0]["event"]) == (FAULT, "column 5 is on")
    assert found.table[0]["rows"] == np.mean(NEW[:, 5] | NEW[:, 20])


@pytest.mark.parametrize(
    ("tables", "copying"),
    [
        ({"X": NEW, "X_train": OLD[:30]}, FAULT),
        ({"X": OLD[:30]}, FAULT),
        ({"X": OLD[:30][::-1]}, FAULT),
        ({"X": NEW}, UNCHECKED),
        ({}, UNCHECKED),
    ],
)
def test_memorising_shows_whichever_rows_are_given(memoriser, tables, copying):
    assert (checks.overfitting(memoriser, **tables).verdict, checks.copying(memoriser, **tables).verdict) == (
        FAULT,
        copying,
    )


def test_a_few_copies_are_judged_by_an_exact_test():
    more, error, _ = excess(np.arange(1000) < 38, np.zeros(200, bool))
    assert norm.sf(more / error) == pytest.approx(math.comb(1000, 38) / math.comb(1200, 38))


def test_copies_are_counted(memoriser):
    drawn = memoriser.sample(1000, random_state=0)
    n_copies = (drawn[:, None] == OLD[:30]).all(axis=2).any(axis=1).sum()
    assert checks.copying(memoriser, OLD[:30]).figures["n_copies"] == n_copies > 50


@pytest.mark.parametrize(
    "tables", [{"X": OLD}, {"X": OLD[::-1]}, {"X_train": OLD}, {"X": np.concat([OLD, NEW]), "X_train": OLD}]
)
def test_training_rows_are_no_proof(sound, tables):
    found = verdicts(checks.run(sound, **tables))
    assert [found[name] for name in ("likelihood", "overfitting", "pairs", "copying")] == [*[UNCHECKED] * 3, FINE]


def test_samples_that_copy_the_rows_show_them_to_be_training_rows(memoriser):
    found = checks.likelihood(memoriser, OLD[:32])
    assert (found.verdict, "its samples copy these rows" in found.text) == (UNCHECKED, True)


def test_other_rows_cannot_stand_for_the_training_rows(memoriser, sound):
    assert checks.copying(memoriser, NEW, X_train=OLD[30:]).verdict == UNCHECKED
    found = checks.overfitting(sound, NEW, X_train=blends(600, 2))
    assert (found.verdict, "not the table that it was fitted on" in found.text) == (UNCHECKED, True)


def test_the_summary_says_when_it_takes_the_rows_to_be_new(sound):
    tables = {"X": OLD[:300]}, {"X": NEW, "X_train": OLD[:300]}, {"X": NEW, "X_train": OLD}, {"X": OLD}, {}
    assert [bool(premise(Study(sound, **x))) for x in tables] == [True, True, False, False, False]


def test_nothing_is_fine_without_enough_rows(sound):
    for rows in None, NEW[:1], NEW[:20]:
        assert set(verdicts(checks.run(sound, rows)).values()) == {UNCHECKED}
    assert [check(sound, NEW).verdict for check in (checks.overfitting, checks.copying, checks.score)] == [
        UNCHECKED
    ] * 3
    assert "too few rows" in checks.detection(sound, NEW[:35]).text


def test_a_long_table_gives_a_random_subset_by_name(untrained):
    visits = np.stack([NEW[:200], 0 * NEW[:200]], axis=1).reshape(400, -1)
    found = checks.likelihood(untrained, visits, max_rows=200, random_state=3)
    places = np.random.default_rng(3).choice(400, 200, replace=False)
    assert found.rows == "200 of the 400 rows, drawn at random with seed 3"
    assert found.figures["log_likelihood"] == pytest.approx(untrained.score(visits[places]))


def test_rows_are_drawn_by_their_weights(sound):
    padded, weights = np.concat([NEW, np.ones((400, 24), np.uint8)]), np.repeat([1, 0.001], 400)
    assert [checks.columns(sound, padded, sample_weight=x).verdict for x in (None, weights)] == [FAULT, FINE]


@pytest.mark.parametrize(("effort", "verdict"), [({"n_temperatures": 1}, FAULT), ({"n_temperatures": 500}, FINE)])
def test_annealing_must_agree(effort, verdict, monkeypatch):
    model = RBM.from_parameters([np.random.default_rng(0).normal(0, 1.5, (24, 12))], [np.zeros(24), np.zeros(12)])
    monkeypatch.setattr(model, "evaluate", partial(model.evaluate, allow_exact=False, **effort))
    assert checks.estimation(model, NEW[:50]).verdict == verdict


def test_particles_must_not_be_few(sound, monkeypatch):
    monkeypatch.setattr(sound, "evaluate", partial(sound.evaluate, n_particles=2, allow_exact=False))
    assert checks.estimation(sound, NEW[:50]).verdict == FAULT


def test_an_rbm_with_gaps_makes_one_true_statement():
    rows = np.where(np.random.default_rng(0).random((40, 24)) < 0.7, np.nan, NEW[:40])
    model = RBM(14, n_iter=2, random_state=0).fit(OLD)
    assert model.evaluate(rows).method == "AIS"
    assert checks.estimation(model, rows).text.startswith("The likelihood is estimated by AIS, to ±")
    assert "exactly" in checks.estimation(model, NEW[:40]).text


def test_a_bayes_net_is_checked_like_any_generative_model():
    net = BayesNet.from_weights({"wet": {"rain": 5.0, "hose": 5.0}, "slip": {"wet": 4.0}}, {"wet": -4.0, "slip": -2.0})
    old, new = (net.sample(400, random_state=seed).assign(hose=np.nan) for seed in (1, 2))
    findings = checks.run(net, new[new.columns[::-1]], X_train=old)
    assert set(verdicts(findings).values()) == {FINE}
    assert findings["likelihood"].figures["log_likelihood"] == net.score(new)
    assert findings["copying"].figures["n_copies"] == 1000  # so few patterns repeat by nature
    assert checks.copying(net, X_train=old).verdict == FINE
    shuffled = pd.DataFrame(np.random.default_rng(0).permuted(new, axis=0), columns=new.columns)
    assert [check(net, shuffled).verdict for check in (checks.likelihood, checks.pairs)] == [FAULT, FAULT]


def test_a_table_that_was_doubled_cannot_rule_out_copying(memoriser):
    assert checks.copying(memoriser, X_train=np.tile(OLD[:30], (2, 1))).verdict == UNCHECKED


def numbers(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 12))
    return X, X[:, 0] + rng.normal(0, 0.7, n_rows)


(X_OLD, Y_OLD), (X_NEW, Y_NEW) = numbers(1000, 0), numbers(600, 1)


@pytest.fixture(scope="module")
def classifier():
    return DBNClassifier((8,), n_iter=30, early_stopping=True, **QUICK).fit(X_OLD, Y_OLD > 0)


@pytest.fixture(scope="module")
def regressor():
    return DBNRegressor((8,), n_iter=30, validation_fraction=0.4, **QUICK).fit(X_OLD, Y_OLD)


def test_sound_predictors_pass_every_check(classifier, regressor):
    for model, old, new in (classifier, Y_OLD > 0, Y_NEW > 0), (regressor, Y_OLD, Y_NEW):
        findings = checks.run(model, X_NEW, new, X_train=X_OLD, y_train=old)
        assert list(verdicts(findings).values()) == [FINE] * 4
        assert findings["overfitting"].figures["new"] == pytest.approx(model.score(X_NEW, new))
        assert set(verdicts(checks.run(model, X_OLD, old)).values()) == {UNCHECKED}
        assert set(verdicts(checks.run(model, X_NEW)).values()) == {UNCHECKED}


def test_a_classifier_that_has_learned_noise():
    settings = QUICK | {"n_iter": 300, "early_stopping": False, "dropout": 0, "input_dropout": 0, "weight_decay": 0}
    old, new = X_OLD[:100, 1:], X_NEW[:, 1:]
    model = DBNClassifier((32,), **settings).fit(old, Y_OLD[:100] > 0)
    found = verdicts(checks.run(model, new, Y_NEW > 0, X_train=old, y_train=Y_OLD[:100] > 0))
    assert (found["overfitting"], found["calibration"]) == (FAULT, FAULT)
    assert found["score"] != FINE


def test_a_class_that_is_missed_is_named(classifier):
    labels = np.where(X_NEW[:, 1] > 1.2, "odd", (Y_NEW > 0).astype(object))
    found = checks.errors_by_class(classifier, X_NEW, labels)
    assert (found.verdict, found.table[0]["class"], found.table[0]["recall"]) == (FAULT, "odd", 0)
    assert sum(x["n_rows"] for x in found.table[0]["taken_for"]) == np.sum(labels == "odd")
    assert checks.score(classifier, X_NEW, Y_NEW < 0).verdict == FAULT


@pytest.mark.parametrize(("n_rows", "verdict"), [(0, UNCHECKED), (3, UNCHECKED), (20, FINE)])
def test_every_class_needs_rows_of_its_own(classifier, n_rows, verdict):
    places = np.concat([np.flatnonzero(Y_NEW < 0), np.argsort(-X_NEW[:, 0])[:n_rows]])
    assert checks.errors_by_class(classifier, X_NEW[places], Y_NEW[places] > 0).verdict == verdict


def test_a_regressor_whose_answers_have_drifted(regressor):
    shifted = verdicts(checks.run(regressor, X_NEW, Y_NEW + 0.8 * (X_NEW[:, 0] > 0.5)))
    noisier = verdicts(checks.run(regressor, X_NEW, 2 * Y_NEW - X_NEW[:, 0]))
    assert (shifted["errors_by_size"], noisier["errors_by_size"], noisier["calibration"]) == (FAULT, FINE, FAULT)
    assert checks.score(regressor, X_NEW, -Y_NEW).verdict == FAULT


def test_early_stopping_is_described_by_the_weights_that_it_kept():
    settings = QUICK | {"n_iter": 100, "dropout": 0, "input_dropout": 0, "weight_decay": 0, "learning_rate": 0.05}
    model = DBNClassifier((32,), **settings).fit(X_OLD[:100], Y_OLD[:100] > 0, X_val=X_NEW, y_val=Y_NEW > 0)
    found = checks.overfitting(model)
    kept = np.log(model.predict_proba(X_NEW)[np.arange(600), (Y_NEW > 0).astype(int)]).mean()
    assert (found.verdict, found.figures["validation"]) == (UNCHECKED, pytest.approx(kept, abs=1e-4))
    assert model.history_[-1]["validation"] < kept - 0.05


def test_several_targets_and_missing_answers():
    old, new = (np.column_stack([y, -100 * y]) for y in (Y_OLD, Y_NEW))
    new[:50, 0] = np.nan
    model = DBNRegressor((8,), n_iter=10, **QUICK).fit(X_OLD, old)
    findings = checks.run(model, X_NEW, new)
    assert findings["score"].figures["r2"] == pytest.approx(model.score(X_NEW[50:], new[50:]))
    assert findings["score"].rows == "550 of the 600 rows that have a right answer"
    assert {row["target"] for row in findings["errors_by_size"].table} == {1, 2}


def test_a_detector_lists_the_oddest_cells_and_notices_drift():
    old, new = mixed_table(400), mixed_table(300, seed=1).set_axis(range(100, 400))
    model = OutlierDetector(RBM(4, n_iter=30), random_state=0).fit(old)
    new.loc[107, "pressure"] = 400
    found = checks.outliers(model, new)
    assert (found.verdict, found.figures["n_outliers"]) == (FINE, np.sum(model.predict(new) < 0))
    assert (found.table[0]["row"], *list(found.table[0]["cells"][0].values())[:2]) == ("107", "pressure", "400")
    assert checks.outliers(model, new.assign(pressure=new["pressure"] + 25)).verdict == FAULT
    assert checks.outliers(model, old).verdict == UNCHECKED


def test_bad_input_names_its_cause(sound, classifier):
    for call, message in [
        (lambda: checks.run("model", NEW), "one of beliefnet's estimators"),
        (lambda: checks.run(RBM(), NEW), "not fitted"),
        (lambda: checks.run(sound, NEW[:0]), "one row or more"),
        (lambda: checks.run(sound, NEW[:, :5]), "24 features"),
        (lambda: checks.run(sound, NEW * np.nan), "no known cell"),
        (lambda: checks.run(sound, NEW, max_rows=0), "max_rows"),
        (lambda: checks.run(classifier, X_NEW, [True]), "600 rows, but 1 right answer"),
        (lambda: checks.run(classifier, X_NEW, np.full(600, np.nan)), "None of the rows has a right answer"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
