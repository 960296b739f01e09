"""The one rule for spotting an identifier: a column that says who or which a row is, and does not describe it."""

import re
from collections.abc import Sequence
from typing import Any

MANY_VALUES, FEW_VALUES, FEW_ROWS_EACH = 100, 10, 10
VALUES_TO_STUDY = 100

_PERSON = (
    "(patient|subject|participant|respondent|person|individual|customer|client|user|member|employee|student|donor)"
)
_PERSONAL_NAME = re.compile(
    rf"(.* )?({_PERSON} ?(u?u?id|key|no|nr|num|number|name)|(first|last|full|sur|given) ?name|ssn|mrn)"
)
_IDENTIFYING_NAME = re.compile(rf"(.* )?(u?u?id|key)|.* (no|nr)|{_PERSON}|name|(tele)?phone( number)?")
_ROW_NUMBER_NAME = re.compile(r"no|nr|(row ?)?index|row|unnamed 0|")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^\W\d]{2,}")


def _words(name: Any) -> str:
    """Spell `patientID`, `Patient_Id` and `PATIENT ID` alike. A bare NO is nitric oxide or an answer."""
    if not isinstance(name, str) or name == "NO":
        return "?"
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def names_people(name: Any, values: Sequence[Any]) -> bool:
    """Whether a column holds people's names, numbers or e-mail addresses. Two values are an answer, such as yes."""
    if len(values) > 2 and _PERSONAL_NAME.fullmatch(_words(name)):
        return True
    studied = values[:VALUES_TO_STUDY]
    return 2 * sum(isinstance(value, str) and bool(_EMAIL.fullmatch(value)) for value in studied) > len(studied)


def names_entities(name: Any, values: Sequence[Any], n_present: int) -> bool:
    """Whether a column names people or things, so that the rows with one value belong together.

    A `store_id` with a few values, or with many rows for each, is a feature: new rows come from the same stores.
    """
    if names_people(name, values):
        return True
    are_many = len(values) > min(MANY_VALUES, max(FEW_VALUES, (n_present - 1) / FEW_ROWS_EACH))
    return bool(_IDENTIFYING_NAME.fullmatch(_words(name))) and (are_many or len(values) == n_present > 2)


def is_identifier(name: Any, values: Sequence[Any], n_present: int) -> bool:
    """Whether a column of labels or whole numbers identifies rows or people.

    `values` are its distinct values, and `n_present` counts its cells that are not missing.
    """
    n_values = len(values)
    if names_entities(name, values, n_present):
        return True
    if _ROW_NUMBER_NAME.fullmatch(_words(name)) and n_values > max(2, 0.9 * n_present):
        return True
    mostly_differ = n_values > min(max(MANY_VALUES, n_present / 2), max(FEW_VALUES, 0.9 * n_present))
    return mostly_differ and isinstance(values[0], str)
