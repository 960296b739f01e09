"""Gaussian units with a full covariance: their states are a triangular map of their values."""

import math
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field, Noise, stretch
from beliefnet.models.units.interface import Units, Whitening

HALF_LOG_TAU = math.log(math.tau) / 2
LINES_AT_ONCE = 8


def times(backend: Backend, rows: Array, matrix: Array) -> Array:
    """Summed in float64, so that a row's result is the same in any batch and on any back end."""
    xp = backend.xp
    return xp.asarray(xp.asarray(rows, dtype=xp.float64) @ matrix, dtype=xp.float32)


class Normals(NamedTuple):
    """Values, each under a normal distribution of its own."""

    z: Array  # how many standard deviations it lies above its mean
    roots: Array  # of the precisions

    def log_densities(self, xp: Any) -> Array:
        return xp.log(self.roots) - self.z**2 / 2 - HALF_LOG_TAU


class Triangle(NamedTuple):
    """Normal values for which z = (values @ forward - mean) / spreads is standard normal.

    `forward` is upper triangular. Particles may share the rows of `spreads` and of `known`.
    """

    backend: Backend
    forward: Array  # float64, like its inverse
    backward: Array

    def likeliest(self, z: Array, spreads: Array, known: Array) -> tuple[Array, Array]:
        """z with the values that are not known at their conditional means, and the log-density of those there."""
        shortest, log_volume = self.backend.shortest(z, spreads, self.forward, self.backward, known)
        n_missing = (~known).sum(axis=1, dtype=self.backend.xp.float64)
        return shortest, (log_volume.reshape(len(known), -1) - HALF_LOG_TAU * n_missing[:, None]).reshape(-1)

    def given_others(self, z: Array, spreads: Array, known: Array | None = None) -> "Normals":
        """Each value given all the other known ones."""
        backend, xp = self.backend, self.backend.xp
        if known is None:
            precisions = times(backend, spreads**-2, self.forward.T**2)
        else:  # a value moves z along a line, of which only the part counts that the missing values cannot undo
            z, precisions = self.likeliest(z, spreads, known)[0], self._precisions(spreads, known)
        roots = stretch(xp, xp.sqrt(precisions), len(z))
        return Normals(times(backend, z / spreads, self.forward.T) / roots, roots)

    def _precisions(self, spreads: Array, known: Array) -> Array:
        xp, size, parts = self.backend.xp, len(self.forward), []
        spreads = stretch(xp, spreads, max(len(spreads), len(known)))
        for first in range(0, size, LINES_AT_ONCE):
            lines = xp.asarray(self.forward[first : first + LINES_AT_ONCE], dtype=xp.float32) / spreads[:, None]
            left = self.backend.shortest(lines.reshape(-1, size), spreads, self.forward, self.backward, known)[0]
            parts.append(xp.einsum("ru,ru->r", left, left).reshape(len(spreads), -1))
        return xp.concat(parts, axis=1) + ~stretch(xp, known, len(spreads))  # a missing value has none


