"""What a back end supplies, and the values that pass through it.

States have shape (n_rows, n_units): uint8 where they are bits, float32 where they are not. Where
two arguments have different numbers of rows, each row of the shorter one serves a run of
consecutive rows of the longer: that is how the particles of a row share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Weights: TypeAlias = Any  # a float32 matrix (n_inputs, n_outputs), in whatever layout its back end likes

ADAM_MOMENTUM, ADAM_MEMORY, ADAM_EPSILON = 0.9, 0.999, 1e-8


@dataclass
class Noise:
    """A position in a counter-based random sequence, with one uint64 key for each run of rows."""

    keys: Array
    counter: int = 0

    def next_counter(self) -> int:
        self.counter += 1
        return self.counter


class Factors(NamedTuple):
    """The gradient sum_r row_weights[r] * outer(states[r], errors[r]), not yet multiplied out."""

    states: Array
    errors: Array
    row_weights: Array


class Rule(NamedTuple):
    """How a gradient becomes a step uphill. The rate is an array of one float32, set between steps."""

    rate: Array
    adam: bool
    momentum: float
    weight_decay: float

    @property
    def n_moments(self) -> int:
        return 2 if self.adam else int(self.momentum > 0)


class Trainable(NamedTuple):
    """A weight matrix with its biases, and all that the optimiser keeps for them.

    The centres are subtracted from states and errors before they are multiplied, and the biases
    then make up for the step that the weights took at those centres. Zeros turn that off.
    """

    weights: Weights
    input_bias: Array  # empty in a directed layer
    output_bias: Array
    input_centre: Array
    output_centre: Array
    moments: Any


class Backend(Protocol):
    @property
    def xp(self) -> ModuleType:
        """The array-API namespace of its arrays."""

    def weights(self, matrix: Array, *, two_way: bool) -> Weights:
        """A copy of a NumPy matrix. Only `two_way` weights may be used transposed."""

    def matrix(self, weights: Weights) -> Array:
        """The inverse of `weights`."""

    def field(
        self, states: Array, weights: Weights, bias: Array, *, transposed: bool, exact: bool, scale: float = 1.0
    ) -> Array:
        """scale * states @ weights + bias, as float32.

        Unless `exact`, the weights may be rounded to 16 bits, by at most 1/256 and alike in both directions.
        """

    def dot(self, states: Array, vector: Array) -> Array:
        """states @ vector, as float64."""

    def sigmoid(self, field: Array) -> Array: ...

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1, scale: float = 1.0) -> Array:
        """Bits that are on with probability sigmoid(scale * field), `repeats` rows for each row."""

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        """Bits that are on with these probabilities."""

    def softplus_sum(self, field: Array, scale: float = 1.0) -> Array:
        """sum log(1 + exp(scale * field)) over each row, as float64."""

    def log_probability(self, field: Array, states: Array) -> Array:
        """sum states * field - softplus(field) over each row, as float64."""

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        """`log_probability`, and its slope: the errors states - sigmoid(field)."""

    def moments(self, weights: Weights, rule: Rule) -> Any:
        """The optimiser's starting state for a matrix and its biases."""

    def update(self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule) -> None:
        """Multiply out and add up one or two pairs of factors, and take a step along them, in place."""
