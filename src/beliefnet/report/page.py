"""Set a model's findings and pictures in the template."""

import re
from functools import cache
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from beliefnet import __version__, checks
from beliefnet.checks.cells import as_numbers, column_name, complete_samples, in_words
from beliefnet.checks.study import Study
from beliefnet.checks.summary import checks_by_verdict, headline, premise
from beliefnet.estimators.base import Estimator
from beliefnet.plots.images import Shape, image_shape
from beliefnet.report import pictures
from beliefnet.wording import plural, rounded

N_SAMPLES = 3


def as_html(
    model: Estimator, X: Any = None, y: Any = None, *, title: str = "Model", shape: Shape = None, **options: Any
) -> str:
    """One page with the findings of `checks.run`, which takes the `options`, and pictures of the model.

    `shape` is that of a row as a picture.
    """
    return page_of(Study(model, X, y, **options), title, shape)


def page_of(study: Study, title: str, shape: Shape) -> str:
    model, shape = study.model, image_shape(study.model, shape)
    findings, labels, inner = checks.findings_of(study), model.labels_, getattr(model, "estimator_", model)
    weights = getattr(model, "weights_", None)
    return _template().render(
        title=title,
        kind=type(model).__name__,
        version=__version__,
        findings=findings,
        summary=headline(findings),
        verdicts=checks_by_verdict(findings),
        premise=premise(study),
        questions={name: getattr(checks, name).__doc__.partition("?")[0] + "?" for name in findings},
        seed=study.seed,
        samples={} if shape else {x: _samples(study, part) for x, part in pictures.samplers(model).items()},
        charts=pictures.of_findings(findings),
        pictures=list(pictures.of_model(study, shape)),
        columns=[
            (column_name(model.encoding_.form, column), unit, labels.get(column, []))
            for column, unit in enumerate(model.visible_ if model.columns_ or labels else ())
        ],
        links=weights if isinstance(weights, dict) else {},
        settings=model.get_params(deep=False),
        chosen=getattr(inner, "chosen_", {}),
    )


def _samples(study: Study, model: Estimator) -> list[dict[str, Any]]:
    """A few with the fewest gaps, column by column, since a phone has no room for a row."""
    # Annealing for a few takes half as long as for the many that the checks have drawn.
    drawn = study.samples if model is study.model else complete_samples(model, N_SAMPLES, study.seed)
    form, cells = model.encoding_.form, as_numbers(model, drawn)
    cells = cells[np.argsort(np.isnan(cells).sum(axis=1), kind="stable")[:N_SAMPLES]]
    return [
        {"name": column_name(form, j), "cells": [in_words(form, j, cell) for cell in column]}
        for j, column in enumerate(cells.T)
    ]


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("beliefnet.report", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"words": _breakable, "plural": plural, "shown": _shown}
    return templates.get_template("page.html")


def _breakable(text: object) -> Markup:
    """Escape it. A line may end between the parts of rain_fall, rain.fall or rainFall, but not inside an --option."""
    parts = re.split(r"(?<=\w\w[_/=(])|(?<=[^\W\d]\.)(?=\w\w)|(?<=[a-z])(?=[A-Z])", str(text))
    escaped = str(Markup("<wbr>").join(parts))
    return Markup(re.sub(r"(?<= )--[a-z-]{1,20}", r'<span class="option">\g<0></span>', escaped))


def _shown(number: float | None, form: str = "") -> str:
    if number is None:
        return "none"
    return format(number, form) if form else rounded(number)
