"""A layer of several unit types side by side: bits, then one-hot groups, then Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from beliefnet.backends.interface import FusesCells
from beliefnet.backends.primitives import Array, Cells, Field, Noise
from beliefnet.models.units.interface import Units


@dataclass
class Mixed(Units):
    """Without Gaussians its states are bits, and keep the tuned path. Only its last part may have a scale."""

    parts: list[tuple[Units, slice]]

    def mean(self, field: Field) -> Array:
        return self._joined(self._each("mean", self.backend.values(field)))

    def draw(self, field: Field, noise: Noise) -> Array:
        return self._joined(self._each("draw", self.backend.values(field), noise=noise))

    def log_normalizer(self, field: Field) -> Any:
        return sum(self._each("log_normalizer", self.backend.values(field)))

    def log_base(self, states: Array) -> Array | float:
        return sum(self._each("log_base", states))

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return sum(self._each("log_probability", self.backend.values(field), states, known))

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Any, Array]:
        terms, errors = zip(*self._each("compare", self.backend.values(field), states, known), strict=True)
        return sum(terms), self._joined(errors)

    def by_cell(self, field: Field, states: Array) -> Array:
        return self._joined(self._each("by_cell", self.backend.values(field), states))

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self._joined(self._each("observe", rows, noise=noise))

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.concat([units.field_for(means[span], n_rows) for units, span in self.parts])

    @property
    def log_scale(self) -> Array | None:
        return self.parts[-1][0].log_scale

    def scaled(self, rows: Array) -> Array:
        return rows if self.log_scale is None else rows * self._factors("scaled")

    def unscaled(self, states: Array) -> Array:
        return states if self.log_scale is None else states * self._factors("unscaled")

    def scale_step(self, states: Array, errors: Array, known: Array | None, row_weights: Array | float) -> Array:
        units, span = self.parts[-1]
        return units.scale_step(
            states[:, span], errors[:, span], None if known is None else known[:, span], row_weights
        )

    def rescale(self, step: Array) -> None:
        self.parts[-1][0].rescale(step)

    def _each(self, method: str, *arrays: Array | None, **options: Any) -> list[Any]:
        """Call a method of each part on its columns."""
        return [
            getattr(units, method)(*(array if array is None else array[:, span] for array in arrays), **options)
            for units, span in self.parts
        ]

    def _joined(self, parts: Sequence[Array]) -> Array:
        return self.backend.xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def _factors(self, method: str) -> Array:
        """One product with these is quicker than joining the parts."""
        xp, (units, span) = self.backend.xp, self.parts[-1]
        factors = getattr(units, method)(1)
        if not span.start:
            return factors
        return xp.concat([xp.ones(span.start, dtype=factors.dtype, device=factors.device), factors])


@dataclass
class Fused(Mixed):
    """The same layer on a back end that treats all of its parts in one pass."""

    kernels: FusesCells
    cells: Cells

    def mean(self, field: Field) -> Array:
        return self.kernels.compare_cells(self.cells, field, None, None, "slopes")[0]

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.kernels.draw_cells(self.cells, field, noise)

    def draw_particles(self, field: Field, noise: Noise, n_particles: int) -> Array:
        return self.kernels.draw_cells(self.cells, field, noise, repeats=n_particles)

    def log_normalizer(self, field: Field) -> Any:
        return -self.kernels.compare_cells(self.cells, field, None, None, "totals")[0]

    def log_base(self, states: Array) -> Any:
        if not (n_gaussians := len(self.cells.log_scale)):
            return 0.0
        alone, no_field = self.cells._replace(edges=np.zeros(1, int)), np.zeros((1, n_gaussians), np.float32)
        return self.kernels.compare_cells(alone, no_field, states[:, -n_gaussians:], None, "totals")[0]

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return self.kernels.compare_cells(self.cells, field, states, known, "totals")[0]

    def compare(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return self.kernels.compare_cells(self.cells, field, states, known, "totals", "slopes")

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.kernels.compare_cells(self.cells, field, states, known, "slopes")[0]

    def by_cell(self, field: Field, states: Array) -> Array:
        return self.kernels.compare_cells(self.cells, field, states, None, "by_cell")[0]

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == np.uint8 else self.kernels.draw_cells(self.cells, rows, noise, observes=True)