class Whitened(Units):
    """A layer whose Gaussians, its last units, go through a `whitening` before they are scaled.

    States are still independent given the field, so chains and gradients are those of plain units. But a known value
    fixes a plane of states, and not a single one.
    """

    def __init__(self, inner: Units, whitening: Whitening, ceiling: Array) -> None:
        super().__init__(inner.backend)
        self.inner, self._whitening, self.ceiling = inner, whitening, ceiling
        centre, matrix = (array.astype(float) for array in whitening)
        self.n_gaussians, self._centre = len(centre), self.backend.array(centre.astype(np.float32))
        self.triangle = Triangle(self.backend, *map(self.backend.array, (matrix, np.linalg.inv(matrix))))
        self.log_slope = float(np.log(matrix.diagonal()).sum())
        self._weights = self.backend.weights(matrix, two_way=False)
        self._no_bias = self.backend.array(np.zeros(len(centre), np.float32))

    @property
    def whitening(self) -> Whitening:
        return self._whitening

    @property
    def log_scale(self) -> Array:
        assert self.inner.log_scale is not None
        return self.inner.log_scale

    @property
    def spreads(self) -> Array:
        """Of the whitened values, given the field, as one row."""
        return self.backend.xp.exp(self.backend.xp.negative(self.log_scale))[None]

    def mean(self, field: Field) -> Array:
        return self.inner.mean(field)

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.inner.draw(field, noise)

    def draw_particles(self, field: Field, noise: Noise, n_particles: int) -> Array:
        return self.inner.draw_particles(field, noise, n_particles)

    def log_normalizer(self, field: Field) -> Array:
        return self.inner.log_normalizer(field)

    def log_base(self, states: Array) -> Array | float:
        return self.inner.log_base(states) + self.log_slope

    def field_for(self, means: Array, n_rows: int) -> Array:
        return self.inner.field_for(means, n_rows)

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        states, known, log_density = self._completed(field, states, known)
        return self.inner.log_probability(field, states, known) + self.log_slope - log_density

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        states, known, log_density = self._completed(field, states, known)
        log_probability, errors = self.inner.compare(field, states, known)
        return log_probability + self.log_slope - log_density, errors

    def by_cell(self, field: Field, states: Array) -> Array:
        """Each given all the others."""
        terms = self.inner.by_cell(field, states)
        terms[:, self._last] = self.gaussians(field, states, None).log_densities(self.backend.xp)
        return terms

    def gaussians(self, field: Field, states: Array, known: Array | None) -> Normals:
        """Each given all the other known ones."""
        z = self._less(states[:, self._last], self.backend.values(field)[:, self._last])
        return self.triangle.given_others(z, self.spreads, None if known is None else known[:, self._last])

    def observe(self, rows: Array, noise: Noise) -> Array:
        centred = rows[:, self._last] - self._centre
        field = self.backend.field(centred, self._weights, self._no_bias, transposed=False, exact=True)
        return self.inner.observe(self._ending_in(rows, self.backend.values(field)), noise)

    def scaled(self, rows: Array) -> Array:
        whitened = times(self.backend, rows[:, self._last] - self._centre, self.triangle.forward)
        return self.inner.scaled(self._ending_in(rows, whitened))

    def unscaled(self, states: Array) -> Array:
        rows = self.inner.unscaled(states)
        return self._ending_in(rows, times(self.backend, rows[:, self._last], self.triangle.backward) + self._centre)

    def clamp(self, known: Array, kept: Array, others: Array) -> Array:
        """The Gaussians of `others` move to the nearest states that have the known values: a conditional draw."""
        states, last = self.backend.where(known, kept, others), self._last
        z = self._less(kept[:, last], others[:, last])
        shortest = self.backend.shortest(z, self.spreads, *self.triangle[1:], known[:, last])[0]
        states[:, last] = self._less(kept[:, last], self._less(z, shortest))
        return states

    def blanked(self, known: Array, states: Array, usual: Array) -> Array:
        """A missing Gaussian has its mean given the known ones. Its plain mean could be far out of line with them."""
        blanked, last, spreads = self.backend.where(known, states, usual), self._last, self.spreads
        z = states[:, last] * spreads
        shortest = self.backend.shortest(z, 1 + 0 * spreads, *self.triangle[1:], known[:, last])[0]
        blanked[:, last] = states[:, last] - (z - shortest) / spreads
        return blanked

    def scale_step(self, states: Array, errors: Array, known: Array | None, row_weights: Array | float) -> Array:
        assert known is None
        return self.inner.scale_step(states, errors, known, row_weights)

    def rescale(self, step: Array) -> None:
        self.inner.rescale(step)

    @property
    def _last(self) -> slice:
        return slice(-self.n_gaussians, None)

    def _ending_in(self, rows: Array, gaussians: Array) -> Array:
        return self.backend.xp.concat([rows[:, : -self.n_gaussians], gaussians], axis=1)

    def _less(self, one: Array, other: Array) -> Array:
        xp, n_rows = self.backend.xp, max(len(one), len(other))
        return stretch(xp, one, n_rows) - stretch(xp, other, n_rows)

    def _completed(self, field: Field, states: Array, known: Array | None) -> tuple[Array, Array | None, Any]:
        """p(known) = p(known, missing) / p(missing | known), with the missing Gaussians at their conditional means."""
        if known is None:
            return states, None, 0.0
        xp, last, means = self.backend.xp, self._last, self.backend.values(field)[:, self._last]
        z, log_density = self.triangle.likeliest(self._less(states[:, last], means), self.spreads, known[:, last])
        states = self._ending_in(stretch(xp, states, len(z)), stretch(xp, means, len(z)) + z)
        return states, self._ending_in(known, xp.ones_like(known[:, last])), log_density
