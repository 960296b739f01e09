"""The views in order, with their controls. The words of each are in the template of its name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from beliefnet.explorer import views


class Slider(NamedTuple):
    name: str  # in the page's address
    label: str
    stops: Sequence[Any]
    start: Any

    def value(self, given: Mapping[str, str]) -> Any:
        stops = {str(stop): stop for stop in self.stops}
        if (text := given.get(self.name, str(self.start))) not in stops:
            raise ValueError(f"{self.name} must be one of {', '.join(stops)}, not {text!r}")
        return stops[text]


class Lesson(NamedTuple):
    title: str
    view: Callable[..., views.View]  # of each slider's value
    sliders: Sequence[Slider] = ()

    @property
    def name(self) -> str:
        return self.view.__name__

    def values(self, given: Mapping[str, str]) -> list[Any]:
        """Of each slider, from the query in a page's address."""
        return [slider.value(given) for slider in self.sliders]


START = Lesson("What these models are", views.start)
NUMBERED = (
    Lesson(
        "Explaining away",
        views.explaining_away,
        [
            Slider("known", "You know", list(views.KNOWLEDGE), "wet grass"),
            Slider("w", "Weight w of each cause", range(11), 5),
            Slider("b", "Bias b of the grass", range(-6, 3), -3),
        ],
    ),
    Lesson(
        "Wake and sleep",
        views.wake_and_sleep,
        [Slider("steps", "Steps of training", [0, 1, 2, 3, 10, 30, 100, 300, 1000, 3000], 0)],
    ),
    Lesson(
        "Counting links",
        views.counting_links,
        [
            Slider("n0", "Visible units", range(2, 9), 4),
            Slider("n1", "Units in hidden layer 1", range(1, 9), 3),
            Slider("n2", "Units in hidden layer 2", range(1, 9), 2),
            Slider("n3", "Units in hidden layer 3", range(9), 0),
        ],
    ),
    Lesson(
        "Samples settle",
        views.samples_settle,
        [Slider("samples", "Number N of samples", [10, 30, 100, 300, 1000, 10_000, 100_000], 10)],
    ),
    Lesson("The second RBM", views.second_rbm, [Slider("size", "Size of the first RBM's weights", range(7), 2)]),
    Lesson("The upward pass", views.upward_pass, [Slider("w", "Weight w of each cause", range(0, 17, 2), 2)]),
)
LESSONS = {"/": START} | {f"/{lesson.name.replace('_', '-')}": lesson for lesson in NUMBERED}  # by their paths
