"""Pictures, the report and the explorer; the last two in a real browser."""

import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from oracle import mixed_table
from playwright.sync_api import expect

from beliefnet import DBN, RBM, BayesNet, DBNClassifier, GenerativeClassifier, HelmholtzMachine, plots
from beliefnet.explorer.lessons import LESSONS
from beliefnet.plots import comparisons
from beliefnet.report import as_html, diagnostics

MARKUP = "<script>document.title='ran'</script> $\\frac$"


@pytest.fixture
def ax():
    return Figure().subplots()


def test_pictures_show_the_models_own_figures(fitted, digits, ax):
    assert plots.learning_curves(fitted, ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), [x["train"] for x in fitted.history_[: len(ax.lines[0].get_ydata())]])
    bars = plots.description_length(fitted, digits[:50], Figure().subplots()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(
        fitted.description_length(digits[:50], n_particles=10).total.mean()
    )
    mosaic = plots.reconstructions(fitted, digits, Figure().subplots()).images[0].get_array()
    assert_array_equal(mosaic[:8, :8].ravel(), digits[0])
    assert_allclose(mosaic[8:16, :8].ravel(), fitted.reconstruct(digits[:1])[0])
    points = plots.marginals(fitted, digits, Figure().subplots(), drawn=digits[:9]).collections[0].get_offsets()
    assert_allclose(points[20], [digits[:, 20].mean(), digits[:9, 20].mean()])
    assert plots.weights(fitted, Figure().subplots(), n_units=3).images[0].get_array().shape == (8, 24)


def test_the_nearest_row_to_a_copy_is_its_original(fitted, digits):
    places, distances = comparisons.nearest(fitted, digits[[5, 900]], digits)
    assert (digits[places].tolist(), distances.tolist()) == (digits[[5, 900]].tolist(), [0, 0])


def test_reconstructions_of_numbered_labels_raise_no_warning(ax):
    X = np.random.default_rng(0).integers(3, size=(60, 2))
    plots.reconstructions(RBM(2, n_iter=1, visible="categorical", random_state=0).fit(X), X, ax)


def test_the_diagram_counts_the_links_that_exist(ax):
    model = DBN((3, 2), n_iter=0, masks=[np.eye(4, 3), None]).fit(np.eye(4))
    assert {text.get_text() for text in plots.diagram(model, ax).texts} >= {"3 directed links", "6 undirected links"}
    assert len(ax.patches) == 9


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


@pytest.fixture(scope="module")
def explorer():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with psutil.Popen(
        [sys.executable, "-m", "beliefnet", "explore", "--headless", "--port", str(port)], stdout=subprocess.DEVNULL
    ) as command:
        try:
            listening, deadline = [], time.monotonic() + 60
            while not listening and time.monotonic() < deadline:
                time.sleep(0.1)
                listening = [
                    x.laddr for server in command.children() for x in server.net_connections() if x.status == "LISTEN"
                ]
            assert listening == [("127.0.0.1", port)]
            yield f"http://127.0.0.1:{port}"
        finally:
            command.terminate()


def test_each_view_follows_its_control_and_hides_its_answer(browser, explorer):
    page, wait = browser.new_page(viewport={"width": 1200, "height": 1150}), {"timeout": 60_000}
    page.route(lambda url: not url.startswith(explorer), lambda route: route.abort())
    page.goto(explorer)
    result, before = page.locator("span.paragraph", has_text="Result."), ""
    for lesson in LESSONS:
        page.get_by_role("tab", name=lesson.title).click(**wait)
        expect(page.get_by_text(lesson.question)).to_be_visible(**wait)
        expect(result).not_to_have_text(before, **wait)
        before, picture = result.inner_text(), page.locator(".output img").last.get_attribute("src")
        page.get_by_role("slider").first.press("End")
        expect(result).not_to_have_text(before, **wait)
        expect(page.locator(".output img").last).not_to_have_attribute("src", picture, **wait)
        before = result.inner_text()
        expect(page.locator(".katex-display")).to_have_count(1)
        expect(page.get_by_text(lesson.reason)).to_have_count(0)
        page.get_by_role("radio").nth(lesson.right).click()
        expect(page.get_by_text(lesson.reason)).to_be_visible(**wait)
