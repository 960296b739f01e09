"""Priors over the top of a stack: independent units, linked ones, or a restricted Boltzmann machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from beliefnet.backends.interface import Scan
from beliefnet.backends.primitives import Array, Field, Noise
from beliefnet.caching import cached
from beliefnet.models.batch import Batch
from beliefnet.models.graph import Links
from beliefnet.models.layer import Comparison, Layer
from beliefnet.models.parameters import Parameters
from beliefnet.models.units import ScalarUnits, Units
from beliefnet.models.units.layout import Layout

SWEEPS_IN_A_REPLAY = 50


class Prior(ABC):
    """A distribution over the states of one layer, known up to its partition function Z."""

    n_hidden_layers: ClassVar[int]  # above that one, which it sums out
    up: Layer[ScalarUnits]  # holds its weights, and the bias of the network's top layer

    @classmethod
    @abstractmethod
    def from_parameters(cls, below: Units, top: ScalarUnits, parameters: Parameters, mask: Array | None) -> "Prior":
        """From the last of a network's parameters, given the units of its last two layers and their mask."""

    @abstractmethod
    def log_weight(self, states: Array) -> Array:
        """log p(states) + log Z."""

    @abstractmethod
    def compare(self, states: Array, *, scored: bool) -> Comparison:
        """`log_weight` and its slope. The slope of log Z is left to the chains."""

    @abstractmethod
    def draw(self, n_rows: int, noise: Noise) -> Array:
        """Independent samples; or, if it has an `rbm`, mere starts for `gibbs`."""

    def gibbs(self, states: Array, n_sweeps: int, noise: Noise) -> Array:
        """Steps of a Markov chain from each row, which leave the prior as it is."""
        return self.draw(len(states), noise)

    @property
    def rbm(self) -> "BoltzmannPrior | None":
        """The RBM whose Z and samples take enumeration, annealing or chains. Without one, Z is 1."""
        return None

    @property
    def links(self) -> Links[ScalarUnits] | None:
        """Those among its units, if it has any."""
        return None

    @property
    def conditionals(self) -> Sequence[tuple[Layer[ScalarUnits], Layer[Units]]]:
        """For each of its hidden layers, that given the layer below, and the layer below given that."""
        return ()


@dataclass
class IndependentPrior(Prior):
    """A directed layer without inputs. Parameters that link its units make it a `LinkedPrior`."""

    n_hidden_layers = 0
    up: Layer[ScalarUnits]

    @classmethod
    def from_parameters(cls, below: Units, top: ScalarUnits, parameters: Parameters, mask: Array | None) -> Prior:
        if parameters.top_lateral is not None:
            return LinkedPrior.from_parameters(below, top, parameters, mask)
        return cls(Layer.from_arrays(top, np.empty((0, len(parameters.biases[-1]))), parameters.biases[-1]))

    def log_weight(self, states: Array) -> Array:
        return self.up.units.log_probability(self.up.bias[None, :], states)

    def compare(self, states: Array, *, scored: bool) -> Comparison:
        return self.up.compare(states[:, :0], states, field=self.up.bias[None, :], scored=scored)

    def draw(self, n_rows: int, noise: Noise) -> Array:
        return self.up.units.draw_particles(self.up.bias[None, :], noise, n_rows)


@dataclass
class LinkedPrior(Prior):
    """Bits that each depend on those before them."""

    n_hidden_layers = 0
    up: Links[ScalarUnits]

    @classmethod
    def from_parameters(cls, below: Units, top: ScalarUnits, parameters: Parameters, mask: Array | None) -> Self:
        assert parameters.top_lateral is not None
        return cls(Links.among(top, Layout(len(parameters.top_lateral)), parameters.top_lateral, parameters.biases[-1]))

    @property
    def links(self) -> Links[ScalarUnits]:
        return self.up

    def log_weight(self, states: Array) -> Array:
        return self.up.log_probability(states, states)

    def compare(self, states: Array, *, scored: bool) -> Comparison:
        return self.up.compare(states, states, scored=scored)

    def draw(self, n_rows: int, noise: Noise) -> Array:
        return self.up.in_turn(None, self.up.chances(noise, n_rows)).states


