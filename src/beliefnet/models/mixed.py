"""A layer of several unit types side by side: bits, then one-hot groups, then Gaussians."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Cells, Field, FusingBackend, Noise, fuses, stretch
from beliefnet.models.units import Bernoulli, Categorical, Gaussian, Units


class Layout(NamedTuple):
    """The units of a visible layer. A cell of a table is one bit, one group or one Gaussian."""

    n_bits: int
    group_sizes: tuple[int, ...] = ()
    finest_spreads: tuple[float, ...] = ()  # for each Gaussian, the least standard deviation that it may learn

    @property
    def cell_sizes(self) -> Array:
        """How many units each cell has."""
        return np.concat([np.ones(self.n_bits), self.group_sizes, np.ones(len(self.finest_spreads))]).astype(int)

    @property
    def first_units(self) -> Array:
        return np.cumsum(self.cell_sizes) - self.cell_sizes

    @property
    def n_discrete_units(self) -> int:
        return self.n_bits + sum(self.group_sizes)

    @property
    def n_units(self) -> int:
        return self.n_discrete_units + len(self.finest_spreads)

    def units(self, backend: Backend, log_scale: Array | None = None) -> Units:
        """Without `log_scale`, each Gaussian starts with a precision of 1."""
        if not self.group_sizes and not self.finest_spreads:
            return Bernoulli(backend)
        ceiling = -np.log(np.array(self.finest_spreads, np.float32))
        log_scale = backend.array(np.minimum(ceiling, 0) if log_scale is None else np.array(log_scale, np.float32))
        parts: list[tuple[Units, slice]] = []
        if self.n_bits:
            parts.append((Bernoulli(backend), slice(self.n_bits)))
        if self.group_sizes:
            parts.append((Categorical(backend, self.group_sizes), slice(self.n_bits, self.n_discrete_units)))
        if self.finest_spreads:
            parts.append((Gaussian(backend, log_scale, backend.array(ceiling)), slice(self.n_discrete_units, None)))
        if fuses(backend):
            return Fused(backend, parts, Cells(np.cumsum([self.n_bits, *self.group_sizes]), log_scale))
        return Mixed(backend, parts)


@dataclass(frozen=True)
class Mixed:
    """Without Gaussians its states are bits, and keep the tuned path."""

    all_bits: ClassVar[bool] = False
    backend: Backend
    parts: list[tuple[Units, slice]]

    def mean(self, field: Field) -> Array:
        return self._joined(self._each("mean", self.backend.values(field)))

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        return self._joined(self._each("draw", self.backend.values(field), noise=noise, repeats=repeats))

    def log_normalizer(self, field: Field) -> Any:
        return sum(self._each("log_normalizer", self.backend.values(field)))

    def log_base(self, states: Array) -> Any:
        return sum(self._each("log_base", states))

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return sum(self._each("log_probability", self.backend.values(field), states, known))

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Any, Array]:
        terms, errors = zip(*self._each("compare", self.backend.values(field), states, known), strict=True)
        return sum(terms), self._joined(errors)

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self._joined(self._each("errors", self.backend.values(field), states, known))

    def by_cell(self, field: Field, states: Array) -> Array:
        return self._joined(
            self._each("by_cell", self.backend.values(field), stretch(self.backend.xp, states, len(field)))
        )

    def scaled(self, rows: Array) -> Array:
        return self._times_scale(rows, 1)

    def unscaled(self, states: Array) -> Array:
        return self._times_scale(states, -1)

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self._joined(self._each("observe", rows, noise=noise))

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.concat([units.field_for(means[span], n_rows) for units, span in self.parts])

    def _each(self, method: str, *arrays: Array | None, **options: Any) -> list[Any]:
        """Call a method of each part on its own columns."""
        return [
            getattr(units, method)(*(array if array is None else array[:, span] for array in arrays), **options)
            for units, span in self.parts
        ]

    def _joined(self, parts: Sequence[Array]) -> Array:
        return self.backend.xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def _times_scale(self, rows: Array, power: int) -> Array:
        if not (gaussians := gaussians_in(self)):
            return rows
        xp, factors = self.backend.xp, gaussians.factors(power)
        return rows * xp.concat([xp.ones(self.parts[-1][1].start, dtype=factors.dtype, device=factors.device), factors])


@dataclass(frozen=True)
class Fused(Mixed):
    """The same layer on a back end that treats all of its parts in one pass."""

    backend: FusingBackend
    cells: Cells

    def mean(self, field: Field) -> Array:
        return self.backend.compare_cells(self.cells, field, None, None, "slopes")[0]

    def draw(self, field: Field, noise: Noise, *, repeats: int = 1) -> Array:
        return self.backend.draw_cells(self.cells, field, noise, repeats=repeats)

    def log_normalizer(self, field: Field) -> Any:
        return -self.backend.compare_cells(self.cells, field, None, None, "totals")[0]

    def log_base(self, states: Array) -> Any:
        if not (n_gaussians := len(self.cells.log_scale)):
            return 0.0
        alone, no_field = self.cells._replace(edges=np.zeros(1, int)), np.zeros((1, n_gaussians), np.float32)
        return self.backend.compare_cells(alone, no_field, states[:, -n_gaussians:], None, "totals")[0]

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return self.backend.compare_cells(self.cells, field, states, known, "totals")[0]

    def compare(self, field: Field, states: Array, known: Array | None = None) -> Any:
        return self.backend.compare_cells(self.cells, field, states, known, "totals", "slopes")

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.backend.compare_cells(self.cells, field, states, known, "slopes")[0]

    def by_cell(self, field: Field, states: Array) -> Array:
        return self.backend.compare_cells(self.cells, field, states, None, "by_cell")[0]

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == np.uint8 else self.backend.draw_cells(self.cells, rows, noise, observes=True)


def gaussians_in(units: Units) -> Gaussian | None:
    """They are a layer's last units."""
    last = units.parts[-1][0] if isinstance(units, Mixed) else units
    return last if isinstance(last, Gaussian) else None
