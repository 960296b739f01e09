"""What a fit does, with every choice already made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from beliefnet.arrays import Array
from beliefnet.models.architecture import Architecture
from beliefnet.ranks import current_ranks
from beliefnet.training.checks import SWITCH, Check, count, number, one_of

ROWS_TO_WATCH = 200
SETTLING_STEPS = 500

# The share of the learning rate at some steps, given how much of the stage is done.
SCHEDULES: dict[str, Callable[[Array, Array], Array]] = {
    "cosine": lambda steps, done: (1 + np.cos(math.pi * done)) / 2,
    "constant": lambda steps, done: np.ones(len(steps)),
    "inverse_sqrt": lambda steps, done: (1 + steps / SETTLING_STEPS) ** -0.5,
}

_WEIGHT = number(lambda weight: 0 <= weight <= 1e3, "from 0 to 1000")
_SHARE = number(lambda share: 0 <= share < 1, "of at least 0 and below 1")
STAGE_CHECKS: dict[str, Check] = {
    "n_epochs": partial(count, least=0),
    "optimizer": one_of(["adam", "sgd"]),
    "learning_rate": number(lambda rate: 0 < rate <= 1e3, "above 0 and at most 1000"),
    "schedule": one_of(SCHEDULES),
    "monitor": one_of(["reconstruction", "likelihood"]),
    "largest_swing": number(lambda swing: swing > 0, "above 0"),
    "patience": number(lambda share: share >= 0, "of at least 0, or None"),
    **dict.fromkeys(["batch_size", "gibbs_steps", "n_particles", "rows_to_validate"], count),
    **dict.fromkeys(["weight_decay", "directed_decay", "l1_penalty", "directed_l1_penalty", "label_emphasis"], _WEIGHT),
    **dict.fromkeys(["lateral_l1_penalty", "squared_l1_penalty"], _WEIGHT),
    **dict.fromkeys(["momentum", "input_dropout", "dropout", "label_smoothing"], _SHARE),
    **dict.fromkeys(["persistent", "centered", "tempering", "keeps_history"], SWITCH),
}


def count_batches(n_rows: int, batch_size: int) -> int:
    """In an epoch. Each rank takes a batch of that size."""
    return math.ceil(n_rows / (batch_size * current_ranks().size))


@dataclass(frozen=True)
class Stage:
    """One run of the loop. The names are those of the estimators' arguments."""

    n_epochs: int
    batch_size: int = 100  # on each rank
    optimizer: str = "adam"
    learning_rate: float = 0.01
    schedule: str = "cosine"
    momentum: float = 0.0
    weight_decay: float = 0.0  # of an RBM
    directed_decay: float = 0.0  # of a directed layer
    l1_penalty: float = 0.0  # of an RBM
    directed_l1_penalty: float = 0.0
    lateral_l1_penalty: float = 0.0  # of the links within a directed visible layer
    gibbs_steps: int = 1
    persistent: bool = True
    centered: bool = True
    n_particles: int = 1
    label_emphasis: float = 0.0  # the weight of log p(label | features) beside the joint likelihood
    tempering: bool = False  # renew the chains from the data, and balance the modes by annealing
    largest_swing: float = math.inf  # of an RBM's rate times the variance along its data's first principal component
    monitor: str = "reconstruction"  # or "likelihood": what the history shows of an RBM
    input_dropout: float = 0.0  # these three are for backpropagation
    dropout: float = 0.0
    label_smoothing: float = 0.0
    rows_to_validate: int = ROWS_TO_WATCH
    patience: float | None = None  # stop after this share of the epochs without a better validation, and keep the best
    keeps_history: bool = True  # if not, only the last epoch is scored and recorded
    squared_l1_penalty: float = 0.0  # of an RBM

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not getattr(Stage, name, ...):  # defaults are sound, and partial_fit comes here at every call
                STAGE_CHECKS[name](name, value)


@dataclass(frozen=True)
class Recipe:
    """A network, and how to train it: as a greedy stack of RBMs, and then by wake-sleep. Either may be left out."""

    architecture: Architecture = field(compare=False, repr=False)
    greedy: Stage | None = None
    wake_sleep: Stage | None = None
    seed: int = 0
    is_whole: bool = True  # a whole fit, and not one chunk of a stream
