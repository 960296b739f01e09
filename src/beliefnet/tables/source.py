"""A user's array or frame as one matrix of numbers, in which text is numbered and a missing cell is NaN."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array

CELLS_AT_ONCE = 2**19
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


class Source:
    """Never copies an array, a memory map or a sparse matrix as a whole. Several parts lie one below the other."""

    def __init__(self, form: Form, *parts: Any) -> None:
        self.form, self.parts = form, parts
        self.n_columns: int = parts[0].shape[1]
        if self.n_columns > MOST_COLUMNS:
            raise ValueError(f"There are {self.n_columns:,} columns; the limit is {MOST_COLUMNS:,}. Is X transposed?")
        self._firsts = np.cumsum([0, *(part.shape[0] for part in parts)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def take(self, rows: Array | slice) -> Array:
        if len(self.parts) == 1:
            return _dense(self.parts[0][rows])
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        owners = np.searchsorted(self._firsts, rows, side="right") - 1
        block = np.empty((len(rows), self.n_columns), np.result_type(*(part.dtype for part in self.parts)))
        for owner, part in enumerate(self.parts):
            block[owners == owner] = _dense(part[rows[owners == owner] - self._firsts[owner]])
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
    def only_bits(self) -> bool:
        return all(are_bits(block) for _, block in self.blocks())


def are_bits(block: Array) -> bool:
    if block.dtype.kind in "bu":
        return bool(block.max(initial=0) <= 1)
    return bool(np.array_equal(block != 0, block == 1))


def _dense(block: Any) -> Array:
    return np.asarray(block.toarray() if sparse.issparse(block) else block)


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
    library, names = library_of(table), None
    if library == "numpy":
        table = check_array(as_array(table), accept_sparse="csr", dtype=None, ensure_all_finite=False)
        if table.dtype.kind in "biuf" and not (known and known.labels):
            return Source(Form(library, [table.dtype.name]), table)
        columns: Sequence[Any] = list(_dense(table).T)
    else:
        check_array(np.broadcast_to(0, table.shape))  # for its errors about empty tables
        names = [name if isinstance(name, str | int) else str(name) for name in table.columns]
        columns = table.get_columns() if library == "polars" else [column for _, column in table.items()]

    from beliefnet.tables.text import as_numbers  # it needs pandas, which is slow to import

    form = Form(library, [], names)
    numbers = [as_numbers(column, place, form, known, learn_labels) for place, column in enumerate(columns)]
    cells = np.empty((len(numbers[0]), len(numbers)), np.result_type(*{column.dtype for column in numbers}))
    for place, column in enumerate(numbers):
        cells[:, place] = column
    return Source(form, cells)
