"""The report, in a real browser."""

import numpy as np
import pytest
from oracle import mixed_table
from playwright.sync_api import expect

from beliefnet import DBN, RBM, BayesNet, DBNClassifier, GenerativeClassifier, HelmholtzMachine
from beliefnet.report import as_html, diagnostics

MARKUP = "<script>document.title='ran'</script> $\\frac$"


def test_diagnostics_find_what_was_planted(digits):
    dead, sound = (
        RBM(12, n_iter=60, weight_decay=x, random_state=0).fit(digits[:1500], X_val=digits[1500:]) for x in (5, 1e-3)
    )
    memorised = HelmholtzMachine((40,), n_iter=300, weight_decay=0, random_state=0).fit(
        digits[:20], X_val=digits[1500:]
    )
    assert [diagnostics.dead_units(model, digits).verdict for model in (dead, sound)] == ["look", "fine"]
    assert [diagnostics.overfitting(model).verdict for model in (memorised, sound)] == ["look", "fine"]
    assert [
        diagnostics.fit_to_rows(x, digits, x.evaluate(digits, n_particles=20)).verdict for x in (memorised, sound)
    ] == ["look", "fine"]
    assert [diagnostics.likeness(sound, rows, sound.sample(500)).verdict for rows in (1 - digits, digits)] == [
        "look",
        "fine",
    ]
    hasty = sound.evaluate(digits, n_temperatures=1, allow_exact=False)
    assert [diagnostics.mixing(x).verdict for x in (hasty, sound.evaluate(digits))] == ["look", "fine"]


def test_a_predictor_says_whether_it_was_cross_validated():
    X, y = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30) % 2
    fits = (DBNClassifier((4,), pretrain=False, n_iter=n_iter, random_state=0).fit(X, y) for n_iter in ("auto", 2))
    assert ["Cross-validation" in diagnostics.overfitting(model).text for model in fits] == [True, False]


@pytest.mark.parametrize("n_hidden", [2, 24])
def test_gaussian_hidden_units_have_a_report(n_hidden, digits):
    model = RBM(n_hidden, hidden_units="gaussian", n_iter=3, random_state=0).fit(digits[:100])
    assert as_html(model, digits[:30]).count("<img") == 7


def test_every_kind_of_model_has_a_report():
    table, labels = mixed_table(60, gaps=0.05), np.arange(60) % 2
    models = DBNClassifier((4,), n_iter=3, pretrain_iter=1), GenerativeClassifier(RBM(3, n_iter=1))
    assert [as_html(model.fit(table, labels), table).count("<img") for model in models] == [3, 0]
    assert as_html(BayesNet.from_weights({"wet": {"rain": 3.0}})).count("<img") == 1
    assert as_html(RBM.from_parameters([np.ones((3, 2))], [np.zeros(3), np.zeros(2)])).count("<img") == 5


def test_the_report_stands_alone_and_names_stay_text(browser, tmp_path):
    table = mixed_table(300, gaps=0.05).rename(columns={"sky": MARKUP}).replace("grey", MARKUP)
    model = DBN((8, 4), n_iter=100, random_state=0).fit(table[:250], X_val=table[250:])
    (tmp_path / "page.html").write_text(as_html(model, table, title=MARKUP), encoding="utf-8")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator(".figure").inner_text() == f"{model.score(table):.2f}"
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 7
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_hidden()
    page.get_by_text("Columns", exact=True).last.click()
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
    assert (page.locator("script").count(), [url for url in requests if url[:5] not in ("file:", "data:")]) == (0, [])


@pytest.mark.parametrize(
    ("style", "fault"), [("overflow-wrap: anywhere", "broken: Helmholtz"), ("", "overflows: Helmholtz")]
)
def test_illegible_text_is_noticed(style, fault, browser, assert_legible):
    page = browser.new_page()
    page.set_content("<p>A Helmholtz machine</p>")
    assert_legible(page, "sound")
    page.set_content(f'<p style="width: 30px; {style}">A Helmholtz machine</p>')
    with pytest.raises(AssertionError, match=fault):
        assert_legible(page, "faulty")
