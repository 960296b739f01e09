"""A stack's upward pass with an output layer on top: a multilayer perceptron (MLP)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.models.batch import Batch
from beliefnet.models.layer import Layer
from beliefnet.models.network import Network, mean_pass
from beliefnet.models.parameters import Parameters
from beliefnet.models.priors import IndependentPrior
from beliefnet.models.units import Bernoulli, Units
from beliefnet.models.units.layout import Layout

Filler: TypeAlias = tuple[Array, Array, Array, Array, Array | None]


class MLPParameters(NamedTuple):
    weights: list[Array]
    biases: list[Array]
    masks: list[Array | None]
    filler: Filler | None  # W, b of the visible layer, R, c and log_scale of the stack's first layer


@dataclass
class MLP:
    """The `filler`, the first layer as pre-training left it, infers missing cells. Without one they stay means."""

    layers: Sequence[Layer[Units]]
    masks: list[Array | None]
    filler: Network | None
    inputs_layout: Layout
    outputs_layout: Layout

    @classmethod
    def from_parameters(cls, backend: Backend, inputs: Layout, outputs: Layout, parameters: MLPParameters) -> Self:
        units = [*(Bernoulli(backend) for _ in parameters.weights[1:]), outputs.units(backend)]
        links = zip(units, *parameters[:3], strict=True)
        filler = None
        if parameters.filler is not None:
            w, b, r, c, log_scale = parameters.filler
            first = Parameters([w], [b, c], [r], [c], log_scale)
            filler = Network.from_parameters(backend, Architecture(inputs, (len(c),), IndependentPrior), first)
        return cls(
            [Layer.from_arrays(*link, two_way=True) for link in links], parameters.masks, filler, inputs, outputs
        )

    def parameters(self) -> MLPParameters:
        filler = filler_of(self.filler) if self.filler else None
        return MLPParameters([x.matrix() for x in self.layers], [x.biases() for x in self.layers], self.masks, filler)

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
        return self.backend.values(self.layers[-1].field(mean_pass(self.layers[:-1], self.inputs(batch))))


def filler_of(network: Network) -> Filler:
    w, b, r, c, log_scale, *_ = network.parameters()
    return w[0], b[0], r[0], c[0], log_scale
