"""What threads need and Numba lacks: atomic words, yielding, and memory and calls through an address."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(_WORD, [_WORD] * 3)  # the arguments' address, the task, the thread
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
    """Run one task, given the two addresses that a `binder` returned. Gives its integer result, or 0."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 4), emit


@intrinsic
def address_of(_: object, words: Any, index: Any) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.ptrtoint(_word_at(context, builder, signature, values), _WORD)

    return types.int64(words, types.intp), emit


@intrinsic
def word_at(_: object, address: Any) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return builder.load(builder.inttoptr(values[0], _WORD.as_pointer()), typ=_WORD)

    return types.int64(types.int64), emit


@intrinsic
def copy_bytes(_: object, target: Any, source: Any, n_bytes: Any) -> Any:
    """From one address to another. The two runs may overlap."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> None:
        cgutils.raw_memmove(builder, *(builder.inttoptr(x, cgutils.voidptr_t) for x in values[:2]), values[2], 1)

    return types.void(*[types.int64] * 3), emit


def binder(kernel: Any) -> Any:
    """An intrinsic that turns a tuple of arguments for `kernel(task, thread, *arguments)` into three words.

    They are the address of a function, that of the arguments, and their size in bytes. The arguments live on the stack
    of the function that binds them, until it returns.
    """

    def describe(_: object, arguments: Any) -> Any:
        kernel.compile(taken := (types.int64, types.int64, *arguments))
        compiled = kernel.overloads[taken]

        def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
            context.add_linking_libs([compiled.library])
            entry = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
            entry.linkage = "internal"
            body = ir.IRBuilder(entry.append_basic_block())
            address, task, thread = entry.args
            packed = body.load(body.inttoptr(address, values[0].type.as_pointer()), typ=values[0].type)
            unpacked = [task, thread, *cgutils.unpack_tuple(body, packed)]
            _, result = context.call_internal_no_propagate(body, compiled.fndesc, compiled.signature, unpacked)
            body.ret(result if result.type == _WORD else _WORD(0))
            words = [builder.ptrtoint(x, _WORD) for x in (entry, cgutils.alloca_once_value(builder, values[0]))]
            size = _WORD(context.get_abi_sizeof(values[0].type))
            return context.make_tuple(builder, signature.return_type, [*words, size])

        return types.UniTuple(types.int64, 3)(arguments), emit

    return intrinsic(describe)
