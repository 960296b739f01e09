"""A user's array or frame as one matrix of numbers, in which text is numbered and a missing cell is NaN."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from beliefnet.backends.caching import cached
from beliefnet.backends.cpu.functions import LANES
from beliefnet.backends.primitives import Array
from beliefnet.tables import kernels

CELLS_AT_ONCE, CELLS_TO_SCAN = 2**19, 2**21
LARGEST_VALUE = 1e150  # its square fits float64
MOST_COLUMNS = 2**22


@dataclass
class Form:
    """How a table looked, so that results can look the same."""

    library: str  # numpy, pandas or polars
    types: list[str]  # for each column, or one for all: NumPy's name for it, "text" or "category"
    names: list[Any] | None = None
    labels: dict[int, list[Any]] = field(default_factory=dict)  # of each text column, in the order of their numbers

    def name(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column}"

    def title(self, column: int) -> str:
        """For the start of a sentence."""
        return "C" + self.name(column)[1:]

    def position(self, key: Any, n_columns: int) -> int:
        """Of a column that is given by name or by position."""
        if self.names and key in self.names:
            return self.names.index(key)
        if isinstance(key, int | np.integer) and -n_columns <= key < n_columns:
            return int(key) % n_columns
        known = f"one of {', '.join(map(repr, self.names[:20]))} or " if self.names else ""
        raise ValueError(f"There is no column {key!r}. Give {known}a position from 0 to {n_columns - 1}.")


class Extent(NamedTuple):
    """Of all the cells of a table, and zero."""

    low: float
    high: float
    has_gaps: bool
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
        first = self.parts[0]
        are_floats = (
            dtype == np.uint8
            and first.dtype in (np.float32, np.float64)
            and isinstance(first, np.ndarray)
            and first.flags.carray
        )
        if len(self.parts) == 1 and isinstance(rows, slice) and not isinstance(first, np.ndarray):
            return _dense_run(first, *rows.indices(len(self))[:2], dtype)
        if len(self.parts) == 1 and not are_floats:
            return _dense(first[rows], dtype)
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if len(self.parts) == 1:
            bits = np.empty((len(rows), self.n_columns), np.uint8)
            kernels.take_bits(*kernels.job(bits), bits, np.asarray(first), rows)
            return bits
        owners = np.searchsorted(self._firsts, rows, side="right") - 1
        block = np.empty((len(rows), self.n_columns), dtype or np.result_type(*(part.dtype for part in self.parts)))
        for owner, part in enumerate(self.parts):
            block[owners == owner] = _dense(part[rows[owners == owner] - self._firsts[owner]], dtype)
        return block

    def blocks(self) -> Iterator[tuple[int, Array]]:
        """Each with the number of its first row."""
        size = max(1, CELLS_AT_ONCE // self.n_columns)
        return ((first, self.take(slice(first, first + size))) for first in range(0, len(self), size))

    def spaced(self, most_rows: int) -> Array:
        """Rows from all over the table. An irrational stride keeps clear of any period in their order."""
        if len(self) <= most_rows:
            return self.take(slice(None))
        return self.take(
            ((np.arange(most_rows) + np.arange(most_rows) * 2**0.5 % 1) * len(self) / most_rows).astype(int)
        )

    @cached
    def extent(self) -> Extent:
        extents = []
        for part in self.parts:
            cells = part if isinstance(part, np.ndarray) else part.data
            cells = cells.T if cells.flags.f_contiguous else cells
            size = max(1, CELLS_TO_SCAN * len(cells) // max(cells.size, 1))
            extents += [_extent(cells[first : first + size]) for first in range(0, len(cells), size)]
        if len(extents) == 1:
            return extents[0]
        lows, highs, gaps, bits = zip((0, 0, False, True), *extents, strict=True)
        return Extent(min(lows), max(highs), any(gaps), all(bits))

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


def _extent(cells: Array) -> Extent:
    if cells.dtype.kind != "f":
        low, high = min(int(cells.min()), 0) if cells.dtype.kind == "i" else 0, max(int(cells.max()), 0)
        return Extent(low, high, False, low == 0 and high <= 1)
    found = np.empty((1 + cells.size // CELLS_AT_ONCE * 8, 4, LANES))
    kernels.extent(len(found), cells.size // 4, kernels.as_floats(cells).ravel(), found)
    depth, high, off_bits, gaps = np.maximum.reduce(found, (0, 2)).tolist()
    return Extent(-depth, high, gaps != gaps, off_bits == gaps == 0)


def _dense(block: Any, dtype: Any = None) -> Array:
    if not isinstance(block, np.ndarray):
        return block.astype(dtype or block.dtype, copy=False).toarray()
    return np.asarray(block, dtype, dtype and "C")


def _dense_run(matrix: Any, first: int, end: int, dtype: Any) -> Array:
    """Consecutive rows of a sparse matrix. SciPy would build three more of them on the way."""
    block, starts = np.zeros((end - first, matrix.shape[1]), dtype or matrix.dtype), matrix.indptr[first : end + 1]
    own = slice(starts[0], starts[-1])
    block[np.repeat(np.arange(end - first), np.diff(starts)), matrix.indices[own]] = matrix.data[own]
    return block


def library_of(table: Any) -> str:
    for library in "pandas", "polars":
        if isinstance(table, getattr(sys.modules.get(library), "DataFrame", ())):
            return library
    return "numpy"


def as_array(values: Any) -> Any:
    """A tensor as NumPy's array, and nested lists without turning their numbers into text. All else is unchanged."""
    if (torch := sys.modules.get("torch")) and torch.is_tensor(values):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()
    if isinstance(values, list | tuple):
        array = np.asarray(values)
        return np.asarray(values, object) if array.dtype.kind in "US" else array
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def read(table: Any, known: Form | None = None, *, learn_labels: bool = False) -> Source:
    """Text gets the numbers that it has in a `known` form, and -1 if it is new there, unless we `learn_labels`."""
    library, has_labels = library_of(table), bool(known and known.labels)
    if library == "numpy":
        table = _checked(table)
        if table.dtype.kind in "biuf" and not has_labels:
            return Source(Form(library, [name_of(table.dtype)]), table)
        form, columns = Form(library, []), list(_dense(table).T)
    else:
        if 0 in table.shape:
            check_array(np.empty(table.shape))  # for its errors
        form = Form(library, [], [name if isinstance(name, str | int) else str(name) for name in list(table.columns)])
        if library == "pandas" and not has_labels and (cells := _only_numbers(table, form)) is not None:
            return Source(form, cells)
        columns = table.get_columns() if library == "polars" else [column for _, column in table.items()]

    from beliefnet.tables.text import as_numbers  # it needs pandas, which is slow to import

    numbers = [as_numbers(column, place, form, known, learn_labels) for place, column in enumerate(columns)]
    return Source(form, np.array(numbers, np.result_type(*{column.dtype for column in numbers})).T)


name_of = cache(attrgetter("name"))  # NumPy works it out anew each time


def _checked(table: Any) -> Any:
    if type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype.kind in "biuf":
        return table  # scikit-learn would take longer to say so than a small model takes to predict
    table = check_array(as_array(table), accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if sparse.issparse(table) and not table.has_canonical_format:
        (table := table.copy()).sum_duplicates()
    return table


def _only_numbers(frame: Any, form: Form) -> Array | None:
    """All at once, and as a rule without a copy, if each column has one of NumPy's types of number."""
    kinds = set(dtypes := frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in kinds):
        return None
    form.types, cells = list(map(name_of, dtypes)), frame.to_numpy(np.result_type(*kinds))
    return cells.astype(np.float64) if cells.dtype in (np.float16, np.float32) and np.isnan(cells.min()) else cells
