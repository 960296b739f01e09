"""Wake-sleep (Hinton, Dayan, Frey & Neal 1995), reweighted (Bornschein & Bengio 2015).

With one particle it is the 1995 algorithm. With an RBM for a prior it is the up-down algorithm
(Hinton, Osindero & Teh 2006).
"""

from collections.abc import Sequence
from typing import NamedTuple

from beliefnet.backends.primitives import Array, Factors, Noise
from beliefnet.models.layer import Comparison, Layer
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.contrastive import Chains, equal_weights
from beliefnet.training.optimizer import Gradient, Optimizer
from beliefnet.training.settings import Stage


class Wake(NamedTuple):
    generative: list[Factors]
    prior: Factors  # for an RBM, the positive phase alone
    recognition: list[Factors]  # empty for one particle, where it would be pure noise


def wake(network: Network, rows: Array, n_particles: int, noise: Noise) -> Wake:
    """Explain real rows with the recognition model, and move toward the better explanations."""
    states, fields = network.recognize(rows, noise, n_particles, exact=False)
    p = [*map(Layer.compare, network.generative, states[1:], states), network.prior.compare(states[-1])]
    if n_particles == 1:
        q, weights = [], equal_weights(network.backend, len(rows))
    else:
        q = [*map(Layer.compare, network.recognition, states, states[1:], fields)]
        weights = _normalize(network, _total(p) - _total(q), len(rows))
    *generative, prior = (term.gradient(weights) for term in p)
    return Wake(generative, prior, [term.gradient(weights) for term in q])


def sleep(network: Network, top: Array, noise: Noise) -> list[Factors]:
    """Dream down from states of the prior, and move the recognition model toward the dream's causes."""
    dream = network.descend(top, noise, exact=False)
    weights = equal_weights(network.backend, len(top))
    return [term.gradient(weights) for term in map(Layer.compare, network.recognition, dream, dream[1:])]


def _total(terms: Sequence[Comparison]) -> Array:
    return sum((term.log_probability for term in terms[1:]), terms[0].log_probability)


def _normalize(network: Network, log_weights: Array, n_rows: int) -> Array:
    """Weights that sum to 1 / n_rows over the particles of each row."""
    xp = network.backend.xp
    by_row = xp.reshape(log_weights, (n_rows, -1))
    weights = xp.exp(by_row - xp.max(by_row, axis=1, keepdims=True))
    weights /= n_rows * xp.sum(weights, axis=1, keepdims=True)
    return xp.astype(xp.reshape(weights, (-1,)), xp.float32)


class WakeSleep:
    """Trains every layer of a network. An RBM prior needs `chains`."""

    def __init__(self, network: Network, chains: Chains | None) -> None:
        self.network, self.chains = network, chains
        prior = network.prior if isinstance(network.prior, BoltzmannPrior) else network.prior.layer
        self.optimizer = Optimizer(network.backend, [prior, *network.generative, *network.recognition])
        # Under an RBM the bound includes log Z, which moves at every step and is dear to estimate.
        self.name, self.measure = ("up-down", "reconstruction") if chains else ("wake-sleep", "bound")

    def gradients(self, rows: Array, stage: Stage, noise: Noise) -> list[Gradient]:
        network, prior = self.network, self.network.prior
        awake = wake(network, rows, stage.n_particles, noise)
        if isinstance(prior, BoltzmannPrior):
            assert self.chains is not None
            negative = self.chains.advance(prior, stage.gibbs_steps, noise)
            top, prior_gradient = negative.states, [awake.prior, negative]
        else:
            top, prior_gradient = prior.draw(len(rows), noise), [awake.prior]
        asleep = sleep(network, top, noise)
        recognition = zip(awake.recognition, asleep, strict=True) if awake.recognition else zip(asleep, strict=True)
        return [prior_gradient, *zip(awake.generative, strict=True), *recognition]

    def score(self, rows: Array, noise: Noise) -> Array:
        particles = self.network.recognize(rows, noise)
        if self.chains:
            return self.network.generative[0].log_probability(particles.states[1], rows)
        return self.network.log_importance(particles)
