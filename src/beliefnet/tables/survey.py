"""What must be known of every row of a table to choose its units, gathered a block at a time."""

import numpy as np

from beliefnet.backends.caching import cached
from beliefnet.backends.primitives import Array
from beliefnet.tables.source import Source

LARGEST_VALUE = 1e150  # its square fits float64


class Survey:
    """Each array has a value for each column, and leaves missing cells out. An empty column counts as zeros."""

    def __init__(self, source: Source) -> None:
        self.source, n_columns = source, source.n_columns
        self.low, self.high = np.full((2, n_columns), np.nan)
        self.whole, self.n_present = np.ones(n_columns, bool), np.zeros(n_columns, int)
        for first, block in source.blocks():
            self.low, self.high = np.fmin(self.low, np.fmin.reduce(block)), np.fmax(self.high, np.fmax.reduce(block))
            if block.dtype.kind == "f":
                check_finite(source, first, block)
                self.whole &= ~np.any(np.floor(block) < block, axis=0)
            self.n_present += np.count_nonzero(block == block, axis=0) if block.dtype.kind == "f" else len(block)
        self.low, self.high = np.nan_to_num(self.low), np.nan_to_num(self.high)

    @cached
    def is_pair(self) -> Array:
        """Whether a column has two values at most."""
        is_pair = np.ones(self.source.n_columns, bool)
        for _, block in self.source.blocks():
            is_pair &= ~np.any((block > self.low) & (block < self.high), axis=0)
            if not is_pair.any():
                break
        return is_pair

    @cached
    def mean(self) -> Array:
        totals = sum(np.nansum(block - self.low, axis=0) for _, block in self.source.blocks())
        return self.low + totals / np.maximum(self.n_present, 1)

    @cached
    def deviation(self) -> Array:
        totals = sum(np.nansum((block - self.mean) ** 2, axis=0) for _, block in self.source.blocks())
        return np.sqrt(totals / np.maximum(self.n_present, 1))

    def distinct(self, columns: Array, most: int) -> dict[int, Array]:
        """The sorted values of some columns."""
        found = {column: self.low[[column]] for column in columns.tolist()}
        for _, block in self.source.blocks() if found else ():
            for column, values in found.items():
                found[column] = values = np.union1d(values, block[block[:, column] == block[:, column], column])
                if len(values) > most:
                    name = self.source.form.title(column)
                    raise ValueError(
                        f"{name} has more than {most:,} categories, which is the limit. Merge the rare ones."
                    )
        return found


def check_finite(source: Source, first_row: int, block: Array) -> None:
    largest = max(-float(np.fmin.reduce(block, axis=None)), float(np.fmax.reduce(block, axis=None)))
    if largest > LARGEST_VALUE:
        row, column = np.argwhere(np.abs(block, dtype=np.float64) > LARGEST_VALUE)[0]
        fault = "infinite" if np.isinf(block[row, column]) else "too large"
        raise ValueError(
            f"The cell in {source.form.name(column)}, row {first_row + row} (counting from 0) is {fault} "
            f"({block[row, column]:g}). Replace it by a number, or by NaN if it is missing."
        )
