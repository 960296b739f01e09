"""What a check is, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from beliefnet.checks.study import NotChecked, Study
from beliefnet.checks.verdicts import Gain, chance, is_fault

FEWEST_ROWS = {"fine": 30, "fault": 10, "not checked": 0}  # for standard errors to bear each verdict out

Verdict = Literal["fine", "fault", "not checked"]


@dataclass(frozen=True)
class Finding:
    """The result of a check. All of it is plain data, which JSON can hold.

    Attributes
    ----------
    verdict : "fine", "fault" or "not checked"
    text : str
        What was found and what to do about it, or why the check could not be made.
    rows : str
        The rows that the figures come from, in words.
    figures : dict
        Numbers by name. A check without a verdict may still have some.
    table : list of dict
        Figures for each class, band, column, pair or row.
    """

    verdict: Verdict
    text: str
    rows: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    table: list[dict[str, Any]] = field(default_factory=list)

    def faulted(self, cure: str) -> "Finding":
        """A copy with the verdict "fault", and this advice."""
        return replace(self, verdict="fault", text=f"{self.text} {cure}")

    def unless(self, doubt: str | None) -> "Finding":
        """A copy in which "fine" becomes "not checked" for this reason, if there is one."""
        is_withdrawn = doubt and self.verdict == "fine"
        return replace(self, verdict="not checked", text=f"{self.text} {doubt}") if is_withdrawn else self


def judged(
    finding: Finding,
    flaws: Any,
    errors: Any,
    limit: Any,
    cure: str,
    gross: float | None = None,
    *,
    strict: bool = False,
) -> Finding:
    """Fault a model if any of its `flaws` passes both the `limit` of what matters and what chance explains.

    It is fine only if there were enough rows to see a `gross` flaw, which by default is twice the limit. If `strict`,
    none may pass the limit either, which among many flaws some would by chance.
    """
    if is_fault(flaws, errors, limit):
        return finding.faulted(cure)
    is_large = np.any(flaws > limit)
    if (strict and is_large) or np.median(chance(errors) - (2 * limit if gross is None else gross)) > 0:
        return finding.unless("There are too few rows to tell a fault from chance.")
    return replace(finding, text=f"{finding.text} Chance can explain that much.") if is_large else finding


def beating(finding: Finding, gain: Gain, n_rows: int) -> Finding:
    """A model must show that it beats the baseline. If it leads by what chance explains, the rows are too few."""
    if gain.value <= 0 and n_rows >= FEWEST_ROWS["fine"]:
        cure = "So it is no better: it is overfitted or barely trained, or these rows are unlike its training rows."
        return finding.faulted(cure)
    return finding.unless(None if gain.value > chance(gain.error) else "Chance could explain the difference.")


class Check:
    """Called as `run` is. It is made from a function of a `Study`, so that several can share their work."""

    def __init__(self, function: Callable[[Study], Finding], suits: Callable[[Any], bool]) -> None:
        self.function, self.suits, self.name, self.__doc__ = function, suits, function.__name__, function.__doc__

    def __call__(self, model: Any, X: Any = None, y: Any = None, **options: Any) -> Finding:
        return self.of(Study(model, X, y, **options))

    def of(self, study: Study) -> Finding:
        if not self.suits(study.model):
            return Finding("not checked", f"This check does not apply to a {type(study.model).__name__}.")
        try:
            found = study.once(self.function)
        except NotChecked as reason:
            return Finding("not checked", str(reason))
        if study.given and len(study.rows) < FEWEST_ROWS[found.verdict]:
            text = f"{found.text if found.verdict == 'fine' else ''} There are too few rows for a verdict."
            found = replace(found, verdict="not checked", text=text.strip())
        return replace(found, figures=_plain(found.figures), table=_plain(found.table))


def check(suits: Callable[[Any], bool]) -> Callable[[Callable[[Study], Finding]], Check]:
    return lambda function: Check(function, suits)


def _plain(value: Any) -> Any:
    """In Python's own types, with None for what is not a finite number."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | np.ndarray):
        return [_plain(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value
