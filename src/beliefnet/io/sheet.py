"""A file that is open and whose columns are known, but whose cells are yet to be read as numbers or labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.columns import TextColumn
from beliefnet.io.dates import read_times
from beliefnet.io.options import Options
from beliefnet.io.spelling import MISSING, TRUTHS
from beliefnet.tables.source import position_of

ReadAs: TypeAlias = Literal["auto", "numbers", "labels", "verbatim"]


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Puts a file's name in front of what is said of its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{title}: {str(error).strip()}") from error


class Sheet:
    """A sheet is an open table. `omissions` tells of what was left out, and `notes` of what was guessed."""

    separator = ","
    arrow_types: Mapping[int, Any] = {}  # of a Parquet file's columns
    placeholders: Mapping[int, str] = {}  # words that the first row has in place of numbers
    is_empty_row: Array | None = None  # None where the format has no such rows
    has_points = False  # whether its format makes the decimal mark a point
    unnamed: Sequence[str] = ()  # names that stand in for blank cells of the header
    identifiers: Sequence[int] = ()  # columns that the format itself keeps for the rows' names

    def __init__(self, cells: Any, names: list[str] | None, options: Options) -> None:
        self.cells, self.names, self.options, self.width = cells, names, options, cells.shape[1]
        self.title, self.notes, self.units = "", list[str](), dict[int, str]()
        self.omissions, self.truths = list[str](), dict[int, str]()
        self.decimal: str | None = None
        self.marks = dict[int, str]()  # a column's decimal mark may differ from the file's
        self.is_typed = isinstance(cells, pd.DataFrame)  # then it has nulls, and NA may be a country
        self.missing = {*(("", "?") if self.is_typed else MISSING), *options.missing}

    @property
    def is_array(self) -> bool:
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "biuf"

    def position(self, key: Any) -> int:
        with blaming(self.title):
            return position_of(key, self.names, self.width, loosely=True)

    def name(self, column: int) -> Any:
        return self.names[column] if self.names else column

    def columns(self, read_as: Mapping[int, ReadAs], labels: Mapping[int, Sequence[Any]] = {}) -> dict[int, Array]:
        """Read some columns, each as numbers or as objects. Where `labels` are known, none is respelled."""
        with blaming(self.title):
            as_text = {column for column, mode in read_as.items() if mode in ("labels", "verbatim")}
            raw = self._raw(as_text)
            if codes := self._may_hold_codes({j: raw[j] for j, mode in read_as.items() if mode == "auto"}):
                raw = self._raw(as_text | codes)
            columns = {column: raw[column] for column in read_as}
            texts = {
                column: self._text(column, cells, labels.get(column, ()))
                for column, cells in columns.items()
                if read_as[column] != "verbatim" and cells.dtype.kind in "OUS"
            }
            numeric = {
                j: text
                for j, text in texts.items()
                if read_as[j] == "numbers" or (read_as[j] == "auto" and text.holds_numbers())
            }
            for column, text in (numeric | self._settle_decimal(numeric, columns)).items():
                columns[column], self.units[column] = narrowed(text.numbers(self.decimal)), text.unit
                self.marks[column] = text.decimal_mark(self.decimal)
                if len(text.texts) and all(cell.lower() in TRUTHS for cell in text.texts):
                    self.truths[column] = text.texts[0]
            for column in texts.keys() - numeric.keys():
                columns[column] = texts[column].labels(respells=column not in labels)
        return columns

    def table(self, columns: Mapping[int, Array], wanted: Sequence[int], names: Sequence[Any] | None = None) -> Any:
        """Join `columns` into a frame, or an array if they are nameless numbers. A mapped file stays so if it can."""
        if self.is_array and names is None:
            is_run = list(wanted) == list(range(wanted[0], wanted[0] + len(wanted)))
            return self.cells[:, slice(wanted[0], wanted[-1] + 1) if is_run else list(wanted)]
        if not (names or self.names or any(columns[column].dtype.kind in "OMm" for column in wanted)):
            return np.column_stack([columns[column] for column in wanted])
        cells: Any = {place: columns[column] for place, column in enumerate(wanted)}
        dtypes = {x.dtype if isinstance(x, np.ndarray) else np.dtype(object) for x in cells.values()}
        if len(dtypes) == 1 and dtypes.pop().kind in "biuf":  # pandas is far quicker with one block than with many
            cells = np.array(list(cells.values())).T
        frame = pd.DataFrame(cells, copy=False)
        return frame.set_axis(names or [self.name(column) for column in wanted], axis=1)

    def times(self, column: int, cells: Array, spelling: str) -> Any:
        """Read as dates or durations a column that was read as labels. One with a type keeps its time zone."""
        if self.is_typed and getattr((typed := self.cells.iloc[:, column]).dtype, "tz", None):
            return typed.array
        with blaming(self.title):
            return read_times(cells, spelling, repr(self.name(column)), self._place)

    def originals(self, columns: Collection[int], *, as_text: bool = False) -> dict[int, pd.Series]:
        """Give the cells as the file has them, in the rows that were read last. `as_text` is for writing text."""
        if self.is_typed:
            return {column: self.cells.iloc[:, column] for column in columns}
        raw = self._raw(())
        return {column: pd.Series(raw[column]) for column in columns}

    def _may_hold_codes(self, columns: Mapping[int, Array]) -> set[int]:
        """Find the columns that were parsed as numbers, but whose text must be looked at."""
        return set()

    def _settle_decimal(self, numeric: Mapping[int, TextColumn], columns: Mapping[int, Array]) -> dict[int, TextColumn]:
        """Sets the mark for cells such as 1,234. Gives the columns whose points must be looked at again for that."""
        shown = {min(text.decimal_marks) for text in numeric.values() if len(text.decimal_marks) == 1}
        given, remembered = self.options.decimal, self.options.expected.decimal
        if not (numeric or given or remembered):
            return {}
        pointed = {j for j, cells in columns.items() if cells.dtype.kind == "f" and np.any(np.floor(cells) < cells)}
        if self.has_points and not (self.options.is_workbook and shown == {","}):
            self.decimal = given or (None if "," in shown else ".")
        else:
            self.decimal = given or (shown.pop() if len(shown) == 1 else remembered or ("." if pointed else None))
        if self.decimal != "," or not pointed or self.is_typed or self.is_array:
            return {}
        option = self.options.spell("decimal")
        self.notes.append(f"The decimal mark is taken to be a comma, so 1.234 is over a thousand. See {option}.")
        again = self._raw(pointed)
        return {column: self._text(column, again[column]) for column in pointed}

    def _text(self, column: int, cells: Array, labels: Sequence[Any] = ()) -> TextColumn:
        missing = self.missing | {self.placeholders.get(column, "")}
        return TextColumn(cells, repr(self.name(column)), missing, labels, self.options, self._place, self.notes)

    def _raw(self, as_text: Collection[int]) -> Sequence[Array]:
        """Give every column's cells. A file that is not text has types, and so ignores `as_text`."""
        if self.is_typed:
            return [_values(column) for _, column in self.cells.items()]
        return list(self.cells.astype(str).T if self.cells.dtype.kind == "S" else self.cells.T)

    def _place(self, row: int) -> str:
        return f"row {row + 1}"


def narrowed(numbers: Array) -> Array:
    """Store whole numbers as integers, and bits as bytes."""
    if numbers.dtype.kind == "f" and _are_whole(numbers[:1]) and _are_whole(numbers):  # the first cell mostly tells
        numbers = numbers.astype(np.int64)
    are_bits = numbers.dtype == np.int64 and np.bitwise_or.reduce(numbers) in (0, 1)
    return numbers.astype(np.uint8) if are_bits else numbers


def _are_whole(numbers: Array) -> bool:
    return bool((np.floor(numbers) == numbers).all() and np.abs(numbers).max(initial=0) < 2**53)


def _values(column: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        if column.dtype.kind in "iu" and (column.abs() > 2**53).any():  # codes, which a float would merge
            return np.array([None if pd.isna(cell) else str(cell) for cell in column], object)
        return column.to_numpy(np.float64, na_value=np.nan) if column.hasnans else np.asarray(column.to_numpy())
    return np.asarray(column.astype(str).astype(object).where(column.notna(), None))
