"""Samples of p(x)^beta, where beta is 1 over a temperature, by sequential Monte Carlo (Del Moral et al. 2006).

Scaling the weights would temper p(x, h), which is another distribution. Here chains begin as samples of the model. At
each step of beta they are resampled by their log-weights, and Metropolis-Hastings moves part the copies again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from beliefnet.arrays import Array, Doubles, Keys, Mask
from beliefnet.backends.interface import Backend
from beliefnet.backends.links import Clues
from beliefnet.backends.primitives import Noise
from beliefnet.backends.randomness import seeded_noise, systematic_picks
from beliefnet.inference.estimates import log_mean_exp
from beliefnet.inference.missing import Conditional
from beliefnet.models.batch import Batch
from beliefnet.models.graph import Graph
from beliefnet.models.units.layout import Layout

FEWEST_CHAINS, MOST_CHAINS, CELLS_AT_ONCE = 256, 8192, 2**22
EFFECTIVE_SHARE, GOOD_ACCEPTANCE = 0.8, 0.4  # of the chains at a step of beta; of the moves
AT_EACH_STEP, AT_THE_END = (1, 10), (20, 200)  # how often each cell should be drawn anew, and the most moves for that
MOST_REPLICAS, PARTICLES = 8, 16


def count_chains(n_rows: int, n_units: int) -> int:
    """For the next block of so many rows."""
    return max(min(n_rows, MOST_CHAINS, CELLS_AT_ONCE // n_units), FEWEST_CHAINS)


class Walk(ABC):
    """A model's log-weights, and a way to move among its visible states. Cells that are `held` never change."""

    def __init__(self, backend: Backend, layout: Layout, held: Mask, seed: int) -> None:
        self.backend, self.layout, self.held = backend, layout, held  # NumPy's, with a value for each cell
        self.noise, self.rng = seeded_noise(seed, 5), np.random.default_rng((seed, 5))

    @abstractmethod
    def log_weights(self, states: Array, keys: Keys) -> Doubles:
        """log p(states), up to a constant. If that is an estimate, a chain's key fixes its noise."""

    @abstractmethod
    def propose(self, states: Array, beta: float, share: float) -> tuple[Array, Array]:
        """States with about that share of each renewed, and log q(back) - log q(forth)."""

    def _kept(self, share: float, n_rows: int) -> Array:
        """The units of the cells that a move leaves alone."""
        is_kept = np.repeat(self.held | (self.rng.random(len(self.held)) >= share), self.layout.cell_sizes)
        return self.backend.array(np.tile(is_kept, (n_rows, 1)))


class GraphWalk(Walk):
    """Some units are drawn anew from their parents."""

    def __init__(self, graph: Graph, held: Mask, seed: int) -> None:
        super().__init__(graph.backend, Layout(len(held)), held, seed)
        self.graph = graph

    def log_weights(self, states: Array, keys: Keys) -> Doubles:
        return self.backend.numpy(self.graph.log_probability(states))

    def propose(self, states: Array, beta: float, share: float) -> tuple[Array, Array]:
        graph, kept = self.graph, self._kept(share, len(states))
        new = graph.draw(states, kept, self.noise)
        return new, graph.log_probability(states, ~kept) - graph.log_probability(new, ~kept)


