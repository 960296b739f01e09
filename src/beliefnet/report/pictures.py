"""The pictures of a report. Each is drawn for the width of a phone, and a laptop sets three side by side."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from beliefnet import plots
from beliefnet.checks import Finding
from beliefnet.checks.study import Study, is_generative
from beliefnet.plots import alignments, comparisons
from beliefnet.plots.embedding import data_address
from beliefnet.plots.images import MOST_LOGOS, Shape
from beliefnet.plots.models import Layered, Trained

WIDTH, WIDE = 3.7, 11.0  # inches
N_SHOWN, MOST_CLASSES, ROWS_TO_DESCRIBE = 6, 10, 200
SMALL_GRAPH = 8  # units


class Picture(NamedTuple):
    title: str
    caption: str
    address: str
    is_wide: bool = False  # a phone scrolls it sideways


def _picture(
    title: str, caption: str, draw: Callable[..., object], height: float, width: float = WIDTH, *, has_axes: bool = True
) -> Picture:
    return Picture(title, caption, data_address(draw, (width, height), has_axes=has_axes), width > WIDTH)


def of_findings(findings: dict[str, Finding]) -> dict[str, Picture]:
    caption = "The line is ideal. Bars show how far chance moves a point."
    return {
        name: _picture(name.replace("_", " "), caption, partial(getattr(plots, name), findings[name]), 2.6)
        for name in ("calibration", "errors_by_size")
        if name in findings and findings[name].table
    }


def samplers(model: Any) -> dict[str, Any]:
    """The model if it draws rows, or the model of each of its first classes, by the title of their samples."""
    if is_generative(model):
        return {"Samples": model}
    parts = getattr(model, "estimators_", [])[:MOST_CLASSES]
    return {f"Samples of “{model.classes_[number]}”": part for number, part in enumerate(parts)}


def of_model(study: Study, shape: Shape) -> Iterator[Picture]:
    """Samples and reconstructions are drawn only of rows that are pictures."""
    model = study.model
    training = study.searched.X if study.learned and is_generative(model) else None
    for title, part in samplers(model).items() if shape else ():
        caption = f"Drawn with seed {study.seed}."
        caption += "" if training is None else f" Below each is the nearest of {study.searched}."
        draw = partial(plots.samples, part, training, shape=shape, n_samples=N_SHOWN, random_state=study.seed)
        yield _picture(title, caption, draw, _strips_height(1 if training is None else 3, shape))
    if is_generative(model):
        yield from _of_rows(study, shape)
    if isinstance(model := getattr(model, "estimator_", model), Trained):
        yield from _of_network(model, shape)


def _strips_height(n_strips: int, shape: Any) -> float:
    return 0.1 + n_strips * min(0.5 * shape[0] / shape[1], 1.0)  # type: ignore[no-any-return]


def _of_rows(study: Study, shape: Shape) -> Iterator[Picture]:
    model = study.model
    if study.given and model.encoding_.layout.has_many_labels:  # single columns say little of such a table
        caption = f"Samples should cover the clusters, and lie nowhere else. From {study.beside_samples(study.rows)}."
        draw = partial(plots.principal_components, model, study.rows.X, drawn=study.samples)
        yield _picture("Principal components", caption, draw, 3.4)
    if not hasattr(model, "reconstruct"):
        return
    few = study.rows.at_most(ROWS_TO_DESCRIBE, study.seed) if study.given else None
    rows = study.samples if few is None else few.X
    if shape:
        draw = partial(plots.reconstructions, model, rows, shape=shape, n_rows=N_SHOWN)
        caption = f"What a pass up to each layer and back keeps of some {'rows' if few else 'samples'}."
        yield _picture("Reconstructions", caption, draw, _strips_height(1 + len(model.weights_), shape))
    if (complete := comparisons.complete_rows(model, rows)) is not None:
        source = f"the complete ones among {few}" if few else f"its own samples, with seed {study.seed}"
        caption = f"The bits that it takes to send a row, layer by layer. From {source}."
        draw = partial(plots.description_length, model, complete)
        yield _picture("Description length", caption, draw, 1.2 + 0.3 * (1 + len(model.weights_)))


def _of_network(model: Trained, shape: Shape) -> Iterator[Picture]:
    if model.history_:
        caption = "Higher is better. Each stage has a measure of its own, on the rows that the fit watched."
        yield _picture("Learning curves", caption, partial(plots.learning_curves, model), 2.9)
    if not isinstance(model, Layered):
        n_units = len(model.weights_)
        size = (1.2 + 0.3 * n_units, WIDTH) if n_units <= SMALL_GRAPH else (min(3 + n_units / 7, 9.0), WIDE)
        yield _picture("The network", "Each link, with its weight.", partial(plots.diagram, model), *size)
        return
    caption = "Each circle is a unit, and the lowest stand for the columns. A wide layer shows its first and last."
    yield _picture(
        "The network", caption, partial(plots.diagram, model), 1.6 + 0.6 * len(model.weights_), has_axes=False
    )
    if shape is None and hasattr(model, "reconstruct") and alignments.is_of_an_alignment(model):  # type: ignore[arg-type]
        caption = "The strongest hidden units. Letters above the line excite a unit, and those below it inhibit it."
        height = 0.4 + 1.3 * min(model.weights_[0].shape[1], MOST_LOGOS)
        yield _picture("Logos", caption, partial(plots.weights, model), height, WIDE)
    else:
        caption = "What the strongest hidden units respond to: red for more, blue for less."
        draw = partial(plots.weights, model, shape=shape, n_units=12 if shape else 24)
        yield _picture(
            "Weights", caption, draw, 1.6 if shape else min(max(1.4 + 0.14 * model.n_features_in_, 2.8), 5.0)
        )
