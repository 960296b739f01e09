"""A checked table of values in [0, 1], handed out a block at a time and never copied whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from beliefnet.backends.primitives import Array

CELLS_AT_ONCE, MOST_ROWS_AT_ONCE = 2**19, 1024


class Rows:
    """Wraps a 2-D array, memory map or CSR matrix of numbers. Blocks are uint8 if all are bits, else float32."""

    def __init__(self, values: Any, names: Sequence[str] | None = None) -> None:
        self.values, self.names = values, names
        self.n_columns: int = values.shape[1]
        self.has_fractions = False
        for span in self._spans():
            self.has_fractions |= self._check(span)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def take(self, indices: Array | slice) -> Array:
        return np.ascontiguousarray(self._dense(indices), np.float32 if self.has_fractions else np.uint8)

    def map(self, function: Callable[[Array], Array]) -> Array:
        """Apply a function that treats each row on its own."""
        results = None
        for span in self._spans():
            block = function(np.require(self.take(span), requirements="W"))  # kernels compile anew for read-only arrays
            if results is None:
                results = np.empty((len(self), *block.shape[1:]), block.dtype)
            results[span] = block
        assert results is not None
        return results

    def entropy(self) -> float:
        """Of a row in nats, if the columns were independent, judged from a block of evenly spaced rows."""
        n_rows = min(len(self), MOST_ROWS_AT_ONCE, max(64, CELLS_AT_ONCE // self.n_columns))
        means = self.take(np.arange(n_rows) * len(self) // n_rows).mean(axis=0, dtype=np.float64)
        return float(np.sum(entr(means) + entr(1 - means)))

    def _spans(self) -> Iterator[slice]:
        size = min(MOST_ROWS_AT_ONCE, max(1, CELLS_AT_ONCE // self.n_columns))
        return (slice(first, first + size) for first in range(0, len(self), size))

    def _dense(self, indices: Array | slice) -> Array:
        block = self.values[indices]
        return np.asarray(block.toarray() if sparse.issparse(block) else block)

    def _check(self, span: slice) -> bool:
        """Whether these rows hold fractions. Raises if they hold anything outside [0, 1]."""
        block = self._dense(span)
        if not (block.min() >= 0 and block.max() <= 1):
            row, column = np.argwhere(~((block >= 0) & (block <= 1)))[0]
            name = repr(self.names[column]) if self.names is not None else column
            raise ValueError(_complaint(block[row, column], f"column {name}, row {span.start + row} (counting from 0)"))
        return block.dtype.kind == "f" and bool(np.any((block > 0) & (block < 1)))


def _complaint(value: float, place: str) -> str:
    if np.isnan(value):
        return f"The cell in {place} is missing (NaN). Fill it in or drop its row."
    if np.isinf(value):
        return f"The cell in {place} is infinite ({value}), but binary units need values in [0, 1]."
    return (
        f"The cell in {place} holds {value:g}, but binary units need values in [0, 1]. "
        "Threshold the data, or scale it to probabilities."
    )
