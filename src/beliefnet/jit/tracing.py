"""Stand-ins for arrays and for NumPy, which put all that is done with them on a `Tape`.

A stand-in is no ndarray, so nothing can read its values unnoticed. Whatever is not listed here raises an error.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from beliefnet.arrays import Array
from beliefnet.jit.threads import recording

# The shapes of their results never depend on the values in their arguments, and they change none of those.
METHODS = ["all", "any", "astype", "clip", "copy", "max", "mean", "ravel", "reshape", "sum", "view"]
FUNCTIONS: set[Any] = {np.asarray, np.ascontiguousarray, np.atleast_2d, np.broadcast_to, np.concat, np.stack, np.where}
FUNCTIONS |= {np.amax, np.any, np.argsort, np.cumsum, np.sum, np.linalg.inv}
FUNCTIONS |= {np.arange, np.eye, np.full_like, np.ones, np.ones_like, np.zeros, np.zeros_like}


class Traced(NDArrayOperatorsMixin):
    """Its `array` has the place and the layout that the values will have in a replay."""

    __slots__ = "array", "dtype", "lease", "shape"

    def __init__(self, array: Array, lease: object = None) -> None:
        self.array, self.lease, self.shape, self.dtype = array, lease, array.shape, array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def __getattr__(self, name: str) -> Any:
        if name in ("ndim", "size", "device", "flags"):
            return getattr(self.array, name)
        if name in METHODS:
            return partial(_call, getattr(np.ndarray, name), self)
        raise AttributeError(name)

    @property
    def T(self) -> Any:
        return _call(np.transpose, self)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError("A recording has no values to read.")

    __bool__ = __array__

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if any(getattr(part, "dtype", None) == bool for part in parts):  # noqa: E721
            raise NotImplementedError("The shape of this selection depends on values.")
        if len(parts) == len(self.shape) and all(type(part) is int for part in parts):
            number = recording.tape.empty((), self.dtype)
            recording.tape.copy(number, Traced(self.array[*parts, ...]))
            return number
        return _call(operator.getitem, self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        recording.tape.defer(partial(operator.setitem, *recording.tape.untraced((self, index, values))))

    def __pow__(self, power: Any) -> Any:
        """The operator has shortcuts of its own, which round differently."""
        return _call(operator.pow, self, power)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, out: Any = None, **options: Any) -> Any:
        if method not in ("__call__", "reduce") or (out and method == "reduce"):
            raise NotImplementedError(method)
        if out:
            given, targets = recording.tape.untraced((arguments, out))
            recording.tape.defer(partial(ufunc, *given, out=targets, **options))
            return out[0]
        return _call(ufunc.reduce if method == "reduce" else ufunc, *arguments, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _listed(function)(*arguments, **options)


class TracedNumPy:
    """Its functions go on the tape even where no argument is `Traced`."""

    def empty(self, shape: int | tuple[int, ...], dtype: Any = float) -> Any:
        return recording.tape.empty(shape, dtype)

    def ascontiguousarray(self, array: Any, dtype: Any = None) -> Any:
        """Most arguments of kernels are so already, and this is quicker to record."""
        if (
            type(array) is Traced
            and array.shape
            and array.array.flags.c_contiguous
            and (dtype or array.dtype) == array.dtype
        ):
            return array
        return _call(np.ascontiguousarray, array, dtype)

    def __getattr__(self, name: str) -> Any:
        return member if isinstance(member := getattr(np, name), type) else _listed(member)


def _listed(function: Any) -> Callable[..., Any]:
    if function not in FUNCTIONS and not isinstance(function, np.ufunc):
        raise NotImplementedError(function)
    return partial(_call, function)


def _call(function: Any, *arguments: Any, **options: Any) -> Traced:
    """Try it on whatever the arrays hold, to learn the result's layout. A view needs nothing on the tape."""
    tape, first = recording.tape, arguments[0]
    given, options = tape.untraced(arguments), {name: tape.untraced(value) for name, value in options.items()}
    if "out" in options or len(given) > getattr(function, "nin", len(given)):
        raise NotImplementedError("Only operators may work in place.")
    result: Any = function(*given, **options)
    if not hasattr(result, "dtype"):
        raise NotImplementedError(function)
    if isinstance(given[0], np.ndarray) and np.may_share_memory(result, given[0]):
        return Traced(result, getattr(first, "lease", None))
    traced = tape.empty(result.shape, result.dtype, np.empty_like(result).strides)
    traced.array[...] = result
    if isinstance(function, np.ufunc) or function is np.concat:
        tape.defer(partial(function, *given, out=traced.array, **options))
    elif result.size:
        tape.defer(partial(_assign, traced.array, partial(function, *given, **options)))
    return traced


def _assign(target: Array, compute: Callable[[], Array]) -> None:
    target[...] = compute()
