"""Unit types: what a field means. A layer holds one as a value.

Each is an exponential family: log p(s | field) = s . field + log_base(s) - log_normalizer(field).
Results have one value, or one row, for each row. Cells that are not `known` are summed out.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import logit

from beliefnet.backends.primitives import Array, Backend, Cells, Field, Noise, fuses, stretch


class Units(Protocol):
    all_bits: ClassVar[bool]  # every unit is Bernoulli

    @property
    def backend(self) -> Backend: ...

    def mean(self, field: Field) -> Array: ...

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array: ...

    def log_normalizer(self, field: Field) -> Array: ...

    def log_base(self, states: Array) -> Any: ...

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array: ...

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        """The log-probability of the states, and its slope in the field."""

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        """That slope alone."""

    def by_cell(self, field: Field, states: Array) -> Array:
        """The log-probability of each cell, for each row of the field. A group of one-hot units is one cell."""

    def scaled(self, rows: Array) -> Array:
        """States for rows of data, with any fractions left as they are."""

    def unscaled(self, states: Array) -> Array:
        """The inverse of `scaled`."""

    def observe(self, rows: Array, noise: Noise) -> Array:
        """States for rows of data. A fraction is the probability of a one."""

    def field_for(self, means: Array, n_rows: int) -> Array:
        """The field of independent units with these means over `n_rows` rows, add-one smoothed. Both are NumPy's."""


@dataclass(frozen=True)
class _Defaults:
    all_bits: ClassVar[bool] = False
    backend: Backend

    def log_base(self, states: Array) -> Any:
        return 0.0

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.compare(field, states, known)[0]

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        raise NotImplementedError

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.compare(field, states, known)[1]

    def scaled(self, rows: Array) -> Array:
        return rows

    def unscaled(self, states: Array) -> Array:
        return states

    def _as_rows(self, field: Field, states: Array, known: Array | None) -> tuple[Array, Array, Any]:
        """The three with a row for each particle, and the states off in the gaps."""
        xp, n_rows = self.backend.xp, max(len(field), len(states))
        field, states = stretch(xp, self.backend.values(field), n_rows), stretch(xp, states, n_rows)
        if known is None:
            return field, states, None
        known = stretch(xp, known, n_rows)
        return field, states * known, known


@dataclass(frozen=True)
class Bernoulli(_Defaults):
    """Bits that are on with probability sigmoid(field)."""

    all_bits: ClassVar[bool] = True

    def mean(self, field: Field) -> Array:
        return self.backend.sigmoid(field)

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        return self.backend.draw(field, noise, repeats=repeats)

    def log_normalizer(self, field: Field) -> Array:
        return self.backend.softplus_sum(field)

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.backend.log_probability(field, states, known)

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        return self.backend.compare(field, states, known)

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.backend.errors(field, states) if known is None else self.compare(field, states, known)[1]

    def by_cell(self, field: Field, states: Array) -> Array:
        xp, field = self.backend.xp, self.backend.values(field)
        if fuses(self.backend):
            cells = Cells(np.array([field.shape[1]]), np.empty(0, np.float32))
            return self.backend.compare_cells(cells, field, states, None, "by_cell")[0]
        return stretch(xp, states, len(field)) * field - field.clip(0, None) - xp.log1p(xp.exp(-abs(field)))

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self.backend.binarize(rows, noise)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(logit((means * n_rows + 1) / (n_rows + 2)), np.float32)


