"""A column of text as numbers or as labels. Numbers never turn into labels in silence."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array
from beliefnet.files.spelling import Number, as_number, cleaned

FEW_LABELS = 16
FREQUENT_ROWS, FREQUENT_SHARE = 5, 0.02  # a word among a few numbers that comes this often, such as "3+", is no slip
SHORTEST_WORD, RARE_SPELLING = 3, 0.05  # shorter labels, such as the alleles Aa and aa, may differ in case alone


class TextColumn:
    """Looks at each different cell once. `place` names a row's line, and `notes` hears of what is not obvious."""

    def __init__(
        self, cells: Any, title: str, missing: Collection[str], place: Callable[[int], str], notes: list[str]
    ) -> None:
        self.title, self.place, self.notes = title, place, notes
        codes, found = pd.factorize(cells)
        texts = [None if (text := cleaned(str(cell))) in missing else text for cell in found.tolist()]
        merged, self.texts = pd.factorize(np.array([*texts, None], object))
        self.codes = merged[codes]  # -1 in a gap, which picks the last entry of a table of values
        self.counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    @cached
    def _numbers(self) -> list[Any]:
        """A unit counts only where it is the column's usual one."""
        numbers = [as_number(text) for text in self.texts]
        units = pd.Series(self.counts).groupby([number.unit if number else "" for number in numbers]).sum()
        unit = units.idxmax() if len(units) else ""
        return [number if number and number.unit in ("", unit) else None for number in numbers]

    @cached
    def _is_number(self) -> Array:
        return np.array([number is not None for number in self._numbers], bool)

    def holds_numbers(self) -> bool:
        """Whether it is meant to, even if some cells are amiss."""
        strays, n_numbers, n_rows = self.counts[~self._is_number], self._is_number.sum(), self.counts.sum()
        if len(self.texts) <= FEW_LABELS and any(number and number.unit for number in self._numbers):
            return False  # such as 4th and 5th
        if 2 * strays.sum() > n_rows:
            return bool(n_numbers > max(FEW_LABELS, len(strays)))
        if (
            len(strays)
            and len(self.texts) <= FEW_LABELS
            and strays.min() >= max(FREQUENT_ROWS, FREQUENT_SHARE * n_rows)
        ):
            word = self.texts[~self._is_number][0]
            self.notes.append(f"Column {self.title} is read as labels, since it often holds {word!r} beside numbers.")
            return False
        return True

    def decimal_marks(self) -> set[str]:
        """Those under which all its numbers can be read."""
        numbers = [number for number in self._numbers if number]
        return {mark for side, mark in enumerate(".,") if all(number[side] is not None for number in numbers)}

    def numbers(self, usual_mark: str | None) -> Array:
        """The `usual_mark` of the file decides where a cell such as 1,234 could be either."""
        if not self._is_number.all():
            cure = "Mend the cell, or give --missing for a word that means a gap, or --labels or --drop for the column."
            raise self._error(~self._is_number, f"among numbers. {cure}")
        marks, by_point = self.decimal_marks(), np.array([n.by_point is not None for n in self._numbers], bool)
        if not marks:
            rarer = by_point if 2 * self.counts[by_point].sum() < self.counts.sum() else ~by_point
            raise self._error(rarer, "but others there have another decimal mark. Write them all one way.")
        if len(marks) == 2 and usual_mark is None and (has_comma := self._matches(lambda n, text: "," in text)).any():
            raise self._error(has_comma, "which may be a fraction or thousands. Give --decimal , or --decimal .")
        if unit := next((number.unit for number in self._numbers if number.unit), None):
            self.notes.append(f"Column {self.title} is read as numbers, without the {unit!r}.")
        side = ".,".index(marks.pop() if len(marks) == 1 else usual_mark or ".")
        return np.array([*(number[side] for number in self._numbers), np.nan])[self.codes]

    def labels(self) -> Array:
        """A label in another letter case becomes its usual spelling."""
        labels, usual = np.array([*self.texts, None], object), dict[str, int]()
        for own in np.argsort(-self.counts, kind="stable").tolist():
            other = usual.setdefault(labels[own].casefold(), own)
            if other != own and (
                len(labels[own]) >= SHORTEST_WORD or self.counts[own] <= RARE_SPELLING * self.counts[other]
            ):
                self.notes.append(f"In column {self.title}, {labels[own]!r} is read as {labels[other]!r}.")
                labels[own] = labels[other]
        return labels[self.codes]

    def _matches(self, test: Callable[[Number, str], bool]) -> Array:
        return np.array(list(map(test, self._numbers, self.texts)), bool)

    def _error(self, is_wrong: Array, cause: str) -> ValueError:
        row = int(np.append(is_wrong, False)[self.codes].argmax())
        return ValueError(f"{self.place(row)}, column {self.title} holds {self.texts[self.codes[row]]!r:.80}, {cause}")
