"""The deep belief network."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from beliefnet.estimators.deep import DeepModel
from beliefnet.estimators.defaults import Planner
from beliefnet.estimators.widths import dbn_widths
from beliefnet.models.mixed import Layout
from beliefnet.training.settings import Recipe


class DBNTraining:
    """The arguments and the recipe of a DBN, with labels in its top RBM or without."""

    _boltzmann_top: ClassVar[bool] = True

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | Literal["auto"] = "auto",
        *,
        n_iter: int | Literal["auto"] = "auto",
        fine_tune_iter: int | Literal["auto"] = "auto",
        fine_tune_rate: float | Literal["auto"] = "auto",
        n_particles: int = 5,
        gibbs_steps: int | Literal["auto"] = "auto",
        persistent: bool = True,
        tempering: bool | Literal["auto"] = "auto",
        batch_size: int = 100,
        optimizer: str = "adam",
        learning_rate: float | Literal["auto"] = "auto",
        schedule: str = "auto",
        momentum: float = 0.0,
        weight_decay: float | Literal["auto"] = "auto",
        l1_penalty: float | Literal["auto"] = "auto",
        centered: bool = True,
        visible: Any = "auto",
        masks: Any = None,
        warm_start: bool = False,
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
        self.tempering = tempering
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.l1_penalty = l1_penalty
        self.centered = centered
        self.visible = visible
        self.masks = masks
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _usual_sizes(self, layout: Layout, n_rows: int) -> Sequence[int]:
        return dbn_widths(layout, n_rows)

    def _recipe(self, planner: Planner) -> Recipe:
        up_down = planner.up_down(self.fine_tune_iter, self.fine_tune_rate)
        tuned = up_down.n_epochs > 0 and len(planner.sizes) > 2
        return Recipe(planner.rbm(rate=self.learning_rate), up_down if tuned else None)


class DBN(DBNTraining, DeepModel, name_in_files="DBN"):
    """A deep belief network: directed layers under an RBM. With one hidden layer it is an RBM.

    It is trained as a greedy stack of RBMs, and then fine-tuned by the up-down algorithm, which
    unties the recognition weights from the generative ones.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto"
        From the layer next to the data to the top one. "auto" is two layers, by the size of the table.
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
    history_, chosen_, trials_, recipe_, network_
        As in `RBM`.
    """
