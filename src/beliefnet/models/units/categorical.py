"""Labels, as groups of one-hot units."""

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field, Noise
from beliefnet.models.units.interface import Units


class Categorical(Units):
    """Groups of bits, of which one is on in each, by the softmax of the group's field."""

    def __init__(self, backend: Backend, sizes: tuple[int, ...]) -> None:
        super().__init__(backend)
        self.sizes, edges = sizes, np.cumsum([0, *sizes])
        self.edges, self._firsts, self._lasts = (backend.array(part) for part in (edges, edges[:-1], edges[1:] - 1))

    def mean(self, field: Field) -> Array:
        return self.backend.softmax(self.backend.values(field), self.edges)[0]

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.backend.choose(self.mean(field), self.edges, noise)

    def log_normalizer(self, field: Field) -> Array:
        return self._total(self.backend.softmax(self.backend.values(field), self.edges)[1])

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        field, states, known = self._by_particle(field, states, known)
        means, log_totals = self.backend.softmax(field, self.edges)
        if known is not None:
            means, log_totals = means * known, log_totals * known[:, self._firsts]
        return self._total(states * field) - self._total(log_totals), states - means

    def by_cell(self, field: Field, states: Array) -> Array:
        xp, (field, states, _) = self.backend.xp, self._by_particle(field, states, None)
        terms = xp.asarray(states * field, dtype=xp.float64)
        running = xp.cumsum(terms, axis=1)
        chosen = running[:, self._lasts] - running[:, self._firsts] + terms[:, self._firsts]
        return xp.asarray(chosen, dtype=xp.float32) - self.backend.softmax(field, self.edges)[1]

    def observe(self, rows: Array, noise: Noise) -> Array:
        return rows if rows.dtype == self.backend.bits else self.backend.choose(rows, self.edges, noise)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(np.log((means * n_rows + 1) / (n_rows + np.repeat(self.sizes, self.sizes))), np.float32)
