"""What "auto" means. Each rule depends on the amount of data and work alone; see docs/models.md."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from beliefnet.estimators.arguments import is_auto
from beliefnet.training.settings import Stage

EPOCHS, FEWEST_STEPS, MOST_STEPS = 100, 2_000, 50_000
SHORT_RUN, SHORT_RUN_RATE, SGD_RATE = 1_000, 0.01, 0.05
STREAM_STEPS = 5_000  # the run whose rate a stream starts from
MOST_DECAY = 0.05
RBM_DECAY, DIRECTED_DECAY = 0.05, 0.02  # times the entropy of a row, over the number of rows


@dataclass(frozen=True)
class Planner:
    """Turns an estimator's settings into stages. A stream, from `partial_fit`, has one pass and no horizon."""

    settings: Mapping[str, Any]
    n_rows: int  # in this call
    n_rows_seen: int  # in this call and the earlier ones
    entropy: float  # of a row in nats, if its columns were independent: how much there is to memorise
    streaming: bool

    @property
    def _n_batches(self) -> int:
        return math.ceil(self.n_rows / self.settings["batch_size"])

    def epochs(self, setting: Any = "auto", share: float = 1.0) -> int:
        """The setting or, if it is "auto", a share of `n_iter`."""
        n_iter = self.settings["n_iter"]
        if is_auto(n_iter):
            n_iter = min(max(EPOCHS * self._n_batches, FEWEST_STEPS), MOST_STEPS) / self._n_batches
        n_epochs = math.ceil(share * n_iter) if is_auto(setting) else int(setting)
        return min(n_epochs, 1) if self.streaming else n_epochs

    def stage(self, n_epochs: int, rate: Any, decay_factor: float, rate_share: float = 1.0, **choices: Any) -> Stage:
        """`rate_share` scales the rate if that is "auto"."""
        settings = {**self.settings, **choices}
        if is_auto(rate):
            n_steps, rate_share = (STREAM_STEPS, 1) if self.streaming else (n_epochs * self._n_batches, rate_share)
            adam_rate = SHORT_RUN_RATE * (SHORT_RUN / max(n_steps, SHORT_RUN)) ** 0.25
            rate = rate_share * (
                adam_rate if settings["optimizer"] == "adam" else SGD_RATE * (1 - settings["momentum"])
            )
        schedule, decay = settings["schedule"], settings["weight_decay"]
        if is_auto(schedule):
            schedule = "inverse_sqrt" if self.streaming else "cosine"
        if self.streaming:
            rate *= min(1, self.n_rows / settings["batch_size"])  # a row counts the same in a chunk of any size
            schedule = "inverse_sqrt" if schedule == "cosine" else schedule
        decay = min(decay_factor * self.entropy / self.n_rows_seen, MOST_DECAY) if is_auto(decay) else float(decay)
        if settings["optimizer"] == "sgd" and rate * decay >= 1:  # the one way to diverge: other terms are bounded
            raise ValueError(
                f"A learning rate of {rate:g} with a weight decay of {decay:g} would diverge. "
                "Lower learning_rate or weight_decay until their product is far below 1."
            )
        return Stage(
            n_epochs=n_epochs,
            batch_size=int(settings["batch_size"] if self.streaming else min(settings["batch_size"], self.n_rows)),
            optimizer=settings["optimizer"],
            learning_rate=float(rate),
            schedule=schedule,
            momentum=float(settings["momentum"]),
            weight_decay=decay,
            gibbs_steps=int(settings.get("gibbs_steps", 1)),
            persistent=bool(settings.get("persistent", True)),
            centered=bool(settings["centered"]),
            n_particles=int(settings.get("n_particles", 1)),
        )
