"""All about a network that training does not change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array
from beliefnet.models.priors import BoltzmannPrior, Prior
from beliefnet.models.units import Bernoulli, ScalarUnits, Units
from beliefnet.models.units.interface import Whitening
from beliefnet.models.units.layout import Layout


class Architecture(NamedTuple):
    """By default it is an RBM, or with more hidden layers a DBN. An `IndependentPrior` makes a Helmholtz machine."""

    visible: Layout
    hidden_sizes: tuple[int, ...]
    prior: type[Prior] = BoltzmannPrior
    hidden_units: tuple[type[ScalarUnits], ...] = ()  # of each hidden layer; by default, bits
    masks: Sequence[Array | None] | None = None  # shaped like W[l]
    n_labels: int = 0  # a group of units beside the top RBM's visible ones, which must be bits
    lateral: bool = False  # links among Gaussians, and after wake-sleep within a directed visible layer and the top one

    @property
    def sizes(self) -> list[int]:
        return [self.visible.n_units, *self.hidden_sizes]

    @property
    def n_directed(self) -> int:
        """The layers of weights under the prior."""
        return len(self.hidden_sizes) - self.prior.n_hidden_layers

    @property
    def has_rbm(self) -> bool:
        return self.prior.n_hidden_layers > 0

    def mask(self, depth: int) -> Array | None:
        mask = self.masks[depth] if self.masks else None
        if mask is not None and self.has_labels(depth):
            return np.vstack([mask, np.ones((self.n_labels, mask.shape[1]), bool)])
        return mask

    def has_labels(self, depth: int) -> bool:
        return self.n_labels > 0 and depth == len(self.hidden_sizes) - 1

    def units_above(self, backend: Backend, depth: int) -> ScalarUnits:
        """Those above W[depth]."""
        return (self.hidden_units[depth] if self.hidden_units else Bernoulli)(backend)

    def units_below(
        self, backend: Backend, depth: int, log_scale: Array | None = None, whitening: Whitening | None = None
    ) -> Units:
        """Those below W[depth]."""
        if depth == 0:
            return self.visible.units(backend, log_scale, whitening)
        if self.has_labels(depth):
            return Layout(self.hidden_sizes[depth - 1], (self.n_labels,)).units(backend)
        return self.units_above(backend, depth - 1)
