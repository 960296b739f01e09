"""What a fit does, with every choice already made."""

import math
from dataclasses import dataclass, field

from beliefnet.models.architecture import Architecture
from beliefnet.ranks import current_ranks

ROWS_TO_WATCH = 200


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
    gibbs_steps: int = 1
    persistent: bool = True
    centered: bool = True
    n_particles: int = 1
    label_emphasis: float = 0.0  # the weight of log p(label | features) beside the joint likelihood
    tempering: bool = False  # renew the chains from the data, and at the end balance the modes by annealing
    largest_swing: float = math.inf  # of an RBM's rate times the variance along its data's first principal component
    monitor: str = "reconstruction"  # or "likelihood": what the history shows of an RBM
    input_dropout: float = 0.0  # these three are for backpropagation
    dropout: float = 0.0
    label_smoothing: float = 0.0
    rows_to_validate: int = ROWS_TO_WATCH
    patience: float | None = None  # stop after this share of the epochs without a better validation, and keep the best
    keeps_history: bool = True  # if not, only the last epoch is scored and recorded


@dataclass(frozen=True)
class Recipe:
    """A network, and how to train it: as a greedy stack of RBMs, and then by wake-sleep. Either may be left out."""

    architecture: Architecture = field(compare=False, repr=False)
    greedy: Stage | None = None
    wake_sleep: Stage | None = None
    seed: int = 0
    is_whole: bool = True  # a whole fit, and not one chunk of a stream
