"""Users' names as labels: short, told apart, and in a font that has their characters."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any
from unicodedata import east_asian_width

from matplotlib import font_manager, rcParams
from matplotlib.axis import Axis

LONGEST = 28  # in Latin letters


def legible(names: Iterable[object], longest: int = LONGEST, *, among: Iterable[object] = ()) -> list[str]:
    """A label for each name, unlike the others' and those of the names that it is `among`. Draw it in `fonts`."""
    texts = [_one_line(name) for name in names]
    rivals = {*texts, *map(_one_line, among)}
    labels = [_shortened(text, rivals, longest) for text in texts]
    counts = Counter(labels)
    labels = [label if counts[label] == 1 else f"{label} #{place + 1}" for place, label in enumerate(labels)]
    return [label.replace("$", r"\$") for label in labels]  # between two, Matplotlib would read mathematics


def fonts(labels: Iterable[str]) -> list[str]:
    """The usual font families, and then installed ones for the characters that those lack."""
    usual = rcParams["font.family"]
    return [*usual, *sorted({family for x in set("".join(labels)) if (family := _family_with(x))} - set(usual))]


def name_ticks(axis: Axis, places: Any, names: Iterable[object], longest: int = LONGEST, **style: Any) -> None:
    labels = legible(names, longest)
    axis.set_ticks(places, labels, fontfamily=fonts(labels), **style)


def _one_line(name: object) -> str:
    return " ".join(str(name).split())


def _shortened(text: str, rivals: set[str], longest: int) -> str:
    """Keep both ends, and as much as fits around each place at which the text parts from a rival."""
    pieces = [x if _family_with(x) else x.encode("unicode_escape").decode() for x in text]
    if _width(pieces) <= longest:
        return "".join(pieces)
    forks = {next((k for k, (a, b) in enumerate(zip(text, rival, strict=False)) if a != b), 0) for rival in rivals}
    # What comes before a fork is shared, and so counts as further off than what follows it.
    distances = [min(len(text) - 1 - k, *(max(k - x, 3 * (x - k)) for x in {0, *forks})) for k in range(len(text))]
    for reach in range(longest, -1, -1):
        kept = []
        for is_near, run in groupby(zip([x <= reach for x in distances], pieces, strict=True), itemgetter(0)):
            span = [piece for _, piece in run]
            kept += span if is_near or _width(span) == 1 else ["…"]
        if _width(kept) <= longest:
            break
    return "".join(kept)


def _width(pieces: Sequence[str]) -> int:
    return sum(1 + (east_asian_width(x) in "WF") for x in "".join(pieces))


def _family_with(character: str) -> str | None:
    usual = rcParams["font.family"][0]
    return usual if _has(_file_of(usual), character) else _installed_family_with(character)


@cache
def _installed_family_with(character: str) -> str | None:
    """Sans-serif ones come first. Last Resort has only a box for each script."""
    regular = (x for x in font_manager.fontManager.ttflist if x.style == "normal" and x.weight == 400)
    families = sorted({font.name for font in regular}, key=lambda name: ("Sans" not in name, len(name), name))
    return next((x for x in families if not x.startswith("Last Resort") and _has(_file_of(x), character)), None)


def _file_of(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _has(file: str, character: str) -> bool:
    return ord(character) in _characters_in(file)


@cache
def _characters_in(file: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(file).get_charmap())
