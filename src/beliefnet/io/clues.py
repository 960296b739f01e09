"""What the rows below a row say about it: whether it holds names, units or data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

from beliefnet.io.options import Options
from beliefnet.io.spelling import TRUTHS, as_number, is_plain

COLUMNS_AT_EACH_END = 30
SURELY_A_COUNT = 8  # columns; no row of data happens to count 0, 1, 2 as far as this
YEARS = range(1800, 2200)
UNIT = re.compile(
    r"[(\[].*[)\]]|\D*[%°‰$€£]\D*|\w+/\w\w*|[kcdmµnhg]?(m[23²³]?|g|l|s|w|wh|v|pa|hz|j|mol|bar|b)"
    r"|deg ?\w*|pp[mb]|mmhg|bpm"
    r"|units?|h|hrs?|min|sec|yrs?|(year|month|week|day|hour|minute|second|gram|meter|metre|mile|point|count)s?"
    r"|lbs?|oz|in|ft|mph|k?cal|usd|eur|gbp|percent",
    re.IGNORECASE,
)

Row: TypeAlias = list[str]


def _value_and_unit(cell: str) -> tuple[Any, str]:
    if is_plain(cell):
        return float(cell), ""
    if (number := as_number(cell)) is None:
        return None, ""
    value = number.by_comma if number.by_point is None else number.by_point
    return value, "truth" if cell.lower() in TRUTHS else number.unit


def _is_monotone(values: Sequence[Any]) -> bool:
    return None not in values and {(a < b) - (b < a) for a, b in pairwise(values)} in ({1}, {-1})


class HeaderClues:
    """The clues to whether a row is a header come from the rows below it, in the columns at each end."""

    def __init__(self, rows: list[Row], width: int, missing: Collection[str], options: Options) -> None:
        studied = sorted({*range(width)[:COLUMNS_AT_EACH_END], *range(width)[-COLUMNS_AT_EACH_END:]})
        padded = (row + [""] * (width - len(row)) for row in rows)
        self.cells = [["" if row[j] in missing else row[j] for j in studied] for row in padded]
        self.columns, parse = list(zip(*self.cells, strict=True)), cache(_value_and_unit)
        parsed = [tuple(zip(*map(parse, cells), strict=True)) for cells in self.columns]
        self.values, self.units = [values for values, _ in parsed], [units for _, units in parsed]  # by column
        self.labels, self._votes = {label.casefold() for label in options.expected.labels}, dict[int, Counter[str]]()
        self.cure = options.header_cure

    def votes(self, row: int) -> Counter[str]:
        """Count a row's cells as "known" labels, as a "word" or "number" over numbers, or as "new" over labels."""
        if row not in self._votes:
            self._votes[row] = Counter(self._vote(row, column) for column, cell in enumerate(self.cells[row]) if cell)
        return self._votes[row]

    def _vote(self, row: int, column: int) -> str:
        cell, below = self.cells[row][column].casefold(), list(filter(None, self.columns[column][row + 1 :]))
        different, units = set(map(str.casefold, set(below))), self.units[column]
        recurs = cell in different or cell in self.labels
        if below and 2 * len(self._below(row, column)) >= len(below):
            is_number = self.values[column][row] is not None and units[row] in ("", *units[row + 1 :])
            return "number" if is_number else "known" if recurs else "word"
        return "known" if recurs else "new" if len(different) < len(below) else "none"

    def has_numbers(self, row: int) -> bool:
        return any(values[row] is not None for values in self.values)

    def has_only_names(self, row: int) -> bool:
        votes = self.votes(row)
        return votes["word"] + votes["new"] > 1 and not votes["number"] + votes["known"]

    def has_words_over_numbers(self, row: int) -> bool:
        """Whether a row has only words, over two columns of numbers or more, and some begin no number or bound."""
        cells = [cell for column, cell in enumerate(self.cells[row]) if self._below(row, column)]
        has_words = any(re.match(r"[^\W\d]|[%°‰$€£(\[]", cell) for cell in cells) or self._has_only_dashes(row)
        return has_words and self.votes(row)["word"] > 1 and self.has_only_names(row)

    def has_units(self, row: int) -> bool:
        """Whether some of a row's words are surely units. Others, such as "none", could be data."""
        cells = (cell for column, cell in enumerate(self.cells[row]) if self._below(row, column))
        return self.has_words_over_numbers(row) and (any(map(UNIT.fullmatch, cells)) or self._has_only_dashes(row))

    def _has_only_dashes(self, row: int) -> bool:
        return set(filter(None, self.cells[row])) == {"-"}  # they stand for no unit

    def has_row_names(self, row: int) -> bool:
        """Whether a row names all but a first column of names, as R has it, and is no title above another header."""
        names = self.columns[0][row + 1 :]
        are_names = len(set(names)) == len(names) > 1 and len(self.cells[row]) > 2
        return are_names and not (self.has_numbers(row) or self.has_only_names(row + 1))

    def names_by_number(self, row: int, line: int) -> bool:
        """Whether a row's numbers are positions, years or wavelengths: in order, unlike the rows below, set apart."""
        in_row = {column: values[row] for column, values in enumerate(self.values) if values[row] is not None}
        below, numbers = {j: values for j in in_row if (values := self._below(row, j))}, list(in_row.values())
        others = list(zip(*(self.values[column][row + 1 :] for column in in_row), strict=True))
        if not self.cells[row][0] and numbers[:1] == [0] and self._below(row, 0)[:2] == [0, 1]:
            return True  # as pandas writes a table without names
        if len(below) < 2 or not _is_monotone(numbers):
            return False
        distances = [max(min(x) - in_row[j], in_row[j] - max(x)) / (max(x) - min(x) or 1) for j, x in below.items()]
        counts = numbers[:SURELY_A_COUNT]
        if any(number % 1 for number in counts) or any(abs(a - b) != 1 for a, b in pairwise(counts)):
            return (
                len(below) > 2
                and len(others) >= 5
                and min(distances) > 0
                and 2 * sum(map(_is_monotone, others)) < len(others)
            )
        if any(None not in other and other[1] - other[0] == counts[1] - counts[0] for other in others[:1]) and all(
            map(_is_monotone, others)
        ):
            return False
        has_fractions = all(2 * sum(value % 1 > 0 for value in values) > len(values) for values in below.values())
        if (
            has_fractions
            or min(distances) > 1
            or len(counts) == SURELY_A_COUNT
            or (len(counts) > 2 and max(distances) > 0)
        ):
            return True
        if len(counts) > 2 or counts[0] in YEARS:
            raise ValueError(f"line {line} counts upward or downward, so it may be a header or data. {self.cure}")
        return False

    def _below(self, row: int, column: int) -> list[float]:
        return [value for value in self.values[column][row + 1 :] if value is not None]
