"""A layer of several unit types side by side: bits, then one-hot groups, then Gaussians."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Field, Noise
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
        parts: list[tuple[Units, slice]] = []
        if self.n_bits:
            parts.append((Bernoulli(backend), slice(self.n_bits)))
        if self.group_sizes:
            parts.append((Categorical(backend, self.group_sizes), slice(self.n_bits, self.n_discrete_units)))
        if self.finest_spreads:
            ceiling = -np.log(np.array(self.finest_spreads, np.float32))
            log_scale = np.minimum(ceiling, 0) if log_scale is None else np.array(log_scale, np.float32)
            gaussian = Gaussian(backend, backend.array(log_scale), backend.array(ceiling))
            parts.append((gaussian, slice(self.n_discrete_units, None)))
        return Mixed(backend, parts) if len(parts) > 1 else parts[0][0]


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
        return self._joined(self._each("by_cell", self.backend.values(field), states))

    def scaled(self, rows: Array) -> Array:
        return self._joined(self._each("scaled", rows))

    def unscaled(self, states: Array) -> Array:
        return self._joined(self._each("unscaled", states))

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

    def _joined(self, parts: Iterable[Array]) -> Array:
        return self.backend.xp.concat(list(parts), axis=1)


def gaussians_in(units: Units) -> Gaussian | None:
    """They are a layer's last units."""
    last = units.parts[-1][0] if isinstance(units, Mixed) else units
    return last if isinstance(last, Gaussian) else None
