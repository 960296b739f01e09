"""Monte Carlo figures and their errors."""

from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array


class Estimate(NamedTuple):
    value: float
    standard_error: float = 0.0


def log_mean_exp(log_weights: Array) -> tuple[Array, Array]:
    """log mean exp over the last axis, and its variance by the delta method.

    Its expectation is at most the logarithm of the weights' true mean.
    """
    largest = log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(log_weights - largest)
    mean = weights.mean(axis=-1)
    return largest[..., 0] + np.log(mean), weights.var(axis=-1, ddof=1) / mean**2 / weights.shape[-1]


def mean_of(values: Array) -> Estimate:
    """The mean of independent values. A single value has no error that it could show."""
    spread = values.std(ddof=1) if len(values) > 1 else 0.0
    return Estimate(float(values.mean()), float(spread / np.sqrt(len(values))))
