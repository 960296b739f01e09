"""The real units of a table's numeric columns."""

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field
from beliefnet.models.units.gaussian import Gaussian

LARGEST_STEP, LEAST_LOG_SCALE = 0.5, -3


class ScaledGaussian(Gaussian):
    """A state is a value times the square root of its learned precision, so its variance is 1 and its mean the field.

    Densities are those of the values.
    """

    def __init__(self, backend: Backend, log_scale: Array, ceiling: Array) -> None:
        super().__init__(backend)
        self._log_scale, self.ceiling = log_scale, ceiling

    @property
    def log_scale(self) -> Array:
        """Half the log-precision, which stays below the `ceiling`."""
        return self._log_scale

    def log_base_by_unit(self, states: Array) -> Array:
        return super().log_base_by_unit(states) + self.log_scale

    def by_cell(self, field: Field, states: Array) -> Array:
        """The general form would cancel large terms."""
        field, states, _ = self._by_particle(field, states, None)
        return self.log_base_by_unit(states - field)

    def scaled(self, rows: Array) -> Array:
        return rows * self._factors(1)

    def unscaled(self, states: Array) -> Array:
        return states * self._factors(-1)

    def scale_step(self, states: Array, errors: Array, known: Array | None, row_weights: Array | float) -> Array:
        xp = self.backend.xp
        _, states, known = self._by_particle(errors, states, known)
        slopes = (1 if known is None else known * 1.0) - states * errors
        slope = (slopes * (row_weights if isinstance(row_weights, float) else row_weights[:, None])).sum(axis=0)
        return xp.asarray(slope / (1 + (states**2).mean(axis=0)), dtype=xp.float32)

    def rescale(self, step: Array) -> None:
        moved = self.log_scale + step.clip(-LARGEST_STEP, LARGEST_STEP)
        self.log_scale[...] = self.backend.xp.minimum(moved, self.ceiling).clip(LEAST_LOG_SCALE, None)

    def _factors(self, power: int) -> Array:
        """Worked out in float64, so that they are the same on every back end: a row's noise is a hash of its states."""
        xp = self.backend.xp
        return xp.asarray(xp.exp(power * xp.asarray(self.log_scale, dtype=xp.float64)), dtype=self.log_scale.dtype)
