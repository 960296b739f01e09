"""The one function that fits a network, for `fit` and `partial_fit` of every estimator and for every trial."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.backends.randomness import seeded_noise
from beliefnet.io.storage import Tree
from beliefnet.models.network import Network
from beliefnet.training import initialization, mixing
from beliefnet.training.balancing import balance
from beliefnet.training.callbacks import Callbacks
from beliefnet.training.chains import Chains
from beliefnet.training.contrastive import ContrastiveDivergence
from beliefnet.training.loader import Data, Loader
from beliefnet.training.loop import Loop
from beliefnet.training.recipe import Recipe, Stage
from beliefnet.training.wake_sleep import WakeSleep, top_states

FEWEST_CHAINS = 10
ROWS_TO_COMPARE = 1_000


@dataclass
class Learners:
    """The optimisers and chains of a fit. Once wake-sleep has begun, a stream goes on with that alone."""

    loop: Loop
    stack: list[ContrastiveDivergence] = field(default_factory=list)
    wake_sleep: WakeSleep | None = None


@dataclass
class Result:
    """What a fit made, and all that another needs to go on from there."""

    network: Network
    history: list[Tree] = field(default_factory=list)  # a record of each epoch
    chains: Array | None = None  # the hidden states of the topmost RBM's
    n_steps: int = 0  # into the schedule
    learners: Learners | None = None  # kept only in a stream, since they are twice the size of the network


def fit(data: Data, recipe: Recipe, callbacks: Callbacks | None = None, start: Result | None = None) -> Result:
    """Train the recipe's network on the data: from random weights, or in place from the `start`."""
    callbacks, network, history = callbacks or Callbacks(), start.network if start else None, []
    learners = (start and start.learners) or Learners(Loop(recipe.seed, start.n_steps if start else 0))
    loop, loader, architecture, chains = learners.loop, data.training, recipe.architecture, None
    if network and network.prior.rbm:
        network.prior.rbm.reservoir = None  # its weights are about to change

    if recipe.greedy and not (network and recipe.wake_sleep):
        for depth in range(len(architecture.hidden_sizes)):
            history += _train_rbm(learners, depth, data, recipe, recipe.greedy, callbacks, network)
        rbms = [learner.rbm for learner in learners.stack]
        top_bias = (
            None if architecture.has_rbm else initialization.independent_field(loop, loader, rbms[-1].up.units, rbms)
        )
        network = initialization.stacked(architecture, rbms, top_bias)
        chains = replace(learners.stack[-1].chains, rbm=rbm) if (rbm := network.prior.rbm) else None
    trained = network or initialization.random_network(loop, loader, architecture)

    if recipe.wake_sleep:
        if learners.wake_sleep is None:
            if chains is None and (rbm := trained.prior.rbm):
                batch = loop.sample(loader, max(recipe.wake_sleep.batch_size, FEWEST_CHAINS))
                chains = Chains.start(rbm, top_states(trained, batch, loop.noise), loop.noise)
            learners.stack, learners.wake_sleep = [], WakeSleep(trained, chains)
        history += loop.run(learners.wake_sleep, recipe.wake_sleep, data, callbacks, lambda: trained)
        chains = learners.wake_sleep.chains

    stage = recipe.wake_sleep or recipe.greedy
    if recipe.is_whole and stage and stage.persistent and stage.tempering and chains:
        _balance_clusters(loop, trained, chains, stage, loader)
    return Result(
        trained, history, chains.hidden if chains else None, loop.n_steps, None if recipe.is_whole else learners
    )


def _train_rbm(
    learners: Learners,
    depth: int,
    data: Data,
    recipe: Recipe,
    stage: Stage,
    callbacks: Callbacks,
    start: Network | None,
) -> list[Tree]:
    """One RBM of the greedy stack. By the time that chains are seen to be stuck they have misled it, so it restarts."""
    loop, loader, stack, architecture = learners.loop, data.training, learners.stack, recipe.architecture
    below = [learner.rbm for learner in stack[:depth]]
    if depth == len(stack):
        rbm = (
            initialization.rbm_within(start, depth)
            if start
            else initialization.new_rbm(loop, loader, architecture, below)
        )
        stack.append(learner := ContrastiveDivergence(rbm, below, architecture.has_labels(depth)))
        visible = learner.visible(loop.sample(loader, max(stage.batch_size, FEWEST_CHAINS)), loop.noise)
        learner.chains = Chains.start(rbm, visible, loop.noise)
    learner, chains = stack[depth], stack[depth].chains
    is_watched = recipe.is_whole and stage.tempering == "auto" and stage.persistent

    def must_restart(epoch: int) -> bool:
        is_short = epoch == stage.n_epochs and learner.optimizer.n_steps < mixing.LONG_FIT
        if is_watched and is_short and not (recipe.is_scored or chains.ladder):
            # With noise of its own, so that a fit that passes is as it would have been.
            noise, n_rows = seeded_noise(loop.noise.counter), min(ROWS_TO_COMPARE, 10 + 2**21 // loader.rows.n_units)
            if mixing.have_misled(chains, learner.visible(loader.take(loader.spaced(n_rows)), noise), noise):
                chains.temper()
        return is_watched and not (start or callbacks.is_stopped) and chains.ladder is not None

    so_far = partial(initialization.stacked, architecture, [*below, learner.rbm])
    history = loop.run(learner, stage, data, callbacks, so_far, until=must_restart)
    if must_restart(-1):
        stack.pop()
        return _train_rbm(learners, depth, data, recipe, replace(stage, tempering=True), callbacks, start)
    return history


def _balance_clusters(loop: Loop, network: Network, chains: Chains, stage: Stage, loader: Loader) -> None:
    is_long = loop.n_most_steps >= mixing.LONG_FIT
    if chains.ladder is None and is_long and mixing.freeze_at_rest(chains, stage.gibbs_steps, loop.noise):
        chains.temper()
    if chains.ladder:
        n_rows = min(loader.n_rows, initialization.ROWS_FOR_BIASES, 1 + 2**23 // chains.rbm.down.n_units)
        noise, rows = loop.shared_noise(), np.sort(loader.shuffled(loop.rng, n_rows))
        balance(chains, np.concat(loader.blocks(rows, partial(top_states, network, noise=noise))), loop.noise, loop.rng)
