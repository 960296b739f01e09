"""Match labels that are spelled differently, and tell the user of those that match none."""

import warnings
from collections.abc import Sequence
from typing import Any

from beliefnet.wording import plural

SHORTEST_WORD, RARE_SPELLING = 3, 0.05  # shorter labels, such as the alleles Aa and aa, may differ in case alone


class UnseenLabelWarning(UserWarning):
    """A cell holds a label that training never saw, and is read as missing."""


def numbers_of(found: list[Any], labels: list[Any], *, learn: bool) -> list[int]:
    """The place of each in `labels`. One that is new is added to them if we `learn`, and otherwise gets -1."""
    exact = {label: number for number, label in enumerate(labels)}
    if all(type(label) is str and label in exact for label in found):
        return [exact[label] for label in found]
    loose = {_loosely(label): number for number, label in enumerate(labels)}
    numbers = []
    for label in found:
        label = label if isinstance(label, str | int | float) else str(label)
        numbers.append(exact.get(label, loose.get(_loosely(label), len(labels) if learn else -1)))
        if numbers[-1] == len(labels):
            labels.append(label)
    return numbers


def _loosely(label: Any) -> str:
    """Another file may spell a known label with other spaces or letter case, or end it with a full stop."""
    return str(label).strip().removesuffix(".").casefold() or "."


def usual_spellings(labels: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    """Map each label that is a commoner one in other letter case to that one."""
    usual, respelled = dict[str, tuple[str, int]](), {}
    for label, count in sorted(zip(labels, counts, strict=True), key=lambda pair: -pair[1]):
        other, other_count = usual.setdefault(label.casefold(), (label, count))
        if other != label and (len(label) >= SHORTEST_WORD or count <= RARE_SPELLING * other_count):
            respelled[label] = other
    return respelled


def describe_unseen(title: str, unseen: Sequence[Any], n_unseen: int, n_rows: int, labels: Sequence[Any] = ()) -> str:
    known = f"the model's labels are {list(labels[:10])!r:.300}" if labels else "training never showed that"
    return f"{title} has {list(unseen[:5])!r:.200} in {n_unseen:,} of {plural(n_rows, 'row')}, but {known}."


def warn_of_unseen(
    title: str, unseen: Sequence[Any], n_unseen: int, n_rows: int, labels: Sequence[Any] = (), fate: str = "missing"
) -> None:
    message = describe_unseen(title, unseen, n_unseen, n_rows, labels)
    warnings.warn(f"{message} Such cells are read as {fate}.", UnseenLabelWarning, stacklevel=2)
