"""OutlierDetector on planted faults."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from beliefnet import OutlierDetector, load
from beliefnet.io import storage


def readings(n_rows, seed):
    rng = np.random.default_rng(seed)
    load_, is_on = rng.normal(size=n_rows), rng.random(n_rows) < 0.6
    table = pd.DataFrame(load_[:, None] + 0.2 * rng.normal(size=(n_rows, 3)), columns=["amps", "heat", "noise"])
    table["pressure"] = 1e4 * (1 + 0.1 * is_on + 0.01 * rng.normal(size=n_rows))
    return table.assign(pump=np.where(is_on, "on", "off"))


@pytest.fixture(scope="module")
def detector():
    return OutlierDetector(contamination=0.05, random_state=0).fit(readings(1000, 0))


def test_it_flags_the_share_that_it_is_told_of(detector):
    assert np.mean(detector.predict(readings(1000, 0)) < 0) == pytest.approx(0.05, abs=0.002)
    assert np.mean(detector.predict(readings(1000, 1)) < 0) == pytest.approx(0.05, abs=0.035)


@pytest.mark.parametrize("frame", [pd.DataFrame, lambda table: pl.DataFrame(table.to_dict("list"))])
def test_a_usual_value_that_breaks_a_relation_is_flagged_and_blamed(detector, frame):
    table = readings(100, 1)
    table["heat"] -= 2 * np.sign(table.heat)
    assert np.all(detector.predict(frame(table)) == -1)
    blame = detector.explain(frame(table))
    assert list(blame.columns) == list(table)
    assert np.mean(blame.to_numpy().argmax(axis=1) == 1) > 0.95


def test_a_missing_cell_neither_hides_nor_makes_an_outlier(detector):
    """In these units a pressure costs six nats."""
    table = readings(300, 1)
    change = detector.score_samples(table.assign(pressure=np.nan)) - detector.score_samples(table)
    assert abs(np.median(change)) < 0.5
    assert detector.explain(table.assign(pressure=np.nan)).pressure.isna().all()


def loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    is_large, is_closed = rng.random((2, n_rows)) < [[0.3], [0.4]]
    amounts = rng.lognormal(np.where(is_large, 11, 9)[:, None], 0.4, (n_rows, 3))
    table = pd.DataFrame(np.hstack([amounts, rng.standard_t(2, (n_rows, 4))]), columns=["amount", *"abcdef"])
    return table.assign(
        kind=np.where(is_large, "home", rng.choice(["car", "cash"], n_rows)),
        site="A",
        status=np.where(is_closed, "closed", "open"),
        closed=np.where(is_closed, rng.normal(500, 50, n_rows), np.nan),
        town=[f"town {number}" for number in rng.zipf(1.8, n_rows)],
        by_chance=np.where(rng.random(n_rows) < 0.02, np.nan, rng.normal(size=n_rows)),
    )


@pytest.fixture(scope="module")
def lender():
    return OutlierDetector(random_state=0).fit(loans(1000, 0))


FAULTS = {"kind": "boat", "site": "B", "amount": -1.0, "closed": np.nan, "status": "open"}


@pytest.mark.filterwarnings("ignore::beliefnet.UnseenLabelWarning")
@pytest.mark.parametrize(("column", "value"), FAULTS.items())
def test_an_impossible_cell_makes_an_outlier_of_a_heavy_tailed_row(lender, column, value):
    table = loans(100, 1).query("status == 'closed'").assign(**{column: value})
    assert np.all(lender.predict(table) == -1)
    blamed = lender.explain(table[:10]).idxmax(axis=1)
    assert np.mean(blamed == ("closed" if column == "status" else column)) >= 0.8


@pytest.mark.filterwarnings("ignore::beliefnet.UnseenLabelWarning")
@pytest.mark.parametrize("change", [{"town": "new"}, {"by_chance": np.nan}, {"status": None}], ids=str)
def test_what_is_merely_new_or_missing_is_not_impossible(lender, change):
    assert np.mean(lender.predict(loans(200, 1).assign(**change)) < 0) < 0.5


@pytest.mark.filterwarnings("ignore::beliefnet.UnseenLabelWarning")
def test_a_large_group_with_wider_numbers_is_flagged_no_more_often(lender):
    table = loans(1500, 1)
    is_flagged, is_large = lender.predict(table) < 0, table.kind == "home"
    assert is_flagged[is_large].mean() == pytest.approx(is_flagged[~is_large].mean(), abs=0.07)


def test_norms_are_saved_and_damaged_ones_are_refused(lender, tmp_path):
    lender.save(tmp_path / "model")
    table = loans(1000, 0)[:50].assign(status="open")
    assert_allclose(load(tmp_path / "model").decision_function(table), lender.decision_function(table))
    tree = storage.read(tmp_path / "model")
    tree["state"]["norms"]["group_columns"] = tree["state"]["norms"]["group_columns"] + 1000
    storage.write(tmp_path / "model", tree)
    with pytest.raises(storage.ModelFileError, match="norms do not fit"):
        load(tmp_path / "model")


def test_a_tight_cluster_of_outliers_in_training_is_not_learned():
    table, is_odd = readings(1000, 0), np.arange(1000) < 70
    table.loc[is_odd, ["amps", "heat", "noise"]] = [3, -3, 3] + 0.05 * np.random.default_rng(1).normal(size=(70, 3))
    assert roc_auc_score(is_odd, -OutlierDetector(random_state=0).fit(table).score_samples(table)) > 0.98


def test_it_is_saved_whole(detector, tmp_path):
    detector.save(tmp_path / "model")
    table = readings(50, 1)
    assert_allclose(load(tmp_path / "model").decision_function(table), detector.decision_function(table))
    stored = load(Path(__file__).parents[1] / "models" / "format-3-OutlierDetector.safetensors")
    assert stored.predict(table).mean() > 0.5 > -0.9 > stored.predict(table.assign(heat=9.0)).mean()


@pytest.mark.parametrize("contamination", [0, 0.6, "auto"])
def test_a_bad_contamination_is_refused(contamination):
    with pytest.raises(ValueError, match="contamination"):
        OutlierDetector(contamination=contamination).fit(readings(20, 0))
