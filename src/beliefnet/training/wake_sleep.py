"""Wake-sleep (Hinton, Dayan, Frey & Neal 1995), reweighted (Bornschein & Bengio 2015).

With one particle it is the 1995 algorithm. With an RBM for a prior it is the up-down algorithm
(Hinton, Osindero & Teh 2006).
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.models.batch import Batch
from beliefnet.models.labels import Labels
from beliefnet.models.layer import Comparison
from beliefnet.models.network import Network, beside_labels, blanked, mean_pass
from beliefnet.training.chains import Chains
from beliefnet.training.contrastive import completed
from beliefnet.training.learner import Learner
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.recipe import Stage


class Wake(NamedTuple):
    generative: list[Factors]  # for each layer, and then for any lateral links of the visible one
    prior: Factors  # for an RBM, the positive phase alone
    recognition: list[Factors]  # empty for one particle, where it would be pure noise


def wake(network: Network, batch: Batch, n_particles: int, noise: Noise) -> Wake:
    """Explain real rows with the recognition model, and move toward the better explanations."""
    observed = network.units.observe(batch.states, noise)
    states, fields = network.recognize(blanked(network.units, observed, batch), noise, n_particles)
    below, known, lowest_field, log_proposal = [observed, *states[1:]], [batch.known] + [None] * len(states), None, None
    if (linked := network.linked) and batch.known is not None:  # the missing cells join the particles
        lowest_field, known[0] = linked.field(states[1], exact=False), None
        below[0], log_proposal, _ = linked.complete(lowest_field, observed, states[0], batch.known, noise)
    top = beside_labels(network.backend, states[-1], batch.targets)
    p = [
        partial(layer.compare, states[k + 1], below[k], known[k], None if k else lowest_field)
        for k, layer in enumerate(network.generative)
    ]
    p.append(partial(network.prior.compare, top))
    q = [
        partial(layer.compare, states[k], states[k + 1], field=fields[k]) for k, layer in enumerate(network.recognition)
    ]

    works = [*p, *q] if n_particles > 1 else p  # a lone particle needs no weight, and so no scores
    terms = network.backend.together(*(partial(work, scored=n_particles > 1) for work in works))
    weights = _normalize(network, terms[: len(p)], terms[len(p) :], log_proposal, len(observed))
    gradients = [term.gradient(weights) for term in terms]
    lateral = [gradients[0]._replace(states=below[0])] if linked else []
    return Wake(gradients[: len(p) - 1] + lateral, gradients[len(p) - 1], gradients[len(p) :])


def sleep(network: Network, top: Array, noise: Noise, real: Batch | None = None) -> list[Factors]:
    """Dream down from states of the prior, and move the recognition model toward the dream's causes.

    The dreams lack the cells that the `real` rows lack, so that q learns to do without them.
    """
    dream = network.descend(top, noise, exact=False)
    if real is not None and real.known is not None:
        n_copies = -(-len(top) // len(real.states))
        real = real.each(lambda rows: network.backend.xp.concat([rows] * n_copies)[: len(top)])
        dream[0] = blanked(network.units, dream[0], real)
    q = [partial(layer.compare, dream[k], dream[k + 1], scored=False) for k, layer in enumerate(network.recognition)]
    return [term.gradient(1 / len(top)) for term in network.backend.together(*q)]


def discriminate(labels: Labels, features: Array, true: Any, emphasis: float, noise: Noise) -> Factors:
    """The slope of emphasis * mean log p(label | features), from each row's true label and one that the RBM draws."""
    xp, log_weights = labels.backend.xp, labels.log_weights(features)
    drawn = labels.units.draw(xp.asarray(log_weights - log_weights[:, :1], dtype=xp.float32), noise)
    is_wrong = xp.any(drawn != true, axis=1)  # otherwise the two cancel
    states = xp.concat([beside_labels(labels.backend, features, one_hot) for one_hot in (true, drawn)])
    weights = xp.asarray(is_wrong, dtype=xp.float32) * (emphasis / len(true))
    return Factors(states, labels.rbm.up.mean(states, exact=False), xp.concat([weights, -weights]))


