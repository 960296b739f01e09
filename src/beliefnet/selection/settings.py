"""How an estimator's arguments are spelled."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

Auto: TypeAlias = Literal["auto"]
Settings: TypeAlias = Mapping[str, Any]  # an estimator's arguments, by name


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def layer_sizes(value: Any) -> tuple[int, ...]:
    """A single number stands for one layer."""
    return tuple(np.atleast_1d(np.asarray(value, object)).tolist())
