"""Rows as a network meets them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from beliefnet.backends.primitives import Array


class Batch(NamedTuple):
    """Each array has one row for each row of data."""

    states: Array  # of the visible units; in a missing cell, each has its mean in the training data
    known: Array | None = None  # false in the missing cells; None where there are none
    targets: Array | None = None  # labels or values to predict, as states of units too
    known_targets: Array | None = None

    def each(self, function: Callable[[Array], Array]) -> "Batch":
        return Batch(*(array if array is None else function(array) for array in self))  # type: ignore[arg-type]

    def at(self, rows: Any) -> "Batch":
        return self.each(lambda array: array[rows])
