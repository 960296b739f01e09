"""What threads need and Numba lacks: atomic words, yielding, and calls through an address."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD] * 3)  # the arguments' address, the task, the thread
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def _word_at(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def atomic_read(_: object, words: Any, index: Any) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.load_atomic(_word_at(context, builder, signature, values), "seq_cst", 8, typ=_WORD)

    return types.int64(words, types.intp), emit


def _read_and(operation: str) -> Any:
    def describe(_: object, words: Any, index: Any, value: Any) -> Any:
        def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
            return builder.atomic_rmw(operation, _word_at(context, builder, signature, values), values[2], "seq_cst")

        return types.int64(words, types.intp, types.int64), emit

    return intrinsic(describe)


atomic_add, atomic_swap = _read_and("add"), _read_and("xchg")  # each returns the word as it was


@intrinsic
def yield_processor(_: object) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> None:
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), []), _YIELD), [])

    return types.void(), emit


@intrinsic
def call_task(_: object, function: Any, arguments: Any, task: Any, thread: Any) -> Any:
    """Run one task, given the two addresses that a `binder` returned."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> None:
        builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.void(*[types.int64] * 4), emit


def binder(kernel: Any) -> Any:
    """An intrinsic that turns a tuple of arguments for `kernel(task, thread, *arguments)` into two addresses.

    The arguments live on the stack of the function that binds them, until it returns.
    """

    def describe(_: object, arguments: Any) -> Any:
        compiled = kernel.get_compile_result(types.void(types.int64, types.int64, *arguments))

        def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
            context.add_linking_libs([compiled.library])
            entry = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
            entry.linkage = "internal"
            body = ir.IRBuilder(entry.append_basic_block())
            address, task, thread = entry.args
            packed = body.load(body.inttoptr(address, values[0].type.as_pointer()), typ=values[0].type)
            unpacked = [task, thread, *cgutils.unpack_tuple(body, packed)]
            context.call_internal_no_propagate(body, compiled.fndesc, compiled.signature, unpacked)
            body.ret_void()
            pointers = entry, cgutils.alloca_once_value(builder, values[0])
            return context.make_tuple(builder, signature.return_type, [builder.ptrtoint(p, _WORD) for p in pointers])

        return types.UniTuple(types.int64, 2)(arguments), emit

    return intrinsic(describe)
