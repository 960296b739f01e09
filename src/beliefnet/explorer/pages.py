"""Set a lesson's words and its view in a page."""

from collections.abc import Sequence
from typing import Any

import jinja2

from beliefnet.explorer.lessons import LESSONS, Lesson
from beliefnet.plots.embedding import data_address

SIZE = 3.5, 2.7  # of a picture, in inches: a phone shows it at about that size, and a laptop three side by side
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("beliefnet.explorer"), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(lesson: Lesson, values: Sequence[Any]) -> str:
    view = lesson.view(*values)
    return TEMPLATES.get_template(f"{lesson.name}.html").render(
        lessons=list(LESSONS.items()),
        number=list(LESSONS.values()).index(lesson),
        lesson=lesson,
        sliders=list(zip(lesson.sliders, values, strict=True)),
        result=view.result,
        pictures={caption: data_address(draw, SIZE) for caption, draw in view.pictures.items()},
    )
