"""The values that pass through a back end.

States have shape (n_rows, n_units). Where two arguments have different numbers of rows, each row of the shorter one
serves a run of consecutive rows of the longer: that is how the particles of a row share it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from beliefnet.arrays import Array, Floats, Indices, Keys, States

Scale: TypeAlias = float | np.floating | Array  # a number, or one element of an array, which a replay reads anew
Average: TypeAlias = Callable[[Array], None]  # replaces an array by its mean over the ranks
CellResult: TypeAlias = Literal["slopes", "by_cell", "totals"]  # in the field; and log-probabilities by cell and by row

ADAM_MOMENTUM, ADAM_MEMORY, ADAM_EPSILON = 0.9, 0.999, 1e-8
CERTAIN = 1e4  # a field at which the other state has no probability left in float32
DEEPEST_CUT = 30.0  # a normal tail from further out is exponential to 0.1%, and its share would underflow
L1_KNEE = 1 / 32  # below this size the L1 penalty is quadratic, so that weights come to rest and do not flicker


class Weights(Protocol):
    """A float32 matrix (n_inputs, n_outputs), in whatever layout its back end likes. `Backend.matrix` reads it."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Field(Protocol):
    """Each unit's total input: a float32 array, or a product that is put off. `Backend.values` makes it an array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...


W = TypeVar("W", bound=Weights)


@dataclass
class Noise:
    """A position in a counter-based random sequence, with one uint64 key for each run of rows."""

    keys: Keys
    counter: int = 0
    on_device: Any = None  # what a back end's kernels read it from, where that is not these two

    def next_counter(self) -> int:
        self.counter += 1
        return self.counter


class Factors(NamedTuple):
    """The gradient sum_r row_weights[r] * outer(states[r], errors[r]), not yet multiplied out."""

    states: States
    errors: Floats
    row_weights: Array | float


Gradient: TypeAlias = Sequence[Factors]  # the sum of its parts


class Rule(NamedTuple):
    """How a gradient becomes a step uphill."""

    adam: bool
    momentum: float
    weight_decay: float
    l1_penalty: float = 0.0
    l1_by_unit: Floats | None = None  # more of it, on the weights of each output

    @property
    def n_moments(self) -> int:
        return 2 if self.adam else int(self.momentum > 0)


class Trainable(NamedTuple, Generic[W]):
    """A weight matrix with its biases, and all that the optimiser keeps for them.

    The centres are subtracted from states and errors before they are multiplied, and the biases
    then make up for the step that the weights took at those centres. Zeros turn that off.
    """

    weights: W
    input_bias: Floats  # empty in a directed layer
    output_bias: Floats
    input_centre: Floats
    output_centre: Floats
    moments: list[Floats]


class Cells(NamedTuple):
    """A layer of bits, then one-hot groups, then Gaussians."""

    edges: Indices  # group g has the units edges[g] : edges[g + 1]
    log_scale: Floats  # of each Gaussian


def stretch(xp: ModuleType, rows: Array, n_rows: int) -> Array:
    """Repeat each row for its particles."""
    if len(rows) == n_rows:
        return rows
    repeated: Array = xp.broadcast_to(rows[:, None], (len(rows), n_rows // len(rows), rows.shape[1]))
    return repeated.reshape(n_rows, rows.shape[1])


def shares_of(log_weights: Array, xp: ModuleType) -> Array:
    """Weights that sum to 1 over the last axis: the particles of a row."""
    weights = xp.exp(log_weights - xp.amax(log_weights, axis=-1, keepdims=True))
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares
