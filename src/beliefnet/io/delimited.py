"""Delimited text. pandas parses it; this finds the separator and the header, and knows each row's line."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.caching import cached
from beliefnet.io.columns import FEW_LABELS
from beliefnet.io.footers import is_footer, may_be_footer
from beliefnet.io.headers import FirstRows, extent
from beliefnet.io.options import Options
from beliefnet.io.sheet import Sheet, narrowed
from beliefnet.io.spelling import as_number, is_plain, unguarded
from beliefnet.wording import plural

ROWS_TO_STUDY, BYTES_TO_STUDY, FEWEST_LINES = 200, 2**21, 6
MOST_COLUMNS, MOST_FOOTER_LINES = 100_000, 5
# From 3.1 on, pandas reads every digit without being asked.
EXACT_FLOATS = {"float_precision": "round_trip"} if np.lib.NumpyVersion(pd.__version__) < "3.1.0" else {}
SEPARATORS = "\t;,| "  # beside a tab or a semicolon, a comma is a decimal mark
QUOTED_OR_LINE_END = re.compile(rb'(?<![^\n\r\t;,| ])("[^"]*(?:""[^"]*)*")|\r\n?')
MARKDOWN = re.compile(rb"^(```.*|\|[ :|]*-[ :|-]*)$", re.MULTILINE)


class RowLength(NamedTuple):
    line: int
    n_cells: int
    n_filled: int  # up to the last cell that holds anything


def _normalized(contents: bytes) -> bytes:
    """Check that a file is UTF-8, and end each line with a line feed. A file that is so already is not copied."""
    try:
        contents.isascii() or contents.decode()
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as CSV in UTF-8, or as .xlsx.") from error
    if b"\0" in contents:
        raise ValueError("it is not UTF-8 text, nor any other kind of table. Save it as CSV in UTF-8, or as .xlsx.")
    contents = contents.removeprefix(codecs.BOM_UTF8)
    if b"\r" in contents and b"\r" in b"".join(contents.split(b'"')[1::2]):  # a quoted cell keeps its own
        contents = QUOTED_OR_LINE_END.sub(lambda match: match[1] or b"\n", contents)
    elif b"\r" in contents:
        contents = contents.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if contents.startswith((b"```", b"|")):
        contents = MARKDOWN.sub(b"", contents.rstrip(b"\n\x1a"))
    if contents[_end(contents, b"\n\x1a") :] != b"\n":
        contents = contents.rstrip(b"\n\x1a") + b"\n"
    return contents


def _end(contents: bytes, filler: bytes) -> int:
    """Give the length that `rstrip` would leave, mostly without its copy."""
    tail = contents[-4096:]
    return len(contents) - len(tail) + len(kept) if (kept := tail.rstrip(filler)) else len(contents.rstrip(filler))


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's first line, and its cells."""
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader, line = csv.reader((text + "\n" for text in lines), delimiter=separator, skipinitialspace=True), 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} cannot be split into cells ({error}). Is a quotation mark left open?") from error


