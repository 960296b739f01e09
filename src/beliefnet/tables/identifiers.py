"""Spot identifiers: columns that say who or which a row is, and do not describe it."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array

MANY_VALUES, FEW_VALUES = 100, 10
FEWEST_COUNTED, FEWEST_GROUPS = 20, 5
VALUES_TO_STUDY, PAIRS_TO_STUDY, COLUMNS_TO_STUDY = 100, 2_000, 50
NEAR_COPIES, FEWEST_COLUMNS = 0.8, 3  # rows with this likeness, over so many columns, show one individual

Identifies: TypeAlias = Literal["people", "things", "rows"]

_PERSON = "patient|subject|participant|respondent|person|individual|customer|client|user|member|employee|student|donor"
_PERSONAL_NAME = re.compile(
    rf"(.* )?(({_PERSON}|pat|u?subj|cust|nhs|passport) ?(u?u?id|key|no|nr|num|number|name)"
    r"|(first|last|full|sur|given) ?name|ssn|mrn)"
)
# With a few values these are features, such as a `subject` at school.
_INDIVIDUAL_NAME = re.compile(rf"{_PERSON}|name|((tele)?phone|serial)( no| nr| number)?")
_IDENTIFYING_NAME = re.compile(r"(.* )?(u?u?id|key)|.* (no|nr)")
_ROW_NUMBER_NAME = re.compile(r"no|nr|(row ?)?index|row|unnamed 0|")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[ -][A-Za-z]{3,9}[ -](\d\d){1,2}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})([T ]\d\d?:.*)?"
)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|timestamp)\.?", re.IGNORECASE)
_CODE = re.compile(r"\d{8,}(\.0)?|(?=.*[^\W\d_])\S*\d\S*")  # 4857773456, ST-01-001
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


def is_identifier(name: Any, values: Sequence[Any], n_present: int) -> bool:
    """Whether a column surely identifies people or rows. An estimator refuses no other.

    `values` are its distinct values, and `n_present` counts its cells that are not missing.
    """
    mostly_differ = len(values) > min(max(MANY_VALUES, n_present / 2), max(FEW_VALUES, 0.9 * n_present))
    return names_people(name, values) or (mostly_differ and isinstance(values[0], str))


def are_dates(texts: Sequence[Any]) -> bool:
    return all(_DATE.fullmatch(str(text)) for text in texts[:VALUES_TO_STUDY])


def what_it_identifies(name: Any, cells: Array) -> Identifies | None:
    """Judge a file's column by its name and cells. Those that identify people or things can give groups.

    A `store_id` with up to 100 values is a feature: new rows come from the same stores.
    """
    if cells.dtype.kind == "f" and np.any(np.floor(cells) < cells):
        return None
    present, words = cells[~pd.isna(cells)], _words(name)
    values = pd.unique(present)
    if names_people(name, values):
        return "people"
    for pattern, most in (_INDIVIDUAL_NAME, FEW_VALUES), (_IDENTIFYING_NAME, MANY_VALUES):
        if pattern.fullmatch(words) and (len(values) > most or len(values) == len(present) > 2):
            return "things"
    counts = (
        cells.dtype.kind in "iu" and len(cells) >= FEWEST_COUNTED and cells[0] in (0, 1) and np.all(np.diff(cells) == 1)
    )
    numbers_rows = _ROW_NUMBER_NAME.fullmatch(words) and len(values) > max(2, 0.9 * len(present))
    holds_dates = cells.dtype == object and len(values) and are_dates(values)
    names_dates = _DATE_NAME.fullmatch(str(name)) and (len(values) > MANY_VALUES or len(values) == len(cells) > 2)
    tells_rows_apart = counts or numbers_rows or holds_dates or names_dates or is_identifier(name, values, len(present))
    return "rows" if tells_rows_apart else None


def find_identifiers(
    names: Sequence[Any], columns: Mapping[int, Array], kept: Collection[int]
) -> dict[int, Identifies]:
    """Find those that `what_it_identifies` knows, and a column of codes whose rows are near copies in the others."""
    found = {j: what for j in columns if j not in kept and (what := what_it_identifies(names[j], columns[j]))}
    rest, alike = [j for j in columns if j not in found], {}
    for column in (j for j in rest if j not in kept and len(rest) > FEWEST_COLUMNS):
        first = [str(cell) for cell in pd.unique(columns[column][:VALUES_TO_STUDY]) if not pd.isna(cell)]
        are_codes = _IDENTIFYING_NAME.fullmatch(_words(names[column])) or (first and all(map(_CODE.fullmatch, first)))
        if are_codes and pd.Series(columns[column]).nunique() > FEW_VALUES:
            alike[column] = likeness(columns[column], [columns[j] for j in rest if j != column])
    if max(alike.values(), default=0) >= NEAR_COPIES:
        found[max(alike, key=alike.__getitem__)] = "things"
    return found


def grouping_column(
    found: Mapping[int, Identifies | None], columns: Mapping[int, Array], others: Sequence[Array]
) -> int | None:
    """Pick the identifier whose rows are most alike in `others`, or one that keeps its groups whole."""
    ranks, alike = {}, {}
    for column in (j for j in found if found[j] in ("people", "things")):
        cells = pd.Series(columns[column])
        if FEWEST_GROUPS <= (n_groups := cells.nunique() + cells.isna().sum()) < len(cells):
            ranks[column] = 2 * cells.count() < len(cells), found[column] != "people", n_groups
            alike[column] = round(max(likeness(columns[column], others), 0), 1)  # the rest is noise
    if not ranks:
        return None
    best = min(ranks, key=lambda column: (-alike[column], ranks[column]))
    # Visits are more alike than a patient's rows, but new rows come from new patients.
    wider = (j for j in ranks if pd.Series(columns[j]).groupby(columns[best]).nunique().max() <= 1)
    return min(wider, key=ranks.__getitem__)


def likeness(cells: Array, others: Sequence[Array]) -> float:
    """The share of other columns' variance that lies between a column's values: 1 if rows with one value are copies.

    Pairs of rows with one value are compared with random pairs, so that many values give no head start.
    """
    codes, rng = pd.factorize(cells)[0], np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(codes >= 0))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    pairs = rng.permutation(np.column_stack([rows[:-1], rows[1:]])[np.diff(codes[rows]) == 0])[:PAIRS_TO_STUDY]
    random_pairs, shares = rng.integers(len(cells), size=(PAIRS_TO_STUDY, 2)), []
    for other in others[:: 1 + len(others) // COLUMNS_TO_STUDY]:
        if (total := _spread(other[random_pairs])) > 0:
            shares.append(1 - _spread(other[pairs]) / total)
    # A constant says nothing, nor does a column that is missing in every pair.
    return float(np.nanmean(shares)) * len(rows) / len(cells) if np.isfinite(shares).any() else 0.0


def _spread(pairs: Array) -> float:
    """The mean squared difference within pairs of cells. Labels that differ are 1 apart."""
    left, right = pairs[~pd.isna(pairs).any(axis=1)].T
    with np.errstate(all="ignore"):
        squares = left != right if pairs.dtype == object else (left.astype(float) - right) ** 2
        return float(squares.sum() / np.float64(len(squares)))
