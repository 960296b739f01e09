"""Delimited text. pandas parses it; this finds the separator and the header, and knows each row's line."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array
from beliefnet.files.headers import Top, extent
from beliefnet.files.sheet import Options, Sheet, narrowed
from beliefnet.files.spelling import as_number, is_plain

ROWS_TO_STUDY, BYTES_TO_STUDY, FEWEST_LINES = 200, 2**21, 6
MOST_COLUMNS, MOST_FOOTER_LINES = 100_000, 5
SEPARATORS = "\t;,| "  # beside a tab or a semicolon, a comma is a decimal mark
TOTAL = re.compile(r"(grand |sub)?total\b.*|(totals|sum|summe|mean|average):?", re.IGNORECASE)
FOOTNOTE = re.compile(r"(source|note)s?:.*", re.IGNORECASE)
MARKDOWN = re.compile(rb"^(```.*|\|[ :|]*-[ :|-]*)$", re.MULTILINE)


class Shape(NamedTuple):
    line: int
    n_cells: int
    n_filled: int  # up to the last cell that holds anything


def _normalized(contents: bytes) -> bytes:
    """UTF-8 whose lines all end in a line feed. A file that is so already is not copied."""
    try:
        contents.isascii() or contents.decode()
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as CSV in UTF-8, or as .xlsx.") from error
    if b"\0" in contents:
        raise ValueError("it is not UTF-8 text, nor any other kind of table. Save it as CSV in UTF-8, or as .xlsx.")
    contents = contents.removeprefix(codecs.BOM_UTF8)
    if b"\r" in contents:
        contents = contents.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if contents.startswith((b"```", b"|")):
        contents = MARKDOWN.sub(b"", contents.rstrip(b"\n\x1a"))
    if contents[_end(contents, b"\n\x1a") :] != b"\n":
        contents = contents.rstrip(b"\n\x1a") + b"\n"
    if b'"' in contents and b'\n""' in contents:  # a gap in a lone column; the search for one byte is the faster
        contents = re.sub(rb'(?m)^""$', b"NA", contents)
    return contents


def _end(contents: bytes, filler: bytes) -> int:
    """The length that `rstrip` would leave, mostly without its copy."""
    tail = contents[-4096:]
    return len(contents) - len(tail) + len(kept) if (kept := tail.rstrip(filler)) else len(contents.rstrip(filler))


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells."""
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader, line = csv.reader((text + "\n" for text in lines), delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} cannot be split into cells ({error}). Is a quotation mark left open?") from error


def _find_separator(lines: Sequence[str], is_named_csv: bool) -> str:
    """That which parts the most rows into equally many cells."""
    last = [as_number(word) for word in next(line for line in reversed(lines) if line.strip()).split()]
    if len(last) > 1 and all(number and not number.unit for number in last) and not any("\t" in line for line in lines):
        return " "
    shares = dict[str, int]()
    for separator in (mark for mark in SEPARATORS if any(mark in line for line in lines)):
        if separator == " " and shares:  # spaces also stand within cells, so they are the last resort
            break
        try:
            lengths = [len(row) for _, row in _records(lines, separator) if "".join(row).strip()]
        except ValueError:  # the wrong one can make a whole line into one huge cell
            continue
        parted = Counter(length for length in lengths if length > 1)
        if lengths and 2 * parted.total() >= len(lengths):
            length, count = parted.most_common(1)[0]
            if separator != " " or (count >= 0.6 * len(lengths) and length > 1 + is_named_csv):
                shares[separator] = count
    return max(shares, key=shares.__getitem__, default=",")


