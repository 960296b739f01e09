"""The stack: directed layers under a prior, and the recognition layers that lead back up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Field, Noise, stretch
from beliefnet.models.batch import Batch
from beliefnet.models.layer import Layer
from beliefnet.models.mixed import Layout, gaussians_in
from beliefnet.models.priors import BoltzmannPrior, IndependentPrior, Prior
from beliefnet.models.units import Bernoulli, Units

FILLING_PASSES = 4


class Parameters(NamedTuple):
    """A network as NumPy arrays. Layer 0 is visible; W[l] and R[l] have shape (n_l, n_l+1)."""

    weights: list[Array]  # W[l]
    biases: list[Array]  # b[l], of layer l
    recognition_weights: list[Array]  # R[l]; an RBM on top is its own recognition layer
    recognition_biases: list[Array]  # c[l], of layer l + 1
    log_scale: Array | None = None  # of the Gaussian units
    base_rates: Array | None = None  # of an RBM on top
    reservoir: Array | None = None


class Architecture(NamedTuple):
    """All about a network that training does not change."""

    visible: Layout
    hidden_sizes: tuple[int, ...]
    boltzmann_top: bool
    masks: Sequence[Array | None] | None = None  # shaped like W[l]
    n_labels: int = 0  # a group of units beside the top RBM's visible ones

    def mask(self, depth: int) -> Array | None:
        mask = self.masks[depth] if self.masks else None
        if mask is not None and self.has_labels(depth):
            return np.vstack([mask, np.ones((self.n_labels, mask.shape[1]), bool)])
        return mask

    def has_labels(self, depth: int) -> bool:
        return self.n_labels > 0 and depth == len(self.hidden_sizes) - 1

    def units(self, backend: Backend, depth: int, log_scale: Array | None = None) -> Units:
        """Those below W[depth]."""
        if depth == 0:
            return self.visible.units(backend, log_scale)
        return Layout(self.hidden_sizes[depth - 1], (self.n_labels,) * self.has_labels(depth)).units(backend)


class Particles(NamedTuple):
    """Draws from the recognition model. The particles of a row are consecutive in each hidden layer."""

    states: list[Array]  # the rows themselves, then each layer up to the prior's
    fields: list[Field]  # fields[l] drew states[l + 1]


@dataclass
class Network:
    """generative[l] is p(s_l | s_l+1) and recognition[l] is q(s_l+1 | s_l). An RBM has neither.

    A list of states runs from the visible layer to the prior's. The hidden layer of an RBM prior
    is summed out, so it has no entry.
    """

    architecture: Architecture
    prior: Prior
    generative: Sequence[Layer] = ()
    recognition: Sequence[Layer] = ()

    @classmethod
    def from_parameters(cls, backend: Backend, architecture: Architecture, parameters: Parameters) -> Self:
        w, b, r, c, log_scale, base_rates, reservoir = parameters
        generative, recognition, top = [], [], len(w) - 1
        for depth in range(len(w) - architecture.boltzmann_top):
            units, mask = architecture.units(backend, depth, log_scale), architecture.mask(depth)
            generative.append(Layer.from_arrays(units, w[depth].T, b[depth], mask if mask is None else mask.T))
            recognition.append(Layer.from_arrays(Bernoulli(backend), r[depth], c[depth], mask))
        if not architecture.boltzmann_top:
            return cls(architecture, IndependentPrior.from_arrays(backend, b[-1]), generative, recognition)
        units = architecture.units(backend, top, log_scale)
        rbm = BoltzmannPrior.from_arrays(units, w[top], b[top], b[top + 1], architecture.mask(top))
        rbm.base_rates = None if base_rates is None else backend.array(np.array(base_rates, np.float32))
        rbm.reservoir = None if reservoir is None else backend.array(np.array(reservoir, np.uint8))
        return cls(architecture, rbm, generative, recognition)

    def parameters(self) -> Parameters:
        extras = [getattr(gaussians_in(self.units), "log_scale", None)]
        extras += [getattr(self.prior, name, None) for name in ("base_rates", "reservoir")]
        return Parameters(
            [layer.matrix().T for layer in self.downward],
            [layer.biases() for layer in (*self.downward, self.prior.layer)],
            [layer.matrix() for layer in self.upward],
            [layer.biases() for layer in self.upward],
            *(None if array is None else np.array(self.backend.numpy(array)) for array in extras),
        )

    @property
    def backend(self) -> Backend:
        return self.prior.layer.backend

    @property
    def units(self) -> Units:
        """The visible ones."""
        return self.downward[0].units

    @property
    def upward(self) -> list[Layer]:
        """For each hidden layer, its distribution given the layer below."""
        return [*self.recognition, *([self.prior.up] if isinstance(self.prior, BoltzmannPrior) else [])]

    @property
    def downward(self) -> list[Layer]:
        """For each layer but the top one, its distribution given the layer above."""
        return [*self.generative, *([self.prior.down] if isinstance(self.prior, BoltzmannPrior) else [])]

    @property
    def sizes(self) -> list[int]:
        return [self.downward[0].n_units, *self.architecture.hidden_sizes]

    def recognize(self, rows: Array, noise: Noise, n_particles: int = 1) -> Particles:
        """Draw hidden states from q, `n_particles` for each row. They share the row's first field.

        Importance weights make up for any proposal, so its weights may be rounded.
        """
        particles = Particles([rows], [])
        for depth, layer in enumerate(self.recognition):
            particles.fields.append(layer.field(particles.states[-1], exact=False))
            particles.states.append(layer.units.draw(particles.fields[-1], noise, repeats=1 if depth else n_particles))
        return particles

    def descend(self, top: Array, noise: Noise, *, exact: bool = True) -> list[Array]:
        """The ancestral pass: the states of every layer, given those of the prior's. It drops any labels."""
        states = [top[:, : self.generative[-1].shape[0]] if self.generative else top]
        for layer in reversed(self.generative):
            states.insert(0, layer.draw(states[0], noise, exact=exact))
        return states

    def log_joint_terms(
        self, states: Sequence[Array], known: Array | None = None, *, exact: bool = True
    ) -> list[Array]:
        """log p(s_l | s_l+1) for each layer, then the prior's `log_weight`, in nats. Gaps need a directed layer."""
        return [
            *(
                layer.log_probability(states[depth + 1], states[depth], None if depth else known, exact=exact)
                for depth, layer in enumerate(self.generative)
            ),
            self.prior.log_weight(states[-1]),
        ]

    def propose(self, rows: Array, noise: Noise, n_particles: int = 1) -> tuple[list[Array], list[Array]]:
        """The states that `recognize` draws, and log q(s_l+1 | s_l) of each hidden layer, in nats."""
        states, terms = [rows], []
        for depth, layer in enumerate(self.recognition):
            field = layer.field(states[-1], exact=False)
            drawn, term = self.backend.propose(field, noise, repeats=1 if depth else n_particles)
            states.append(drawn)
            terms.append(term)
        return states, terms

    def weigh(
        self, rows: Array, noise: Noise, n_particles: int = 1, known: Array | None = None, *, exact: bool = True
    ) -> tuple[list[Array], Any]:
        """Particles from q, and log p(x, h) - log q(h | x) for each, plus log Z where the prior is an RBM."""
        states, log_proposals = self.propose(rows, noise, n_particles)
        return states, sum(self.log_joint_terms(states, known, exact=exact)) - sum(log_proposals)

    def filled(self, batch: Batch, *, exact: bool = True) -> Array:
        """The rows' states, with each gap at the mean that passes up and down settle on."""
        states = self.units.scaled(batch.states)
        if batch.known is None:
            return states
        for _ in range(FILLING_PASSES):
            means = self.downward[0].mean(self.upward[0].mean(states, exact=exact), exact=exact)
            states = self.backend.where(batch.known, states, means)
        return states


def mean_pass(layers: Sequence[Layer], values: Array) -> Array:
    """Feed probabilities through layers in turn, without drawing."""
    for layer in layers:
        values = layer.mean(values)
    return values


def beside_labels(backend: Backend, states: Array, labels: Array | None) -> Array:
    """The visible states of a top RBM."""
    xp = backend.xp
    return states if labels is None else xp.concat([states, stretch(xp, labels, len(states))], axis=1)
