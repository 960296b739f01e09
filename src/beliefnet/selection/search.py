"""Which trial fits to run, so as to choose the penalties and the length of training on held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from beliefnet.selection.rules import Choice
from beliefnet.training.recipe import Recipe

STRENGTH_STEP, MOST_STRENGTH_STEPS = 3.0, 3
LENGTH_STEP = 3
LARGE_GAIN = 3  # in tolerances
DOUBT = 1 / 8  # of what length has just gained: a fit that is far from done favours too strong a penalty


class Trial(NamedTuple):
    choice: Choice
    recipe: Recipe
    score: float  # the mean log-likelihood of the held-out rows
    model: Any
    is_tempered: bool  # then more trials would be several times as dear, and their scores far less sure
    memorises: bool  # then a stronger penalty is worth even that


@dataclass
class Search:
    """It goes on in a direction only while that gains more than the `tolerance`, so noise cannot lead it far."""

    attempt: Callable[[Choice], Trial]
    tolerance: float
    tunes_penalties: bool
    tunes_pretraining: bool

    def run(self, first: Choice, most_steps: int) -> Choice:
        """The choice for the final fit. If longer trials gain to the last, it is longer still, untried."""
        self.best = self.last = self.attempt(first)
        self.is_cut_short = self.best.is_tempered
        gain = self._lengthen(most_steps)  # first, or else a fit that is too short would judge the penalties
        if self.tunes_pretraining:
            self.improves(pretrains=False, by=0)
        if self.tunes_penalties:
            self._tune_penalties(max(self.tolerance / 2, DOUBT * gain if gain < math.inf else 0))
        if self.best.choice.strength > first.strength or self.best.choice.is_sparse > first.is_sparse:
            gain = max(gain, self.tolerance)  # a stronger penalty may bear more training
        elif self.tunes_penalties and self.best.choice.n_steps == first.n_steps and self._has_room(most_steps):
            both = {"n_steps": first.n_steps * LENGTH_STEP, "strength": first.strength * STRENGTH_STEP}
            if self.improves(by=self.tolerance, **both):  # each may pay only with the other
                gain = self.tolerance
        while gain >= self.tolerance and self._has_room(most_steps):
            gain = self._lengthen(most_steps)
        factor = math.inf if gain >= LARGE_GAIN * self.tolerance else 2 if gain >= self.tolerance else 1
        return self.best.choice._replace(n_steps=int(min(self.best.choice.n_steps * factor, most_steps)))

    def _has_room(self, most_steps: int) -> bool:
        """A trial half as long as the final fit would cost more than it could tell."""
        return 2 * LENGTH_STEP * self.best.choice.n_steps <= most_steps

    def _lengthen(self, most_steps: int) -> float:
        """What that gains."""
        before = self.best.score
        if not self._has_room(most_steps):
            return math.inf
        self.improves(n_steps=self.best.choice.n_steps * LENGTH_STEP, by=self.tolerance / 4)
        return self.best.score - before

    def _tune_penalties(self, margin: float) -> None:
        """Each kind at its own best strength. A kind that starts behind can as a rule only have been too weak."""
        choice = self.best.choice
        self.best = self._climb(self.best, margin, STRENGTH_STEP, 1 / STRENGTH_STEP)
        if other := self._changed(choice, is_sparse=not choice.is_sparse):
            factors = (STRENGTH_STEP, 1 / STRENGTH_STEP) if other.score > self.best.score else (STRENGTH_STEP,)
            other = self._climb(other, margin, *factors)
            self.best = other if other.score > self.best.score + margin else self.best

    def _climb(self, start: Trial, margin: float, *factors: float) -> Trial:
        """Step the strength by the first factor that pays, for as long as it does."""
        for factor in factors:
            best = start
            for _ in range(MOST_STRENGTH_STEPS):
                trial = self._changed(best.choice, strength=best.choice.strength * factor)
                if trial is None or trial.score <= best.score + (margin if factor > 1 else self.tolerance / 2):
                    break
                best = trial
            if best is not start:
                return best
        return start

    def improves(self, *, by: float, **changes: Any) -> bool:
        trial = self._changed(self.best.choice, **changes)
        if trial and trial.score > self.best.score + by:
            self.best = trial
        return self.best is trial

    def _changed(self, choice: Choice, **changes: Any) -> Trial | None:
        if self.is_cut_short and not (self.last.memorises and changes.get("strength", 0) > choice.strength):
            return None
        self.last = trial = self.attempt(choice._replace(**changes))
        self.is_cut_short |= trial.is_tempered
        return trial
