"""The one function that fits a network, for `fit` and `partial_fit` of every estimator and for every trial."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from beliefnet.backends.primitives import Array, Noise
from beliefnet.inference.components import top_variance
from beliefnet.io.storage import Tree
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.ranks import current_ranks
from beliefnet.training import initialization, snapshots
from beliefnet.training.balancing import balance
from beliefnet.training.callbacks import Callbacks
from beliefnet.training.chains import Chains
from beliefnet.training.contrastive import ContrastiveDivergence
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Data, Loader
from beliefnet.training.loop import Loop
from beliefnet.training.recipe import Recipe, Stage
from beliefnet.training.wake_sleep import WakeSleep, top_states

FEWEST_CHAINS = 10
LARGE_GAIN, MENDING_SHARE, MENDING_RATE = 3.0, 0.15, 0.2  # nats; and shares of the stage's epochs and rate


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
    n_steps: int = 0  # into the schedule
    learners: Learners | None = None  # kept only in a stream, since they are twice the size of the network


def fit(data: Data, recipe: Recipe, callbacks: Callbacks | None = None, start: Result | None = None) -> Result:
    """Train the recipe's network on the data: from random weights, or in place from the `start`.

    That is the `Result` of an earlier fit, or `Result(network)`.
    """
    if data.validation and data.validation.rows.encoding is not data.training.rows.encoding:
        raise ValueError("The validation rows have units of their own. Make them with training_loader.with_table(X).")
    callbacks, network, history = callbacks or Callbacks(), start.network if start else None, []
    learners = (start and start.learners) or Learners(Loop(recipe.seed, start.n_steps if start else 0))
    loop, loader, architecture, chains = learners.loop, data.training, recipe.architecture, None
    callbacks.is_stopped = False

    if recipe.greedy and not (network and recipe.wake_sleep):
        for depth in range(len(architecture.hidden_sizes)):
            if depth == len(learners.stack):
                learners.stack.append(_next_rbm(learners, loader, recipe, recipe.greedy, network))
            so_far = partial(initialization.stacked, architecture, [each.rbm for each in learners.stack[: depth + 1]])
            history += loop.run(learners.stack[depth], recipe.greedy, data, callbacks, so_far)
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
                chains = _new_chains(loop, loader, recipe.wake_sleep, rbm, partial(top_states, trained))
            learners.stack, learners.wake_sleep = [], WakeSleep(trained, chains)
        history += loop.run(learners.wake_sleep, recipe.wake_sleep, data, callbacks, lambda: trained)
        chains = learners.wake_sleep.chains

    stage, last = recipe.wake_sleep or recipe.greedy, learners.wake_sleep or next(reversed(learners.stack), None)
    if chains and stage and last:
        chains.rbm.reservoir = chains.of_all_ranks()
        if recipe.is_whole and stage.n_epochs and stage.tempering:
            _balance_modes(loop, trained, last, stage, loader, callbacks)
    return Result(trained, history, loop.n_steps, None if recipe.is_whole else learners)


def _next_rbm(
    learners: Learners, loader: Loader, recipe: Recipe, stage: Stage, start: Network | None
) -> ContrastiveDivergence:
    loop, architecture, below = learners.loop, recipe.architecture, [learner.rbm for learner in learners.stack]
    rbm = (
        initialization.rbm_within(start, len(below))
        if start
        else initialization.new_rbm(loop, loader, architecture, below)
    )
    learner = ContrastiveDivergence(rbm, below, architecture.has_labels(len(below)))
    learner.chains = _new_chains(loop, loader, stage, rbm, learner.top_states)
    return learner


def _new_chains(
    loop: Loop, loader: Loader, stage: Stage, rbm: BoltzmannPrior, states_of: Callable[[Batch, Noise], Array]
) -> Chains:
    visible = states_of(loop.sample(loader, max(stage.batch_size, FEWEST_CHAINS)), loop.noise)
    chains = Chains.start(rbm, visible, loop.noise)
    if stage.largest_swing < math.inf:
        chains.top_variance = current_ranks().gather(top_variance(loader.backend.numpy(visible)))[0]
    return chains


def _balance_modes(
    loop: Loop, network: Network, learner: Learner, stage: Stage, loader: Loader, callbacks: Callbacks
) -> None:
    """A large step of the biases can raise false modes between the real ones, which gentle training may wear down."""
    rbm, noise = network.prior.rbm, loop.shared_noise()
    assert rbm is not None
    n_rows = min(loader.n_rows, initialization.ROWS_FOR_BIASES, 1 + 2**22 // rbm.down.n_units)
    rows = loader.take(np.sort(loader.shuffled(loop.rng, n_rows)))
    first = balance(rbm, top_states(network, rows, noise), noise, loop.rng)
    n_epochs = round(MENDING_SHARE * stage.n_epochs)
    if first.gain > LARGE_GAIN and n_epochs and not (network.generative or callbacks.is_stopped):
        rates = {name: MENDING_RATE * getattr(stage, name) for name in ("learning_rate", "largest_swing")}
        gentle = replace(stage, n_epochs=n_epochs, keeps_history=False, **rates)
        before = snapshots.of_parameters(learner)
        loop.run(learner, gentle, Data(loader), Callbacks(checkpoint=callbacks.checkpoint), lambda: network)
        second = balance(rbm, top_states(network, rows, noise), noise, loop.rng)
        if second.log_likelihood < first.log_likelihood:
            snapshots.restore_parameters(learner, before)
