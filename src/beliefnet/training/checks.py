"""Checks of one setting, each with a message that names it and the values that it may take."""

import math
from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

Check = Callable[[str, Any], Any]


def count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def number(allowed: Callable[[float], bool], span: str) -> Check:
    def check(name: str, value: Any) -> None:
        if isinstance(value, bool) or not isinstance(value, Real) or not allowed(float(value)):
            raise ValueError(f"{name} must be a number {span}, not {value!r}.")

    return check


def one_of(options: Collection[Any]) -> Check:
    def check(name: str, value: Any) -> None:
        if not np.isscalar(value) or value not in options:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")

    return check


SWITCH = one_of([True, False])
