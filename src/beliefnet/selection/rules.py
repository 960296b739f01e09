"""What "auto" means before any trial. The rules depend on the size and entropy of the data; see docs/training.md."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
from beliefnet.selection.penalties import usual_decays
from beliefnet.selection.settings import Settings, is_auto
from beliefnet.training.recipe import Recipe, Stage, count_batches

HIGHEST_ADAM_RATE = 0.05
PRETRAIN_SHARE, UP_DOWN_SHARE = 0.25, 0.2  # of n_iter
EPOCHS, MOST_STEPS = 100, 50_000
RBM_STEPS, WAKE_SLEEP_STEPS = 3_000, 5_000  # at least
BACKPROP_EPOCHS, BACKPROP_STEPS, MOST_BACKPROP_STEPS = 30, 1_000, 20_000
SHORT_RUN, SHORT_RUN_RATE, SGD_RATE = 1_000, 0.01, 0.05
STREAM_STEPS = 5_000  # the run whose rate a stream starts from
PLENTIFUL = 0.01  # below this scarcity, longer training does not overfit
TEMPERED_PACE = 0.15  # faster steps swing the odds between clusters further than chains can follow
FEWEST_SWEEPS, MOST_SWEEPS, SWEEP_BUDGET = 3, 10, 2e9  # the budget counts weights times sweeps in a whole stage
GRAPH_EPOCHS, GRAPH_STEPS, GRAPH_WEIGHT_SPREAD = 10, 1_500, 5.0  # the last is that of a Gaussian prior
TRIAL_STEPS, TRIAL_EPOCHS, MOST_BATCHES_FOR_TRIALS = 1_000, 5, 6_000
MANY_WEIGHTS = 1e6  # such a network trains for the usual length at most
STEP_BUDGET = 1.5e9  # weights times updates: a small network may train for more than EPOCHS
MOST_RBM_STEPS, MOST_WAKE_SLEEP_STEPS = 9_000, 30_000  # but only up to these
RBM_L1, DIRECTED_L1, DECAY_BESIDE_L1 = 3.0, 0.7, 0.05  # the first two over the number of rows: a Laplace prior


class Choice(NamedTuple):
    """What trials may change of the rules."""

    n_steps: int
    is_sparse: bool = False  # whether the penalty is mostly L1
    strength: float = 1.0
    pretrains: bool = True
    tempers: bool = False  # from the start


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
    choice: Choice | None = None
    is_trial: bool = False

    def has_trials(self, *, rows_are_alike: bool) -> bool:
        """`rows_are_alike` where no groups or validation rows suggest that new rows will differ from these."""
        if not is_auto(self.settings["n_iter"]) or self.streaming or self._n_batches > MOST_BATCHES_FOR_TRIALS:
            return False
        return self._has_few_rows or not (rows_are_alike and self.is_plentiful)

    @property
    def is_plentiful(self) -> bool:
        return self.scarcity < PLENTIFUL

    @property
    def tunes_penalties(self) -> bool:
        return is_auto(self.settings["weight_decay"]) and is_auto(self.settings["l1_penalty"]) and self._has_few_rows

    @property
    def tunes_pretraining(self) -> bool:
        return is_auto(self.settings.get("pretrain")) and is_auto(self.settings["pretrain_iter"]) and self._has_few_rows

    @property
    def _has_few_rows(self) -> bool:
        """A trial of a few epochs would say nothing about how a long fit overfits."""
        return self._n_batches * TRIAL_EPOCHS <= TRIAL_STEPS

    @property
    def pretrains(self) -> bool:
        asked = self.settings["pretrain"]
        return (self.choice or Choice(0)).pretrains if is_auto(asked) else bool(asked)

    def first_choice(self) -> Choice:
        return Choice(max(TRIAL_STEPS, self._n_batches), is_sparse=not self.architecture.has_rbm)

    def most_steps(self) -> int:
        n_weights = sum(below * above for below, above in pairwise(self.architecture.sizes))
        affordable = max(STEP_BUDGET / n_weights, 2 * RBM_STEPS * (n_weights <= MANY_WEIGHTS))
        most = MOST_RBM_STEPS if self.architecture.has_rbm else MOST_WAKE_SLEEP_STEPS
        return int(max(self.usual_steps(), min(affordable, most)))

    def usual_steps(self, fewest: int = RBM_STEPS) -> int:
        """The length of a fit without trials."""
        fewest *= 2 if self.is_plentiful else 1
        return min(max(EPOCHS * self._n_batches, fewest), MOST_STEPS)

    def recipe(self) -> Recipe:
        greedy, wake_sleep = self._dbn_stages() if self.architecture.has_rbm else self._helmholtz_stages()
        return Recipe(self.architecture, greedy, wake_sleep, self.seed, not self.streaming, self.choice is not None)

    def _dbn_stages(self) -> tuple[Stage, Stage | None]:
        """Up-down is gentle, so as to keep what the stack has learned; but in a stream, the stack has had one chunk."""
        settings = self.settings
        greedy = self._stage(self._epochs("auto", 1.0, RBM_STEPS), settings["learning_rate"], 1.0)
        n_epochs = self.architecture.n_directed and self._epochs(settings["fine_tune_iter"], UP_DOWN_SHARE, RBM_STEPS)
        boost = 1.0 if self.streaming else 0.15
        return greedy, self._stage(n_epochs, settings["fine_tune_rate"], boost) if n_epochs else None

    def _helmholtz_stages(self) -> tuple[Stage | None, Stage]:
        """Directed layers need larger weights than an RBM, the more so the narrower they are."""
        n_pretraining, boost = (
            self._epochs(self.settings["pretrain_iter"], PRETRAIN_SHARE, RBM_STEPS),
            60 / math.sqrt(max(self.architecture.sizes)),
        )
        greedy = self._stage(n_pretraining, "auto", 1.0) if self.pretrains else None
        return greedy, self._stage(self._epochs("auto", 1.0, WAKE_SLEEP_STEPS), self.settings["learning_rate"], boost)

    def backprop(self, n_pretraining_rows: int) -> Stage:
        """Gentle where the stack has seen far more rows than have labels. Decay would wear away what it learned."""
        n_iter, decay = self.settings["n_iter"], self.settings["weight_decay"]
        if is_auto(n_iter):
            n_steps = min(max(BACKPROP_EPOCHS * self._n_batches, BACKPROP_STEPS), MOST_BACKPROP_STEPS)
            n_iter = math.ceil(n_steps / self._n_batches)
        boost = 0.15 if n_pretraining_rows > 3 * self.n_rows else 1.0
        stage = self._stage(int(n_iter), self.settings["learning_rate"], boost)
        return replace(stage, directed_decay=0.0) if is_auto(decay) else stage

    @property
    def _n_batches(self) -> int:
        return count_batches(self.n_rows, self.settings["batch_size"])

    def _epochs(self, setting: Any, share: float, fewest_steps: int) -> int:
        n_iter = self.settings["n_iter"]
        if is_auto(n_iter):
            n_iter = (self.choice.n_steps if self.choice else self.usual_steps(fewest_steps)) / self._n_batches
        n_epochs = math.ceil(share * n_iter) if is_auto(setting) else int(setting)
        return min(n_epochs, 1) if self.streaming else n_epochs

    def _usual_rate(self, n_epochs: int, boost: float) -> float:
        if self.settings["optimizer"] == "sgd":
            return boost * SGD_RATE * math.sqrt(1 - self.settings["momentum"])
        n_steps = STREAM_STEPS if self.streaming else max(n_epochs * self._n_batches, SHORT_RUN)
        return min(boost * SHORT_RUN_RATE * (SHORT_RUN / n_steps) ** 0.25, HIGHEST_ADAM_RATE)

    def _usual_sweeps(self, n_epochs: int) -> int:
        if self.streaming or not is_auto(self.settings["n_iter"]):
            return 1  # whoever sets the length of training gets the cheapest steps
        n_steps = max(n_epochs, 1) * self._n_batches
        work = n_steps * max(below * above for below, above in pairwise(self.architecture.sizes))
        return min(max(int(SWEEP_BUDGET / work), FEWEST_SWEEPS), FEWEST_SWEEPS if self.is_trial else MOST_SWEEPS)

    def _penalties(self) -> tuple[Array, Array]:
        """The L2 and the L1 penalty, each for an RBM and for a directed layer. To give either turns the other off."""
        given = [self.settings["weight_decay"], self.settings.get("l1_penalty", "auto")]
        if not all(map(is_auto, given)):
            decays, l1_penalties = (np.full(2, 0.0 if is_auto(value) else value, float) for value in given)
            return decays, l1_penalties
        _, is_sparse, strength, *_ = self.choice or Choice(0)
        decays = usual_decays(self.scarcity) * self.caution * strength
        l1_penalties = np.array([RBM_L1, DIRECTED_L1]) / self.n_rows * self.caution * strength
        return (decays * DECAY_BESIDE_L1, l1_penalties) if is_sparse else (decays, 0 * l1_penalties)

    def _stage(self, n_epochs: int, rate: Any, boost: float) -> Stage:
        settings = self.settings
        pace = TEMPERED_PACE if is_auto(rate) else 1.0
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
            gibbs_steps=self._usual_sweeps(n_epochs) if is_auto(gibbs_steps) else int(gibbs_steps),
            persistent=bool(settings.get("persistent", True)),
            centered=bool(settings.get("centered", True)),
            tempering=bool(self.choice and self.choice.tempers) or settings.get("tempering", False),
            tempered_pace=pace,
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
