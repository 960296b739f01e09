"""The Helmholtz machine."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from beliefnet.compression.stream import MOST_PARTICLES
from beliefnet.estimators.arguments import count, is_auto
from beliefnet.estimators.compressing import Codec
from beliefnet.estimators.deep import DeepModel
from beliefnet.estimators.defaults import Planner
from beliefnet.estimators.widths import helmholtz_widths
from beliefnet.models.mixed import Layout
from beliefnet.training.settings import Recipe

PRETRAIN_SHARE = 0.25
ROWS_FOR_A_UNIT = 6  # several particles save about two bits a row, or more


class HelmholtzMachine(DeepModel, name_in_files="HelmholtzMachine"):
    """A sigmoid belief net with a recognition model, trained by wake-sleep. Its `sample`s are its dreams.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto"
        From the layer next to the data to the top one. "auto" is three layers, by the size of the table.
    n_particles : int
        Hidden states drawn for each row. 1 is the 1995 algorithm; more give reweighted wake-sleep.
    n_iter : int or "auto"
        Epochs of wake-sleep.
    pretrain : bool or "auto"
        Start from a greedy stack of RBMs, not from random weights. "auto" does, unless a trial does better without.
    pretrain_iter : int or "auto"
        Epochs for each of those RBMs. "auto" is a quarter of `n_iter`.

    The other arguments are those of `RBM`. `learning_rate` is that of wake-sleep.

    Attributes
    ----------
    weights_, biases_, recognition_weights_, recognition_biases_ : lists of ndarray
    history_, chosen_, trials_, recipe_, network_
        As in `RBM`.
    """

    _boltzmann_top = False
    _known_codec: Codec | None = None

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | Literal["auto"] = "auto",
        *,
        n_particles: int = 10,
        n_iter: int | Literal["auto"] = "auto",
        pretrain: bool | Literal["auto"] = "auto",
        pretrain_iter: int | Literal["auto"] = "auto",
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
        self.l1_penalty = l1_penalty
        self.centered = centered
        self.visible = visible
        self.masks = masks
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _usual_sizes(self, layout: Layout, n_rows: int) -> Sequence[int]:
        return helmholtz_widths(layout, n_rows)

    def _recipe(self, planner: Planner) -> Recipe:
        greedy = planner.rbm(self.pretrain_iter, PRETRAIN_SHARE) if planner.pretrains else None
        return Recipe(greedy, planner.wake_sleep(self.learning_rate))

    def compress(self, X: Any, *, n_particles: int | Literal["auto"] = "auto") -> bytes:
        """The rows without loss, by bits-back coding. Only this very model can `decompress` them.

        One particle costs the `description_length`. More come nearer to the likelihood, but take longer and start with
        12 bits for each hidden unit. "auto" is as many as in training if there are rows enough to repay that, else one.
        """
        codec, is_empty = self._codec(), np.shape(X) == (0, self.n_features_in_)
        rows = None if is_empty else self._rows(X)
        if is_auto(n_particles):
            repays = rows is not None and len(rows) >= ROWS_FOR_A_UNIT * sum(self.network_.sizes[1:])
            n_particles = self.n_particles if repays else 1
        return codec.compress(X, rows, count("n_particles", n_particles, most=MOST_PARTICLES))

    def decompress(self, data: bytes) -> Any:
        """The rows that were compressed, in the form of the training table. Any doubt about them is an error."""
        return self._codec().decompress(memoryview(data).tobytes())

    def _codec(self) -> Codec:
        self._known_codec = self._ready()._known_codec or Codec(self.network_, self._encoding)
        return self._known_codec

    def _forget(self) -> None:
        super()._forget()
        self._known_codec = None
