"""What a back end supplies, and the values that pass through it.

States have shape (n_rows, n_units): the back end's `bits` type where they are bits, float32 where
they are not. Where two arguments have different numbers of rows, each row of the shorter one serves
a run of consecutive rows of the longer: that is how the particles of a row share it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeGuard

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # or a tensor: code above the back ends uses only what NumPy and PyTorch share
Weights: TypeAlias = Any  # a float32 matrix (n_inputs, n_outputs), in whatever layout its back end likes
Field: TypeAlias = Any  # a float32 array, or a product that its back end puts off until it knows the use
Scale: TypeAlias = Any  # a number, or one element of an array, which a replay reads anew
Average: TypeAlias = Callable[[Array], None]  # replaces an array by its mean over the ranks
Result: TypeAlias = Literal["slopes", "by_cell", "totals"]  # in the field; and log-probabilities by cell and by row

ADAM_MOMENTUM, ADAM_MEMORY, ADAM_EPSILON = 0.9, 0.999, 1e-8
CERTAIN = 1e4  # a field at which the other state has no probability left in float32
L1_KNEE = 1 / 32  # below this size the L1 penalty is quadratic, so that weights come to rest and do not flicker


@dataclass
class Noise:
    """A position in a counter-based random sequence, with one uint64 key for each run of rows."""

    keys: Array
    counter: int = 0
    on_device: Any = None  # a GPU's copy of the keys

    def next_counter(self) -> int:
        self.counter += 1
        return self.counter


class Factors(NamedTuple):
    """The gradient sum_r row_weights[r] * outer(states[r], errors[r]), not yet multiplied out."""

    states: Array
    errors: Array
    row_weights: Array | float


class Rule(NamedTuple):
    """How a gradient becomes a step uphill."""

    adam: bool
    momentum: float
    weight_decay: float
    l1_penalty: float = 0.0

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
    moments: list[Array]


class Cells(NamedTuple):
    """A layer of bits, then one-hot groups, then Gaussians."""

    edges: Array  # group g has the units edges[g] : edges[g + 1]
    log_scale: Array  # of each Gaussian


class Backend(Protocol):
    name: str  # the `device` that it serves
    cells_at_once: int  # how large a block of work should be

    @property
    def xp(self) -> ModuleType:
        """NumPy or PyTorch."""

    @property
    def bits(self) -> Any:
        """The type of states that are 0 or 1."""

    def room(self) -> int:
        """How many bytes of training rows are worth keeping at hand."""

    def array(self, values: Array) -> Array:
        """A NumPy array as one of its own, with uint8 as `bits`. It may share its memory."""

    def numpy(self, array: Array) -> Array:
        """The inverse of `array`."""

    def weights(self, matrix: Array, *, two_way: bool, mask: Array | None = None) -> Weights:
        """A copy of a NumPy matrix, zero for good where `mask` is false. Only `two_way` weights may be transposed."""

    def matrix(self, weights: Weights) -> Array:
        """The inverse of `weights`."""

    def overwrite(self, weights: Weights, matrix: Array) -> None:
        """Put back, in place, what `matrix` once gave for such weights."""

    def field(
        self, states: Array, weights: Weights, bias: Array, *, transposed: bool, exact: bool, scale: Scale = None
    ) -> Field:
        """scale * states @ weights + bias. Use it before its arguments change.

        Unless `exact`, the weights may be rounded to 16 bits, alike in both directions.
        """

    def values(self, field: Field) -> Array:
        """The field as an array."""

    def dot(self, states: Array, vector: Array) -> Array:
        """states @ vector, as float64."""

    def totals(self, states: Array) -> Array:
        """Of each column, as float64."""

    def sigmoid(self, field: Field) -> Array: ...

    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Array:
        """Numbers in (0, 1), as float32."""

    def binarize(self, probabilities: Array, noise: Noise) -> Array:
        """Bits that are on with these probabilities."""

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        """Bits that are on with probability sigmoid(field), `repeats` rows for each row."""

    def propose(self, field: Field, noise: Noise, *, repeats: int = 1) -> tuple[Array, Array]:
        """A `draw` and its `log_probability`."""

    def draw_into(self, states: Array, field: Field, noise: Noise) -> Array:
        """Overwrite the result of an earlier `draw` with a new one, and return sigmoid(field)."""

    def temper(self, field: Field, base: Array, noise: Noise, scale: Scale, previous: Scale) -> tuple[Array, Array]:
        """Bits drawn from base + scale * field, and how much `softplus_sum` has grown since the `previous` scale.

        The growth comes in parts of shape (n_parts, n_rows), for the caller to add up.
        """

    def softplus_sum(self, field: Field) -> Array:
        """sum log(1 + exp(field)) over each row, as float64."""

    def softplus_sums(self, field: Array, shifts: Array, scales: Array) -> Array:
        """At [r, k], the `softplus_sum` of field[r] + scales[r, k] * shifts[k]."""

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        """sum states * field - softplus(field) over what is `known` of each row, as float64."""

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        """`log_probability`, and its slope: the errors states - sigmoid(field)."""

    def errors(self, field: Field, states: Array) -> Array:
        """That slope alone."""

    def softmax(self, field: Array, edges: Array) -> tuple[Array, Array]:
        """Probabilities within each group of units edges[g] : edges[g + 1], and each group's log sum exp."""

    def choose(self, probabilities: Array, edges: Array, noise: Noise) -> Array:
        """Bits of which one is on in each group."""

    def where(self, known: Array, kept: Array, others: Array) -> Array:
        """`kept` where it is `known`, and `others` elsewhere. All must be finite."""

    def total_without(self, log_weights: Array, terms: Array) -> Array:
        """At [r, c], log sum_k exp(log_weights[r, k] - terms[r * n_particles + k, c])."""

    def thin(self, values: Array, keep: float, noise: Noise) -> Array:
        """Dropout: each value over `keep` with that probability, and otherwise zero."""

    def sigmoid_slope(self, field: Field, thinned: Array, keep: float) -> Array:
        """The field times the slope of the sigmoid and dropout that gave `thinned`."""

    def moments(self, weights: Weights, rule: Rule) -> list[Array]:
        """The optimiser's starting state for a matrix and its biases."""

    def update(
        self, trainable: Trainable, gradient: Sequence[Factors], rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        """Multiply out and add up one or two pairs of factors, `average` that, and step along it, in place."""

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        """The results of calls that do not depend on each other, and so may overlap."""

    def replayed(self, work: Callable[..., Sequence[Array]]) -> Callable[..., Sequence[Array]]:
        """`work(noise, *arrays)`, recorded once for each shape of its arrays where that is faster.

        `work` must not read a value back, and must change nothing but the contents of arrays.
        """


class FusingBackend(Backend, Protocol):
    """It treats a layer of several unit types in one pass. Other back ends take one type at a time."""

    def compare_cells(
        self, cells: Cells, field: Array, states: Array | None, known: Array | None, *wanted: Result
    ) -> list[Array]:
        """Without states, the slopes are the means, and the totals are minus the log-normalisers."""

    def draw_cells(
        self, cells: Cells, field: Array, noise: Noise, *, repeats: int = 1, observes: bool = False
    ) -> Array:
        """If it `observes`, the field is rows of data."""


def fuses(backend: Backend) -> TypeGuard[FusingBackend]:
    return hasattr(backend, "compare_cells")


def stretch(xp: Any, rows: Array, n_rows: int) -> Array:
    """Each row repeated for its particles."""
    if len(rows) == n_rows:
        return rows
    shape = len(rows), n_rows // len(rows), rows.shape[1]
    stretched: Array = xp.broadcast_to(rows[:, None], shape).reshape(n_rows, rows.shape[1])
    return stretched
