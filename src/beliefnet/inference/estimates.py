"""Monte Carlo figures and their errors."""

from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array


class Estimate(NamedTuple):
    value: float
    standard_error: float = 0.0

    def __float__(self) -> float:
        return self.value


def log_mean_exp(log_weights: Array, xp: Any = np) -> Array:
    """Over the last axis. Its expectation is at most the logarithm of the weights' true mean."""
    largest = xp.amax(log_weights, axis=-1, keepdims=True)
    return largest[..., 0] + xp.log(xp.exp(log_weights - largest).sum(axis=-1) / log_weights.shape[-1])


def importance_estimate(log_weights: Array, xp: Any = np) -> tuple[Array, Array]:
    """`log_mean_exp`, and its variance by the delta method."""
    estimate, n_weights = log_mean_exp(log_weights, xp), log_weights.shape[-1]
    spread = ((xp.exp(log_weights - estimate[..., None]) - 1) ** 2).sum(axis=-1) / n_weights
    return estimate, spread / max(n_weights - 1, 1)


def effective_size(variance: Array, n_weights: int) -> Array:
    """(sum w)^2 / sum w^2, from the variance that `importance_estimate` gave."""
    return n_weights / (1 + (n_weights - 1) * variance)


def mean_of(values: Array, weights: Array | None = None) -> Estimate:
    """The mean of independent values. A single value has no error that it could show."""
    if weights is None:
        spread = values.std(ddof=1) if len(values) > 1 else 0.0
        return Estimate(float(values.mean()), float(spread / np.sqrt(len(values))))
    shares, n_counted = weights / weights.sum(), int(np.count_nonzero(weights))
    mean = float(shares @ values)
    return Estimate(mean, float(np.linalg.norm(shares * (values - mean)) * np.sqrt(n_counted / max(n_counted - 1, 1))))