class Categorical(_Defaults):
    """Groups of bits, of which one is on in each, by the softmax of the group's field."""

    def __init__(self, backend: Backend, sizes: tuple[int, ...]) -> None:
        super().__init__(backend)
        self.sizes, edges = sizes, np.cumsum([0, *sizes])
        self.edges, self._firsts, self._lasts = (backend.array(part) for part in (edges, edges[:-1], edges[1:] - 1))

    def mean(self, field: Field) -> Array:
        return self.backend.softmax(self.backend.values(field), self.edges)[0]

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        return self.backend.choose(stretch(self.backend.xp, self.mean(field), len(field) * repeats), self.edges, noise)

    def log_normalizer(self, field: Field) -> Array:
        return _total(self.backend, self.backend.softmax(self.backend.values(field), self.edges)[1])

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        field, states, known = self._as_rows(field, states, known)
        means, log_totals = self.backend.softmax(field, self.edges)
        if known is not None:
            means, log_totals = means * known, log_totals * known[:, self._firsts]
        return _total(self.backend, states * field) - _total(self.backend, log_totals), states - means

    def by_cell(self, field: Field, states: Array) -> Array:
        xp, field = self.backend.xp, self.backend.values(field)
        terms = xp.asarray(states * field, dtype=xp.float64)
        running = xp.cumsum(terms, axis=1)
        chosen = running[:, self._lasts] - running[:, self._firsts] + terms[:, self._firsts]
        return xp.asarray(chosen, dtype=xp.float32) - self.backend.softmax(field, self.edges)[1]

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self.backend.choose(rows, self.edges, noise)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(np.log((means * n_rows + 1) / (n_rows + np.repeat(self.sizes, self.sizes))), np.float32)


@dataclass(frozen=True)
class Gaussian(_Defaults):
    """A state is a value times the square root of its learned precision, so its variance is 1 and its mean the field.

    Densities are those of the values.
    """

    log_scale: Array  # half the log-precision
    ceiling: Array  # of log_scale

    def mean(self, field: Field) -> Array:
        return self.backend.values(field)

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        xp, means = self.backend.xp, stretch(self.backend.xp, self.mean(field), len(field) * repeats)
        radius, angle = (self.backend.uniform(noise, *means.shape) for _ in range(2))
        return means + xp.sqrt(-2 * xp.log(radius)) * xp.cos(math.tau * angle)

    def log_normalizer(self, field: Field) -> Array:
        return _total(self.backend, self.mean(field) ** 2) / 2

    def log_base(self, states: Array) -> Array:
        return _total(self.backend, self._log_density(states))

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        field, states, known = self._as_rows(field, states, known)
        errors = states - field
        if known is None:
            return self.log_base(errors), errors
        return _total(self.backend, self._log_density(errors) * known), errors * known

    def by_cell(self, field: Field, states: Array) -> Array:
        return self._log_density(states - self.mean(field))

    def scaled(self, rows: Array) -> Array:
        return rows * self.factors(1)

    def unscaled(self, states: Array) -> Array:
        return states * self.factors(-1)

    def observe(self, rows: Array, noise: Noise) -> Array:
        return self.scaled(rows)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(means, np.float32)

    def factors(self, power: int) -> Array:
        """Worked out in float64, so that they are the same on every back end: a row's noise is a hash of its states."""
        xp = self.backend.xp
        return xp.asarray(xp.exp(power * xp.asarray(self.log_scale, dtype=xp.float64)), dtype=self.log_scale.dtype)

    def scale_step(self, states: Array, errors: Array, known: Array | None, row_weights: Any) -> Array:
        """The slope of the log-likelihood in `log_scale`, over its curvature."""
        xp = self.backend.xp
        _, states, known = self._as_rows(errors, states, known)
        slopes = (1 if known is None else known * 1.0) - states * errors
        slope = (slopes * (row_weights if isinstance(row_weights, float) else row_weights[:, None])).sum(axis=0)
        return xp.asarray(slope / (1 + (states**2).mean(axis=0)), dtype=xp.float32)

    def rescale(self, step: Array) -> None:
        self.log_scale[...] = self.backend.xp.minimum(self.log_scale + step.clip(-0.5, 0.5), self.ceiling).clip(
            -3, None
        )

    def _log_density(self, errors: Array) -> Array:
        return self.log_scale - math.log(math.tau) / 2 - errors**2 / 2


def _total(backend: Backend, terms: Array) -> Array:
    return terms.sum(axis=1, dtype=backend.xp.float64)
