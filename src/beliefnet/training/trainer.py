"""Follow a recipe, for `fit` and `partial_fit` of every model."""

from typing import Any

from beliefnet.backends.primitives import Array, Backend
from beliefnet.models.layer import Layer
from beliefnet.models.network import Network
from beliefnet.models.priors import BoltzmannPrior
from beliefnet.models.units import Bernoulli
from beliefnet.training.contrastive import Chains, ContrastiveDivergence, ascend
from beliefnet.training.greedy import independent_field, new_rbm, random_parameters, stacked_parameters
from beliefnet.training.loop import Feed, Learner, Loop
from beliefnet.training.settings import Recipe, Stage
from beliefnet.training.wake_sleep import WakeSleep

FEWEST_CHAINS = 10


class Trainer:
    """Holds the optimisers and chains between calls. Once wake-sleep has begun, later calls continue it alone.

    Given a `network`, it starts from that, `n_steps` into the schedule.
    """

    def __init__(self, backend: Backend, seed: int, network: Network | None = None, n_steps: int = 0) -> None:
        self.loop = Loop(Bernoulli(backend), seed, n_steps)
        self.network, self.n_steps = network, n_steps
        self.stack: list[ContrastiveDivergence] = []
        self.wake_sleep: WakeSleep | None = None
        self.chains: Chains | None = None  # those of the topmost RBM

    def train(self, recipe: Recipe, feed: Feed) -> tuple[Network, list[dict[str, Any]]]:
        """The trained network, and a record of each epoch."""
        history = []
        if recipe.greedy and not (self.network and recipe.wake_sleep):
            for depth, size in enumerate(recipe.hidden_sizes):
                if depth == len(self.stack):
                    self.stack.append(self._next_rbm(size, recipe.greedy, feed))
                history += self._run(self.stack[depth], recipe.greedy, feed)
            self.network = self._assemble(recipe.boltzmann_top, feed)
        if self.network is None:
            parameters = random_parameters(self.loop, feed.rows, recipe.hidden_sizes)
            self.network = Network.from_parameters(self.loop.units.backend, parameters, boltzmann_top=False)
        if recipe.wake_sleep:
            self.wake_sleep = self.wake_sleep or self._start_wake_sleep(self.network, recipe.wake_sleep, feed)
            history += self._run(self.wake_sleep, recipe.wake_sleep, feed)
        return self.network, history

    def _run(self, learner: Learner, stage: Stage, feed: Feed) -> list[dict[str, Any]]:
        history = self.loop.run(learner, stage, feed)
        self.n_steps = self.loop.n_earlier_steps + learner.optimizer.n_steps
        return history

    def _start_chains(self, rbm: BoltzmannPrior, below: list[Layer], stage: Stage, feed: Feed) -> Chains:
        rows = self.loop.sample(feed.rows, max(stage.batch_size, FEWEST_CHAINS))
        self.chains = Chains.start(rbm, ascend(below, rows, self.loop.noise), self.loop.noise)
        return self.chains

    def _next_rbm(self, size: int, stage: Stage, feed: Feed) -> ContrastiveDivergence:
        depth, below = len(self.stack), [learner.rbm.up for learner in self.stack]
        if self.network:
            up, down = self.network.upward[depth], self.network.downward[depth]
            rbm = BoltzmannPrior.from_arrays(up.backend, down.matrix().T, down.bias, up.bias)
        else:
            rbm = new_rbm(self.loop, feed.rows, [learner.rbm for learner in self.stack], size)
        return ContrastiveDivergence(rbm, below, self._start_chains(rbm, below, stage, feed))

    def _assemble(self, boltzmann_top: bool, feed: Feed) -> Network:
        rbms = [learner.rbm for learner in self.stack]
        if boltzmann_top and len(rbms) == 1:  # no copy, since partial_fit comes here at every call
            return Network(rbms[0])
        top_bias: Array = rbms[-1].up.bias
        if not boltzmann_top:
            top_bias = independent_field(self.loop, feed.rows, [rbm.up for rbm in rbms])
        parameters, backend = stacked_parameters(rbms, top_bias), self.loop.units.backend
        return Network.from_parameters(backend, parameters, boltzmann_top=boltzmann_top, base_rates=rbms[-1].base_rates)

    def _start_wake_sleep(self, network: Network, stage: Stage, feed: Feed) -> WakeSleep:
        self.stack = []
        if not isinstance(network.prior, BoltzmannPrior):
            self.chains = None
        elif self.chains is None:
            self._start_chains(network.prior, list(network.recognition), stage, feed)
        return WakeSleep(network, self.chains)
