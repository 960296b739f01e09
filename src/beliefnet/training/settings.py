"""What a fit does, with every choice already made."""

import math
from dataclasses import dataclass

from beliefnet.backends.ranks import current_ranks


def count_batches(n_rows: int, batch_size: int) -> int:
    """In an epoch. Each rank takes a batch of that size."""
    return math.ceil(n_rows / (batch_size * current_ranks().size))


@dataclass(frozen=True)
class Stage:
    """One run of the loop."""

    n_epochs: int
    batch_size: int  # on each rank
    optimizer: str
    learning_rate: float
    schedule: str
    momentum: float
    weight_decay: float  # of an RBM
    directed_decay: float  # of a directed layer
    l1_penalty: float = 0.0  # of an RBM
    directed_l1_penalty: float = 0.0
    gibbs_steps: int = 1
    persistent: bool = True
    centered: bool = True
    n_particles: int = 1
    label_emphasis: float = 0.0  # the weight of log p(label | features) beside the joint likelihood
    tempering: bool | str = False  # "auto" begins once the chains are stuck
    tempered_pace: float = 1.0  # the share of the rate that is left then


@dataclass(frozen=True)
class Recipe:
    """A greedy stack of RBMs, then wake-sleep. Either may be left out."""

    greedy: Stage | None
    wake_sleep: Stage | None
    is_whole: bool = False  # a whole fit, and not one chunk of a stream
    is_scored: bool = False  # its likelihood will be estimated, which shows best whether it went astray