class TextSheet(Sheet):
    def __init__(self, contents: bytes, options: Options) -> None:
        super().__init__(np.empty((0, 0), object), None, options)
        self.contents = _normalized(contents)
        head = self._head()
        if not any(line.strip(SEPARATORS + '"') for line in head):
            raise ValueError("there are no rows.")
        _check_width(max(max(map(line.count, SEPARATORS[:-1])) + 1 for line in head[:5]))  # before any line is split
        self.separator = options.separator or _find_separator(head, options.is_named_csv)
        footnotes = self._cut_footer()
        records = list(_records(self._head() if footnotes else head, self.separator))
        lines, rows = [line for line, _ in records], [list(map(str.strip, row)) for _, row in records]
        _check_width(max(map(len, rows)))
        if not any(map(any, rows)):
            raise ValueError("there are no rows.")
        first, self.span, self.names, notes = Top(rows, lines, options, self.missing).layout()
        self.first_line, self.width, body = lines[first], len(self.span), rows[first:]
        self.n_cells = max(self.span.stop, *map(len, body))
        self.has_points, self.notes = self.separator == "," or options.is_workbook, notes + footnotes
        self._text_columns = {column for column in range(self.n_cells) if self._begins_with_text(body, column)}

    def _head(self) -> list[str]:
        file, lines, n_filled, end = io.BytesIO(self.contents), list[str](), 0, None
        for line in file:
            lines.append(line[:-1].decode())
            if lines[-1].strip(SEPARATORS):
                n_filled, end = n_filled + 1, len(lines)
            if n_filled == ROWS_TO_STUDY or (file.tell() > BYTES_TO_STUDY and n_filled >= FEWEST_LINES):
                break
        return lines[:end]

    def _cut_footer(self) -> list[str]:
        """Totals and footnotes. Gives a note of each."""
        notes, filler = list[str](), (SEPARATORS + '"\n').encode()
        while len(notes) < MOST_FOOTER_LINES:
            text = self.contents
            if not (start := text.rfind(b"\n", 0, _end(text, filler)) + 1):
                break
            _, cells = next(_records([text[start : text.index(b"\n", start)].decode()], self.separator))
            first, *others = [cell for cell in map(str.strip, cells) if cell not in self.missing] or [""]
            is_total = TOTAL.fullmatch(first) and others and all(map(as_number, others))
            if not (FOOTNOTE.fullmatch(first) or is_total) or first.encode() in (above := text[:start]):
                break
            self.contents, line = above.rstrip(b"\n") + b"\n", above.count(b"\n") + 1
            notes.append(f"Line {line}, which begins {first!r:.40}, is left out.")
        return notes

    def _begins_with_text(self, rows: list[list[str]], column: int) -> bool:
        """Which saves parsing the file a second time, once the column has turned out so."""
        cells = (row[column] for row in rows if column < len(row) and row[column] not in self.missing)
        return not is_plain(next(cells, "0"))

    def _body(self) -> io.BytesIO:
        file = io.BytesIO(self.contents)
        file.seek(sum(map(len, islice(file, self.first_line - 1))))
        return file

    @cached
    def _lines(self) -> list[bytes]:
        return self._body().readlines()

    def _shapes_of(self, places: Sequence[int]) -> list[Shape]:
        """Of the rows on some of the `_lines`. It is slow, and so only for those that give cause."""
        rows = _records((self._lines[place][:-1].decode() for place in places), self.separator)
        return [Shape(self.first_line + places[line - 1], len(row), extent(row)) for line, row in rows]

    @cached
    def _shapes(self) -> list[Shape]:
        return self._shapes_of(range(len(self._lines)))

    def _place(self, row: int) -> str:
        return f"line {self._shapes[np.flatnonzero(~self._is_blank)[row]].line}"

    def _raw(self, as_text: Collection[int]) -> list[Array]:
        texts = self._text_columns | {self.span[column] for column in as_text}
        columns = self._parse(texts)
        if others := {j for j, cells in enumerate(columns) if j not in texts and cells.dtype.kind not in "iuf"}:
            self._text_columns |= others
            return self._raw(as_text)
        self._is_blank = self._blank_rows(columns)
        kept = ~self._is_blank if self._is_blank.any() else slice(None)
        return [narrowed(columns[column][kept]) for column in self.span]

    def _blank_rows(self, columns: list[Array]) -> Array:
        """Checks the rows that end in a gap or reach outside the table; and all, where one runs over several lines."""
        start, stop, n_rows = self.span.start, self.span.stop, len(columns[0])
        is_blank, is_outside = np.zeros(n_rows, bool), np.zeros(n_rows, bool)
        for cells in columns[:start] + columns[stop:]:
            is_outside |= ~_are_empty(cells)
        rows = np.flatnonzero(_are_empty(columns[stop - 1]) | is_outside).tolist()
        if not (rows or b'"' in self.contents):
            return is_blank
        if n_rows == len(self._lines) and len(shapes := self._shapes_of(rows)) == len(rows):
            self._check_shapes(shapes, is_outside[rows])
        else:
            rows, shapes = list(range(n_rows)), self._shapes[:n_rows]
            self._check_shapes(self._shapes, is_outside)
            if len(shapes) < n_rows or any(shape.n_filled for shape in self._shapes[n_rows:]):
                raise ValueError("its lines cannot be told apart. Is a quotation mark left open?")
            starts = [*(shape.line for shape in self._shapes), self.first_line + len(self._lines)]
            if line := next((line for line, after in pairwise(starts) if after > line + 1), None):
                self.notes.append(f"A quoted cell on line {line} runs over several lines, which make one row.")
        is_blank[rows] = [shape.n_filled == 0 for shape in shapes]
        return is_blank

    def _check_shapes(self, shapes: list[Shape], is_outside: Iterable[bool] = ()) -> None:
        """A short line may lack any of its cells, so it is not read as ending in gaps."""
        stop = self.span.stop
        for (line, n_cells, n_filled), strays in zip(shapes, chain(is_outside, repeat(False)), strict=False):
            if n_filled > stop or (n_filled and n_cells < stop) or strays:
                raise ValueError(
                    f"line {line} has {max(n_filled, min(n_cells, stop))} cells, but the table has {stop}."
                )

    def _parse(self, texts: set[int]) -> list[Array]:
        """Every column, and a spare one that catches a line that is too long."""
        names, start = range(self.n_cells + 1), (body := self._body()).tell()
        # Both words for a gap and spaces to skip slow pandas by a quarter, so it hears only of those that may occur.
        marks = {" ", *(word[:1] for word in self.missing)}
        found = {mark for mark in marks if self.contents.find(mark.encode(), start) >= 0}
        gaps = [word for word in self.missing if word[:1] in found or is_plain(word)]
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # `_raw` sees to those
                frame = pd.read_csv(
                    body,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=names,
                    dtype=dict.fromkeys(texts, object),
                    na_values={j: gaps if j in self.span else [""] for j in names if j not in texts},
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=" " in found,
                )
        except pd.errors.ParserError as error:
            self._check_shapes(self._shapes)
            raise ValueError(f"line {self._shapes[-1].line} or one above it leaves a quotation mark open.") from error
        return [np.asarray(column.array) for _, column in frame.items()]  # `to_numpy` would make them read-only


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"there are {width:,} columns; the limit for text is {MOST_COLUMNS:,}. Save it as .npy.")


def _are_empty(cells: Array) -> Array:
    if cells.dtype != object:
        return np.isnan(cells)
    codes, found = pd.factorize(cells)
    return np.array([*(not text.strip() for text in found), True])[codes]
