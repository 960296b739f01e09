"""What must be known of every row of a table to choose its units, gathered a block at a time."""

import numpy as np

from beliefnet.arrays import Array, Doubles, Indices, Numbers
from beliefnet.jit import LANES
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
        form = source.form
        self.declared = {j: np.arange(len(x)) for j, x in form.labels.items() if form.types[j] == "category"}
        for column, numbers in self.declared.items():  # they count as seen
            self.low[column], self.high[column], self.is_pair[column] = 0, numbers[-1], len(numbers) <= 2

    def _pass(self, known: Doubles) -> Doubles:
        found = np.zeros((7, self.source.n_columns))
        found[0], found[1] = np.inf, -np.inf
        for _, block in self.source.blocks():
            kernels.survey(-(-block.shape[1] // LANES), block.size, kernels.as_floats(block), known, found)
        return found

    def distinct(self, columns: Indices, most: int) -> dict[int, Array]:
        """The sorted values of some columns."""
        found = {
            column: self.declared.get(column, self.low[column : column + 1]).astype(float)
            for column in columns.tolist()
        }
        for _, block in self.source.blocks() if found else ():
            ordered = sorted_columns(block[:, columns])
            is_first = np.column_stack([ordered[:, 0] == ordered[:, 0], ordered[:, 1:] > ordered[:, :-1]])
            for (column, values), cells, firsts in zip(found.items(), ordered, is_first, strict=True):
                if not np.array_equal(values, seen := cells[firsts]):
                    found[column] = values = np.union1d(values, seen)
                if len(values) > most:
                    fault = f"{self.source.form.title(column)} has more than {most:,} categories, which is the limit."
                    raise ValueError(f"{fault} Merge the rare ones.")
        return found


def sorted_columns(cells: Numbers) -> Array:
    """Sort each column into a row of the result, with any missing values last."""
    ordered = np.array(kernels.as_floats(cells).T, order="C")
    ordered.sort()
    return ordered
