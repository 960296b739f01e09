"""Checks of what callers pass, each with a message that names the argument and the cure."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.units import HIDDEN_UNITS
from beliefnet.selection.rules import HIGHEST_ADAM_RATE
from beliefnet.selection.settings import is_auto, layer_sizes
from beliefnet.tables.intake import as_array
from beliefnet.training.optimizer import SCHEDULES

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


_RATE = _or_auto(_number(lambda rate: 0 < rate <= 1e3, "above 0 and at most 1000"))
_PENALTY = _or_auto(_number(lambda penalty: 0 <= penalty <= 1e3, "from 0 to 1000"))
_SHARE = _number(lambda share: 0 <= share < 1, "of at least 0 and below 1")
_SWITCH = _one_of([True, False])
_CHECKS: dict[str, Check] = {
    "n_components": _or_auto(count),
    "hidden_layer_sizes": _or_auto(_sizes),
    "hidden_units": _one_of(HIDDEN_UNITS),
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
    "monitor": _one_of(["reconstruction", "likelihood"]),
    "momentum": _SHARE,
    "weight_decay": _PENALTY,
    "l1_penalty": _PENALTY,
    "persistent": _SWITCH,
    "centered": _SWITCH,
    "pretrain": _or_auto(_SWITCH),
    "tempering": _or_auto(_SWITCH),
    "warm_start": _SWITCH,
    "dropout": _or_auto(_SHARE),
    "input_dropout": _or_auto(_SHARE),
    "label_emphasis": _number(lambda weight: 0 <= weight <= 1e3, "from 0 to 1000"),
    "label_smoothing": _SHARE,
    "early_stopping": _or_auto(_SWITCH),
    "validation_fraction": _or_auto(_number(lambda share: 0 < share < 1, "between 0 and 1")),
}


def check_settings(settings: Mapping[str, Any]) -> None:
    """An estimator's constructor arguments."""
    for name in sorted(_CHECKS.keys() & settings.keys()):
        _CHECKS[name](name, settings[name])
    for name in "learning_rate", "fine_tune_rate":
        rate = settings.get(name, "auto")
        if settings.get("optimizer", "adam") == "adam" and not is_auto(rate) and rate > HIGHEST_ADAM_RATE:
            raise ValueError(
                f"{name}={rate} suits SGD, but is too high for Adam, the default optimizer. "
                f'Pass optimizer="sgd", or leave {name} at "auto", or keep it at {HIGHEST_ADAM_RATE} or below.'
            )


def checked_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """None where they are all equal."""
    if sample_weight is None:
        return None
    weights = np.asarray(as_array(sample_weight), np.float64)
    if weights.shape not in ((n_rows,), ()):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must hold finite numbers that are not negative.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row, but at least one weight must be non-zero.")
    return None if weights.min() == weights.max() else weights / weights.max()
