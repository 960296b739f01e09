"""The deep belief network."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

from beliefnet.estimators.deep import DeepModel
from beliefnet.models import BoltzmannPrior, Prior
from beliefnet.selection.layers import dbn_widths
from beliefnet.selection.settings import Auto


@dataclass(repr=False, eq=False)
class DBNArguments:
    """The arguments of a DBN, with labels in its top RBM or without."""

    _prior: ClassVar[type[Prior]] = BoltzmannPrior
    _usual_sizes = staticmethod(dbn_widths)

    hidden_layer_sizes: Sequence[int] | Auto = "auto"
    _: KW_ONLY
    n_iter: int | Auto = "auto"
    fine_tune_iter: int | Auto = "auto"
    fine_tune_rate: float | Auto = "auto"
    n_particles: int = 5
    gibbs_steps: int | Auto = "auto"
    persistent: bool = True
    tempering: bool | Auto = "auto"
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


@dataclass(repr=False, eq=False, kw_only=True)
class DBN(DBNArguments, DeepModel):
    """A deep belief network: directed layers under an RBM. With one hidden layer it is an RBM.

    It is trained as a greedy stack of RBMs, and then fine-tuned by the up-down algorithm, which
    unties the recognition weights from the generative ones.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto"
        From the layer next to the data to the top one. "auto" is two layers, by the size of the table.
    lateral : bool or "auto"
        As in `RBM` for the greedy stack; up-down then adds the visible layer's links, as in `HelmholtzMachine`.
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
    lateral_weights_, history_, chosen_, trials_, recipe_, network_
        As in `RBM`.
    """

    lateral: bool | Auto = "auto"
    monitor: str = "reconstruction"
