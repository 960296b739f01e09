"""A file that is open and whose columns are known, but whose cells are yet to be read as numbers or labels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.files.columns import TextColumn
from beliefnet.files.spelling import MISSING, name_key

Kind: TypeAlias = Literal["auto", "numbers", "labels", "verbatim"]

MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Options:
    """What settles a file's doubts. None is for the file to show."""

    part: str | None = None  # an array of an .npz file, or a sheet of a workbook
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()  # beside the usual words for a gap
    expected_names: Sequence[Any] = ()  # a row with some of these is the header


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Puts a file's name in front of what is said of its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{title}: {str(error).strip()}") from error


def position_of(key: Any, names: Sequence[Any] | None, width: int) -> int:
    """Of a column that is given by name, exactly or in another spelling, or by its position from 0."""
    if (found := find_name(key, names or [])) is not None:
        return found
    if str(key).removeprefix("-").isdecimal() and -width <= int(key) < width:
        return int(key) % width
    known = f"one of {', '.join(map(repr, names[:MOST_NAMES_SHOWN]))} or " if names else ""
    raise ValueError(f"There is no column {key!r}. Give {known}a position from 0 to {width - 1}.")


def find_name(key: Any, names: Sequence[Any]) -> int | None:
    if key in names:
        return names.index(key)
    alike = [place for place, name in enumerate(names) if name_key(name) == name_key(key)]
    return alike[0] if len(alike) == 1 else None


class Sheet:
    """`notes` gathers whatever was read in a way that a user might not expect."""

    decimal: str | None = None  # the mark to assume where no column shows it
    identifiers: Sequence[int] = ()  # columns that the format itself keeps for the rows' names

    def __init__(self, cells: Any, names: list[str] | None, options: Options) -> None:
        self.cells, self.names, self.options, self.width = cells, names, options, cells.shape[1]
        self.title, self.notes, self.missing = "", list[str](), MISSING | set(options.missing)

    @property
    def is_array(self) -> bool:
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "biuf"

    def position(self, key: Any) -> int:
        with blaming(self.title):
            return position_of(key, self.names, self.width)

    def name(self, column: int) -> Any:
        return self.names[column] if self.names else column

    def columns(self, kinds: Mapping[int, Kind]) -> dict[int, Array]:
        """Those that are given a kind, each as numbers or as objects."""
        with blaming(self.title):
            raw = self._raw({column for column, kind in kinds.items() if kind in ("labels", "verbatim")})
            columns = {column: raw[column] for column in kinds}
            texts = self._texts({j: cells for j, cells in columns.items() if kinds[j] != "verbatim"})
            numeric = {
                j for j, text in texts.items() if kinds[j] == "numbers" or (kinds[j] == "auto" and text.holds_numbers())
            }
            fractional = (
                {j for j in kinds if columns[j].dtype.kind == "f" and np.any(np.floor(columns[j]) < columns[j])}
                if numeric
                else set()
            )
            mark = self._decimal_mark([texts[j] for j in numeric], has_points=bool(fractional))
            if mark == "," and fractional:  # their points may part thousands
                again = self._raw(fractional)
                texts |= (more := self._texts({column: again[column] for column in fractional}))
                numeric |= more.keys()
            for column, text in texts.items():
                columns[column] = narrowed(text.numbers(mark)) if column in numeric else text.labels()
        return columns

    def table(self, columns: Mapping[int, Array], wanted: Sequence[int], names: Sequence[Any] | None = None) -> Any:
        """Some of the `columns`: an array if they are nameless numbers. A mapped file stays mapped if it can."""
        if self.is_array and names is None:
            is_run = list(wanted) == list(range(wanted[0], wanted[0] + len(wanted)))
            return self.cells[:, slice(wanted[0], wanted[-1] + 1) if is_run else list(wanted)]
        if not (names or self.names or any(columns[column].dtype == object for column in wanted)):
            return np.column_stack([columns[column] for column in wanted])
        frame = pd.DataFrame({place: columns[column] for place, column in enumerate(wanted)}, copy=False)
        return frame.set_axis(names or [self.name(column) for column in wanted], axis=1)

    def _decimal_mark(self, numeric: list[TextColumn], *, has_points: bool) -> str | None:
        shown = {marks.pop() for text in numeric if len(marks := text.decimal_marks()) == 1}
        usual = self.decimal or ("." if has_points else None)
        return self.options.decimal or (shown.pop() if len(shown) == 1 else usual)

    def _texts(self, columns: Mapping[int, Array]) -> dict[int, TextColumn]:
        return {
            column: TextColumn(cells, repr(self.name(column)), self.missing, self._place, self.notes)
            for column, cells in columns.items()
            if cells.dtype.kind in "OUS"
        }

    def _raw(self, as_text: Collection[int]) -> Sequence[Array]:
        """Every column. A file that is not text knows its own types."""
        if isinstance(self.cells, pd.DataFrame):
            return [_values(column) for _, column in self.cells.items()]
        return list(self.cells.astype(str).T if self.cells.dtype.kind == "S" else self.cells.T)

    def _place(self, row: int) -> str:
        return f"row {row + 1}"


def narrowed(numbers: Array) -> Array:
    """Whole numbers as integers, and bits as bytes."""
    if numbers.dtype.kind != "f" or not np.all(np.abs(numbers) < 2**53) or np.any(np.floor(numbers) < numbers):
        return numbers.astype(np.float64, copy=False) if numbers.dtype == np.float32 else numbers
    return numbers.astype(np.uint8 if np.all((numbers == 0) | (numbers == 1)) else np.int64)


def _values(column: pd.Series) -> Array:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_complex_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan) if column.hasnans else np.asarray(column.to_numpy())
    return np.asarray(column.astype(str).astype(object).where(column.notna(), None))
