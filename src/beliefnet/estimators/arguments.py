"""Checks of what callers pass, each with a message that names the argument and the cure."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.units import HIDDEN_UNITS
from beliefnet.selection.rules import HIGHEST_ADAM_RATE
from beliefnet.selection.settings import is_auto, layer_sizes
from beliefnet.tables.intake import as_array
from beliefnet.training.checks import SWITCH, Check, count, number, one_of
from beliefnet.training.recipe import STAGE_CHECKS
from beliefnet.wording import plural


def _sizes(name: str, value: Any) -> None:
    if np.ndim(np.asarray(value, object)) > 1 or not layer_sizes(value):
        raise ValueError(f"{name} must list the units of at least one hidden layer, such as (200, 100), not {value!r}.")
    for size in layer_sizes(value):
        count(f"Each of {name}", size)


def _or_auto(check: Check) -> Check:
    return lambda name, value: is_auto(value) or check(name, value)


_MAY_BE_AUTO = """gibbs_steps learning_rate schedule weight_decay l1_penalty squared_l1_penalty tempering dropout
input_dropout"""
_CHECKS: dict[str, Check] = {
    **STAGE_CHECKS,
    **{name: _or_auto(STAGE_CHECKS[name]) for name in _MAY_BE_AUTO.split()},
    **dict.fromkeys(["n_iter", "pretrain_iter", "fine_tune_iter"], _or_auto(STAGE_CHECKS["n_epochs"])),
    "n_components": _or_auto(count),
    "hidden_layer_sizes": _or_auto(_sizes),
    "hidden_units": one_of(HIDDEN_UNITS),
    "fine_tune_rate": _or_auto(STAGE_CHECKS["learning_rate"]),
    "pretrain": _or_auto(SWITCH),
    "lateral": _or_auto(SWITCH),
    "warm_start": SWITCH,
    "early_stopping": _or_auto(SWITCH),
    "validation_fraction": _or_auto(number(lambda share: 0 < share < 1, "between 0 and 1")),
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


check_temperature = number(lambda temperature: 0.01 <= temperature <= 100, "from 0.01 to 100")


def checked_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """None where they are all equal."""
    if sample_weight is None:
        return None
    weights = np.asarray(as_array(sample_weight), np.float64)
    if weights.shape not in ((n_rows,), ()):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {plural(n_rows, 'row')}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must hold finite numbers that are not negative.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row, but at least one weight must be non-zero.")
    return None if weights.min() == weights.max() else weights / weights.max()
