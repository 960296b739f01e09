"""The deep belief network."""

from collections.abc import Sequence
from typing import Any, Literal

from beliefnet.estimators.arguments import layer_sizes
from beliefnet.estimators.deep import DeepModel
from beliefnet.estimators.defaults import RBM_DECAY, Planner
from beliefnet.training.settings import Recipe

FINE_TUNE_EPOCH_SHARE, FINE_TUNE_RATE_SHARE = 0.2, 0.15


class DBN(DeepModel):
    """A deep belief network: directed layers under an RBM. With one hidden layer it is an RBM.

    It is trained as a greedy stack of RBMs, and then fine-tuned by the up-down algorithm, which
    unties the recognition weights from the generative ones.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        From the layer next to the data to the top one.
    n_iter : int or "auto"
        Epochs for each RBM of the stack.
    fine_tune_iter : int or "auto"
        Epochs of up-down. "auto" is a fifth of `n_iter`; 0 keeps the greedy stack.
    fine_tune_rate : float or "auto"
        The learning rate of up-down.
    n_particles : int
        Hidden states drawn for each row in up-down. 1 is the plain algorithm; more are reweighted.
    persistent : bool
        For the greedy stack. The chains of up-down are always persistent.

    The other arguments are those of `RBM`.

    Attributes
    ----------
    weights_, biases_, recognition_weights_, recognition_biases_ : lists of ndarray
    history_, recipe_, network_
        As in `RBM`.
    """

    _name_in_files, _boltzmann_top = "DBN", True

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (500, 2000),
        *,
        n_iter: int | Literal["auto"] = "auto",
        fine_tune_iter: int | Literal["auto"] = "auto",
        fine_tune_rate: float | Literal["auto"] = "auto",
        n_particles: int = 5,
        gibbs_steps: int = 1,
        persistent: bool = True,
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        centered: bool = True,
        visible: str = "auto",
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_iter = n_iter
        self.fine_tune_iter = fine_tune_iter
        self.fine_tune_rate = fine_tune_rate
        self.n_particles = n_particles
        self.gibbs_steps = gibbs_steps
        self.persistent = persistent
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.centered = centered
        self.visible = visible
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _recipe(self, planner: Planner) -> Recipe:
        sizes, n_epochs = (
            layer_sizes(self.hidden_layer_sizes),
            planner.epochs(self.fine_tune_iter, FINE_TUNE_EPOCH_SHARE),
        )
        greedy = planner.stage(planner.epochs(), self.learning_rate, RBM_DECAY)
        up_down = planner.stage(n_epochs, self.fine_tune_rate, RBM_DECAY, FINE_TUNE_RATE_SHARE)
        return Recipe(
            sizes, boltzmann_top=True, greedy=greedy, wake_sleep=up_down if n_epochs and len(sizes) > 1 else None
        )
