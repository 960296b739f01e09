"""What must be known of every row of a table to choose its units, gathered a block at a time."""

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.jit.vectors import LANES
from beliefnet.tables import kernels
from beliefnet.tables.source import Source


class Survey:
    """Each array has a value for each column, and leaves missing cells out. An empty column counts as zeros."""

    def __init__(self, source: Source) -> None:
        source.check_finite()
        self.source = source
        low, high, fraction, self.n_present, _, total, _ = self._pass(np.zeros((3, source.n_columns)))
        self.low, self.high = np.where(self.n_present > 0, [low, high], 0)
        self.whole, counts = fraction == 0, np.maximum(self.n_present, 1)
        rough_mean = np.clip(total / counts, self.low, self.high)
        *_, n_between, total, squares = self._pass(np.stack([rough_mean, self.low, self.high]))
        self.is_pair, self.mean = n_between == 0, rough_mean + total / counts  # a pair has two values at most
        self.deviation = np.sqrt(np.maximum(squares / counts - (total / counts) ** 2, 0))

    def _pass(self, known: Array) -> Array:
        found = np.zeros((7, self.source.n_columns))
        found[0], found[1] = np.inf, -np.inf
        for _, block in self.source.blocks():
            kernels.survey(-(-block.shape[1] // LANES), block.size, kernels.as_floats(block), known, found)
        return found

    def distinct(self, columns: Array, most: int) -> dict[int, Array]:
        """The sorted values of some columns."""
        found = {column: self.low[column : column + 1] for column in columns.tolist()}
        for _, block in self.source.blocks() if found else ():
            ordered = sorted_columns(block[:, columns])
            is_first = np.column_stack([ordered[:, 0] == ordered[:, 0], ordered[:, 1:] > ordered[:, :-1]])
            for (column, values), own, firsts in zip(found.items(), ordered, is_first, strict=True):
                if not np.array_equal(values, own := own[firsts]):
                    found[column] = values = np.union1d(values, own)
                if len(values) > most:
                    name = self.source.form.title(column)
                    raise ValueError(
                        f"{name} has more than {most:,} categories, which is the limit. Merge the rare ones."
                    )
        return found


def sorted_columns(cells: Array) -> Array:
    """As rows, with any gaps last."""
    ordered = np.array(kernels.as_floats(cells).T, order="C")
    ordered.sort()
    return ordered
