"""Where the table lies among a file's first rows: below any titles, with a header or without."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from beliefnet.files.sheet import Options
from beliefnet.files.spelling import as_number, cleaned, name_key

COLUMNS_TO_STUDY, MOST_TITLE_ROWS = 60, 50
SURELY_A_COUNT = 8  # columns; no row of data happens to count 0, 1, 2 as far as this
CURE = "Give --header or --no-header."

Row = list[str]


class Layout(NamedTuple):
    first_row: int  # of data, among the file's rows
    columns: range  # those that hold the table
    names: list[str] | None
    units_row: int | None = None


def extent(row: Row) -> int:
    return next((place + 1 for place in reversed(range(len(row))) if row[place]), 0)


def _value(cell: str) -> float | None:
    number = as_number(cell)
    return number and (number.by_comma if number.by_point is None else number.by_point)


class _Judge:
    """Compares a row with the rows below it, in some of the columns."""

    def __init__(self, rows: list[Row], width: int, missing: Collection[str]) -> None:
        studied = [
            *range(width)[: COLUMNS_TO_STUDY // 2],
            *range(width)[COLUMNS_TO_STUDY // 2 :][-COLUMNS_TO_STUDY // 2 :],
        ]
        self.cells = [[row[j] if j < len(row) and row[j] not in missing else "" for j in studied] for row in rows]
        self.values = [list(map(_value, row)) for row in self.cells]

    def votes(self, row: int) -> Counter[str]:
        """Over columns of numbers it has a "word" or a "number"; over labels, a "new" or a "known" one."""
        votes = Counter[str]()
        for column, cell in enumerate(self.cells[row]):
            below = [cells[column].casefold() for cells in self.cells[row + 1 :] if cells[column]]
            if not (cell and below):
                continue
            if 2 * len(self._below(row, column)) >= len(below):
                votes["word" if self.values[row][column] is None else "number"] += 1
            elif cell.casefold() in below or len(set(below)) < len(below):
                votes["known" if cell.casefold() in below else "new"] += 1
        return votes

    def names_by_number(self, row: int, line: int) -> bool:
        """Whether its numbers are positions, years or wavelengths: they rise, unlike those below, and lie apart."""
        own = {column: value for column, value in enumerate(self.values[row]) if value is not None}
        below = {column: values for column in own if (values := self._below(row, column))}
        others = [[values[column] for column in own] for values in self.values[row + 1 :]]
        if len(below) < 3 or not _rises(list(own.values())) or 2 * sum(map(_rises, others)) >= len(others):
            return False
        n_apart = sum(not min(values) <= own[column] <= max(values) for column, values in below.items())
        counts = list(own.values())[:SURELY_A_COUNT]
        if counts not in (list(range(len(counts))), list(range(1, len(counts) + 1))):
            return len(others) >= 5 and n_apart == len(below)
        if n_apart or len(counts) == SURELY_A_COUNT or any(value % 1 for values in below.values() for value in values):
            return True
        raise ValueError(f"line {line} counts upward, so it may be a header or data. {CURE}")

    def has_row_names(self, row: int) -> bool:
        """Whether it names all but a first column of names, as R has it, and is no title above another header."""
        names, shifted = [cells[0] for cells in self.cells[row + 1 :]], self.values[row][:-1]
        return len(set(names)) == len(names) > 1 and not (
            any(shifted) or self.votes(row + 1)["word"] or len(shifted) < 2
        )

    def _below(self, row: int, column: int) -> list[float]:
        return [value for values in self.values[row + 1 :] if (value := values[column]) is not None]


def _rises(values: list) -> bool:
    return None not in values and all(a < b for a, b in pairwise(values))


def find_layout(rows: list[Row], lines: list[int], options: Options, missing: Collection[str]) -> Layout:
    """`lines` has the number of each row's line."""
    filled = [place for place, row in enumerate(rows) if any(row)]
    rows, lines = [rows[place] for place in filled], [lines[place] for place in filled]
    length = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    width = max(extent(row) for row in rows if len(row) == length)
    judge, expected = _Judge(rows, width, missing), {name_key(n) for n in options.expected_names if isinstance(n, str)}

    def is_title(row: int) -> bool:
        votes, n_filled = judge.votes(row), sum(map(bool, rows[row]))
        is_narrow = 2 * n_filled <= width or (len(rows[row]) < width and n_filled <= 2 and width > 2)
        is_comment = rows[row][0].startswith("#") and width not in (
            extent(rows[row]),
            extent(rows[row]) - (rows[row][0] == "#"),
        )
        is_narrow &= not (len(rows[row]) == n_filled == width - 1 and judge.has_row_names(row))
        is_padded_data = len(rows[row]) >= width and votes["number"] + votes["known"] > votes["word"]
        return (
            (is_narrow or is_comment)
            and not is_padded_data
            and any(extent(r) > n_filled or is_comment for r in rows[row + 1 :])
        )

    def is_header(row: int) -> bool:
        votes, names = judge.votes(row), [name_key(cell) for cell in rows[row] if cell]
        if 2 * len(expected.intersection(names)) > min(len(expected), len(names)):
            return True
        if judge.names_by_number(row, lines[row]):
            return True
        if votes["number"] and votes["word"] + votes["new"] > votes["number"] + votes["known"] and votes["word"]:
            raise ValueError(f"line {lines[row]} has words above some numbers, and numbers above others. {CURE}")
        if votes["word"] or votes["number"]:
            return not votes["number"] and votes["word"] + votes["new"] > votes["known"]
        if votes["known"] and votes["new"] > votes["known"] and len(set(names)) == len(names):
            raise ValueError(f"line {lines[row]} may be a header or a row of labels. {CURE}")
        has_numbers = any(value is not None for value in judge.values[row])
        return not (
            votes["known"] or has_numbers or len(set(names)) < len(names) or (options.expected_names and not expected)
        )

    top = next((row for row in range(min(len(rows), MOST_TITLE_ROWS)) if not is_title(row)), 0)
    if not (is_header(top) if options.header is None else options.header):
        if top and width == 2 and options.separator is None and len(rows[top - 1]) == 1 and options.header is None:
            raise ValueError(
                f"line {lines[top - 1]} is a title above two columns, or the header of one. "
                "Give --no-header or --separator."
            )
        start = min(next(j for j, cell in enumerate(row) if cell) for row in rows[top:])
        return Layout(filled[top], range(start, max(width, extent(rows[top]))), None)

    first, units = top + 1, None
    if first < len(rows) and (votes := judge.votes(first))["word"] > 1 and not votes["number"] + votes["known"]:
        named = [sum(map(bool, set(rows[row]))) for row in (top, first)]  # group names repeat, and so do units
        top, units, first = (first, None, first + 1) if named[1] > named[0] else (top, filled[first], first + 1)
    if first == len(rows):
        raise ValueError(f"there are no rows below the header on line {lines[top]}.")
    return Layout(filled[first], *_named_columns(rows[top], rows[first:], lines[top], lines[first]), units)


def _named_columns(header: Row, body: list[Row], line: int, next_line: int) -> tuple[range, list[str]]:
    header = [cleaned(cell) for cell in header[: extent(header)]]
    if header[0].startswith("# "):  # as NumPy writes it
        header[0] = header[0][2:]
    n_cells, n_filled = len(body[0]), extent(body[0])
    if header[0] == "#" and len(header) == n_cells + 1:
        header = header[1:]
    if (
        n_filled == len(header) + 1
        and all(extent(row) <= n_filled for row in body)
        and len({row[0] for row in body}) == len(body) > 1
    ):
        header = ["", *header]  # R leaves its row names without one
    if not n_filled <= len(header) <= n_cells:
        raise ValueError(f"line {line} names {len(header)} columns, but line {next_line} has {n_filled}.")
    start = min(next(j for j, cell in enumerate(row) if cell) for row in (header, *body))
    names = [name or (f"column {place}" if place else "") for place, name in enumerate(header[start:])]
    if (most := Counter(names).most_common(1)[0])[1] > 1:
        raise ValueError(f"line {line} gives two columns the same name, {most[0]!r}.")
    return range(start, len(header)), names
