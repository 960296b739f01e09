"""Bits."""

import numpy as np
from scipy.special import logit

from beliefnet.backends.interface import fuses_cells
from beliefnet.backends.primitives import Array, Cells, Field, Noise
from beliefnet.models.units.interface import ScalarUnits


class Bernoulli(ScalarUnits):
    """Bits that are on with probability sigmoid(field). Nearly all that they do has a kernel."""

    are_bits = True
    starting_bias = -1.0  # mostly-off units learn better features, and cost less

    def mean(self, field: Field) -> Array:
        return self.backend.sigmoid(field)

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.backend.draw(field, noise)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(logit((means * n_rows + 1) / (n_rows + 2)), np.float32)

    def log_normalizer_by_unit(self, field: Array) -> Array:
        return field.clip(0, None) + self.backend.xp.log1p(self.backend.xp.exp(-abs(field)))

    def log_normalizer(self, field: Field) -> Array:
        return self.backend.softplus_sum(field)

    def log_base(self, states: Array) -> float:
        return 0.0

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.backend.log_probability(field, states, known)

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        return self.backend.compare(field, states, known)

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.backend.errors(field, states) if known is None else self.compare(field, states, known)[1]

    def by_cell(self, field: Field, states: Array) -> Array:
        if not fuses_cells(self.backend):
            return super().by_cell(field, states)
        cells = Cells(np.array([field.shape[1]]), np.empty(0, np.float32))
        return self.backend.compare_cells(cells, field, states, None, "by_cell")[0]

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self.backend.binarize(rows, noise)

    def draw_particles(self, field: Field, noise: Noise, n_particles: int) -> Array:
        return self.backend.draw(field, noise, repeats=n_particles)

    def draw_scored(self, field: Field, noise: Noise, n_particles: int) -> tuple[Array, Array]:
        return self.backend.draw_scored(field, noise, repeats=n_particles)

    def draw_into(self, states: Array, field: Field, noise: Noise) -> Array:
        return self.backend.draw_into(states, field, noise)

    def shifted_log_normalizers(self, field: Array, shifts: Array, scales: Array) -> Array:
        return self.backend.softplus_sums(field, shifts, scales)
