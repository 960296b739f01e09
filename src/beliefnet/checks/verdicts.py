"""The one rule by which figures become a verdict: a fault is both large enough to matter and beyond chance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from beliefnet.arrays import Doubles, Mask

FALSE_ALARMS = 0.005  # the chance that a check faults a model with no flaw at all


def chance(errors: Any) -> Any:
    """How far each of several figures may stray by chance, given their standard errors."""
    return -ndtri(FALSE_ALARMS / np.size(errors)) * np.asarray(errors)


def is_fault(flaws: Any, errors: Any, limit: Any) -> bool:
    return bool(np.any(flaws > np.maximum(limit, chance(errors))))


def excess(found: Mask, usual: Mask) -> tuple[float, float, float]:
    """How much more often something is found than usual, the standard error of that, and the usual share."""
    pooled = (found.sum() + usual.sum() + 0.5) / (len(found) + len(usual) + 1)
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(found) + 1 / len(usual)))
    return float(found.mean() - usual.mean()), float(error), float(usual.mean())


class Gain(NamedTuple):
    """A model's mean score on some rows, that of a trivial baseline, and the standard error of their difference."""

    score: float
    baseline: float
    error: float

    @property
    def value(self) -> float:
        return self.score - self.baseline


def gain_of(scores: Doubles, baseline: Doubles) -> Gain:
    """From each row's two scores."""
    return Gain(float(scores.mean()), float(baseline.mean()), float(np.std(scores - baseline) / np.sqrt(len(scores))))
