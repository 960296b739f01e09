"""Follow a recipe, for `fit` and `partial_fit` of every generative model."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.models.network import Architecture, Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.balancing import balance
from beliefnet.training.contrastive import Chains, ContrastiveDivergence
from beliefnet.training.feed import Feed
from beliefnet.training.greedy import ROWS_FOR_BIASES, independent_field, new_rbm, random_parameters, stacked_parameters
from beliefnet.training.loop import Course, Loop
from beliefnet.training.settings import Recipe, Stage
from beliefnet.training.steps import STEPS_BETWEEN_REVIEWS, Learner
from beliefnet.training.wake_sleep import WakeSleep, top_states

FEWEST_CHAINS = 10
LONG_FIT = 2_000  # updates
ROWS_TO_COMPARE = 1_000


class Outcome(NamedTuple):
    network: Network
    recipe: Recipe
    history: list[dict[str, Any]]  # a record of each epoch
    chains: Array | None  # the hidden states of the topmost RBM's
    n_steps: int  # into the schedule


class Trainer:
    """Holds the optimisers and chains between calls. Once wake-sleep has begun, later calls continue it alone.

    Given a `network`, it starts from that, `n_steps` into the schedule.
    """

    def __init__(self, architecture: Architecture, seed: int, network: Network | None = None, n_steps: int = 0) -> None:
        self.architecture, self.loop = architecture, Loop(seed, n_steps)
        self.network, self.n_steps, self.n_most_steps = network, n_steps, 0
        self.stack: list[ContrastiveDivergence] = []
        self.wake_sleep: WakeSleep | None = None
        self.chains: Chains | None = None  # those of the topmost RBM

    def train(self, recipe: Recipe, course: Course) -> Outcome:
        history, feed = [], course.training
        if self.network and isinstance(self.network.prior, BoltzmannPrior):
            self.network.prior.reservoir = None  # its weights are about to change
        if recipe.greedy and not (self.network and recipe.wake_sleep):
            for depth in range(len(self.architecture.hidden_sizes)):
                if depth < len(self.stack):
                    history += self._run(self.stack[depth], recipe.greedy, course)
                else:
                    history += self._add_rbm(recipe, recipe.greedy, course)
            self.network = self._assemble(feed)
        if self.network is None:
            parameters = random_parameters(self.loop, feed, self.architecture)
            self.network = Network.from_parameters(feed.backend, self.architecture, parameters)
        if recipe.wake_sleep:
            self.wake_sleep = self.wake_sleep or self._start_wake_sleep(self.network, recipe.wake_sleep, feed)
            history += self._run(self.wake_sleep, recipe.wake_sleep, course)
        stage = recipe.wake_sleep or recipe.greedy
        if recipe.is_whole and stage and stage.persistent and stage.tempering and self.chains:
            self._balance(self.network, self.chains, stage, feed)
        return Outcome(self.network, recipe, history, self.chains.hidden if self.chains else None, self.n_steps)

    def _balance(self, network: Network, chains: Chains, stage: Stage, feed: Feed) -> None:
        """Chains that only the changing weights kept moving come to rest with them. A long fit checks for that."""
        rbm = network.prior
        assert isinstance(rbm, BoltzmannPrior)
        if chains.ladder is None and self.n_most_steps >= LONG_FIT:
            chains.are_stuck(rbm)
            chains.advance(rbm, STEPS_BETWEEN_REVIEWS * stage.gibbs_steps, self.loop.noise)
            if chains.are_stuck(rbm):
                chains.temper(rbm)
        if chains.ladder is None:
            return
        noise, n_rows = (
            self.loop.shared_noise(),
            min(feed.n_rows, ROWS_FOR_BIASES, 1 + 2**23 // rbm.down.n_units),
        )
        rows = np.sort(feed.shuffled(self.loop.rng, n_rows))
        data = np.concat(feed.blocks(rows, partial(top_states, network, noise=noise)))
        balance(rbm, chains, data, self.loop.noise, self.loop.rng)

    def _run(self, learner: Learner, stage: Stage, course: Course) -> list[dict[str, Any]]:
        history = self.loop.run(learner, stage, course)
        self._count_steps(learner)
        return history

    def _count_steps(self, learner: Learner) -> None:
        self.n_steps = self.loop.n_earlier_steps + learner.optimizer.n_steps
        self.n_most_steps = max(self.n_most_steps, learner.optimizer.n_steps)

    def _add_rbm(self, recipe: Recipe, stage: Stage, course: Course) -> list[dict[str, Any]]:
        """By the time that chains are seen to be stuck they have misled the weights, so those start again."""
        feed, is_watched = course.training, recipe.is_whole and stage.tempering == "auto" and stage.persistent
        learner, may_restart = self._next_rbm(stage, feed), is_watched and not self.network

        def must_restart(epoch: int) -> bool:
            is_short = learner.optimizer.n_steps < LONG_FIT
            if is_watched and epoch == stage.n_epochs and is_short and not (recipe.is_scored or learner.chains.ladder):
                self._check_at_rest(learner, feed)
            return may_restart and learner.chains.ladder is not None

        history = self.loop.run(learner, stage, course, until=must_restart)
        if may_restart and learner.chains.ladder:
            return self._add_rbm(recipe, replace(stage, tempering=True), course)
        self.stack.append(learner)
        self._count_steps(learner)
        return history

    def _check_at_rest(self, learner: ContrastiveDivergence, feed: Feed) -> None:
        """With noise of its own, so that a fit that passes is as it would have been."""
        noise, n_rows = seeded_noise(self.loop.noise.counter), min(ROWS_TO_COMPARE, 10 + 2**21 // feed.rows.n_units)
        if learner.chains.have_misled(learner.rbm, learner.visible(feed.take(feed.spaced(n_rows)), noise), noise):
            learner.chains.temper(learner.rbm)

    def _next_rbm(self, stage: Stage, feed: Feed) -> ContrastiveDivergence:
        depth, below = len(self.stack), [learner.rbm for learner in self.stack]
        if self.network:
            down, hidden_bias = self.network.downward[depth], self.network.upward[depth].biases()
            mask = self.architecture.mask(depth)
            rbm = BoltzmannPrior.from_arrays(down.units, down.matrix().T, down.biases(), hidden_bias, mask)
        else:
            rbm = new_rbm(self.loop, feed, self.architecture, below)
        learner, noise = ContrastiveDivergence(rbm, below, self.architecture.has_labels(depth)), self.loop.noise
        visible = learner.visible(self.loop.sample(feed, max(stage.batch_size, FEWEST_CHAINS)), noise)
        self.chains = learner.chains = Chains.start(rbm, visible, noise)
        return learner

    def _assemble(self, feed: Feed) -> Network:
        rbms, boltzmann_top = [learner.rbm for learner in self.stack], self.architecture.boltzmann_top
        if boltzmann_top and len(rbms) == 1:  # no copy, since partial_fit comes here at every call
            return Network(self.architecture, rbms[0])
        top = rbms[-1].up
        top_bias = top.biases() if boltzmann_top else independent_field(self.loop, feed, top.units, rbms)
        return Network.from_parameters(feed.backend, self.architecture, stacked_parameters(rbms, top_bias))

    def _start_wake_sleep(self, network: Network, stage: Stage, feed: Feed) -> WakeSleep:
        self.stack, noise = [], self.loop.noise
        if not isinstance(network.prior, BoltzmannPrior):
            self.chains = None
        elif self.chains is None:
            batch = self.loop.sample(feed, max(stage.batch_size, FEWEST_CHAINS))
            self.chains = Chains.start(network.prior, top_states(network, batch, noise), noise)
        return WakeSleep(network, self.chains)
