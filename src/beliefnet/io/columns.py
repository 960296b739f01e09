"""A column of text as numbers or as labels. Numbers never turn into labels in silence."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.caching import cached
from beliefnet.io.options import Options
from beliefnet.io.spelling import Number, as_number, cleaned, is_code
from beliefnet.tables.labels import usual_spellings

FEW_LABELS, FEW_UNITS = 16, 3
FREQUENT_ROWS, FREQUENT_SHARE = 5, 0.02  # a word among a few numbers that comes this often, such as "3+", is no slip
ABBREVIATION = re.compile(r"[A-Z]{2,5}")
GENOTYPE = re.compile(r"[ACGT]+|[AB]{2}")
ANSWER = re.compile(r"YES|TRUE|FALSE|MALE|LOW|HIGH|POS|NEG|GOOD|BAD|PASS|FAIL|DEAD|ALIVE")
REGION = re.compile(r"emea|apac|latam", re.IGNORECASE)


def _may_include_na(labels: Collection[str]) -> bool:
    """Whether NA could be one more of these labels, such as Namibia or North America."""
    are_abbreviations = all(map(ABBREVIATION.fullmatch, labels)) and not any(map(ANSWER.fullmatch, labels))
    return any(map(REGION.fullmatch, labels)) or (are_abbreviations and not all(map(GENOTYPE.fullmatch, labels)))


class TextColumn:
    """A text column parses each distinct cell once. `place` names a row's line, and `notes` collects any guesses."""

    def __init__(
        self,
        cells: Any,
        title: str,
        missing: Collection[str],
        known: Collection[Any],
        options: Options,
        place: Callable[[int], str],
        notes: list[str],
    ) -> None:
        self.title, self.options, self.place, self.notes = title, options, place, notes
        codes, found = pd.factorize(cells)
        cleaned_cells = [cleaned(str(cell)) for cell in found.tolist()]
        missing = set(missing).difference(known)
        if "NA" in missing and "NA" not in options.missing and "NA" in cleaned_cells:
            others = [str(text) for text in (*cleaned_cells, *known) if text not in missing]
            if _may_include_na(others):
                missing.remove("NA")
                cure = options.spell("missing", "NA")
                notes.append(
                    f"In column {title}, 'NA' is read as a label like {others[0]!r}. If it is not, give {cure}."
                )
        missing.update(options.missing)
        texts = [None if text in missing else text for text in cleaned_cells]
        merged, self.texts = pd.factorize(np.array([*texts, None], object))
        self.codes = merged[codes]  # -1 where a value is missing, which picks the last entry of a table of values
        self.counts = np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]

    @cached
    def _parsed(self) -> list[Number | None]:
        return [as_number(text) for text in self.texts]

    @cached
    def _units(self) -> Counter[str]:
        """Count the rows that have each unit."""
        units = Counter[str]()
        for number, count in zip(self._parsed, self.counts.tolist(), strict=True):
            units.update({number.unit: count} if number else {})
        return units

    @property
    def unit(self) -> str:
        return self._units.most_common(1)[0][0] if self._units else ""

    @cached
    def _numbers(self) -> list[Any]:
        """Give each distinct cell's number, or None. A unit is allowed only if it is the column's usual one."""
        allowed = "", self.unit
        return [number if number and number.unit in allowed else None for number in self._parsed]

    @cached
    def _is_number(self) -> Array:
        return np.array([number is not None for number in self._numbers], bool)

    def holds_numbers(self) -> bool:
        """Tell whether the column is meant to hold numbers, even if some cells are amiss."""
        strays, n_numbers, n_rows = self.counts[~self._is_number], self._is_number.sum(), self.counts.sum()
        has_few, has_some_units = len(self.texts) <= FEW_LABELS, len(self._units) <= FEW_UNITS
        if 2 * strays.sum() > n_rows and n_numbers <= max(2, len(strays)):
            return bool(not has_few and has_some_units and 2 * self._units.total() > n_rows)
        if code := self._code():
            cause = f"it holds codes such as {code!r:.40} (see {self.options.spell('numbers')})"
        elif has_few and self.unit.isalpha() and not any(" " in text for text in self.texts):
            cause = f"it holds few values, such as {self.texts[0]!r}"  # 4th and 5th
        elif has_few and len(strays) and strays.min() >= max(FREQUENT_ROWS, FREQUENT_SHARE * n_rows):
            cause = f"it often holds {self.texts[~self._is_number][0]!r} beside numbers"
        else:
            return True
        self.notes.append(f"Column {self.title} is read as labels, since {cause}.")
        return False

    def _code(self) -> str | None:
        """Find a cell that shows the column to hold codes: 01234, a very long whole number, or 1.10 beside 1.1."""
        if len(self.texts) <= FEW_LABELS:
            for text in self.texts:
                if re.fullmatch(r"\d+\.\d*[1-9]0+", text) and text.rstrip("0") in self.texts:
                    return str(text)
        has_fractions = any(number and (number.by_point or 0) % 1 for number in self._numbers)
        code = next(filter(is_code, self.texts), None)
        if not (code and has_fractions):
            return code
        # 038.9 beside 250.00 is a diagnosis. Measurements that are padded with zeros all have as many decimal places.
        parts = [text.partition(".") for text in self.texts[self._is_number]]
        widths, places = {len(whole) for whole, _, _ in parts}, {len(fraction) for _, _, fraction in parts}
        return code if len(widths) == 1 and (len(places) > 1 or len(self.texts) <= FEW_LABELS) else None

    @cached
    def decimal_marks(self) -> set[str]:
        """Give the decimal marks under which all the column's numbers can be read."""
        numbers = [number for number in self._numbers if number]
        return {mark for side, mark in enumerate(".,") if all(number[side] is not None for number in numbers)}

    def decimal_mark(self, usual_mark: str | None) -> str:
        return min(self.decimal_marks) if len(self.decimal_marks) == 1 else usual_mark or "."

    def numbers(self, usual_mark: str | None) -> Array:
        """Read the column as numbers. The file's `usual_mark` decides where a cell such as 1,234 could be either."""
        if not self._is_number.all():
            spell = self.options.spell
            cure = f"Mend the cell, or give {spell('missing')} for a word that means a missing value"
            cure += f", or {spell('labels')}{' or --drop' * self.options.are_flags} for the column."
            if self.codes[0] >= 0 and not self._is_number[self.codes[0]] and self.title.isdecimal():
                cure += f" If it is a name, give {spell('header', True)}."
            raise self._error(~self._is_number, f"among numbers. {cure}")
        marks, by_point = self.decimal_marks, np.array([n.by_point is not None for n in self._numbers], bool)
        if not marks:
            rarer = by_point if 2 * self.counts[by_point].sum() < self.counts.sum() else ~by_point
            raise self._error(rarer, "but others there have another decimal mark. Write them all one way.")
        if len(marks) == 2 and usual_mark is None and any(has_comma := ["," in text for text in self.texts]):
            cure = " or ".join(self.options.spell("decimal", mark) for mark in ",.")
            raise self._error(has_comma, f"which may be a fraction or thousands. Give {cure}")
        if self.unit:
            self.notes.append(f"Column {self.title} is read as numbers, without the {self.unit!r}.")
        side = ".,".index(self.decimal_mark(usual_mark))
        return np.array([*(number[side] for number in self._numbers), np.nan])[self.codes]

    def labels(self, *, respells: bool) -> Array:
        """Read the column as labels. If it `respells`, a label in another letter case becomes its usual spelling."""
        usual = usual_spellings(self.texts, self.counts.tolist()) if respells else {}
        self.notes += [f"In column {self.title}, {label!r} is read as {other!r}." for label, other in usual.items()]
        return np.array([*(usual.get(text, text) for text in self.texts), None], object)[self.codes]

    def _error(self, is_wrong: Array | list[bool], cause: str) -> ValueError:
        row = int(np.append(is_wrong, False)[self.codes].argmax())
        return ValueError(f"{self.place(row)}, column {self.title} holds {self.texts[self.codes[row]]!r:.80}, {cause}")
