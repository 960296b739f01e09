"""Unit types: what a field means. A layer holds one as a value."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from beliefnet.backends.primitives import Array, Backend, Noise


@dataclass(frozen=True)
class Bernoulli:
    """Bits that are on with probability sigmoid(field). Results have one value or one row for each row."""

    backend: Backend

    def mean(self, field: Array) -> Array:
        return self.backend.sigmoid(field)

    def draw(self, field: Array, noise: Noise, *, repeats: int = 1, scale: float = 1.0) -> Array:
        return self.backend.draw(field, noise, repeats=repeats, scale=scale)

    def log_normalizer(self, field: Array, scale: float = 1.0) -> Array:
        return self.backend.softplus_sum(field, scale)

    def log_probability(self, field: Array, states: Array) -> Array:
        return self.backend.log_probability(field, states)

    def compare(self, field: Array, states: Array) -> tuple[Array, Array]:
        """The log-probability of the states, and its slope in the field."""
        return self.backend.compare(field, states)

    def observe(self, rows: Array, noise: Noise) -> Array:
        """States for rows of data. A fraction is the probability of a one."""
        return rows if rows.dtype == np.uint8 else self.backend.binarize(rows, noise)

    @staticmethod
    def field_for(means: Array, n_rows: int) -> Array:
        """The field of independent units with these means over `n_rows` rows, add-one smoothed."""
        return np.asarray(logit((means * n_rows + 1) / (n_rows + 2)), np.float32)
