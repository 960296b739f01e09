"""The one rule for spotting an identifier: a column that says who or which a row is, and does not describe it."""

import re
from collections.abc import Sequence
from typing import Any

from beliefnet.tables.source import Source

MANY_VALUES, FEW_VALUES = 100, 10
VALUES_TO_STUDY = 100

_PERSON = "patient|subject|participant|respondent|person|individual|customer|client|user|member|employee|student|donor"
_PERSONAL_NAME = re.compile(
    rf"(.* )?(({_PERSON}|pat|u?subj|cust|nhs|passport) ?(u?u?id|key|no|nr|num|number|name)"
    r"|(first|last|full|sur|given) ?name|ssn|mrn)"
)
# With a few values these are features, such as a `subject` at school.
_INDIVIDUAL_NAME = re.compile(rf"{_PERSON}|name|((tele)?phone|serial)( no| nr| number)?")
_IDENTIFYING_NAME = re.compile(r"(.* )?(u?u?id|key)|.* (no|nr)")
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
    """Whether a column names individuals, or so many things that new rows will bring new ones.

    A `store_id` with up to 100 values is a feature: new rows come from the same stores.
    """
    words, all_differ = _words(name), len(values) == n_present > 2
    if _INDIVIDUAL_NAME.fullmatch(words):
        return all_differ or len(values) > FEW_VALUES or names_people(name, values)
    return names_people(name, values) or (is_key_name(name) and (all_differ or len(values) > MANY_VALUES))


def is_key_name(name: Any) -> bool:
    return bool(_IDENTIFYING_NAME.fullmatch(_words(name)))


def numbers_rows(name: Any, values: Sequence[Any], n_present: int) -> bool:
    return bool(_ROW_NUMBER_NAME.fullmatch(_words(name))) and len(values) > max(2, 0.9 * n_present)


def is_identifier(name: Any, values: Sequence[Any], n_present: int) -> bool:
    """Whether a column surely identifies people or rows. An estimator refuses no other.

    `values` are its distinct values, and `n_present` counts its cells that are not missing.
    """
    mostly_differ = len(values) > min(max(MANY_VALUES, n_present / 2), max(FEW_VALUES, 0.9 * n_present))
    return names_people(name, values) or (mostly_differ and isinstance(values[0], str))


def as_asked_in_0_3(tree: dict[str, Any], source: Source) -> dict[str, Any]:
    """A model's tree without the `visible` entries that `--keep` adds for text. Release 0.3 needed none for most.

    It gave text the same units, so its checkpoints may be resumed with those entries.
    """
    visible, form = tree["settings"].get("visible"), source.form
    texts = [form.names[j] if form.names else j for j, labels in form.labels.items() if len(labels) > 2]
    inner = {name: as_asked_in_0_3(part, source) for name, part in tree["estimators"].items()}
    if not isinstance(visible, dict):
        return tree | {"estimators": inner}
    asked = {name: kind for name, kind in visible.items() if name not in texts or kind != "categorical"}
    return tree | {"estimators": inner, "settings": tree["settings"] | {"visible": asked or "auto"}}
