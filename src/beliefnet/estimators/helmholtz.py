"""The Helmholtz machine."""

from collections.abc import Sequence
from typing import Any, Literal

from beliefnet.estimators.deep import DeepModel
from beliefnet.estimators.defaults import Planner
from beliefnet.training.settings import Recipe

PRETRAIN_SHARE = 0.25


class HelmholtzMachine(DeepModel, name_in_files="HelmholtzMachine"):
    """A sigmoid belief net with a recognition model, trained by wake-sleep. Its `sample`s are its dreams.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        From the layer next to the data to the top one.
    n_particles : int
        Hidden states drawn for each row. 1 is the 1995 algorithm; more give reweighted wake-sleep.
    n_iter : int or "auto"
        Epochs of wake-sleep.
    pretrain : bool
        Start from a greedy stack of RBMs, not from random weights.
    pretrain_iter : int or "auto"
        Epochs for each of those RBMs. "auto" is a quarter of `n_iter`.

    The other arguments are those of `RBM`. `learning_rate` is that of wake-sleep.

    Attributes
    ----------
    weights_, biases_, recognition_weights_, recognition_biases_ : lists of ndarray
    history_, recipe_, network_
        As in `RBM`.
    """

    _boltzmann_top = False

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (200, 200),
        *,
        n_particles: int = 10,
        n_iter: int | Literal["auto"] = "auto",
        pretrain: bool = True,
        pretrain_iter: int | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        centered: bool = True,
        visible: Any = "auto",
        masks: Any = None,
        warm_start: bool = False,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_particles = n_particles
        self.n_iter = n_iter
        self.pretrain = pretrain
        self.pretrain_iter = pretrain_iter
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.centered = centered
        self.visible = visible
        self.masks = masks
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _recipe(self, planner: Planner) -> Recipe:
        greedy = planner.rbm(self.pretrain_iter, PRETRAIN_SHARE) if self.pretrain else None
        return Recipe(greedy, planner.wake_sleep(self.learning_rate))
