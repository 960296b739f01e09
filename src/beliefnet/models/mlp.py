"""A stack's upward pass with an output layer on top: a multilayer perceptron (MLP)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.models.batch import Batch
from beliefnet.models.layer import Layer
from beliefnet.models.network import Network, mean_pass
from beliefnet.models.parameters import LateralParameters, Parameters
from beliefnet.models.priors import IndependentPrior
from beliefnet.models.units import Bernoulli, Units
from beliefnet.models.units.layout import Layout

Filler: TypeAlias = tuple[Any, ...]

FAINT = 0.02  # a sigmoid passes a standardised number times this on within 1%, out to ten deviations


class MLPParameters(NamedTuple):
    weights: list[Array]
    biases: list[Array]
    masks: list[Array | None]
    filler: Filler | None  # W, b of the visible layer, R, c and log_scale of the first layer; any whitening and links


@dataclass
class MLP:
    """The `filler`, the first layer as pre-training left it, infers missing cells. Without one they stay means."""

    layers: Sequence[Layer[Units]]
    masks: list[Array | None]
    filler: Network | None
    inputs_layout: Layout
    outputs_layout: Layout
    shortcut: Layer[Units] | None = None  # in training: a fixed linear model, whose errors the layers learn

    @classmethod
    def from_parameters(cls, backend: Backend, inputs: Layout, outputs: Layout, parameters: MLPParameters) -> Self:
        units = [*(Bernoulli(backend) for _ in parameters.weights[1:]), outputs.units(backend)]
        links = zip(units, *parameters[:3], strict=True)
        filler = None
        if parameters.filler is not None:
            first = filler_parameters(parameters.filler)
            architecture = Architecture(inputs, (len(first.biases[1]),), IndependentPrior)
            filler = Network.from_parameters(backend, architecture, first)
        return cls(
            [Layer.from_arrays(*link, two_way=True) for link in links], parameters.masks, filler, inputs, outputs
        )

    def parameters(self) -> MLPParameters:
        """Those of a plain MLP: any shortcut runs through units of its own, in the straight part of the sigmoid."""
        weights, biases = [x.matrix() for x in self.layers], [x.biases() for x in self.layers]
        if self.shortcut:
            each = np.eye(self.shortcut.n_units, dtype=np.float32)
            weights[0] = np.hstack([weights[0], FAINT * self.shortcut.matrix()])
            weights[1:-1] = [block_diag(matrix, 4 * each) for matrix in weights[1:-1]]
            weights[-1] = np.vstack([weights[-1], 4 / FAINT * each])
            biases[0] = np.concat([biases[0], FAINT * self.shortcut.biases()])
            biases[1:-1] = [np.concat([bias, -2 * each.diagonal()]) for bias in biases[1:-1]]
            biases[-1] -= 2 / FAINT
        return MLPParameters(weights, biases, self.masks, filler_of(self.filler) if self.filler else None)

    @property
    def backend(self) -> Backend:
        return self.layers[0].backend

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].shape[0], *(layer.n_units for layer in self.layers)]

    def inputs(self, batch: Batch, *, exact: bool = True) -> Array:
        if batch.known is None or self.filler is None:
            return batch.states
        filled = self.filler.units.unscaled(self.filler.filled(batch, exact=exact))
        return self.backend.where(batch.known, batch.states, filled)

    def output_field(self, batch: Batch) -> Array:
        return self.activities(batch)[-1]

    def activities(self, batch: Batch) -> list[Array]:
        """The inputs, the means of the last hidden layer, and the output layer's field."""
        hidden = mean_pass(self.layers[:-1], inputs := self.inputs(batch))
        field = self.backend.values(self.layers[-1].field(hidden))
        return [inputs, hidden, field + self.backend.values(self.shortcut.field(inputs)) if self.shortcut else field]


def filler_of(network: Network) -> Filler:
    w, b, r, c, log_scale, _, whitening, lateral, *_ = network.parameters()
    return w[0], b[0], r[0], c[0], log_scale, whitening, lateral


def filler_parameters(filler: Filler) -> Parameters:
    """Release 0.3 wrote the first five alone."""
    (w, b, r, c, log_scale), (whitening, lateral) = filler[:5], filler[5:] or (None, None)
    return Parameters([w], [b, c], [r], [c], log_scale, None, whitening, lateral and LateralParameters(*lateral))
