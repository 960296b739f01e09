"""The stack: directed layers under a prior, and the recognition layers that lead back up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from beliefnet.backends.primitives import Array, Backend, Noise
from beliefnet.models.layer import Layer
from beliefnet.models.priors import BoltzmannPrior, IndependentPrior, Prior


class Parameters(NamedTuple):
    """A network as NumPy arrays. Layer 0 is visible; W[l] and R[l] have shape (n_l, n_l+1)."""

    weights: list[Array]  # W[l]
    biases: list[Array]  # b[l], of layer l
    recognition_weights: list[Array]  # R[l]; an RBM on top is its own recognition layer
    recognition_biases: list[Array]  # c[l], of layer l + 1


class Particles(NamedTuple):
    """Draws from the recognition model. The particles of a row are consecutive in each hidden layer."""

    states: list[Array]  # the rows themselves, then each layer up to the prior's
    fields: list[Array]  # fields[l] drew states[l + 1]


@dataclass
class Network:
    """generative[l] is p(s_l | s_l+1) and recognition[l] is q(s_l+1 | s_l). An RBM has neither.

    A list of states runs from the visible layer to the prior's. The hidden layer of an RBM prior
    is summed out, so it has no entry.
    """

    prior: Prior
    generative: Sequence[Layer] = ()
    recognition: Sequence[Layer] = ()

    @classmethod
    def from_parameters(
        cls, backend: Backend, parameters: Parameters, *, boltzmann_top: bool, base_rates: Array | None = None
    ) -> Self:
        w, b, r, c = parameters
        prior: Prior
        if boltzmann_top:
            prior = BoltzmannPrior.from_arrays(backend, w[-1], b[-2], b[-1], base_rates)
        else:
            prior = IndependentPrior.from_arrays(backend, b[-1])
        directed = range(len(w) - boltzmann_top)
        generative = [Layer.from_arrays(backend, w[depth].T, b[depth]) for depth in directed]
        return cls(prior, generative, [Layer.from_arrays(backend, r[depth], c[depth]) for depth in directed])

    def parameters(self) -> Parameters:
        return Parameters(
            [layer.matrix().T for layer in self.downward],
            [np.array(layer.bias) for layer in (*self.downward, self.prior.layer)],
            [layer.matrix() for layer in self.upward],
            [np.array(layer.bias) for layer in self.upward],
        )

    @property
    def backend(self) -> Backend:
        return self.prior.layer.backend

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
        return [layer.n_units for layer in (*self.downward, self.prior.layer)]

    def recognize(self, rows: Array, noise: Noise, n_particles: int = 1, *, exact: bool = True) -> Particles:
        """Draw hidden states from q, `n_particles` for each row. They share the row's first field."""
        particles = Particles([rows], [])
        for depth, layer in enumerate(self.recognition):
            particles.fields.append(layer.field(particles.states[-1], exact=exact))
            particles.states.append(layer.units.draw(particles.fields[-1], noise, repeats=1 if depth else n_particles))
        return particles

    def descend(self, top: Array, noise: Noise, *, exact: bool = True) -> list[Array]:
        """The ancestral pass: the states of every layer, given those of the prior's."""
        states = [top]
        for layer in reversed(self.generative):
            states.insert(0, layer.draw(states[0], noise, exact=exact))
        return states

    def log_joint_terms(self, states: Sequence[Array]) -> list[Array]:
        """log p(s_l | s_l+1) for each layer, then the prior's `log_weight`, in nats."""
        links = zip(self.generative, states[1:], states, strict=False)
        return [
            *(layer.log_probability(above, below) for layer, above, below in links),
            self.prior.log_weight(states[-1]),
        ]

    def log_proposal_terms(self, particles: Particles) -> list[Array]:
        """log q(s_l+1 | s_l) for each hidden layer, in nats."""
        links = zip(self.recognition, particles.fields, particles.states[1:], strict=True)
        return [layer.units.log_probability(field, states) for layer, field, states in links]

    def log_importance(self, particles: Particles) -> Array:
        """log p(x, h) - log q(h | x) for each particle, plus log Z where the prior is an RBM."""
        return np.asarray(sum(self.log_joint_terms(particles.states)) - sum(self.log_proposal_terms(particles)))


def mean_pass(layers: Sequence[Layer], values: Array) -> Array:
    """Feed probabilities through layers in turn, without drawing."""
    for layer in layers:
        values = layer.mean(values)
    return values
