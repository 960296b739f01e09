"""A table as one matrix of numbers, in which text is numbered, times are seconds and a missing cell is NaN."""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, compress
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.caching import cached
from beliefnet.jit import LANES
from beliefnet.tables import kernels

CELLS_AT_ONCE, CELLS_TO_SCAN = 2**19, 2**21
ROWS_TO_COMPARE = 256
LARGEST_VALUE = 1e150  # its square fits float64
MOST_COLUMNS, MOST_NAMES_SHOWN = 2**22, 20


@dataclass
class Form:
    """How a table looked, so that results can look the same."""

    library: str  # numpy, pandas or polars
    types: list[str]  # for each column, or one for all: NumPy's name, "text", "category" or one of `times`
    names: list[Any] | None = None
    labels: dict[int, list[Any]] = field(default_factory=dict)  # of each text column, in the order of their numbers

    def type(self, column: int) -> str:
        return self.types[column % len(self.types)]

    def name(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column}"

    def title(self, column: int) -> str:
        """For the start of a sentence."""
        return "C" + self.name(column)[1:]

    def position(self, key: Any, n_columns: int) -> int:
        """Of a column that is given by name or by position."""
        return position_of(key, self.names, n_columns)


def is_time(type_name: str) -> bool:
    """Whether a column of this type holds dates or durations, whose cells are seconds."""
    return type_name.startswith(("date", "timedelta"))


def position_of(key: Any, names: Sequence[Any] | None, width: int, *, loosely: bool = False) -> int:
    """Find a column by name, or by position from 0. `loosely` allows any spelling of either, as a user may type it."""
    if names and (key in names or (loosely and has_name(key, names))):
        return names.index(key) if key in names else list(map(name_key, names)).index(name_key(key))
    is_position = str(key).removeprefix("-").isdecimal() if loosely else isinstance(key, int | np.integer)
    if is_position and -width <= int(key) < width:
        return int(key) % width
    known = f"one of {', '.join(map(repr, names[:MOST_NAMES_SHOWN]))} or " if names else ""
    raise ValueError(f"There is no column {key!r}. Give {known}a position from 0 to {width - 1}.")


def has_name(key: Any, names: Sequence[Any] | None) -> bool:
    """Whether one column has this name, exactly or in another spelling."""
    return names is not None and (key in names or list(map(name_key, names)).count(name_key(key)) == 1)