@dataclass
class BoltzmannPrior(Prior):
    """p(v, h) = base(v) base(h) exp(b.v + c.h + v W h) / Z, held as its two conditionals, which share their weights."""

    n_hidden_layers = 1
    up: Layer[ScalarUnits]
    down: Layer[Units]
    reservoir: Array | None = None  # the hidden states of the chains of training, which show where modes lie

    @classmethod
    def from_parameters(cls, below: Units, top: ScalarUnits, parameters: Parameters, mask: Array | None) -> Self:
        if parameters.hidden_shape is not None:
            top = top.shaped(parameters.hidden_shape)
        elif top.n_shape_parameters:
            top = top.shaped(np.zeros((top.n_shape_parameters, len(parameters.biases[-1]))))
        up = Layer.from_arrays(top, parameters.weights[-1], parameters.biases[-1], mask, two_way=True)
        rbm = cls(up, up.turned(below, parameters.biases[-2]))
        if parameters.reservoir is not None:
            rbm.reservoir = top.backend.array(np.array(parameters.reservoir, np.uint8 if top.are_bits else np.float32))
        return rbm

    @property
    def rbm(self) -> Self:
        return self

    @property
    def conditionals(self) -> Sequence[tuple[Layer[ScalarUnits], Layer[Units]]]:
        return [(self.up, self.down)]

    def log_weight(self, states: Array, field: Field | None = None) -> Array:
        """Minus the free energy of visible states. Pass the hidden `field` if it is at hand."""
        return _summed_out(states, self.down, self.up, field)

    def hidden_log_weight(self, hidden: Array) -> Array:
        """log p(hidden) + log Z."""
        return _summed_out(hidden, self.up, self.down, None)

    def compare(self, states: Array, *, scored: bool) -> Comparison:
        field = self.up.field(states, exact=False)
        return Comparison(states, self.up.units.mean(field), self.log_weight(states, field) if scored else None)

    def draw(self, n_rows: int, noise: Noise) -> Array:
        return self.down.units.draw_particles(0 * self.down.bias[None, :], noise, n_rows)

    def starts(self, batch: Batch, noise: Noise) -> Array:
        """States for rows of data, from which chains can fill their missing cells."""
        units, states = self.down.units, self.down.units.observe(batch.states, noise)
        return states if batch.known is None or units.whitening is None else units.blanked(batch.known, states, states)

    def sweep(self, visible: Array, noise: Noise, known: Array | None = None) -> Array:
        """One step of block Gibbs sampling, which leaves any `known` cells as they are."""
        new = self.down.draw(self.up.draw(visible, noise, exact=False), noise, exact=False)
        return new if known is None else self.down.units.clamp(known, visible, new)

    def gibbs(self, states: Array, n_sweeps: int, noise: Noise, known: Array | None = None) -> Array:
        (states,) = _sweeps(self._scan, n_sweeps % SWEEPS_IN_A_REPLAY, noise, states, known)
        for _ in range(n_sweeps // SWEEPS_IN_A_REPLAY):
            (states,) = self._many_sweeps(noise, states, known)
        return states

    @cached
    def _scan(self) -> Scan:
        return self.up.backend.scanned(partial(_sweep, BoltzmannPrior(self.up, self.down)))  # no reference cycle

    @cached
    def _many_sweeps(self) -> Callable[..., Sequence[Array]]:
        return self.up.backend.replayed(partial(_sweeps, self._scan, SWEEPS_IN_A_REPLAY))


def _sweep(rbm: BoltzmannPrior, noise: Noise, visible: Array, known: Array | None) -> tuple[Array, Array | None]:
    return rbm.sweep(visible, noise, known), known


def _sweeps(scan: Scan, n_sweeps: int, noise: Noise, visible: Array, known: Array | None) -> Sequence[Array]:
    return scan(noise, n_sweeps, (visible, known))[:1]


def _summed_out(states: Array, layer: Layer[Units], other: Layer[Units], field: Field | None) -> Array:
    """The log-weight of one layer's states, with the other layer, which they give this `field`, summed out."""
    linear = layer.backend.dot(states, layer.bias) + layer.units.log_base(states)
    return linear + other.units.log_normalizer(other.field(states) if field is None else field)
