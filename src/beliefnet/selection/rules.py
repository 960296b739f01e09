"""What "auto" means before any trial. The rules depend on the size and entropy of the data; see docs/training.md."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.selection.penalties import MOST_DECAY, usual_decays
from beliefnet.selection.settings import Settings, is_auto
from beliefnet.training.recipe import Recipe, Stage, count_batches

EPOCHS, MOST_STEPS = 100, 50_000
SMALL_TABLE_EPOCHS = 300  # few rows get more epochs,
RBM_STEPS, WAKE_SLEEP_STEPS = (1_400, 9_000), (1_000, 16_000)  # within these numbers of updates
PRETRAIN_SHARE, UP_DOWN_SHARE = 0.25, 0.2  # of n_iter
LINKED_SHARE = 0.5  # of a Helmholtz machine's updates: links have no hidden cause to wait for
SHORT_RUN, SHORT_RUN_RATE, HIGHEST_ADAM_RATE, SGD_RATE = 1_000, 0.01, 0.05, 0.05
STREAM_STEPS = 5_000  # the run whose rate a stream starts from
USUAL_UNITS, MOST_BOOST = 100, 1.5  # the fewer units feed a field, the less a step moves it
LARGEST_SWING = 0.02  # in a short run: Adam moves all weights at once, which swings the odds between clusters
SWEEPS = 3
LAPLACE_PRIOR, DECAY_BESIDE_L1 = 1.4, 0.1  # of a Helmholtz machine; the first is the L1 penalty times the rows
LATERAL_PRIOR = 3.0  # the same for lateral links
# For an RBM of many labels; chosen by the likelihood of held-out clusters of two protein families.
GAUSSIAN_PRIOR, SQUARED_L1_PRIOR = 8.0, 20.0  # each penalty times the rows
LABEL_EPOCHS, LABEL_STEPS, LABEL_SWING = 50, 3_000, 2.0  # the fewest updates; a factor
WHITENED_DECAY, MOST_WHITENED_DECAY = 0.6, 0.15  # what a full covariance leaves to an RBM's weights is mostly noise
BACKPROP_EPOCHS, BACKPROP_STEPS, MOST_BACKPROP_STEPS = 30, 1_000, 20_000
GRAPH_EPOCHS, GRAPH_STEPS, GRAPH_WEIGHT_SPREAD = 10, 1_500, 5.0  # the last is that of a Gaussian prior

Strengths: TypeAlias = tuple[float, ...]  # the factors that trials find for the decay, the L1 penalty and that of links


@dataclass(frozen=True)
class Planner:
    """Turns an estimator's settings into a recipe. A stream, from `partial_fit`, has one pass and no horizon."""

    settings: Settings
    n_rows: int  # in this call
    architecture: Architecture
    scarcity: float  # a row's entropy over the rows seen so far: how easily a model could memorise them
    streaming: bool
    caution: float = 1.0  # a factor for the penalties
    seed: int = 0
    n_active: float = USUAL_UNITS  # visible units that are on in a row, or Gaussian
    strengths: Strengths = (1.0, 1.0, 1.0)
    n_effective: float = math.inf  # how many distinct rows of equal weight those seen so far are worth
    n_trial_steps: int | None = None
    n_rows_seen: int = 0  # with the earlier chunks of a stream

    @property
    def is_default(self) -> bool:
        """Whoever sets the length of training gets the cheapest steps, a plain decay, and no trials."""
        return is_auto(self.settings["n_iter"]) and not self.streaming

    @property
    def is_sparse(self) -> bool:
        return self.is_default and not self.architecture.has_rbm

    @property
    def has_many_labels(self) -> bool:
        """Such an RBM needs a prior that keeps most weights near zero, and gains nothing from extra epochs."""
        architecture = self.architecture
        return self.is_default and architecture.visible.has_many_labels and not architecture.n_directed

    @property
    def n_batches(self) -> int:
        return count_batches(self.n_rows, self.settings["batch_size"])

    @property
    def n_steps(self) -> float:
        """Of the stage that `n_iter` counts, where that is "auto"."""
        fewest, most = RBM_STEPS if self.architecture.has_rbm else WAKE_SLEEP_STEPS
        if self.has_many_labels:
            n_steps = LABEL_EPOCHS * self.n_batches * min(self.n_effective / self.n_rows, 1)
            return self.n_trial_steps or min(max(n_steps, LABEL_STEPS), MOST_STEPS)
        if_small = min(max(SMALL_TABLE_EPOCHS * self.n_batches, fewest), most)
        n_steps = max(if_small, min(EPOCHS * self.n_batches, MOST_STEPS))
        is_quick = self.architecture.lateral and not self.architecture.has_rbm
        return self.n_trial_steps or (max(LINKED_SHARE * n_steps, fewest) if is_quick else n_steps)

    @property
    def _boost(self) -> float:
        """Of the rate. Without tempering, nothing would mend what a high one does to the modes."""
        is_tame = self.settings.get("tempering", True) and self.settings["optimizer"] == "adam"
        return min(USUAL_UNITS / self.n_active, MOST_BOOST) if is_tame else 1.0

    def recipe(self) -> Recipe:
        greedy, wake_sleep = self._dbn_stages() if self.architecture.has_rbm else self._helmholtz_stages()
        return Recipe(self.architecture, greedy, wake_sleep, self.seed, not self.streaming)

    def _dbn_stages(self) -> tuple[Stage, Stage | None]:
        """Up-down is gentle, so as to keep what the stack has learned; but in a stream, the stack has had one chunk."""
        settings = self.settings
        boost = min(self._boost, 1) if self.architecture.n_directed else self._boost  # upper RBMs have dense inputs
        greedy = self._stage(self._epochs("auto", 1.0), settings["learning_rate"], boost)
        n_epochs = self.architecture.n_directed and self._epochs(settings["fine_tune_iter"], UP_DOWN_SHARE)
        boost = 1.0 if self.streaming else 0.15
        return greedy, self._stage(n_epochs, settings["fine_tune_rate"], boost) if n_epochs else None

    def _helmholtz_stages(self) -> tuple[Stage | None, Stage]:
        """Directed layers need larger weights than an RBM, the more so the narrower they are."""
        settings, boost = self.settings, 60 * max(self._boost, 1) / math.sqrt(max(self.architecture.sizes))
        n_pretraining = self._epochs(settings["pretrain_iter"], PRETRAIN_SHARE)
        greedy = self._stage(n_pretraining, "auto", 1.0) if settings["pretrain"] else None
        return greedy, self._stage(self._epochs("auto", 1.0), settings["learning_rate"], boost)

    def backprop(self, n_pretraining_rows: int) -> Stage:
        """Gentle where the stack has seen far more rows than have labels. Decay would wear away what it learned."""
        n_iter, decay = self.settings["n_iter"], self.settings["weight_decay"]
        if is_auto(n_iter):
            n_steps = min(max(BACKPROP_EPOCHS * self.n_batches, BACKPROP_STEPS), MOST_BACKPROP_STEPS)
            n_iter = math.ceil(n_steps / self.n_batches)
        boost = 0.15 if n_pretraining_rows > 3 * self.n_rows else 1.0
        stage = self._stage(int(n_iter), self.settings["learning_rate"], boost)
        return replace(stage, directed_decay=0.0) if is_auto(decay) else stage

    def _epochs(self, setting: Any, share: float) -> int:
        n_iter = self.n_steps / self.n_batches if is_auto(self.settings["n_iter"]) else self.settings["n_iter"]
        n_epochs = math.ceil(share * n_iter) if is_auto(setting) else int(setting)
        return min(n_epochs, 1) if self.streaming else n_epochs

    def _usual_rate(self, n_epochs: int, boost: float) -> float:
        if self.settings["optimizer"] == "sgd":
            return boost * SGD_RATE * math.sqrt(1 - self.settings["momentum"])
        n_steps = STREAM_STEPS if self.streaming else max(n_epochs * self.n_batches, SHORT_RUN)
        return min(boost * SHORT_RUN_RATE * (SHORT_RUN / n_steps) ** 0.25, HIGHEST_ADAM_RATE)

    def _penalties(self) -> tuple[Array, Array]:
        """The L2 and the L1 penalty, each for an RBM, a directed layer and links. To give one turns the other off."""
        given = [self.settings["weight_decay"], self.settings.get("l1_penalty", "auto")]
        if not all(map(is_auto, given)):
            decays, l1_penalties = (np.full(3, 0.0 if is_auto(value) else value, float) for value in given)
            return decays, l1_penalties
        if self.has_many_labels:
            return np.full(3, min(GAUSSIAN_PRIOR * self.strengths[0] / self.n_effective, MOST_DECAY)), np.zeros(3)
        decays = usual_decays(self.scarcity) * self.caution * self.strengths[0]
        n_rows, is_linked = self.n_rows_seen if self.streaming else self.n_rows, self.architecture.lateral
        l1_penalties = np.array([LAPLACE_PRIOR, LAPLACE_PRIOR, LATERAL_PRIOR * is_linked]) * self.caution
        l1_penalties = l1_penalties * np.take(self.strengths, [1, 1, 2]) / n_rows
        if self.is_sparse:
            return DECAY_BESIDE_L1 * decays, l1_penalties
        n_linked = is_linked * len(self.architecture.visible.finest_spreads)
        decays[0] += min(WHITENED_DECAY * n_linked / n_rows, MOST_WHITENED_DECAY) * self.strengths[0]
        return decays, l1_penalties * [0, is_linked, 1]  # a spread that no penalty holds shrinks onto single rows

    def _squared_l1_penalty(self, decay: float) -> float:
        if not is_auto(given := self.settings.get("squared_l1_penalty", "auto")):
            return float(given)
        is_free = self.has_many_labels and all(is_auto(self.settings[name]) for name in ("weight_decay", "l1_penalty"))
        return decay * SQUARED_L1_PRIOR / GAUSSIAN_PRIOR if is_free else 0.0

    def _stage(self, n_epochs: int, rate: Any, boost: float) -> Stage:
        settings = self.settings
        tempering = bool(settings.get("tempering", True))
        room = math.sqrt(max(n_epochs * self.n_batches / SHORT_RUN, 1))
        room *= LABEL_SWING if self.has_many_labels else 1
        swing = LARGEST_SWING * room if tempering and is_auto(rate) and settings["optimizer"] == "adam" else math.inf
        rate = self._usual_rate(n_epochs, boost) if is_auto(rate) else float(rate)
        decays, l1_penalties = self._penalties()
        if settings["optimizer"] == "sgd" and rate * max(decays) >= 1:  # the one way to diverge: all else is bounded
            raise ValueError(
                f"A learning rate of {rate:g} with a weight decay of {max(decays):g} would diverge. "
                "Lower learning_rate or weight_decay until their product is far below 1."
            )
        schedule, batch_size = settings["schedule"], int(settings["batch_size"])
        if schedule == "cosine" and self.streaming:
            raise ValueError(
                'schedule="cosine" needs to know when training ends, which partial_fit does not. '
                'Use "auto", "inverse_sqrt" or "constant".'
            )
        if schedule == "auto":
            schedule = "inverse_sqrt" if self.streaming else "cosine"
        gibbs_steps = settings.get("gibbs_steps", 1)
        return Stage(
            n_epochs=n_epochs,
            batch_size=batch_size,
            optimizer=settings["optimizer"],
            # In a stream, a row counts the same in a chunk of any size.
            learning_rate=rate * min(1, self.n_rows / batch_size) if self.streaming else rate,
            schedule=schedule,
            momentum=float(settings["momentum"]),
            weight_decay=float(decays[0]),
            directed_decay=float(decays[1]),
            l1_penalty=float(l1_penalties[0]),
            directed_l1_penalty=float(l1_penalties[1]),
            lateral_l1_penalty=float(l1_penalties[2]),
            squared_l1_penalty=self._squared_l1_penalty(float(decays[0])),
            gibbs_steps=(SWEEPS if self.is_default else 1) if is_auto(gibbs_steps) else int(gibbs_steps),
            persistent=bool(settings.get("persistent", True)),
            centered=bool(settings.get("centered", True)),
            tempering=tempering,
            largest_swing=swing,
            monitor=settings.get("monitor", "reconstruction"),
            n_particles=int(settings.get("n_particles", 1)),
            label_emphasis=float(settings.get("label_emphasis", 0)),
        )


def graph_stage(settings: Settings, n_rows: int) -> Stage:
    """A graph has few weights, and they must grow large."""
    n_batches = count_batches(n_rows, settings["batch_size"])
    usual: dict[str, Any] = {
        "n_iter": math.ceil(min(max(GRAPH_EPOCHS * n_batches, GRAPH_STEPS), MOST_STEPS) / n_batches),
        "learning_rate": HIGHEST_ADAM_RATE,
        "weight_decay": 1 / (GRAPH_WEIGHT_SPREAD**2 * n_rows),
    }
    n_epochs, rate, decay = (value if is_auto(settings[name]) else settings[name] for name, value in usual.items())
    return Stage(
        n_epochs, settings["batch_size"], "adam", rate, "cosine", 0.0, decay, decay, n_particles=settings["n_particles"]
    )
