"""Scratch memory that compiled code divides up for itself: in Python, that would take longer than a small layer."""

import ctypes
import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)

CACHE_LINE = 64
MOST_KEPT = 2**24  # bytes for each thread that calls


def aligned_empty(shape: tuple[int, ...], dtype: type[Scalar], *, zeroed: bool = False) -> NDArray[Scalar]:
    buffer = (np.zeros if zeroed else np.empty)(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    return aligned_empty(shape, dtype, zeroed=True)


class _Kept(threading.local):
    arena = np.empty(0, np.uint8)


_kept = _Kept()


def in_arena(function: Callable[..., int], *arguments: object) -> None:
    """Call `function(arena, *arguments)`. It must do nothing but return the bytes that it needs if there are fewer."""
    if n_bytes := function(_kept.arena, *arguments):
        arena = aligned_empty((n_bytes,), np.uint8)
        _kept.arena = arena if n_bytes <= MOST_KEPT else _kept.arena
        function(arena, *arguments)


@intrinsic
def carve(_: object, arena: types.Array, used: types.Integer, shape: types.Tuple, dtype: types.NumberClass) -> Any:
    """An array in another's memory, after the bytes that are `used`; and how many are then. It does not check them."""
    array_type, sizes_type = types.Array(dtype.instance_type, len(shape), "C"), types.UniTuple(types.intp, len(shape))

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        memory = context.make_array(arena)(context, builder, values[0]).data
        array = context.make_array(array_type)(context, builder)
        sizes, strides = cgutils.unpack_tuple(builder, values[2]), [values[1].type(array_type.dtype.bitwidth // 8)]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(size, strides[0]))
        data = builder.inttoptr(builder.add(builder.ptrtoint(memory, values[1].type), values[1]), array.data.type)
        context.populate_array(array, data=data, shape=sizes, strides=strides[1:], itemsize=strides[-1], meminfo=None)
        line = values[1].type(CACHE_LINE - 1)
        end = builder.add(values[1], builder.and_(builder.add(strides[0], line), builder.not_(line)))
        return context.make_tuple(builder, signature.return_type, [array._getvalue(), end])

    return types.Tuple([array_type, types.intp])(arena, types.intp, sizes_type, dtype), emit
