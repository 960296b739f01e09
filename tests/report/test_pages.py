"""The report, in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest
from oracle import mixed_table
from playwright.sync_api import expect

from beliefnet import (
    DBN,
    RBM,
    BayesNet,
    DBNClassifier,
    DBNRegressor,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
    OutlierDetector,
    checks,
)
from beliefnet.checks.study import Study
from beliefnet.report import as_html
from beliefnet.report.page import page_of

MARKUP = "<script>document.title='ran'</script> $\\frac$"
LONG = "mean_temperature_of_the_{}_bearing_over_the_last_five_minutes"
NAMES = {"sky": MARKUP, "rain": "降水量", "pressure": LONG.format("north"), "walkers": LONG.format("south")}
TABLE = mixed_table(240, gaps=0.02).rename(columns=NAMES).replace("grey", MARKUP)
LABELS = np.where(mixed_table(240)["umbrella"], MARKUP, "晴れ")
SIZES = 1000.0 * mixed_table(240)["pressure"].to_numpy()
PIXELS = (np.random.default_rng(0).random((240, 4)) < 0.5).repeat(4, axis=1)
SEQUENCES = pd.DataFrame(np.array([*"ACGT"])[(PIXELS[:, ::2] + 2 * PIXELS[::-1, ::2])]).astype(
    pd.CategoricalDtype([*"-ACGT"])
)
NET = BayesNet.from_weights({"濡れた芝生": {MARKUP: 3.0, LONG.format("north"): -2.0}})
SHORT = {"n_iter": 20, "random_state": 0}

# The model, its rows and answers, and some titles that its page must have.
KINDS = {
    "table": (HelmholtzMachine((6,), **SHORT), TABLE, None, {"Likelihood", "Copying", "Samples", "Weights"}),
    "images": (DBN((6, 3), **SHORT), PIXELS, None, {"Detection", "Samples", "Reconstructions", "Description length"}),
    "alignment": (RBM(2, **SHORT), SEQUENCES, None, {"Logos", "Pairs"}),
    "bayes-net": (BayesNet(NET.parents, **SHORT), NET.sample(240, random_state=0), None, {"Likelihood", "The network"}),
    "classifier": (DBNClassifier((6,), pretrain=False, **SHORT), TABLE, LABELS, {"Errors by class", "Calibration"}),
    "regressor": (DBNRegressor((6,), pretrain=False, **SHORT), TABLE, SIZES, {"Score", "Errors by size"}),
    "by-class": (GenerativeClassifier(RBM(2, **SHORT)), TABLE, LABELS, {"Score", f"Samples of “{MARKUP}”"}),
    "joint": (JointDBNClassifier((6, 6), **SHORT), PIXELS, PIXELS[:, 0], {"Calibration", "Weights"}),
    "detector": (OutlierDetector(RBM(3, **SHORT)), TABLE, None, {"Outliers", "The network"}),
}


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_report_is_legible_stands_alone_and_keeps_names_as_text(kind, tab, assert_legible):
    model, X, y, titles = KINDS[kind]
    old, new = (None, None) if y is None else (y[:120], y[120:])
    tables = {"X": X[120:], "y": new, "X_train": X[:120], "y_train": old}
    html = page_of(study := Study(model.fit(X[:120], old), **tables), MARKUP, None)
    assert not re.search(r"<script|<a\b|<link|href|url\(|src=\"(?!data:image/png;)", html)
    tab.set_content(html)
    assert tab.locator("h1").inner_text() == MARKUP
    assert titles <= set(tab.locator("h3").all_inner_texts())
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")
    for name, finding in checks.findings_of(study).items():
        shown = tab.locator(f"#{name}").inner_text()
        assert [text for text in (finding.verdict, finding.text, finding.rows) if text not in shown] == []
    tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    if hasattr(X, "columns") and MARKUP in X:
        expect(tab.get_by_role("cell", name=MARKUP, exact=True).first).to_be_visible()
    assert_legible(tab, f"report-{kind}")


def test_without_rows_nothing_is_green():
    model = RBM(24, hidden_units="gaussian", n_iter=1, random_state=0).fit(PIXELS)
    pages = as_html(model, shape=(2, 8)), as_html(NET)
    assert [page.count("<img") for page in pages] == [6, 1]
    assert '<span class="option">--training</span>' in as_html(NET, NET.sample(40, random_state=0))
    assert not any("verdict fine" in page or "cannot say whether" not in page for page in pages)


@pytest.mark.parametrize(
    ("style", "fault"), [("overflow-wrap: anywhere", "broken: Helmholtz"), ("", "overflows: Helmholtz")]
)
def test_illegible_text_is_noticed(style, fault, tab, assert_legible):
    tab.set_content(f'<p style="width: 30px; {style}">A Helmholtz machine</p>')
    with pytest.raises(AssertionError, match=fault):
        assert_legible(tab, "faulty")
