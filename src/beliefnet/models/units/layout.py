"""How many units of each type a table's row takes."""

from typing import NamedTuple

import numpy as np

from beliefnet.backends.interface import Backend, fuses_cells
from beliefnet.backends.primitives import Array, Cells
from beliefnet.models.units.bernoulli import Bernoulli
from beliefnet.models.units.categorical import Categorical
from beliefnet.models.units.interface import Units, Whitening
from beliefnet.models.units.mixed import Fused, Mixed
from beliefnet.models.units.scaled_gaussian import ScaledGaussian
from beliefnet.models.units.whitened import Whitened

MANY_LABELS = 200  # as in 40 sites of RNA; on simulated families and surveys, their rules tie or gain from here on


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

    @property
    def has_many_labels(self) -> bool:
        """Whether it is wide, and mostly one-hot units. Few rows then bear on each weight, however many there are."""
        return sum(self.group_sizes) >= max(MANY_LABELS, self.n_units / 2)

    def units(self, backend: Backend, log_scale: Array | None = None, whitening: Whitening | None = None) -> Units:
        """Without `log_scale`, each Gaussian starts with a precision of 1."""
        if not self.group_sizes and not self.finest_spreads:
            return Bernoulli(backend)
        ceiling = -np.log(
            np.array(self.finest_spreads, np.float32) * (1 if whitening is None else whitening[1].diagonal())
        )
        log_scale = backend.array(np.minimum(ceiling, 0) if log_scale is None else np.array(log_scale, np.float32))
        parts: list[tuple[Units, slice]] = []
        if self.n_bits:
            parts.append((Bernoulli(backend), slice(self.n_bits)))
        if self.group_sizes:
            parts.append((Categorical(backend, self.group_sizes), slice(self.n_bits, self.n_discrete_units)))
        if self.finest_spreads:
            parts.append(
                (ScaledGaussian(backend, log_scale, backend.array(ceiling)), slice(self.n_discrete_units, None))
            )
        cells = Cells(np.cumsum([self.n_bits, *self.group_sizes]), log_scale)
        units = Fused(backend, parts, kernels, cells) if fuses_cells(kernels := backend) else Mixed(backend, parts)
        return units if whitening is None else Whitened(units, whitening, ceiling)