class NetworkWalk(Walk):
    """Up to the first hidden layer, and back down to some of the cells.

    It goes up beta times, rounded up, and down from the mean of those. For an RBM at a whole beta that is Gibbs
    sampling of as many copies of the hidden layer, and no move is refused.
    """

    def __init__(self, conditional: Conditional, held: Mask, seed: int) -> None:
        self.conditional, self.network = conditional, conditional.network
        super().__init__(self.network.backend, layout := self.network.architecture.visible, held, seed)
        self.discrete = Layout(layout.n_bits, layout.group_sizes).units(self.backend)

    def log_weights(self, states: Array, keys: Keys) -> Doubles:
        network = self.network
        if network.lone_rbm:
            return self.backend.numpy(network.prior.log_weight(states))
        if self.conditional.lists:
            return self.conditional.log_weights(Batch(network.units.unscaled(states)), PARTICLES)
        # With the same noise before and after a move, most of the estimate's error cancels.
        log_weights = network.weigh(states, Noise(keys), PARTICLES, exact=False)[1]
        return self.backend.numpy(log_mean_exp(log_weights.reshape(len(states), -1), self.backend.xp))

    def propose(self, states: Array, beta: float, share: float) -> tuple[Array, Array]:
        backend, xp, up, first = self.backend, self.backend.xp, self.network.upward[0], self.layout.n_discrete_units
        n_replicas = 1 if self.network.linked else min(math.ceil(beta), MOST_REPLICAS)
        before = backend.values(up.field(states, exact=False))
        hidden = up.units.draw_particles(before, self.noise, n_replicas)
        if n_replicas > 1:
            hidden = hidden.reshape(len(states), n_replicas, -1).mean(axis=1, dtype=xp.float32)
        new, log_ratio = self._discrete(states, hidden, beta, share) if first else (states[:, :0], 0.0)
        if first < states.shape[1]:
            new, more = self._with_gaussians(new, states, hidden, beta, share)
            log_ratio = log_ratio + more
        after = backend.values(up.field(new, exact=False))
        gain = backend.dot(hidden, after - before) - up.units.log_normalizer(after) + up.units.log_normalizer(before)
        return new, log_ratio + n_replicas * gain

    def _discrete(self, states: Array, hidden: Array, beta: float, share: float) -> tuple[Array, Array]:
        backend, first, kept = self.backend, self.layout.n_discrete_units, self._kept(share, len(states))
        field = backend.values(self.network.downward[0].field(hidden, exact=False))
        if (linked := self.network.linked) is None:
            field = beta * field[:, :first]
            new = backend.where(kept[:, :first], states[:, :first], self.discrete.draw(field, self.noise))
            return new, backend.dot(states[:, :first], field) - backend.dot(new, field)

        def log_proposal(rows: Array) -> Array:
            total = field + backend.values(linked.links.field(rows))
            return self.discrete.log_probability(total[:, :first], rows[:, :first], ~kept[:, :first])

        new = linked.links.in_turn(field, linked.links.chances(self.noise, len(field)), Clues(states, kept)).states
        return new, log_proposal(states) - log_proposal(backend.xp.concat([new, states[:, first:]], axis=1))

    def _with_gaussians(
        self, discrete: Array, states: Array, hidden: Array, beta: float, share: float
    ) -> tuple[Array, Array]:
        """An autoregressive step, which would keep normals of variance 1 / beta about the layer's means as they are."""
        backend, first = self.backend, self.layout.n_discrete_units
        centres = self.network.downward[0].mean(hidden, exact=False)[:, first:]
        scatter = math.sqrt(share / beta) * backend.normal(self.noise, *centres.shape)
        moved = centres + math.sqrt(1 - share) * (states[:, first:] - centres) + scatter
        new = backend.xp.concat([discrete, moved], axis=1)
        if self.held.any():
            new = self.network.units.clamp(self._kept(1.0, len(states)), states, new)
        return new, beta / 2 * ((new[:, first:] - centres) ** 2 - (states[:, first:] - centres) ** 2).sum(axis=1)


@dataclass
class _Chains:
    walk: Walk
    states: Array
    keys: Keys
    log_weights: Doubles
    allows: Callable[[Array], Mask] | None
    share: float = 0.5  # of the cells in a move

    def resample(self, log_weights: Doubles) -> None:
        picks = self.walk.rng.permutation(systematic_picks(log_weights, self.walk.rng, len(log_weights)))
        self.states = self.states[self.walk.backend.array(picks)]
        self.keys, self.log_weights = self.keys[picks], self.log_weights[picks]

    def move(self, beta: float, n_renewals: float, most_moves: int) -> None:
        walk, backend, least_share = self.walk, self.walk.backend, 0.25 / len(self.walk.held)
        for _ in range(most_moves):
            new, log_ratio = walk.propose(self.states, beta, self.share)
            log_weights = walk.log_weights(new, self.keys)
            odds = beta * (log_weights - self.log_weights) + backend.numpy(log_ratio)
            is_taken = (odds > -walk.rng.exponential(size=len(odds))) & (self.allows(new) if self.allows else True)
            taken = backend.array(np.flatnonzero(is_taken))
            self.states[taken], self.log_weights[is_taken] = new[taken], log_weights[is_taken]
            n_renewals -= self.share * is_taken.mean()
            self.share = min(max(self.share * math.exp(is_taken.mean() - GOOD_ACCEPTANCE), least_share), 1.0)
            if n_renewals <= 0:
                return


def temper(walk: Walk, samples: Array, temperature: float, allows: Callable[[Array], Mask] | None = None) -> Array:
    """Turn the states of samples of the model into as many at that temperature, all of which `allows` accepts."""
    keys, beta, goal = walk.rng.integers(2**64, size=len(samples), dtype=np.uint64), 1.0, 1 / temperature
    chains = _Chains(walk, samples * 1, keys, walk.log_weights(samples, keys), allows)
    while beta != goal:
        chains.move(beta, *AT_EACH_STEP)
        beta, before = _next_beta(chains.log_weights, beta, goal), beta
        chains.resample((beta - before) * chains.log_weights)
    chains.move(beta, *AT_THE_END)
    return chains.states


def _next_beta(log_weights: Doubles, beta: float, goal: float) -> float:
    """As far as leaves enough of the chains effective, and at most a factor of 2, since they may lack some states."""

    def surplus(other: float) -> float:
        return float(1 / np.sum(softmax((other - beta) * log_weights) ** 2) / len(log_weights) - EFFECTIVE_SHARE)

    farthest = min(max(goal, beta / 2), 2 * beta)
    return farthest if surplus(farthest) >= 0 else float(brentq(surplus, beta, farthest))
