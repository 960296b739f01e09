"""The Helmholtz machine."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from beliefnet.caching import cached
from beliefnet.compression.codec import Codec
from beliefnet.compression.stream import MOST_PARTICLES
from beliefnet.estimators.deep import DeepModel
from beliefnet.models import IndependentPrior
from beliefnet.selection.layers import helmholtz_widths
from beliefnet.selection.settings import Auto, is_auto
from beliefnet.tables.labels import UnseenLabelWarning
from beliefnet.training.checks import count

ROWS_FOR_A_UNIT = 6  # several particles save about two bits a row, or more


@dataclass(repr=False, eq=False)
class HelmholtzMachine(DeepModel):
    """A sigmoid belief net with a recognition model, trained by wake-sleep. Its `sample`s are its dreams.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto"
        From the layer next to the data to the top one. "auto" is three layers, or with lateral links one.
    lateral : bool or "auto"
        Let each column depend on those before it, each top unit likewise, and each Gaussian's spread on its causes.
        False is the classic model. "auto" links tables of up to 1,000 units; those of bits alone, if `n_iter` is too.
    n_particles : int
        Hidden states drawn for each row. 1 is the 1995 algorithm; more give reweighted wake-sleep.
    n_iter : int or "auto"
        Epochs of wake-sleep.
    pretrain : bool or "auto"
        Start from a greedy stack of RBMs, not from random weights. "auto" does.
    pretrain_iter : int or "auto"
        Epochs for each of those RBMs. "auto" is a quarter of `n_iter`.

    The other arguments are those of `RBM`. `learning_rate` is that of wake-sleep.

    Attributes
    ----------
    weights_, biases_, recognition_weights_, recognition_biases_ : lists of ndarray
    lateral_weights_, history_, chosen_, trials_, recipe_, network_
        As in `RBM`.
    """

    _prior, _usual_sizes = IndependentPrior, staticmethod(helmholtz_widths)

    hidden_layer_sizes: Sequence[int] | Auto = "auto"
    _: KW_ONLY
    lateral: bool | Auto = "auto"
    n_particles: int = 10
    n_iter: int | Auto = "auto"
    pretrain: bool | Auto = "auto"
    pretrain_iter: int | Auto = "auto"
    batch_size: int = 100
    optimizer: str = "adam"
    learning_rate: float | Auto = "auto"
    schedule: str = "auto"
    momentum: float = 0.0
    weight_decay: float | Auto = "auto"
    l1_penalty: float | Auto = "auto"
    centered: bool = True
    visible: Any = "auto"
    masks: Any = None
    warm_start: bool = False
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    def compress(self, X: Any, *, n_particles: int | Literal["auto"] = "auto") -> bytes:
        """The rows without loss, by bits-back coding. Only this very model can `decompress` them.

        One particle costs the `description_length`. More come nearer to the likelihood, but take longer and start with
        12 bits for each hidden unit. "auto" is as many as in training if there are rows enough to repay that, else one.
        """
        self._ready()
        codec, is_empty = self._codec, np.shape(X) == (0, self.n_features_in_)
        with warnings.catch_warnings(action="ignore", category=UnseenLabelWarning):  # it is an error here
            rows = None if is_empty else self.as_rows(X)
        if is_auto(n_particles):
            repays = rows is not None and len(rows) >= ROWS_FOR_A_UNIT * sum(self.network_.sizes[1:])
            n_particles = self.n_particles if repays else 1
        return codec.compress(X, rows, count("n_particles", n_particles, most=MOST_PARTICLES))

    def decompress(self, data: bytes) -> Any:
        """The rows that were compressed, in the form of the training table. Any doubt about them is an error."""
        self._ready()
        return self._codec.decompress(memoryview(data).tobytes())

    @cached
    def _codec(self) -> Codec:
        return Codec(self.network_, self.encoding_)

    def _forget(self) -> None:
        super()._forget()
        vars(self).pop("_codec", None)
