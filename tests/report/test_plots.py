"""Pictures: their figures, their labels, and that nothing in them hides anything else."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from beliefnet import DBN, RBM, BayesNet, DBNClassifier, GenerativeClassifier, HelmholtzMachine, plots
from beliefnet.plots import comparisons, graphs, labels
from beliefnet.plots.labels import legible

LONG = [f"patient_blood_pressure_{kind}_measured_at_the_first_visit" for kind in ("systolic", "diastolic")]
JAPANESE = ["年齢", "性別"]
LAPTOP, PHONE = (7, 4), (3.6, 4)  # inches
NETS = {
    "crossing": {"c": {"a": 1.5, "b": -2.0}, "d": {"a": 3.0, "b": 0.5}},
    "17 units": {f"symptom number {k}": {"disease": k / 10} for k in range(16)},
    "tangle": {k: {j: k + j / 10 for j in (k // 2, k // 3)} for k in range(1, 17)},
}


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
    assert {text.get_text() for text in plots.diagram(model, ax).texts} >= {"3 directed\nlinks", "6 undirected\nlinks"}
    assert len(ax.patches) == 9


def drawn(draw, size=LAPTOP):
    """A missing glyph would raise a warning here, and so an error."""
    figure = Figure(size, layout="constrained")
    ax = draw(figure.subplots())
    FigureCanvasAgg(figure).draw()
    return ax


def assert_apart(texts):
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(texts[0].figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert min(text.get_fontsize() for text in texts) >= 7


@pytest.mark.parametrize("size", [LAPTOP, PHONE])
@pytest.mark.parametrize("name", NETS)
def test_a_graph_shows_every_name_and_weight_and_hides_none(name, size):
    net = BayesNet.from_weights({str(k): {str(j): x for j, x in by.items()} for k, by in NETS[name].items()})
    ax = drawn(lambda ax: plots.diagram(net, ax), size)
    weights = sorted(x for parents in NETS[name].values() for x in parents.values())
    if ax.images:
        assert (name, size) == ("tangle", PHONE)
        assert_allclose(np.sort(ax.images[0].get_array().compressed()), weights, rtol=1e-6)
        assert_apart(ax.get_xticklabels() + ax.get_yticklabels())
        assert {text.get_text() for text in ax.get_xticklabels() + ax.get_yticklabels()} == set(net.units_)
    else:
        texts = [text.get_text().replace("\N{MINUS SIGN}", "-") for text in ax.texts]
        assert sorted(texts) == sorted([*net.units_, *(f"{x:+.1f}" for x in weights)])
        assert_apart(ax.texts)


def test_each_weight_lies_on_the_link_from_its_parent_to_its_child():
    drawing = graphs._lay_out(weights := BayesNet.from_weights(NETS["crossing"]).weights_, *graphs.WAYS[0])

    def nearest(point, boxes):
        return min(boxes, key=lambda box: np.linalg.norm(box.centre - point)).text.replace("\N{MINUS SIGN}", "-")

    for first, second in drawing.curves:
        weight = weights[nearest(second[-1], drawing.units)][nearest(first[0], drawing.units)]
        assert float(nearest(first[-1], drawing.weights)) == float(nearest(second[0], drawing.weights)) == weight


def test_a_graph_too_large_to_follow_is_a_table():
    chain = BayesNet.from_weights({f"unit {k + 1}": {f"unit {k}": k} for k in range(200)})
    ax = drawn(lambda ax: plots.diagram(chain, ax))
    assert_array_equal(ax.images[0].get_array().diagonal(), np.arange(200))
    assert_apart(ax.get_yticklabels())


def test_the_diagram_has_the_lateral_links():
    links = np.array([[0, 1, 0], [0, 0, -2], [0, 0, 0]])
    model = HelmholtzMachine.from_parameters([np.ones((3, 1))], [np.zeros(3), [0]], lateral_weights=links)
    ax = drawn(lambda ax: plots.diagram(model, ax), PHONE)
    assert {" ".join(text.get_text().split()) for text in ax.texts} >= {"2 lateral links", "3 directed links"}
    assert len(ax.patches) == 5
    assert_apart(ax.texts)


@pytest.mark.parametrize("longest", [12, 28])
def test_shortened_names_show_where_they_differ(longest):
    assert [("sy" in x, "di" in x, len(x) <= longest) for x in legible(LONG, longest)] == [(1, 0, 1), (0, 1, 1)]
    assert legible(LONG[:1], longest, among=LONG) == legible(LONG, longest)[:1]
    grid = [f"{'a' * 20}{j}{'b' * 20}{k}{'c' * 20}" for j in range(3) for k in range(3)]
    assert [[x for x in label if x.isdigit()] for label in legible(grid, longest)] == [[x[20], x[41]] for x in grid]
    assert len(set(legible(["a b", "a  b", 1, "1", "x" * 50, "x" * 51], longest))) == 6


def test_characters_without_a_font_are_written_as_their_codes(monkeypatch):
    monkeypatch.setattr(labels, "_installed_family_with", lambda character: None)
    assert legible([*JAPANESE, "größe"]) == [r"\u5e74\u9f62", r"\u6027\u5225", "größe"]


def test_an_installed_font_serves_where_the_usual_one_cannot():
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # one of Matplotlib's own further fonts has it
    assert (legible([name]), len(labels.fonts(name))) == ([name], 2)


@pytest.fixture(scope="module")
def named():
    table = pd.DataFrame(np.random.default_rng(0).random((40, 5)) < 0.5, columns=[*JAPANESE, *LONG, "$\\frac$"])
    return RBM(3, n_iter=1, random_state=0).fit(table), table


@pytest.mark.parametrize("has_fonts", [True, False])
def test_every_picture_tells_names_apart_on_a_phone(has_fonts, named, monkeypatch):
    if not has_fonts:
        monkeypatch.setattr(labels, "_installed_family_with", lambda character: None)
    model, table = named
    net = BayesNet.from_weights({table.columns[0]: dict.fromkeys(table.columns[1:], 1.0)})
    for draw, names_in in [
        (lambda ax: plots.weights(model, ax), lambda ax: ax.get_yticklabels()),
        (lambda ax: plots.marginals(model, table, ax, drawn=table), lambda ax: ax.get_yticklabels()),
        (lambda ax: plots.reconstructions(model, table, ax), lambda ax: ax.get_xticklabels()),
        (lambda ax: plots.diagram(net, ax), lambda ax: ax.texts[:5]),
    ]:
        names = {text.get_text() for text in names_in(drawn(draw, PHONE))}
        assert len(names) == 5
        assert not any("#" in name for name in names)  # by their own letters, and not by a number


def test_a_bright_pixel_is_drawn_light(ax):
    faces = np.random.default_rng(0).integers(256, size=(12, 6), dtype=np.uint8)
    image = plots.reconstructions(RBM(2, n_iter=0).fit(faces), faces, ax, shape=(3, 2)).images[0]
    shades = image.to_rgba(image.get_array())[:3, :2, 0].ravel()
    assert np.corrcoef(shades, faces[0])[0, 1] > 0.99


def test_a_model_of_the_wrong_kind_is_refused_by_name(named):
    model, table = named
    net, classes = BayesNet.from_weights({"wet": {"rain": 1.0}}), np.arange(40) % 2
    by_class = GenerativeClassifier(RBM(2, n_iter=0)).fit(table, classes)
    with_rows = "description_length", "marginals", "principal_components", "reconstructions", "samples"
    for name in "diagram", "learning_curves", "logos", "weights", *with_rows:
        rows = [table] * (name in with_rows)
        with pytest.raises(ValueError, match=f"plots.{name} draws a .*RBM.*GenerativeClassifier. Pass one of its est"):
            getattr(plots, name)(by_class, *rows)
        with pytest.raises(NotFittedError):
            getattr(plots, name)(RBM(), *rows)
    for call, message in [
        (lambda: plots.weights(net), "but not this BayesNet"),
        (lambda: plots.samples(DBNClassifier()), "a BayesNet, DBN, HelmholtzMachine or RBM, but not this DBNClass"),
        (lambda: plots.calibration(model), "what checks.calibration gives"),
        (lambda: plots.contact_map(model), "sequences.contacts, not this RBM"),
        (lambda: plots.mutation_map(model), "sequences.mutation_effects"),
        (lambda: plots.weights(model, table), "ax must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
