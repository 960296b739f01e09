"""Follow a recipe, for `fit` and `partial_fit` of every generative model."""

from typing import Any

from beliefnet.models.network import Architecture, Network, beside_labels
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.training.contrastive import Chains, ContrastiveDivergence
from beliefnet.training.feed import Feed
from beliefnet.training.greedy import independent_field, new_rbm, random_parameters, stacked_parameters
from beliefnet.training.loop import Course, Learner, Loop
from beliefnet.training.settings import Recipe, Stage
from beliefnet.training.wake_sleep import WakeSleep

FEWEST_CHAINS = 10


class Trainer:
    """Holds the optimisers and chains between calls. Once wake-sleep has begun, later calls continue it alone.

    Given a `network`, it starts from that, `n_steps` into the schedule.
    """

    def __init__(self, architecture: Architecture, seed: int, network: Network | None = None, n_steps: int = 0) -> None:
        self.architecture, self.loop = architecture, Loop(seed, n_steps)
        self.network, self.n_steps = network, n_steps
        self.stack: list[ContrastiveDivergence] = []
        self.wake_sleep: WakeSleep | None = None
        self.chains: Chains | None = None  # those of the topmost RBM

    def train(self, recipe: Recipe, course: Course) -> tuple[Network, list[dict[str, Any]]]:
        """The trained network, and a record of each epoch."""
        history, feed = [], course.training
        if recipe.greedy and not (self.network and recipe.wake_sleep):
            for depth in range(len(self.architecture.hidden_sizes)):
                if depth == len(self.stack):
                    self.stack.append(self._next_rbm(recipe.greedy, feed))
                history += self._run(self.stack[depth], recipe.greedy, course)
            self.network = self._assemble(feed)
        if self.network is None:
            parameters = random_parameters(self.loop, feed, self.architecture)
            self.network = Network.from_parameters(feed.backend, self.architecture, parameters)
        if recipe.wake_sleep:
            self.wake_sleep = self.wake_sleep or self._start_wake_sleep(self.network, recipe.wake_sleep, feed)
            history += self._run(self.wake_sleep, recipe.wake_sleep, course)
        return self.network, history

    def _run(self, learner: Learner, stage: Stage, course: Course) -> list[dict[str, Any]]:
        history = list(self.loop.run(learner, stage, course))
        self.n_steps = self.loop.n_earlier_steps + learner.optimizer.n_steps
        return history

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
            top = network.recognize(network.units.observe(batch.states, noise), noise).states[-1]
            self.chains = Chains.start(network.prior, beside_labels(feed.backend, top, batch.targets), noise)
        return WakeSleep(network, self.chains)
