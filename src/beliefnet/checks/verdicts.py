"""The one rule by which figures become a verdict: a fault is both large enough to matter and beyond chance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import hypergeom

from beliefnet.arrays import Doubles, Mask

FALSE_ALARMS = 0.005  # the chance that a check faults a model with no flaw at all


def chance(errors: Any) -> Any:
    """How far each of several figures may stray by chance, given their standard errors."""
    return -ndtri(FALSE_ALARMS / np.size(errors)) * np.asarray(errors)


def is_fault(flaws: Any, errors: Any, limit: Any) -> bool:
    return bool(np.any(flaws > np.maximum(limit, chance(errors))))


def excess(found: Mask, usual: Mask) -> tuple[float, float, float]:
    """How much more often something is found than usual, the standard error of that, and the usual share."""
    n_found, n_rows, more = found.sum() + usual.sum(), len(found) + len(usual), float(found.mean() - usual.mean())
    pooled = (n_found + 0.5) / (n_rows + 1)
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(found) + 1 / len(usual)))
    if more > error:  # small counts are far from normal, so take the error that Fisher's exact test implies
        error = more / np.clip(-ndtri(hypergeom.sf(found.sum() - 1, n_rows, n_found, len(found))), 1, 30)
    return more, float(error), float(usual.mean())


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
