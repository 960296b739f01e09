"""Real hidden units."""

import math

import numpy as np

from beliefnet.backends.primitives import Array, Field, Noise
from beliefnet.models.units.interface import ScalarUnits


class Gaussian(ScalarUnits):
    """Normal units whose mean is the field and whose variance is 1. Hidden under bits, they make a Hopfield model."""

    is_bounded = False

    def mean(self, field: Field) -> Array:
        return self.backend.values(field)

    def draw(self, field: Field, noise: Noise) -> Array:
        return self.mean(field) + self.backend.normal(noise, *field.shape)

    def field_for(self, means: Array, n_rows: int) -> Array:
        return np.asarray(means, np.float32)

    def log_normalizer_by_unit(self, field: Array) -> Array:
        return field**2 / 2

    def log_base_by_unit(self, states: Array) -> Array:
        return -(states**2 + math.log(math.tau)) / 2
