"""Real hidden units whose halves are Gaussians cut off at zero: ReLU, and double ReLU (Tubiana et al. 2019)."""

import math
from abc import abstractmethod
from typing import Self

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field, Noise
from beliefnet.models.units.interface import ScalarUnits

WIDEST_FIELD, HALVINGS = 1e4, 32  # in the search for a mean's field
LARGEST_GAP, LARGEST_SKEW = 3.0, 1.5  # there a unit is as good as a spin, or as a ReLU
NUDGE, SHAPE_RATE, LEAST_INFORMATION = 0.05, 0.25, 0.01


class Rectified(ScalarUnits):
    """A state is u times the scale of a side, where u > 0 has the base measure exp(gap u - u^2 / 2)."""

    is_bounded = False
    sides: Array

    @abstractmethod
    def _sides(self, n_units: int) -> Array:
        """Each unit's gap, and then a row of scales for each side."""

    def mean(self, field: Field) -> Array:
        return self.backend.rectified(field, self._sides(field.shape[1]), "means")

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.backend.draw_rectified(field, self._sides(field.shape[1]), noise)

    def log_normalizer_by_unit(self, field: Array) -> Array:
        return _log_normalizers(self.backend, field, self._sides(field.shape[1]))

    def log_base_by_unit(self, states: Array) -> Array:
        backend, sides = self.backend, self._sides(states.shape[1])
        u = backend.xp.maximum(states / sides[1], states / sides[-1])
        return u * (sides[0] - u / 2) - backend.rectified(0 * sides[:1], sides, "log_weights")

    def field_for(self, means: Array, n_rows: int) -> Array:
        """By bisection, since a mean rises with its field."""

        def means_at(places: Array) -> Array:
            return self.backend.numpy(self.mean(self.backend.array(np.sinh(places[None], dtype=np.float32))))[0]

        places, step = np.zeros(len(means)), math.asinh(WIDEST_FIELD)
        smoothed = (means * n_rows + means_at(places)) / (n_rows + 1)
        for _ in range(HALVINGS):
            places += np.sign(smoothed - means_at(places)) * (step := step / 2)
        return np.sinh(places).astype(np.float32)


def _log_normalizers(backend: Backend, field: Array, sides: Array) -> Array:
    """The base measure sums to 1."""
    log_weights = backend.rectified(field, sides, "log_weights")
    log_weights -= backend.rectified(0 * sides[:1], sides, "log_weights")
    return log_weights


class ReLU(Rectified):
    """A normal unit of variance 1 that cannot be negative. Its mean is a smooth max(field, 0)."""

    def _sides(self, n_units: int) -> Array:
        if (sides := vars(self).get("sides")) is None or sides.shape[1] != n_units:
            self.sides = sides = self.backend.array(np.indices((2, n_units), np.float32)[0])
        return sides


class DoubleReLU(Rectified):
    """Each unit learns its shape: a gap and a skew, which are 0 for a Gaussian.

    A positive gap makes two wells, as of a spin, and a negative one a sparse unit. The scales of the sides are
    exp(skew) and -exp(-skew), times what gives the base a mean square of 1, lest a unit grow to dodge the penalties.
    """

    n_shape_parameters = 2

    def shaped(self, shape: Array) -> Self:
        units = type(self)(self.backend)
        units.shape = self.backend.array(np.array(shape, np.float32))
        units.sides = units._sides_of(units.shape)  # noqa: SLF001
        return units

    def shape_step(self, data_field: Array, model_field: Array) -> Array:
        assert self.shape is not None
        xp, steps, nudges = self.backend.xp, [], self.backend.xp.eye(2, device=self.shape.device) * NUDGE
        fields, n_data = xp.concat([data_field, model_field]), len(data_field)
        for nudge in xp.asarray(nudges, dtype=xp.float32):
            above, below = (self._sides_of(self.shape + sign * nudge[:, None]) for sign in (1, -1))
            slopes = _log_normalizers(self.backend, fields, above) - _log_normalizers(self.backend, fields, below)
            slopes /= 2 * NUDGE
            information = ((slopes - slopes.mean(axis=0)) ** 2).mean(axis=0) + LEAST_INFORMATION
            steps.append(SHAPE_RATE * (slopes[:n_data].mean(axis=0) - slopes[n_data:].mean(axis=0)) / information)
        return xp.stack(steps)

    def reshape(self, shape: Array) -> None:
        assert self.shape is not None
        self.shape[0], self.shape[1] = (
            shape[0].clip(-LARGEST_GAP, LARGEST_GAP),
            shape[1].clip(-LARGEST_SKEW, LARGEST_SKEW),
        )
        self.sides[...] = self._sides_of(self.shape)

    def _sides(self, n_units: int) -> Array:
        return (
            self._sides_of(self.backend.array(np.zeros((2, n_units), np.float32))) if self.shape is None else self.sides
        )

    def _sides_of(self, shape: Array) -> Array:
        xp, (gap, skew) = self.backend.xp, shape
        half = xp.stack([gap, xp.ones_like(gap)])
        mean_square = (1 + gap * self.backend.rectified(0 * half[:1], half, "means")[0]) * (2 * xp.cosh(2 * skew) - 1)
        return xp.stack([gap, xp.exp(skew) / xp.sqrt(mean_square), -xp.exp(-skew) / xp.sqrt(mean_square)])
