"""Delimited text. pandas parses it; this finds the separator and the header, and knows each row's line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array
from beliefnet.files.headers import Top, extent
from beliefnet.files.sheet import Options, Sheet, narrowed
from beliefnet.files.spelling import MISSING, as_number

ROWS_TO_STUDY, CHARACTERS_TO_STUDY, CELLS_AT_ONCE = 200, 2**21, 2**22
MOST_COLUMNS, MOST_FOOTER_LINES = 100_000, 5
SEPARATORS = "\t;,| "  # beside a tab or a semicolon, a comma is a decimal mark
TOTAL = re.compile(r"(grand |sub)?total\b.*|(totals|sum|summe|mean|average):?", re.IGNORECASE)
FOOTNOTE = re.compile(r"(source|note)s?:.*", re.IGNORECASE)
MARKDOWN = re.compile(r"^(```.*|\|[ :|]*-[ :|-]*)$", re.MULTILINE)


def _records(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, and its cells."""
    lines = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines  # type: ignore[assignment]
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
        try:
            lengths = [len(row) for _, row in _records(lines, separator) if "".join(row).strip()]
        except ValueError:  # the wrong one can make a whole line into one huge cell
            continue
        parted = Counter(length for length in lengths if length > 1)
        if lengths and 2 * parted.total() >= len(lengths):
            length, count = parted.most_common(1)[0]
            # Spaces also stand within cells, so they are the last resort.
            if separator != " " or (not shares and count >= 0.6 * len(lengths) and length > 1 + is_named_csv):
                shares[separator] = count
    return max(shares, key=shares.__getitem__, default=",")


