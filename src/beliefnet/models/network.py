"""The stack: directed layers under a prior, and the recognition layers that lead back up."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field, Noise, stretch
from beliefnet.models.architecture import Architecture
from beliefnet.models.batch import Batch
from beliefnet.models.lateral import LinkedLayer
from beliefnet.models.layer import Layer
from beliefnet.models.parameters import Parameters
from beliefnet.models.priors import BoltzmannPrior, Prior
from beliefnet.models.units import ScalarUnits, Units

FILLING_PASSES = 4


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
    generative: Sequence[Layer[Units]] = ()
    recognition: Sequence[Layer[ScalarUnits]] = ()

    @classmethod
    def from_parameters(cls, backend: Backend, architecture: Architecture, parameters: Parameters) -> Self:
        w, b, r, c, log_scale, *_ = parameters
        generative, recognition = list[Layer[Units]](), []
        for depth in range(len(w)):
            below = architecture.units_below(backend, depth, log_scale, parameters.whitening)
            above, mask = architecture.units_above(backend, depth), architecture.mask(depth)
            if depth < architecture.n_directed:
                down = w[depth].T, b[depth], mask if mask is None else mask.T
                if parameters.lateral and depth == 0:
                    generative.append(LinkedLayer.over(below, *down, architecture.visible, parameters.lateral))
                else:
                    generative.append(Layer.from_arrays(below, *down))
                recognition.append(Layer.from_arrays(above, r[depth], c[depth], mask))
        return cls(
            architecture, architecture.prior.from_parameters(below, above, parameters, mask), generative, recognition
        )

    def parameters(self) -> Parameters:
        rbm = self.prior.rbm
        extras = [self.units.log_scale, rbm.reservoir if rbm else None, self.prior.up.units.shape]
        log_scale, reservoir, hidden_shape = (x if x is None else np.array(self.backend.numpy(x)) for x in extras)
        return Parameters(
            [layer.matrix().T for layer in self.downward],
            [layer.biases() for layer in (*self.downward, self.prior.up)],
            [layer.matrix() for layer in self.upward],
            [layer.biases() for layer in self.upward],
            log_scale,
            reservoir,
            copy.deepcopy(self.units.whitening),
            self.linked.lateral_parameters() if self.linked else None,
            self.prior.links.matrix() if self.prior.links else None,
            hidden_shape,
        )

    @property
    def backend(self) -> Backend:
        return self.prior.up.backend

    @property
    def units(self) -> Units:
        """The visible ones."""
        return self.downward[0].units

    @property
    def lone_rbm(self) -> BoltzmannPrior | None:
        """If the network is nothing but that."""
        return None if self.generative else self.prior.rbm

    @property
    def linked(self) -> LinkedLayer | None:
        """The visible layer, if it is directed and has lateral links."""
        return next((layer for layer in self.generative[:1] if isinstance(layer, LinkedLayer)), None)

    @property
    def upward(self) -> list[Layer[ScalarUnits]]:
        """For each hidden layer, its distribution given the layer below."""
        return [*self.recognition, *(up for up, _ in self.prior.conditionals)]

    @property
    def downward(self) -> list[Layer[Units]]:
        """For each layer but the top one, its distribution given the layer above."""
        return [*self.generative, *(down for _, down in self.prior.conditionals)]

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
            particles.states.append(
                layer.units.draw_particles(particles.fields[-1], noise, 1 if depth else n_particles)
            )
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
        """log p(s_l | s_l+1) for each layer, then the prior's `log_weight`. Only a plain layer can omit cells."""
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
            drawn, term = layer.units.draw_scored(field, noise, 1 if depth else n_particles)
            states.append(drawn)
            terms.append(term)
        return states, terms

    def weigh(
        self, rows: Array, noise: Noise, n_particles: int = 1, known: Array | None = None, *, exact: bool = True
    ) -> tuple[list[Array], Any]:
        """Particles from q, and log p(x, h) - log q(h | x) for each, plus log Z where the prior is an RBM."""
        states, log_proposals = self.propose(rows, noise, n_particles)
        if self.linked and known is not None:
            completion = self.linked.complete(self.linked.field(states[1], exact=exact), rows, rows, known, noise)
            states[0], known, log_proposals = completion.states, None, [*log_proposals, completion.log_proposal]
        return states, sum(self.log_joint_terms(states, known, exact=exact)) - sum(log_proposals)

    def filled(self, batch: Batch, *, exact: bool = True) -> Array:
        """The rows' states, with each missing cell at the mean that passes up and down settle on."""
        states = blanked(self.units, self.units.scaled(batch.states), batch)
        if batch.known is None:
            return states
        for _ in range(FILLING_PASSES):
            states = self.downward[0].fill(self.upward[0].mean(states, exact=exact), states, batch.known, exact=exact)
        return states


def blanked(units: Units, states: Array, batch: Batch) -> Array:
    """As the recognition model sees them: where the batch lacks a cell, each unit has its mean."""
    return states if batch.known is None else units.blanked(batch.known, states, batch.states)


def mean_pass(layers: Sequence[Layer[Units]], values: Array) -> Array:
    """Loader probabilities through layers in turn, without drawing."""
    for layer in layers:
        values = layer.mean(values)
    return values


def beside_labels(backend: Backend, states: Array, labels: Array | None) -> Array:
    """The visible states of a top RBM."""
    xp = backend.xp
    return states if labels is None else xp.concat([states, stretch(xp, labels, len(states))], axis=1)
