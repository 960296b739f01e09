"""The one function that fits a network, for `fit` and `partial_fit` of every estimator and for every trial."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from beliefnet.backends.primitives import Array, Noise
from beliefnet.inference.components import top_variance
from beliefnet.io.storage import Tree
from beliefnet.models.batch import Batch
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.ranks import current_ranks
from beliefnet.training import initialization
from beliefnet.training.balancing import Balancer
from beliefnet.training.callbacks import Callbacks
from beliefnet.training.chains import Chains
from beliefnet.training.contrastive import ContrastiveDivergence
from beliefnet.training.learner import Learner
from beliefnet.training.loader import Data, Loader
from beliefnet.training.loop import Loop
from beliefnet.training.recipe import Recipe, Stage, count_batches
from beliefnet.training.wake_sleep import WakeSleep, top_states

FEWEST_CHAINS = 10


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
    callbacks.is_stopped, balancer = False, None

    if recipe.greedy and not (network and recipe.wake_sleep):
        for depth in range(len(architecture.hidden_sizes)):
            if depth == len(learners.stack):
                learners.stack.append(_next_rbm(learners, loader, recipe, recipe.greedy, network))
            so_far = partial(initialization.stacked, architecture, [each.rbm for each in learners.stack[: depth + 1]])
            if depth == len(architecture.hidden_sizes) - 1:
                balancer = _balancer(learners.stack[depth], recipe.greedy, recipe, loader)
            history += loop.run(learners.stack[depth], recipe.greedy, data, callbacks, so_far, balancer)
        rbms = [learner.rbm for learner in learners.stack]
        top_bias = (
            None if architecture.has_rbm else initialization.independent_field(loop, loader, rbms[-1].up.units, rbms)
        )
        network = initialization.stacked(architecture, rbms, top_bias)
        chains = replace(learners.stack[-1].chains, rbm=rbm) if (rbm := network.prior.rbm) else None
    trained = network or initialization.random_network(loop, loader, architecture)

    if recipe.wake_sleep:
        if learners.wake_sleep is None:
            trained = initialization.with_links(trained)
            if chains is None and (rbm := trained.prior.rbm):
                chains = _new_chains(loop, loader, recipe.wake_sleep, rbm, partial(top_states, trained))
            learners.stack, learners.wake_sleep = [], WakeSleep(trained, chains)
        balancer = _balancer(learners.wake_sleep, recipe.wake_sleep, recipe, loader)
        history += loop.run(learners.wake_sleep, recipe.wake_sleep, data, callbacks, lambda: trained, balancer)
        chains = learners.wake_sleep.chains

    if chains:
        chains.rbm.reservoir = chains.of_all_ranks()
        if balancer:
            balancer.finish(chains.rbm)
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
    if stage.tempering:
        chains.top_variance = current_ranks().gather(top_variance(loader.backend.numpy(visible)))[0]
    return chains


def _balancer(learner: Learner, stage: Stage, recipe: Recipe, loader: Loader) -> Balancer | None:
    if not (recipe.is_whole and recipe.architecture.has_rbm and stage.n_epochs and stage.tempering):
        return None
    n_steps = stage.n_epochs * count_batches(loader.n_rows, stage.batch_size)
    return Balancer(learner, loader, recipe.seed, n_steps, tilts_weights=not recipe.architecture.masks)