class TextSheet(Sheet):
    def __init__(self, contents: bytes, options: Options) -> None:
        try:
            text = contents.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = contents.count(b"\n", 0, error.start) + 1
            raise ValueError(f"line {line} is not UTF-8 text. Save the file as CSV in UTF-8, or as .xlsx.") from error
        if "\0" in text:
            raise ValueError("it is not UTF-8 text, nor any other kind of table. Save it as CSV in UTF-8, or as .xlsx.")
        text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n\x1a")
        text = MARKDOWN.sub("", text).rstrip("\n") if text.startswith(("```", "|")) else text
        self.text = re.sub(r'(?m)^""$', "NA", text) if '\n""' in text else text  # a gap in a lone column
        self.missing = {*MISSING, *options.missing}
        head = self._head()
        if not any(line.strip(SEPARATORS + '"') for line in head):
            raise ValueError("there are no rows.")
        if (width := max(max(map(line.count, SEPARATORS[:-1])) + 1 for line in head[:5])) > MOST_COLUMNS:
            raise _too_wide(width)  # at once, before any line is split
        self.separator = options.separator or _find_separator(head, options.is_named_csv)
        footnotes, head = self._cut_footer(), self._head()
        lines, rows = zip(
            *((n, [cell.strip() for cell in row]) for n, row in _records(head, self.separator)), strict=True
        )
        if (width := max(map(len, rows))) > MOST_COLUMNS:
            raise _too_wide(width)
        if not any(map(any, rows)):
            raise ValueError("there are no rows.")
        self.layout = layout = Top(list(rows), list(lines), options, self.missing).layout()
        super().__init__(np.empty((0, len(layout.columns)), object), layout.names, options)
        self.first_line, self.n_cells = (
            lines[layout.first_row],
            max(layout.columns.stop, *map(len, rows[layout.first_row :])),
        )
        self.has_points, self.notes = self.separator == "," or options.is_workbook, layout.notes + footnotes
        self._text_columns = {
            j for row in rows[layout.first_row :][:1] for j, cell in enumerate(row) if not self._is_plain(cell)
        }

    def _cut_footer(self) -> list[str]:
        """Totals and footnotes. Gives a note of each."""
        notes = list[str]()
        while "\n" in (text := self.text.rstrip(SEPARATORS + '"\n')) and len(notes) < MOST_FOOTER_LINES:
            above = text[: text.rindex("\n")]
            line = self.text[len(above) + 1 :].split("\n", 1)[0]
            cells = [cell.strip() for cell in next(_records([line], self.separator))[1]]
            first, *others = [cell for cell in cells if cell not in self.missing] or [""]
            is_total = TOTAL.fullmatch(first) and others and all(map(as_number, others))
            if not (FOOTNOTE.fullmatch(first) or is_total) or first in above:
                break
            self.text = above.rstrip("\n")
            notes.append(f"Line {above.count(chr(10)) + 2}, which begins {first!r:.40}, is left out.")
        return notes

    def _head(self) -> list[str]:
        end = self.text.find("\n", CHARACTERS_TO_STUDY)
        for _ in range(5):  # at least a few lines, however long
            end = self.text.find("\n", end + 1) if end >= 0 else end
        lines = self.text[: end if end >= 0 else None].split("\n")
        filled = [number for number, line in enumerate(lines) if line.strip(SEPARATORS)]
        return lines[: filled[:ROWS_TO_STUDY][-1] + 1] if filled else lines

    def _is_plain(self, cell: str) -> bool:
        return cell in self.missing or bool(re.fullmatch(r"[+-]?\d*\.?\d*([eE][+-]?\d+)?", cell[:50]))

    @cached
    def _body(self) -> str:
        return self.text.split("\n", self.first_line - 1)[-1]

    @cached
    def _shapes(self) -> list[tuple[int, int, int]]:
        """Each row's line, its cells, and how far they are filled. Slow, and so only for a file that gives cause."""
        rows = _records(self._body.split("\n"), self.separator)
        return [(self.first_line + line - 1, len(row), extent([cell.strip() for cell in row])) for line, row in rows]

    def _place(self, row: int) -> str:
        return f"line {self._shapes[self._kept[row]][0]}"

    def _raw(self, as_text: Collection[int]) -> list[Array]:
        start, stop = self.layout.columns.start, self.layout.columns.stop
        texts = self._text_columns | {start + column for column in as_text}
        while isinstance(columns := self._parse(texts), set):
            self._text_columns, texts = self._text_columns | columns, texts | columns
        is_gap = np.array([_are_empty(cells) for cells in columns])
        if is_gap[stop - 1].any() or not is_gap[stop:].all() or not is_gap[:start].all():
            is_blank = self._check_shapes(len(columns[0]), np.asarray(~is_gap[:start].all(axis=0)))
            self._kept = np.flatnonzero(~is_blank)
        else:
            self._kept = np.arange(len(columns[0]))
        if '"' in self._body and len(columns[0]) <= self._body.rstrip().count("\n"):
            spans = (line for (line, *_), (after, *_) in pairwise([*self._shapes, (0,)]) if after != line + 1)
            self.notes.append(f"A quoted cell on line {next(spans)} runs over several lines, which make one row.")
        whole = len(self._kept) == len(columns[0])
        return [narrowed(cells if whole else cells[self._kept]) for cells in columns[start:stop]]

    def _check_shapes(self, n_rows: int, is_left_of_table: Array) -> Array:
        """Says which rows are blank. A short line may lack any of its cells, so it is not read as ending in gaps."""
        stop, shapes = self.layout.columns.stop, self._shapes
        for row, (line, n_cells, n_filled) in enumerate(shapes):
            if n_filled > stop or (n_filled and n_cells < stop) or (row < n_rows and is_left_of_table[row]):
                raise ValueError(
                    f"line {line} has {max(n_filled, min(n_cells, stop))} cells, but the table has {stop}."
                )
        if not n_rows <= len(shapes) or any(n_filled for *_, n_filled in shapes[n_rows:]):
            raise ValueError("its lines cannot be told apart. Is a quotation mark left open?")
        return np.array([n_filled == 0 for *_, n_filled in shapes[:n_rows]], bool)

    def _parse(self, texts: set[int]) -> Any:
        """Every column, with one to spare; or the columns that turn out not to hold plain numbers."""
        plain = [column for column in range(self.n_cells + 1) if column not in texts]
        numbers, words = [], []
        for chunk in self._chunks(texts, plain):
            dtypes = chunk.dtypes.tolist()
            if others := {column for column in plain if dtypes[column].kind not in "iuf"}:
                return others
            block = chunk[plain].to_numpy(np.float64)
            with np.errstate(over="ignore"):
                numbers.append(small if np.array_equal(small := block.astype(np.float32), block, True) else block)
            words.append(chunk[sorted(texts)].to_numpy(object))
        columns = dict(zip(plain, np.concat([block.T for block in numbers], axis=1), strict=True))
        columns |= dict(zip(sorted(texts), np.concat(words).T, strict=True))
        return [columns[column] for column in range(self.n_cells + 1)]

    def _chunks(self, texts: set[int], plain: list[int]) -> Iterator[pd.DataFrame]:
        gaps = sorted(self.missing)
        try:
            with pd.read_csv(
                io.BytesIO(self._body.encode()),
                sep=r"\s+" if self.separator == " " else self.separator,
                names=range(self.n_cells + 1),  # the spare one catches a line that is too long
                dtype=dict.fromkeys(texts, object),
                na_values=dict.fromkeys(plain, gaps),
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1, CELLS_AT_ONCE // self.n_cells),
            ) as chunks:
                yield from chunks
        except pd.errors.ParserError as error:
            self._check_shapes(len(self._shapes), np.zeros(len(self._shapes), bool))
            raise ValueError(f"line {self._shapes[-1][0]} or one above it leaves a quotation mark open.") from error


def _too_wide(width: int) -> ValueError:
    return ValueError(f"there are {width:,} columns; the limit for text is {MOST_COLUMNS:,}. Save it as .npy.")


def _are_empty(cells: Array) -> Array:
    return pd.isna(cells) | (cells == "") if cells.dtype == object else np.isnan(cells)
