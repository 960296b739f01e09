"""What a back end supplies: arithmetic on rows of units. It knows no algorithm.

A back end must write the abstract methods. The others are array code on top of those, which defines them, and which a
back end may replace by a fused kernel.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
import scipy.special

from beliefnet.arrays import Array, Bits, Doubles, Floats, Indices, Mask, States
from beliefnet.backends import primitives
from beliefnet.backends.primitives import Average, Cells, Factors, Gradient, Noise, Rule, Scale, Trainable, W, stretch

F = TypeVar("F", bound=primitives.Field)
Work = TypeVar("Work", bound=Callable[..., Sequence[Array]])
Step: TypeAlias = Callable[..., Sequence[Any]]  # (noise, *state, *parts) to the next state; its arrays may be None
Scan: TypeAlias = Callable[..., Sequence[Any]]  # (noise, n_steps, state, *arrays) to the last state


def scan(step: Step, noise: Noise, n_steps: int, state: Sequence[Any], *arrays: Any) -> Sequence[Any]:
    """Take steps, each on the state that the last one gave and on the next of equal parts of the arrays' rows."""
    for done in range(n_steps):
        state = step(noise, *state, *parts_of(arrays, done, done + 1, n_steps))
    return state


def parts_of(arrays: Sequence[Any], first: int, end: int, n_parts: int) -> list[Any]:
    return [x if x is None else x[first * len(x) // n_parts : end * len(x) // n_parts] for x in arrays]


class Primitives(ABC, Generic[W, F]):
    """W is its type of weights, and F its type of field. By default its arrays are NumPy's."""

    name: str  # the `device` that it serves
    cells_at_once = 2**20  # how large a block of work should be; on a CPU, its fields stay in the last-level cache
    bits: Any = np.uint8  # the type of states that are 0 or 1

    @property
    def xp(self) -> ModuleType:
        """The array library of this back end: NumPy or PyTorch."""
        return np

    @property
    def special(self) -> ModuleType:
        """Its special functions: SciPy's or PyTorch's."""
        return scipy.special

    def room(self) -> int:
        """How many bytes of training rows are worth keeping at hand."""
        return 2**25

    def array(self, values: Array) -> Array:
        """Move a NumPy array to this back end, with uint8 as `bits`. The two may share memory."""
        return values

    def numpy(self, array: Array) -> Array:
        """Bring an array of this back end back to NumPy."""
        return array

    def together(self, *works: Callable[[], Any]) -> list[Any]:
        """The results of calls that do not depend on each other, and so may overlap."""
        return [work() for work in works]

    def replayed(self, work: Work) -> Work:
        """`work(noise, *arrays)`, recorded once for each shape of its arrays where that is faster.

        `work` must not read a value back, and must change nothing but the contents of arrays.
        """
        return work

    def scanned(self, step: Step) -> Scan:
        """The `scan` of a step that obeys the rules of `replayed`, and which is recorded where that is faster."""
        return partial(scan, step)

    def unscanned(self) -> None:
        """Called in a step, this keeps `scanned` from recording it."""
        return

    # Weights

    @abstractmethod
    def weights(self, matrix: Array, *, two_way: bool, mask: Mask | None = None) -> W:
        """A copy of a NumPy matrix, zero for good where `mask` is false. Only `two_way` weights may be transposed."""

    @abstractmethod
    def matrix(self, weights: W) -> Floats:
        """Copy weights back into a NumPy matrix."""

    @abstractmethod
    def overwrite(self, weights: W, matrix: Array) -> None:
        """Put back, in place, what `matrix` once gave for such weights."""

    @abstractmethod
    def l1_norms(self, weights: W) -> Floats:
        """The sum of the absolute weights of each output."""

    @abstractmethod
    def field(self, states: States, weights: W, bias: Floats, *, transposed: bool, exact: bool) -> F:
        """states @ weights + bias. Use it before its arguments change.

        Unless `exact`, the weights may be rounded to 16 bits, alike in both directions.
        """

    @abstractmethod
    def moments(self, weights: W, rule: Rule) -> list[Floats]:
        """The optimiser's starting state for a matrix and its biases."""

    @abstractmethod
    def update(
        self, layer: Trainable[W], parts: Gradient, rule: Rule, rate: Scale, average: Average | None = None
    ) -> None:
        """Multiply out and add up pairs of factors, `average` that over the ranks, and step along it, in place."""

    # Functions of a field

    @abstractmethod
    def sigmoid(self, field: F) -> Floats: ...

    @abstractmethod
    def softplus_sum(self, field: F) -> Doubles:
        """sum log(1 + exp(field)) over each row."""

    @abstractmethod
    def compare(self, field: F, states: States, known: Mask | None = None) -> tuple[Doubles, Floats]:
        """sum states * field - softplus(field) over what is `known` of each row; and its slope in the field."""

    @abstractmethod
    def softmax(self, field: Array, edges: Indices) -> tuple[Floats, Floats]:
        """Probabilities within each group of units edges[g] : edges[g + 1], and each group's log sum exp."""

    def values(self, field: F) -> Floats:
        """The field as an array."""
        return np.asarray(field)

    def log_probability(self, field: F, states: States, known: Mask | None = None) -> Doubles:
        """log p(states) of each row, in nats, for Bernoulli units with this field."""
        return self.compare(field, states, known)[0]

    def errors(self, field: F, states: States) -> Floats:
        """states - sigmoid(field): the slope of `log_probability` in the field."""
        return self.compare(field, states)[1]

    def softplus_sums(self: "Primitives[W, Any]", field: Array, shifts: Floats, scales: Floats) -> Doubles:
        """At [r, k], the `softplus_sum` of field[r] + scales[r, k] * shifts[k]."""
        return self.xp.stack([self.softplus_sum(field + scales[:, k, None] * x) for k, x in enumerate(shifts)], axis=1)

    def blend(self, field: F, base: Floats, share: Scale, states: States | None = None) -> tuple[Any, Any]:
        """base + share * (field - base), which may overwrite the field; and any states times that difference."""
        gap = self.values(field) - (base := stretch(self.xp, base, len(field)))
        return base + share * gap, None if states is None else self.dot(states, gap)

    def sigmoid_slope(self, field: F, kept: Array, keep: float) -> Array:
        """The field times the slope of the sigmoid and the `dropout` that gave `kept`."""
        return self.values(field) * kept * (1 - keep * kept)

    def rectified(self, field: F, sides: Floats, wanted: Literal["means", "log_weights"]) -> Floats:
        """Of units whose state is u > 0 times a scale, with the measure exp(state * field + gap u - u^2 / 2) d state.

        `sides` has a row of gaps, and then a row of scales for each of one or two sides.
        """
        xp, (scales, x, log_masses) = self.xp, self._by_side(field, sides)
        log_weights = log_masses + xp.log(abs(scales))
        result = total = log_weights[0] if len(scales) == 1 else xp.logaddexp(*log_weights)
        if wanted == "means":
            result = (xp.exp(log_weights - total) * scales * (x + xp.exp(-log_masses)).clip(0, None)).sum(axis=0)
        return xp.asarray(result, dtype=xp.float32)

    def _by_side(self, field: F, sides: Floats) -> tuple[Array, Array, Array]:
        """Its scale, the slope x of its exponent in u, and log of the integral of exp(x u - u^2 / 2), in float64."""
        xp, sides = self.xp, self.xp.asarray(sides, dtype=self.xp.float64)
        x = sides[1:, None] * self.values(field) + sides[0]
        below = xp.log(self.special.erfcx(abs(x) / math.sqrt(2)) / 2)
        return sides[1:, None], x, xp.where(x < 0, below, self.special.log_ndtr(x) + x**2 / 2) + math.log(math.tau) / 2

    # Draws

    @abstractmethod
    def uniform(self, noise: Noise, n_rows: int, n_units: int) -> Floats:
        """Draw uniform numbers in (0, 1)."""

    @abstractmethod
    def binarize(self, probabilities: Floats, noise: Noise) -> Bits:
        """Draw bits that are on with these probabilities."""

    @abstractmethod
    def choose(self, probabilities: Floats, edges: Indices, noise: Noise) -> Bits:
        """Draw one-hot groups: one bit is on among the units edges[g] : edges[g + 1]."""

    def normal(self, noise: Noise, n_rows: int, n_units: int) -> Floats:
        """Draw standard normal numbers, by the Box-Muller transform."""
        radius, angle = (self.uniform(noise, n_rows, n_units) for _ in range(2))
        return self.xp.sqrt(-2 * self.xp.log(radius)) * self.xp.cos(math.tau * angle)

    def draw_rectified(self, field: F, sides: Floats, noise: Noise) -> Floats:
        """Draw the states of `rectified` units, by the inverse of their distribution function."""
        xp, (scales, slopes, log_masses) = self.xp, self._by_side(field, sides)
        chance, scale, x = self.uniform(noise, *field.shape), scales[0], slopes[0]
        if len(scales) > 1:
            first, second = log_masses + xp.log(abs(scales))
            is_first = self.uniform(noise, *field.shape) < self.special.expit(first - second)
            scale, x = xp.where(is_first, *scales), xp.where(is_first, *slopes)
        held, deepest = x.clip(-primitives.DEEPEST_CUT, None), primitives.DEEPEST_CUT
        u = (held - self.special.ndtri(chance * xp.exp(self.special.log_ndtr(held)))).clip(0, None)
        return xp.asarray(scale * u * deepest / (-x).clip(deepest, None), dtype=xp.float32)

    def draw(self, field: F, noise: Noise, *, repeats: int = 1) -> Bits:
        """Draw bits that are on with probability sigmoid(field), `repeats` rows for each row."""
        return self.binarize(stretch(self.xp, self.sigmoid(field), len(field) * repeats), noise)

    def draw_scored(self, field: F, noise: Noise, *, repeats: int = 1) -> tuple[Bits, Doubles]:
        """Draw bits as `draw` does, and give their log-probability too."""
        states = self.draw(field, noise, repeats=repeats)
        return states, self.log_probability(field, states)

    def draw_into(self, states: Bits, field: F, noise: Noise) -> Floats:
        """Overwrite the result of an earlier `draw` with a new one, and return sigmoid(field)."""
        states[...] = self.draw(field, noise)
        return self.sigmoid(field)

    def dropout(self, values: Array, keep: float, noise: Noise) -> Floats:
        """Keep each value with probability `keep` and divide it by that; set the others to zero."""
        return self.xp.asarray(values, dtype=self.xp.float32) / keep * (self.uniform(noise, *values.shape) < keep)

    # Sums and selections

    def dot(self, states: States, vector: Array) -> Doubles:
        """Each row times the vector, or times the row of a matrix that serves it."""
        vector = stretch(self.xp, vector, len(states)) if vector.ndim == 2 else vector
        return (states * vector).sum(axis=1, dtype=self.xp.float64)

    def totals(self, states: States) -> Doubles:
        """Add up each column."""
        return states.sum(axis=0, dtype=self.xp.float64)

    def where(self, known: Mask, kept: Array, others: Array) -> States:
        """`kept` where it is `known`, and `others` elsewhere. All must be finite."""
        n_rows = max(len(known), len(kept), len(others))
        return self.xp.where(*(x if len(x) == 1 else stretch(self.xp, x, n_rows) for x in (known, kept, others)))

    def particle_weights(self, gains: Sequence[Doubles], losses: Sequence[Doubles], n_rows: int) -> Floats:
        """In proportion to exp(sum of the gains - sum of the losses). Those of a row's particles sum to 1 / n_rows."""
        shares = primitives.shares_of((sum(gains[1:], gains[0]) - sum(losses)).reshape(n_rows, -1), self.xp)
        return self.xp.asarray(shares / n_rows, dtype=self.xp.float32).reshape(-1)

    def logsumexp_less(self, log_weights: Array, terms: Array) -> Array:
        """At [r, c], log sum_k exp(log_weights[r, k] - terms[r * n_particles + k, c])."""
        exponents = log_weights[:, :, None] - terms.reshape(*log_weights.shape, -1)
        largest = self.xp.amax(exponents, axis=1)
        return largest + self.xp.log(self.xp.exp(exponents - largest[:, None]).sum(axis=1))

    def inverse(self, triangle: Doubles) -> Array:
        """Of an upper triangular matrix."""
        return np.linalg.inv(triangle)

    def shortest(
        self, vectors: Floats, spreads: Floats, triangle: Doubles, inverse: Doubles, known: Mask
    ) -> tuple[Floats, Doubles]:
        """Each vector less its part along its free directions, and the logarithm of the volume that those span.

        They are triangle[i] / spreads, for each i that is not `known`. The `inverse` can only save time.
        """
        xp, n_rows, size = self.xp, max(len(vectors), len(spreads), len(known)), len(triangle)
        arrays, results = [stretch(xp, x, n_rows) for x in (vectors, spreads, known)], []
        for first in range(0, n_rows, step := max(1, self.cells_at_once // size**2)):
            vector, spread, is_known = (x[first : first + step] for x in arrays)
            rows, log_volume = (
                xp.concat([triangle / spread[:, None] * ~is_known[:, :, None], vector[:, None]], axis=1),
                0,
            )
            for unit in range(size):  # Gram-Schmidt
                direction, later = rows[:, unit, None], rows[:, unit + 1 :]
                square = (direction**2).sum(axis=2, keepdims=True) + is_known[:, unit, None, None]
                later -= (later * direction).sum(axis=2, keepdims=True) / square * direction
                log_volume = log_volume + xp.log(square[:, 0, 0]) / 2
            results.append((xp.asarray(rows[:, -1], dtype=xp.float32), log_volume))
        return xp.concat([shortest for shortest, _ in results]), xp.concat([volume for _, volume in results])

    def _only_known(self, field: Any, states: States, known: Mask | None) -> tuple[Any, Array]:
        """A missing unit becomes one that is off, and certain to be, which adds nothing."""
        if known is None:
            return field, states
        field, full_like = self.values(field), self.xp.full_like
        off, certain = full_like(states[:1], 0), full_like(field[:1], -primitives.CERTAIN)
        return self.where(known, field, certain), self.where(known, states, off)

    def _in_two_parts(self, gradient: Gradient) -> Gradient:
        """Merge any further parts of a gradient into the second, for kernels that take two."""
        if len(gradient) <= 2:
            return gradient
        xp = self.xp
        parts = [(stretch(xp, x, len(y)), y, weights * xp.ones_like(y[:, 0])) for x, y, weights in gradient[1:]]
        return gradient[0], Factors(*(xp.concat(arrays) for arrays in zip(*parts, strict=True)))


Backend: TypeAlias = Primitives[primitives.Weights, primitives.Field]  # as code above sees it: both are opaque


class FusesCells(Protocol):
    """A back end that treats a layer of several unit types in one pass. Others take one type at a time."""

    def compare_cells(
        self, cells: Cells, field: Any, states: States | None, known: Mask | None, *wanted: primitives.CellResult
    ) -> list[Array]:
        """Without states, the slopes are the means, and the log-probabilities are minus the log-normalisers."""

    def draw_cells(self, cells: Cells, field: Any, noise: Noise, *, repeats: int = 1, observes: bool = False) -> States:
        """Draw a layer's states. If it `observes`, `field` holds rows of data, and only their bits are drawn."""


def fuses_cells(backend: object) -> TypeGuard[FusesCells]:
    return hasattr(backend, "compare_cells")