def _find_separator(lines: Sequence[str], is_named_csv: bool) -> str:
    """Find the separator that parts the most rows into equally many cells."""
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
        whole, footer = self.contents, self._cut_footer()
        records = list(_records(self._head() if footer else head, self.separator))
        lines, rows = [line for line, _ in records], [list(map(str.strip, row)) for _, row in records]
        _check_width(max(map(len, rows)))
        if not any(map(any, rows)):
            raise ValueError("there are no rows.")
        first, self.span, self.names, self.omissions, has_placeholders = FirstRows(
            rows, lines, options, self.missing
        ).bounds()
        self.first_line, self.width, body = lines[first], len(self.span), list(filter(any, rows[first:]))
        self.n_cells = max(self.span.stop, *map(len, rows[first:]))
        stand_ins = (name for column, name in enumerate(self.names or ()) if name == f"column {column}")
        self.unnamed = [name for name in stand_ins if not any(name in row for row in rows[:first])]
        self.has_points = self.separator == "," or options.is_workbook
        self._text_columns = {column for column in range(self.n_cells) if self._begins_with_text(body, column)}
        self._parsed_text: dict[int, Array] = {}
        if has_placeholders:
            self._note_placeholders(body)
        if footer:
            self._restore_data(whole, footer)

    def _head(self) -> list[str]:
        file, lines, n_filled, end = io.BytesIO(self.contents), list[str](), 0, None
        for line in file:
            lines.append(line[:-1].decode())
            if lines[-1].strip(SEPARATORS):
                n_filled, end = n_filled + 1, len(lines)
            if n_filled == ROWS_TO_STUDY or (file.tell() > BYTES_TO_STUDY and n_filled >= FEWEST_LINES):
                break
        return lines[:end]

    def _cut_footer(self) -> list[tuple[int, list[str]]]:
        """Cut off the last lines that may be totals or footnotes. Gives where each starts and its cells, last first."""
        footer, filler = list[tuple[int, list[str]]](), (SEPARATORS + '"\n').encode()
        while len(footer) < MOST_FOOTER_LINES:
            text = self.contents
            if not (start := text.rfind(b"\n", 0, _end(text, filler)) + 1):
                break
            line = text[start : text.index(b"\n", start)]
            if line.count(b'"') % 2 or b"\r" in line:  # the end of a cell that runs over several lines
                break
            cells = list(map(str.strip, next(_records([line.decode()], self.separator))[1]))
            first, *others = [cell for cell in cells if cell not in self.missing] or [""]
            if not may_be_footer(first, others) or first.encode() in text[:start]:
                break
            footer.append((start, cells))
            self.contents = text[: text.index(b"\n", _end(text[:start], filler)) + 1]
        return footer

    def _restore_data(self, whole: bytes, footer: list[tuple[int, list[str]]]) -> None:
        """Put back what was cut off, down to the last line that could be data."""
        lines = (line[:-1].decode() for line in self._body())
        body = [list(map(str.strip, row)) for _, row in _records(lines, self.separator)]
        left_out = list[str]()
        for start, cells in footer[::-1]:
            line, first = whole.count(b"\n", 0, start) + 1, next(filter(None, cells))
            if is_footer(cells, body, self.span.stop, self.missing):
                left_out.append(f"Line {line}, which begins {first!r:.40}, is left out.")
            else:
                body.append(cells)
                self.contents, left_out = whole[: whole.index(b"\n", start) + 1], []
                self.notes.append(f"Line {line} begins {first!r:.40}, but could be data, and is kept.")
        self.contents = self.contents if left_out else whole
        self.omissions += left_out

    def _note_placeholders(self, body: list[list[str]]) -> None:
        words = ((j, cell) for j, cell in enumerate(body[0]) if j in self._text_columns and cell not in self.missing)
        self.placeholders = {j - self.span.start: cell for j, cell in words if not self._begins_with_text(body[1:], j)}
        if self.placeholders:
            shown = ", ".join(map(repr, dict.fromkeys(self.placeholders.values())))
            self.omissions.append(f"The first row is kept, but its words among numbers are left out: {shown:.200}.")

    def originals(self, columns: Collection[int], *, as_text: bool = False) -> dict[int, pd.Series]:
        wanted, spaced = {self.span[column] for column in columns}, f"{self.separator} ".encode()
        has_spaces = b" " in self.contents and (spaced in self.contents or b"\n " in self.contents)
        if has_spaces or not wanted <= self._parsed_text.keys():
            line = self._body().readline()
            # Spaces belong to the separator where they follow each one, or stand before a quotation mark.
            skips = has_spaces and (
                (not as_text and line.count(spaced) == line.count(spaced[:-1]) > 0)
                or re.search(
                    re.escape(spaced) + b'+"(?!")', re.sub(rb'(?<![^\n\t;,|])"(?:[^"]|"")*+"', b"", self.contents)
                )
            )
            self._parsed_text = dict(enumerate(self._parse(wanted | self._text_columns, skips_spaces=bool(skips))))
        cells = {column: self._parsed_text[self.span[column]][~self._is_blank] for column in columns}
        if not as_text:
            cells = {j: np.array([unguarded(x) or None for x in texts.tolist()], object) for j, texts in cells.items()}
        self._parsed_text = {}
        return {column: pd.Series(texts, dtype=object) for column, texts in cells.items()}

    def _may_hold_codes(self, columns: Mapping[int, Array]) -> set[int]:
        codes, others = set[int](), set[int]()
        for column, cells in columns.items():
            if cells.dtype.kind == "O" or cells.dtype == np.uint8:
                continue
            if cells.dtype.kind == "f" and np.any(np.floor(cells) < cells):
                (codes if len(pd.unique(cells[:1000])) <= FEW_LABELS + 1 else others).add(column)
            else:
                (codes if np.any(np.abs(cells) >= 2**53) else others).add(column)
        if others and self._has_leading_zeros:  # a search of each column is far quicker than reading it as text
            texts = self._parse(self._text_columns | {self.span[column] for column in others})
            codes |= {j for j in others if re.search(r"\n *0\d", "\n".join(["", *texts[self.span[j]].tolist()]))}
        return codes

    @cached
    def _has_leading_zeros(self) -> bool:
        """Whether any cell may begin with a zero and another digit. A regular expression would outlast the parse."""
        text = np.frombuffer(self.contents, np.uint8)
        before = text[:-2][(text[1:-1] == ord("0")) & (text[2:] - np.uint8(ord("0")) < 10)]
        return bool(re.match(rb"0\d", self.contents) or np.isin(before, list(f'\n" {self.separator}'.encode())).any())

    def _begins_with_text(self, rows: list[list[str]], column: int) -> bool:
        """Tell whether a column's first value is text, which saves parsing the file a second time."""
        cells = (row[column] for row in rows if column < len(row) and row[column] not in self.missing)
        return not is_plain(next(cells, "0"))

    def _body(self) -> io.BytesIO:
        file = io.BytesIO(self.contents)
        file.seek(sum(map(len, islice(file, self.first_line - 1))))
        return file

    @cached
    def _lines(self) -> list[bytes]:
        return self._body().readlines()

    def _row_lengths_of(self, places: Sequence[int]) -> list[RowLength]:
        """Measure the rows on some of the `_lines`. It is slow, and so only for those that give cause."""
        rows = _records((self._lines[place][:-1].decode() for place in places), self.separator)
        return [RowLength(self.first_line + places[line - 1], len(row), extent(row)) for line, row in rows]

    @cached
    def _row_lengths(self) -> list[RowLength]:
        return self._row_lengths_of(range(len(self._lines)))

    def _place(self, row: int) -> str:
        return f"line {self._row_lengths[np.flatnonzero(~self._is_blank)[row]].line}"

    def _raw(self, as_text: Collection[int]) -> list[Array]:
        texts = self._text_columns | {self.span[column] for column in as_text}
        columns = self._parse(texts)
        if others := {j for j, cells in enumerate(columns) if j not in texts and cells.dtype.kind not in "iuf"}:
            self._text_columns |= others
            return self._raw(as_text)
        self._is_blank = self._blank_rows(columns)
        self._parsed_text = {column: columns[column] for column in texts}
        kept = ~self._is_blank if self._is_blank.any() else slice(None)
        return [narrowed(columns[column][kept]) for column in self.span]

    def _blank_rows(self, columns: list[Array]) -> Array:
        """Find the rows to skip, and check the length of those that end in a missing value or leave the table."""
        start, stop, n_rows = self.span.start, self.span.stop, len(columns[0])
        is_blank, is_outside, is_empty = np.zeros((3, n_rows), bool)
        for cells in columns[:start] + columns[stop:]:
            is_outside |= ~_are_empty(cells)
        rows = np.flatnonzero(_are_empty(columns[stop - 1]) | is_outside).tolist()
        if not (rows or b'"' in self.contents):
            return is_blank
        if n_rows == len(self._lines) and len(lengths := self._row_lengths_of(rows)) == len(rows):
            self._check_row_lengths(lengths, is_outside[rows])
        else:
            rows, lengths = list(range(n_rows)), self._row_lengths[:n_rows]
            self._check_row_lengths(self._row_lengths, is_outside)
            if len(lengths) < n_rows or any(length.n_filled for length in self._row_lengths[n_rows:]):
                raise ValueError("its lines cannot be told apart. Is a quotation mark left open?")
            starts = [*(length.line for length in self._row_lengths), self.first_line + len(self._lines)]
            if line := next((line for line, after in pairwise(starts) if after > line + 1), None):
                self.notes.append(f"A quoted cell on line {line} runs over several lines, which make one row.")
        is_blank[rows] = [length.n_filled == 0 for length in lengths]
        # A line of separators is a row of missing values, and so is any empty line in a lone column.
        is_empty[rows] = [length.n_filled == 0 and max(length.n_cells, 1) >= stop for length in lengths]
        if self.options.keeps_empty_rows:
            is_blank &= ~is_empty
            self.is_empty_row = is_empty[~is_blank]
        elif stop == 1:
            is_blank[rows] = [
                not length.n_filled and b'"' not in self._lines[length.line - self.first_line] for length in lengths
            ]
        elif empty := [length.line for length in lengths if length.n_filled == 0 and length.n_cells >= stop]:
            self.omissions.append(f"Rows without any value are left out: {len(empty):,}, from line {empty[0]} on.")
        return is_blank

    def _check_row_lengths(self, lengths: list[RowLength], is_outside: Iterable[bool] = ()) -> None:
        """Refuse a row of the wrong length. A short one may lack any of its cells, and not only the last."""
        stop = self.span.stop
        for (line, n_cells, n_filled), strays in zip(lengths, chain(is_outside, repeat(False)), strict=False):
            if n_filled > stop or (n_filled and n_cells < stop) or strays:
                raise ValueError(
                    f"line {line} has {plural(max(n_filled, min(n_cells, stop)), 'cell')}, but the table has {stop}."
                )

    def _parse(self, texts: set[int], *, skips_spaces: bool = True) -> list[Array]:
        """Parse every column, and a spare one that catches a line that is too long."""
        names, start = range(self.n_cells + 1), (body := self._body()).tell()
        # Missing-value words and spaces to skip slow pandas by a quarter, so it hears only of those that may occur.
        marks = {" ", *(word[:1] for word in self.missing)}
        found = {mark for mark in marks if self.contents.find(mark.encode(), start) >= 0}
        missing = [word for word in self.missing if word[:1] in found or is_plain(word)]
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # `_raw` sees to those
                frame = pd.read_csv(
                    body,
                    sep=r"\s+" if self.separator == " " else self.separator,
                    names=names,
                    dtype=dict.fromkeys(texts, object) or None,  # any dict costs a Series for each column
                    na_values={j: missing if j in self.span else [""] for j in names if j not in texts},
                    keep_default_na=False,
                    skip_blank_lines=False,
                    skipinitialspace=skips_spaces and " " in found,
                    **EXACT_FLOATS,
                )
        except pd.errors.ParserError as error:
            self._check_row_lengths(self._row_lengths)
            raise ValueError(
                f"line {self._row_lengths[-1].line} or one above it leaves a quotation mark open."
            ) from error
        return [np.asarray(column.array) for _, column in frame.items()]  # `to_numpy` would make them read-only


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"there are {width:,} columns; the limit for text is {MOST_COLUMNS:,}. Save it as .npy.")


def _are_empty(cells: Array) -> Array:
    if cells.dtype != object:
        return np.isnan(cells)
    codes, found = pd.factorize(cells)
    return np.array([*(not text.strip() for text in found), True])[codes]
