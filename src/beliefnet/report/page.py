"""Gather a model's figures, findings and pictures, and set them in the template."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from beliefnet import BayesNet, __version__, plots
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.plots import comparisons
from beliefnet.plots.images import Shape, image_shape
from beliefnet.plots.models import Trained
from beliefnet.report import diagnostics

ROWS_TO_STUDY, N_SAMPLES = 2_000, 500

Picture = tuple[str, str, Callable[..., object], float]  # title, caption, how to draw it, height in inches


def as_html(model: Estimator, X: Any = None, *, title: str = "Model", shape: Shape = None) -> str:
    """Describe a model on one page: alone, or against the rows X. `shape` is that of a row as a picture."""
    model = getattr(model, "estimator_", model)  # an outlier detector's
    shape, evaluation = image_shape(model, shape), None
    rows: Any = None if X is None else comparisons.at_most(X, ROWS_TO_STUDY)
    drawn = comparisons.complete_samples(model, N_SAMPLES) if isinstance(model, GenerativeModel | BayesNet) else None
    findings = [diagnostics.overfitting(model)] if isinstance(model, Trained) else []
    if isinstance(model, GenerativeModel):
        evaluation = model.evaluate(studied := drawn if rows is None else rows)
        findings += [diagnostics.dead_units(model, studied), diagnostics.mixing(evaluation)]
        findings += [] if rows is None else [diagnostics.fit_to_rows(model, rows, evaluation)]
    if rows is not None and drawn is not None:
        findings.append(diagnostics.likeness(model, rows, drawn))
    spacing = ", evenly spaced" * (rows is not None and np.shape(rows) != np.shape(X))
    templates = jinja2.Environment(loader=jinja2.PackageLoader("beliefnet.report", "."), autoescape=True)
    return templates.get_template("page.html").render(
        title=title,
        kind=type(model).__name__,
        version=__version__,
        evaluation=evaluation,
        scored="its own samples" if X is None else f"{np.shape(rows)[0]:,} rows{spacing}",
        findings=findings,
        pictures=[(*x[:2], _png(*x[2:])) for x in _pictures(model, X, rows, drawn, shape)],
        columns=list(zip(model.columns_ or (), model.visible_, strict=False)),
        labels=model.labels_,
        settings=model.get_params(deep=False),
        chosen=getattr(model, "chosen_", {}),
    )


def _pictures(model: Estimator, X: Any, rows: Any, drawn: Any, shape: Shape) -> Iterator[Picture]:
    if not isinstance(model, Trained):
        return
    if isinstance(model, GenerativeModel):
        caption = "New rows." + " A sample that equals its nearest row may have been copied." * (X is not None)
        yield "Samples", caption, partial(plots.samples, model, X, shape=shape), 1.3 if X is None else 2.6
    if rows is not None and isinstance(model, GenerativeModel | BayesNet):
        caption = "How often each value comes, in the data and in samples."
        yield "Columns", caption, partial(plots.marginals, model, rows, drawn=drawn), 4.6
        if model.encoding_.layout.has_many_labels:  # single columns say little of such a table
            caption = "Samples should cover the data's clusters, and lie nowhere else."
            yield "Principal components", caption, partial(plots.principal_components, model, rows, drawn=drawn), 4.6
    if model.history_:
        caption = "Higher is better. Each stage has a measure of its own."
        yield "Learning curves", caption, partial(plots.learning_curves, model), 3.4
    caption = "Arrows are directed links, and plain lines undirected ones."
    yield "The network", caption, partial(plots.diagram, model), 3.4
    if not isinstance(model, BayesNet):
        caption = "What the strongest hidden units respond to: red for more, blue for less."
        yield "Weights", caption, partial(plots.weights, model, shape=shape), 3.6
    if isinstance(model, GenerativeModel):
        studied, caption = drawn if rows is None else rows, "What a pass up to each layer and back keeps."
        yield "Reconstructions", caption, partial(plots.reconstructions, model, studied, shape=shape), 2.8
        complete = comparisons.complete_rows(model, studied)
        draw = partial(plots.description_length, model, drawn if complete is None else complete)
        yield "Description length", "The bits that it takes to send a complete row, layer by layer.", draw, 2.8


def _png(draw: Callable[..., object], height: float) -> str:
    figure, file = Figure((7, height), dpi=160, layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table of columns has every name in full
        figure.savefig(file, format="png", metadata={"Software": None})
    return base64.b64encode(file.getvalue()).decode()