def top_states(network: Network, batch: Batch, noise: Noise) -> Array:
    """A draw of the top RBM's visible states for each row."""
    if rbm := network.lone_rbm:
        return completed(rbm, batch, noise)
    rows = blanked(network.units, network.units.observe(batch.states, noise), batch)
    return beside_labels(network.backend, network.recognize(rows, noise).states[-1], batch.targets)


def _normalize(
    network: Network, p: Sequence[Comparison], q: Sequence[Comparison], log_proposal: Array | None, n_rows: int
) -> Any:
    """Weights in proportion to p / q that sum to 1 / n_rows over the particles of each row.

    The `log_proposal` is that of any missing cells that were drawn.
    """
    if not q:
        return 1 / n_rows
    log_p, log_q = ([term.log_probability for term in terms] for terms in (p, q))
    return network.backend.particle_weights(log_p, log_q if log_proposal is None else [*log_q, log_proposal], n_rows)


class WakeSleep(Learner):
    """Trains every layer of a network. An RBM prior needs `chains`."""

    def __init__(self, network: Network, chains: Chains | None) -> None:
        self.network, self.chains = network, chains
        self.learned_units = None if network.linked else network.units  # a linked layer has a field for its spread
        links = [network.linked.links] if network.linked else []
        self.optimizer = Optimizer(network.prior, [*network.generative, *links, *network.recognition], *links)
        n_labels = network.architecture.n_labels
        self.labels = Labels(chains.rbm, n_labels) if n_labels and chains else None
        # Under an RBM the bound includes log Z, which moves at every step and is dear to estimate.
        self.name, self.measure = ("up-down", "reconstruction") if chains else ("wake-sleep", "bound")

    def gradients(self, batch: Batch, stage: Stage, noise: Noise) -> list[Gradient]:
        awake, (negative, asleep) = self.network.backend.together(
            partial(wake, self.network, batch, stage.n_particles, noise), partial(self._dream, batch, stage, noise)
        )
        if self.labels and stage.label_emphasis:
            features = mean_pass(self.network.recognition, self.network.filled(batch, exact=False))
            negative.append(discriminate(self.labels, features, batch.targets, stage.label_emphasis, noise))
        recognition = zip(*(phase for phase in (awake.recognition, asleep) if phase), strict=True)
        return [[awake.prior, *negative], *zip(awake.generative, strict=True), *recognition]

    def _dream(self, batch: Batch, stage: Stage, noise: Noise) -> tuple[list[Factors], list[Factors]]:
        """The prior's negative phase, if it has one, and the sleep phase.

        Under lateral links a dream goes cell by cell, and teaches q no more than the weighted particles do.
        """
        negative = [self.chains.advance(stage.gibbs_steps, noise)] if self.chains else []
        if self.network.linked and stage.n_particles > 1:
            return negative, []
        top = negative[0].states if negative else self.network.prior.draw(len(batch.states), noise)
        return negative, sleep(self.network, top, noise, batch)

    def top_states(self, batch: Batch, noise: Noise) -> Array:
        return top_states(self.network, batch, noise)

    def residuals(self, batch: Batch, stage: Stage, noise: Noise) -> tuple[Factors, Array | None]:
        lowest = wake(self.network, batch, stage.n_particles, noise).generative[0]
        return lowest._replace(states=self.network.units.scaled(batch.states)), batch.known

    def score(self, batch: Batch, noise: Noise) -> Array:
        network = self.network
        rows = blanked(network.units, network.units.observe(batch.states, noise), batch)
        if self.chains:
            hidden = network.recognition[0].draw(rows, noise, exact=False)
            if (linked := network.linked) and batch.known is not None:
                field = linked.field(hidden, exact=False)
                return linked.weigh(field, linked.complete(field, rows, rows, batch.known, noise))
            return network.generative[0].log_probability(hidden, rows, batch.known, exact=False)
        return network.weigh(rows, noise, known=batch.known, exact=False)[1]
