"""Checks of what callers pass, each with a message that names the argument and the cure."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.network import Parameters
from beliefnet.training.optimizer import SCHEDULES

HIGHEST_ADAM_RATE = 0.05
MOST_WEIGHTS = 2**31  # 8 GB, and several times that in training
LARGEST_PARAMETER = 1e15  # sums of their squares stay finite in float32

Check = Callable[[str, Any], Any]


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def _epochs(name: str, value: Any) -> None:
    count(name, value, least=0)


def _sizes(name: str, value: Any) -> None:
    if np.ndim(np.asarray(value, object)) > 1 or not layer_sizes(value):
        raise ValueError(f"{name} must list the units of at least one hidden layer, such as (200, 100), not {value!r}.")
    for size in layer_sizes(value):
        count(f"Each of {name}", size)


def layer_sizes(value: Any) -> tuple[int, ...]:
    """A single number stands for one layer."""
    return tuple(np.atleast_1d(np.asarray(value, object)).tolist())


def _number(allowed: Callable[[float], bool], span: str) -> Check:
    def check(name: str, value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, Real) or not allowed(float(value)):
            raise ValueError(f"{name} must be a number {span}, not {value!r}.")

    return check


def _one_of(options: Collection[Any]) -> Check:
    def check(name: str, value: Any) -> None:
        if not np.isscalar(value) or value not in options:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")

    return check


def _or_auto(check: Check) -> Check:
    return lambda name, value: is_auto(value) or check(name, value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


_RATE = _or_auto(_number(lambda rate: 0 < rate <= 1e3, "above 0 and at most 1000"))
_SWITCH = _one_of([True, False])
_CHECKS: dict[str, Check] = {
    "n_components": count,
    "hidden_layer_sizes": _sizes,
    "n_iter": _or_auto(_epochs),
    "pretrain_iter": _or_auto(_epochs),
    "fine_tune_iter": _or_auto(_epochs),
    "batch_size": count,
    "gibbs_steps": _or_auto(count),
    "n_particles": count,
    "optimizer": _one_of(["adam", "sgd"]),
    "learning_rate": _RATE,
    "fine_tune_rate": _RATE,
    "schedule": _or_auto(_one_of(list(SCHEDULES))),
    "momentum": _number(lambda momentum: 0 <= momentum < 1, "of at least 0 and below 1"),
    "weight_decay": _or_auto(_number(lambda decay: 0 <= decay <= 1e3, "from 0 to 1000")),
    "persistent": _SWITCH,
    "centered": _SWITCH,
    "pretrain": _SWITCH,
    "visible": _one_of(["auto", "bernoulli"]),
}


def check_settings(settings: Mapping[str, Any]) -> None:
    """An estimator's constructor arguments."""
    for name in sorted(_CHECKS.keys() & settings.keys()):
        _CHECKS[name](name, settings[name])
    for name in "learning_rate", "fine_tune_rate":
        rate = settings.get(name, "auto")
        if settings["optimizer"] == "adam" and not is_auto(rate) and rate > HIGHEST_ADAM_RATE:
            raise ValueError(
                f"{name}={rate} suits SGD, but is too high for Adam, the default optimizer. "
                f'Pass optimizer="sgd", or leave {name} at "auto", or keep it at {HIGHEST_ADAM_RATE} or below.'
            )


def check_size(sizes: Sequence[int]) -> None:
    n_weights = sum(int(below) * int(above) for below, above in pairwise(sizes))
    if n_weights > MOST_WEIGHTS:
        raise ValueError(
            f"Layers of {', '.join(map(str, sizes))} units need {n_weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
            "Use smaller hidden layers."
        )


def is_sound(array: Array) -> bool:
    return bool(-LARGEST_PARAMETER <= array.min(initial=0) and array.max(initial=0) <= LARGEST_PARAMETER)  # noqa: SIM300


def _arrays(name: str, values: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    arrays = [np.asarray(value, np.float64) for value in values]
    if len(arrays) != len(shapes):
        raise ValueError(f"{name} must be a list of {len(shapes)} arrays, not of {len(arrays)}.")
    for index, (array, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if array.shape != shape:
            raise ValueError(f"{name}[{index}] has shape {array.shape}, but the layers' sizes call for {shape}.")
        if not is_sound(array):
            raise ValueError(f"{name}[{index}] holds NaN, infinity or a value beyond {LARGEST_PARAMETER:g}.")
    return [array.astype(np.float32) for array in arrays]


def checked_parameters(w: Sequence[Any], b: Sequence[Any], r: Any, c: Any, *, boltzmann_top: bool) -> Parameters:
    """The lists of `from_parameters`, with the recognition lists filled in where they are None."""
    if len(w) == 0 or any(np.ndim(matrix) != 2 or np.size(matrix) == 0 for matrix in w):
        raise ValueError("weights must be a list of matrices, one of shape (n_below, n_above) for each hidden layer.")
    sizes = [np.shape(w[0])[0], *(np.shape(matrix)[1] for matrix in w)]
    matrices, vectors = list(pairwise(sizes)), [(size,) for size in sizes]
    weights, biases = _arrays("weights", w, matrices), _arrays("biases", b, vectors)

    def recognition(name: str, given: Any, tied: list[Array], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
        if given is None:
            return tied
        if boltzmann_top and len(given) == len(tied) - 1:
            given = [*given, tied[-1]]
        arrays = _arrays(name, given, shapes)
        if boltzmann_top and not np.array_equal(arrays[-1], tied[-1]):
            raise ValueError(f"The top RBM is its own recognition layer, but {name}[-1] differs from it. Leave it out.")
        return arrays

    return Parameters(
        weights,
        biases,
        recognition("recognition_weights", r, weights, matrices),
        recognition("recognition_biases", c, biases[1:], vectors[1:]),
    )
