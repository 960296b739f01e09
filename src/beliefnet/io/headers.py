"""Where the table lies among a file's first rows: below any titles, with a header or without."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from beliefnet.io.clues import HeaderClues, Row
from beliefnet.io.options import Options
from beliefnet.io.spelling import cleaned
from beliefnet.tables.source import name_key
from beliefnet.wording import plural

MOST_TITLE_ROWS = 50


class TableBounds(NamedTuple):
    first_row: int  # of data, among the file's rows
    columns: range  # those that hold the table
    names: list[str] | None
    omissions: list[str]
    has_placeholders: bool = False  # whether the first row of data has words in place of its numbers


def extent(row: Row) -> int:
    return next((place + 1 for place in reversed(range(len(row))) if row[place].strip()), 0)


def _start(rows: list[Row]) -> int:
    return min(next(place for place, cell in enumerate(row) if cell) for row in rows)


class FirstRows:
    """The first rows that are not blank show where a table lies. `lines` has the number of each row's line."""

    def __init__(self, rows: list[Row], lines: list[int], options: Options, missing: Collection[str]) -> None:
        self.places = [place for place, row in enumerate(rows) if any(row)]
        self.rows, self.lines = [rows[place] for place in self.places], [lines[place] for place in self.places]
        self.length = max(Counter(map(len, self.rows)).items(), key=lambda item: item[::-1])[0]
        self.width = max(extent(row) for row in self.rows if len(row) == self.length)
        self.options, self.clues = options, HeaderClues(self.rows, self.width, missing, options)

    def bounds(self) -> TableBounds:
        top = next((row for row in range(min(len(self.rows), MOST_TITLE_ROWS)) if not self._is_title(row)), 0)
        has_header = self._is_header(top) if self.options.header is None else self.options.header
        return self._with_header(top) if has_header else self._without_header(top)

    def _is_title(self, place: int) -> bool:
        row, width, votes = self.rows[place], self.width, self.clues.votes(place)
        n_filled, is_last = sum(map(bool, row)), place == len(self.rows) - 1
        if is_last or (len(row) >= width and votes["number"] + votes["known"] > votes["word"]):
            return False
        if row[0].startswith("#"):  # a comment, unless it has a name for each column, as NumPy writes them
            return self.options.header is False or width not in (extent(row), extent(row) - (row[0] == "#"))
        if len(row) == n_filled == width - 1 and self.clues.has_row_names(place):
            return False
        is_narrow = 2 * n_filled <= width or (len(row) < width and n_filled <= 2 < width)
        if is_narrow and any(extent(later) > n_filled for later in self.rows[place + 1 :]):
            return not (width == 2 and not row[0])
        has_holes = n_filled + (not row[0]) < width  # as group names have
        return has_holes and self._fills_every_column(place + 1) and self.clues.has_only_names(place + 1)

    def _fills_every_column(self, place: int) -> bool:
        return place + 1 < len(self.rows) and len(set(self.rows[place]) - {""}) == self.width

    def _is_header(self, place: int) -> bool:
        votes, line = self.clues.votes(place), self.lines[place]
        names, expected = [name_key(cell) for cell in self.rows[place] if cell], self.options.expected
        known_names = {name_key(name) for name in expected.names if isinstance(name, str)}
        if 2 * len(known_names.intersection(names)) > min(len(known_names), len(names)):
            return True
        if self.clues.names_by_number(place, line):
            return True
        for_names, for_data = votes["word"] + votes["new"], votes["number"] + votes["known"]
        if votes["word"] and votes["number"] and for_names > for_data:
            raise ValueError(
                f"line {line} has words above some numbers, and numbers above others. {self.options.header_cure}"
            )
        if votes["word"] or votes["number"]:
            return not votes["number"] and for_names >= for_data
        are_distinct = len(set(names)) == len(names)
        if for_names >= for_data > 0 and are_distinct and not expected.widths:
            raise ValueError(f"line {line} may be a header or a row of labels. {self.options.header_cure}")
        is_nameless_model = bool(expected.widths) and not known_names
        return are_distinct and not (for_data or self.clues.has_numbers(place) or is_nameless_model)

    def _without_header(self, top: int) -> TableBounds:
        while top and self._is_sparse_data(top - 1):
            top -= 1
        is_open = self.options.separator is None and self.options.header is None
        if top and self.width == 2 and len(self.rows[top - 1]) == 1 and is_open:
            raise ValueError(
                f"line {self.lines[top - 1]} is a title above two columns, or the header of one. "
                f"Give {self.options.spell('header', False)} or {self.options.spell('separator')}."
            )
        widths, stop = self.options.expected.widths, max(self.width, extent(self.rows[top]))
        start = _start(self.rows[top:]) if self.options.is_workbook else 0
        if stop - start not in widths and self.length in widths:  # its outer columns hold only missing values
            start, stop = 0, self.length
        first_row = self.places[top] if top or self.options.is_workbook else 0
        has_placeholders = self.clues.has_words_over_numbers(top)
        return TableBounds(first_row, range(start, stop), None, self._titles(top), has_placeholders)

    def _is_sparse_data(self, place: int) -> bool:
        row, adjoins = self.rows[place], self.lines[place] + 1 == self.lines[place + 1]
        is_phrase = " " in row[0] and " " not in self.rows[place + 1][0]
        return adjoins and len(row) >= self.width and not self.clues.votes(place)["word"] and not is_phrase

    def _with_header(self, top: int) -> TableBounds:
        first, notes = top + 1, []
        repeats = len(set(self.rows[top]) - {""}) < sum(map(bool, self.rows[top]))  # as group names do
        if repeats and self._fills_every_column(first) and self.clues.has_only_names(first):
            top, first = first, first + 1
        elif first < len(self.rows) and self.clues.has_units(first):
            first, notes = first + 1, [f"Line {self.lines[first]} is read as units, and left out."]
        if first == len(self.rows):
            raise ValueError(f"there are no rows below the header on line {self.lines[top]}.")
        has_placeholders = self.clues.has_words_over_numbers(first)
        first_row = self.places[first - 1] + 1
        return TableBounds(first_row, *self._named_columns(top, first), self._titles(top) + notes, has_placeholders)

    def _titles(self, top: int) -> list[str]:
        return [f"The table begins on line {self.lines[top]}; what stands above it is left out."] * (top > 0)

    def _named_columns(self, top: int, first: int) -> tuple[range, list[str]]:
        header, body = [cleaned(cell) for cell in self.rows[top][: extent(self.rows[top])]], self.rows[first:]
        header[0], n_cells, n_filled = header[0].removeprefix("# "), len(body[0]), extent(body[0])
        if header[0] == "#" and len(header) == n_cells + 1:
            header = header[1:]
        if n_filled == len(header) + 1 == max(map(extent, body)) and len({row[0] for row in body}) == len(body) > 1:
            header = ["", *header]  # R leaves its row names without one
        if not n_filled <= len(header) <= n_cells:
            line, next_line = self.lines[top], self.lines[first]
            raise ValueError(f"line {line} names {plural(len(header), 'column')}, but line {next_line} has {n_filled}.")
        start = min(_start(body), next((place for place, name in enumerate(header) if name), 0))
        names = [name or (f"column {place}" if place else "") for place, name in enumerate(header[start:])]
        if (most := Counter(names).most_common(1)[0])[1] > 1:
            cure = f"If it is data, give {self.options.spell('header', False)}."
            raise ValueError(f"line {self.lines[top]} gives two columns the same name, {most[0]!r}. {cure}")
        return range(start, len(header)), names
