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

from beliefnet.jit.threads import recording, team_for
from beliefnet.jit.vectors import CACHE_LINE

Scalar = TypeVar("Scalar", bound=np.generic)

MOST_KEPT = 2**24  # bytes for each thread that calls


def aligned_empty(shape: tuple[int, ...], dtype: type[Scalar], *, zeroed: bool = False) -> NDArray[Scalar]:
    buffer = (np.zeros if zeroed else np.empty)(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    return aligned_empty(shape, dtype, zeroed=True)


class _Kept(threading.local):
    arena = np.empty(0, np.uint8)


_kept = _Kept()


def in_arena(kernel: Callable[..., Any], work: int, *arguments: object) -> None:
    """Run a `parallel` kernel as one task, which leads jobs of its own, with an arena and a team before the arguments.

    It must do nothing but return the bytes that it needs if there are fewer. Without any, it must return the most that
    it could need for arguments of these shapes.
    """
    team = team_for(0)
    if tape := recording.tape:
        with tape.paused() as untraced:
            n_bytes = kernel(1, 0, _Kept.arena, team, *untraced(arguments))
        kernel(1, work, tape.empty(n_bytes, np.uint8), team, *arguments)
    elif n_bytes := kernel(1, work, _kept.arena, team, *arguments):
        arena = aligned_empty((n_bytes,), np.uint8)
        _kept.arena = arena if n_bytes <= MOST_KEPT else _kept.arena
        kernel(1, work, arena, team, *arguments)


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