@lru_cache(2**18)
def name_key(name: object) -> str:
    """Reduce a column's name to what stays when another file writes it in other letter case, or as words."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


class Extent(NamedTuple):
    """Of all the cells of a table, and zero."""

    low: float
    high: float
    has_missing: bool
    only_bits: bool

    @property
    def is_within_bits(self) -> bool:
        return self.low >= 0 and self.high <= 1


class Source:
    """Never copies an array, a memory map or a sparse matrix as a whole. Several parts lie one below the other."""

    def __init__(self, form: Form, *parts: Any) -> None:
        self.form, self.parts = form, parts
        self.n_columns: int = parts[0].shape[1]
        if self.n_columns > MOST_COLUMNS:
            raise ValueError(f"There are {self.n_columns:,} columns; the limit is {MOST_COLUMNS:,}. Is X transposed?")
        self._firsts = list(accumulate([part.shape[0] for part in parts], initial=0))

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def take(self, rows: Array | slice, dtype: Any = None) -> Array:
        """With a `dtype`, also in C order. Only bits may be taken as uint8."""
        if len(self.parts) == 1:
            return _rows_of(self.parts[0], rows, dtype)
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        owners = np.searchsorted(self._firsts, rows, side="right") - 1
        block = np.empty((len(rows), self.n_columns), dtype or np.result_type(*(part.dtype for part in self.parts)))
        for owner, part in enumerate(self.parts):
            block[owners == owner] = _rows_of(part, rows[owners == owner] - self._firsts[owner], dtype)
        return block

    def blocks(self, width: int = 0) -> Iterator[tuple[int, Array]]:
        """Each with the number of its first row. Pass the `width` of a row if it is to grow wider."""
        size = max(1, CELLS_AT_ONCE // max(width, self.n_columns))
        return ((first, self.take(slice(first, first + size))) for first in range(0, len(self), size))

    def spaced(self, most_rows: int) -> Array:
        """Rows from all over the table. An irrational stride keeps clear of any period in their order."""
        if len(self) <= most_rows:
            return self.take(slice(None))
        return self.take(
            ((np.arange(most_rows) + np.arange(most_rows) * 2**0.5 % 1) * len(self) / most_rows).astype(int)
        )

    def checksum(self) -> int:
        """Of the number of rows, and of some from all over the table, whatever type their numbers have."""
        rows = self.spaced(min(ROWS_TO_COMPARE, 1 + CELLS_AT_ONCE // self.n_columns))
        return zlib.crc32(_bit_patterns(rows).tobytes(), len(self))

    def unordered_checksum(self) -> int:
        """The same for any order of the rows. That takes them all, so a table too large for it gets `checksum`."""
        if len(self) * self.n_columns > CELLS_TO_SCAN:
            return self.checksum()
        cells = _bit_patterns(self.take(slice(None)))
        # The factors are the powers of an odd number, so a change to any one cell changes its row's key.
        keys = np.einsum("ij,j", cells, np.cumprod(np.full(self.n_columns, 0x9E3779B97F4A7C15, np.uint64)))
        return zlib.crc32(np.sort(keys).astype("<u8").tobytes())

    def counted(self, weights: Array | None) -> "Source":
        """The rows whose weight is not zero. An undeclared label that only the others have becomes unknown."""
        if weights is None or weights.all():
            return self
        kept = np.flatnonzero(weights)
        for column, labels in self.form.labels.items():
            if self.form.types[column] == "category":
                continue
            numbers = np.concat([part[:, column] for part in self.parts])[kept]
            is_seen = np.isin(np.arange(len(labels)), numbers)
            self.form.labels[column] = list(compress(labels, is_seen))
            renumbered = np.append(np.where(is_seen, np.cumsum(is_seen) - 1, -1), np.nan)
            for part in self.parts:
                part[:, column] = renumbered[np.nan_to_num(part[:, column], nan=-1).astype(int)]
        return _Selection(self, kept)

    @cached
    def extent(self) -> Extent:
        extents = [_extent(cells) for part in self.parts for cells in _stored_cells(part)]
        if len(extents) == 1:
            return extents[0]
        lows, highs, missing, bits = zip((0, 0, False, True), *extents, strict=True)
        return Extent(min(lows), max(highs), any(missing), all(bits))

    def check_finite(self) -> None:
        if max(-self.extent.low, self.extent.high) <= LARGEST_VALUE:
            return
        for first_row, block in self.blocks():
            for row, column in np.argwhere(np.abs(block, dtype=np.float64) > LARGEST_VALUE):
                fault = "infinite" if np.isinf(block[row, column]) else "too large"
                raise ValueError(
                    f"The cell in {self.form.name(column)}, row {first_row + row} (counting from 0) is {fault} "
                    f"({block[row, column]:g}). Replace it by a number, or by NaN if it is missing."
                )


class _Selection(Source):
    """Some rows of a table, which are not copied. Its extent is that of them all."""

    def __init__(self, whole: Source, rows: Array) -> None:
        super().__init__(whole.form, *whole.parts)
        self.whole, self.rows = whole, rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array | slice, dtype: Any = None) -> Array:
        return self.whole.take(self.rows[rows], dtype)


def _bit_patterns(cells: Array) -> Array:
    """Those of float32, with only one for zero and one for a missing cell."""
    with np.errstate(over="ignore"):
        numbers = np.add(cells, 0, dtype=np.float32, casting="unsafe")
    return np.fmin(numbers, np.inf, out=numbers).astype("<f4", copy=False).view("<u4")


def _extent(cells: Array) -> Extent:
    if cells.dtype.kind != "f":
        low, high = min(int(cells.min()), 0) if cells.dtype.kind == "i" else 0, max(int(cells.max()), 0)
        return Extent(low, high, False, low == 0 and high <= 1)
    found = np.empty((1 + cells.size // CELLS_AT_ONCE * 8, 4, LANES))
    kernels.extent(len(found), cells.size // 4, kernels.as_floats(cells).ravel(), found)
    depth, high, off_bits, missing = np.maximum.reduce(found, (0, 2)).tolist()
    return Extent(-depth, high, missing != missing, off_bits == missing == 0)


def _stored_cells(part: Any) -> Iterator[Array]:
    """In blocks, and in the order in which they lie."""
    if isinstance(part, np.ndarray):
        cells = part.T if part.flags.f_contiguous and part.shape[0] <= CELLS_TO_SCAN else part
    else:
        cells = part.data if part.has_canonical_format else part
    size = max(1, CELLS_TO_SCAN // math.prod(cells.shape[1:]))
    for first in range(0, cells.shape[0], size):
        block = cells[first : first + size]
        yield block if isinstance(block, np.ndarray) else block.toarray()  # which adds up any duplicate entries


def _rows_of(part: Any, rows: Array | slice, dtype: Any) -> Array:
    if not isinstance(part, np.ndarray):
        return _sparse_rows(part, rows, dtype or part.dtype)
    if part.dtype == bool:  # any byte but 0 is true, and Pillow's is 255
        bits = _rows_of(part.view(np.uint8), rows, None) != 0
        return bits.view(np.uint8) if dtype == np.uint8 and bits.flags.c_contiguous else np.asarray(bits, dtype, "C")
    if dtype == np.uint8 and part.dtype in (np.float32, np.float64) and part.flags.carray:
        rows = np.arange(*rows.indices(len(part))) if isinstance(rows, slice) else rows
        bits = np.empty((len(rows), part.shape[1]), np.uint8)
        kernels.take_bits(*kernels.job(bits), bits, np.asarray(part), rows)
        return bits
    if isinstance(rows, slice) or not part.flags.c_contiguous:  # which take would copy whole
        return np.asarray(part[rows], dtype, dtype and "C")
    return np.asarray(part.take(rows, axis=0), dtype)


def _sparse_rows(matrix: Any, rows: Array | slice, dtype: Any) -> Array:
    if not matrix.has_canonical_format:  # its duplicate entries must add up before they change type
        return np.asarray(matrix[rows].toarray(), dtype)
    if not isinstance(rows, slice):
        return matrix[rows].astype(dtype, copy=False).toarray()
    first, end, _ = rows.indices(matrix.shape[0])  # SciPy would build three more matrices on the way
    block, starts = np.zeros((end - first, matrix.shape[1]), dtype), matrix.indptr[first : end + 1]
    stored = slice(starts[0], starts[-1])
    block[np.repeat(np.arange(end - first), np.diff(starts)), matrix.indices[stored]] = matrix.data[stored]
    return block
