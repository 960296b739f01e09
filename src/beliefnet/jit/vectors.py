"""Short vectors as a Numba type, so that kernels are plain Python and still use vector registers.

The usual operators work lane by lane, and a scalar operand takes the vector's type. LLVM splits a
vector to fit whatever processor it runs on. Nothing here reorders a sum from one call to the next.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT32 = ir.IntType(32)
CACHE_LINE = 64  # bytes
LANES = 16  # of the vectors in most kernels
# Without AVX-512, LLVM has a branch for each masked lane of bytes, and masked stores are slow. Those go by the stack.
_HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))
# How many float32 the vector registers hold in all. It sets the shape of some loops, and never a result.
REGISTER_LANES = 512 if _HAS_AVX512 else 128


class Vector(types.Type):
    """Numba's type for so many lanes of one dtype. Kernels annotate their vectors with it."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _operation(describe: Callable[..., Any]) -> Any:
    """An intrinsic whose integer constants, such as a number of lanes, are known when it is typed."""
    return intrinsic(prefer_literal=True)(describe)


def _indices(numbers: Sequence[int]) -> ir.Constant:
    return ir.Constant(ir.VectorType(_INT32, len(numbers)), list(numbers))


def _splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, _indices([0] * lanes))


def _as_vector(context: BaseContext, builder: ir.IRBuilder, value: Any, source: Any, target: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    return _splat(builder, context.cast(builder, value, source, target.dtype), target.lanes)


def _call(builder: ir.IRBuilder, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _suffix(vector: ir.VectorType) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _define(function: Any, emit: Callable[..., ir.Value], result: Any = None) -> None:
    """Teach Numba `function(a, b)`, where either operand or both are vectors."""

    def common(a: Any, b: Any) -> Vector | None:
        vectors = {operand for operand in (a, b) if isinstance(operand, Vector)}
        return vectors.pop() if len(vectors) == 1 else None

    def typer(a: Any, b: Any) -> Vector | None:
        vector = common(a, b)
        return Vector(result, vector.lanes) if vector and result else vector

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        vector = common(*signature.args)
        assert vector is not None
        a, b = (_as_vector(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True))
        return emit(builder, vector.dtype, a, b)

    type_callable(function)(lambda context: typer)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operands)(lower)


def _arithmetic(instruction: str) -> Callable[..., ir.Value]:
    def emit(builder: ir.IRBuilder, dtype: Any, a: Any, b: Any) -> ir.Value:
        if isinstance(dtype, types.Float):
            return getattr(builder, "f" + instruction)(a, b, flags=["contract"])
        return getattr(builder, instruction)(a, b)

    return emit


_INSTRUCTIONS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}
_INSTRUCTIONS |= {"xor": "xor", "lshift": "shl", "rshift": "lshr"}
for _name, _instruction in _INSTRUCTIONS.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, "i" + _name), _arithmetic(_instruction))
_define(operator.lt, lambda builder, _, a, b: builder.fcmp_ordered("<", a, b), types.boolean)
_define(min, lambda builder, _, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, lambda builder, _, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _lanewise(name: str) -> Any:
    def describe(_: object, vector: Vector) -> Any:
        def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
            return _call(builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, values[0])

        return vector(vector), emit

    return _operation(describe)


absolute, sqrt, rint = _lanewise("fabs"), _lanewise("sqrt"), _lanewise("rint")


@_operation
def lane_sum(_: object, vector: Vector) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        lane, function = values[0].type.element, f"llvm.vector.reduce.fadd.{_suffix(values[0].type)}"
        return _call(builder, function, lane, lane(-0.0), values[0], fastmath=["reassoc"])

    return vector.dtype(vector), emit


@_operation
def full(_: object, lanes: Any, value: Any) -> Any:
    """A vector with `value`, and its type, in every lane."""
    result = Vector(types.unliteral(value), lanes.literal_value)
    return result(lanes, value), lambda context, builder, _, values: _splat(builder, values[1], result.lanes)


@_operation
def zeros_like(_: object, like: Vector, dtype: Any) -> Any:
    result = Vector(dtype.instance_type, like.lanes)
    return result(like, dtype), lambda context, *_: ir.Constant(context.get_value_type(result), None)


@_operation
def lane_numbers(_: object, lanes: Any) -> Any:
    """0, 1, 2 and so on, as uint32."""
    result = Vector(types.uint32, lanes.literal_value)
    return result(lanes), lambda *_: _indices(range(result.lanes))


def _cast(instruction: str, vector: Vector, dtype: Any) -> Any:
    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        return getattr(builder, instruction)(values[0], context.get_value_type(signature.return_type))

    return Vector(dtype.instance_type, vector.lanes)(vector, dtype), emit


@_operation
def convert(_: object, vector: Vector, dtype: Any) -> Any:
    """The same numbers in another type. Floats that become integers must be whole and in range; integers wrap."""
    source, target = vector.dtype, dtype.instance_type
    signed = getattr(source, "signed", False)
    if isinstance(source, types.Float):
        resize = "fpext" if target.bitwidth > source.bitwidth else "fptrunc"
        instruction = resize if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        instruction = "sitofp" if signed else "uitofp"
    elif target.bitwidth < getattr(source, "bitwidth", 1):
        instruction = "trunc"
    else:
        instruction = "sext" if signed else "zext"
    return _cast(instruction, vector, dtype)


@_operation
def reinterpret(_: object, vector: Vector, dtype: Any) -> Any:
    """The same bits in another type of the same size."""
    return _cast("bitcast", vector, dtype)


@_operation
def nonzero_bits(_: object, vector: Vector) -> Any:
    """An integer whose bit i is set where lane i has any bit set."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        words = builder.bitcast(values[0], ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes))
        nonzero = builder.icmp_unsigned("!=", words, ir.Constant(words.type, None))
        return builder.zext(builder.bitcast(nonzero, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector), emit


def _count(lanes: Any) -> Any:
    return lanes.lanes if isinstance(lanes, Vector) else lanes.literal_value


class _Place:
    """The elements of a C-ordered array from a tuple of indices onward, along its last axis."""

    def __init__(
        self, context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value], lanes: int
    ) -> None:
        array_type, index_type = signature.args[:2]
        model = context.data_model_manager[array_type]  # `make_array` would copy it to the stack, for LLVM to undo
        shape, strides = (cgutils.unpack_tuple(builder, model.get(builder, values[0], x)) for x in ("shape", "strides"))
        index = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
        indices = [context.cast(builder, value, source, types.intp) for value, source in index]
        data = model.get(builder, values[0], "data")
        self.first = cgutils.get_item_pointer2(context, builder, data, shape, strides, array_type.layout, indices)
        self.type = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
        self.pointer = builder.bitcast(self.first, self.type.as_pointer())
        self.width, self.lane_bytes = shape[-1], context.get_abi_sizeof(self.type.element)
        self.builder, self.room = builder, builder.sub(self.width, indices[-1])

    def fits(self) -> Any:
        return self.builder.icmp_signed(">=", self.room, self.room.type(self.type.count))

    def inside(self) -> Any:
        room = _splat(self.builder, self.builder.trunc(self.room, _INT32), self.type.count)
        return self.builder.icmp_signed("<", _indices(range(self.type.count)), room)

    def load_inside(self) -> ir.Value:
        zeros = ir.Constant(self.type, None)
        if _HAS_AVX512 or self.lane_bytes >= 4:
            return self.masked("load", self.type, self.pointer, _INT32(1), self.inside(), zeros)
        self.copy_inside(spare := cgutils.alloca_once_value(self.builder, zeros), self.pointer)
        return self.builder.load(spare, typ=self.type)

    def store_inside(self, vector: ir.Value) -> None:
        if _HAS_AVX512:
            self.masked("store", ir.VoidType(), vector, self.pointer, _INT32(1), self.inside())
        else:
            self.copy_inside(self.pointer, cgutils.alloca_once_value(self.builder, vector))

    def copy_inside(self, target: ir.Value, source: ir.Value) -> None:
        """Copy the lanes that lie inside the row, between its `pointer` and a vector in memory."""
        builder, nothing = self.builder, self.room.type(0)
        count = builder.select(builder.icmp_signed(">", self.room, nothing), self.room, nothing)
        cgutils.raw_memcpy(builder, target, source, count, self.lane_bytes)

    def masked(self, access: str, result: Any, *arguments: Any) -> Any:
        return _call(self.builder, f"llvm.masked.{access}.{_suffix(self.type)}.p0", result, *arguments)


@_operation
def load(_: object, array: types.Array, index: Any, lanes: Any) -> Any:
    """From `array[index]` onward, so many `lanes`, or as many as that vector has. They must all exist."""
    n_lanes = _count(lanes)

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        place = _Place(context, builder, signature, values, n_lanes)
        return builder.load(place.pointer, align=1, typ=place.type)

    return Vector(array.dtype, n_lanes)(array, index, lanes), emit


@_operation
def store(_: object, array: types.Array, index: Any, vector: Vector) -> Any:
    """Write a vector from `array[index]` onward. There must be room for it."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        builder.store(values[2], _Place(context, builder, signature, values, vector.lanes).pointer, align=1)

    return (types.void(array, index, vector), emit) if vector.dtype == array.dtype else None


@_operation
def prefetch(_: object, array: types.Array, index: Any, lanes: Any) -> Any:
    """Ask early for the cache lines of a `load` or a `store`. They need not exist."""
    n_lanes = _count(lanes)

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> None:
        first = _Place(context, builder, signature, values, n_lanes).first
        for lane in range(0, n_lanes, 8 * CACHE_LINE // array.dtype.bitwidth):
            line = builder.bitcast(builder.gep(first, [_INT32(lane)]), cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *map(_INT32, (1, 3, 1)))  # to write, near, as data

    return types.void(array, index, lanes), emit


@_operation
def load_clipped(_: object, array: types.Array, index: Any, lanes: Any) -> Any:
    """Like `load`, with zeros in the lanes past the end of the row."""
    n_lanes = _count(lanes)

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        place = _Place(context, builder, signature, values, n_lanes)
        result = cgutils.alloca_once(builder, place.type)
        with builder.if_else(place.fits(), likely=True) as (whole, clipped):
            with whole:
                builder.store(builder.load(place.pointer, align=1, typ=place.type), result)
            with clipped:
                builder.store(place.load_inside(), result)
        return builder.load(result, typ=place.type)

    return Vector(array.dtype, n_lanes)(array, index, lanes), emit


@_operation
def store_clipped(_: object, array: types.Array, index: Any, vector: Vector) -> Any:
    """Like `store`, dropping the lanes past the end of the row."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        place = _Place(context, builder, signature, values, vector.lanes)
        with builder.if_else(place.fits(), likely=True) as (whole, clipped):
            with whole:
                builder.store(values[2], place.pointer, align=1)
            with clipped:
                place.store_inside(values[2])

    return (types.void(array, index, vector), emit) if vector.dtype == array.dtype else None


@_operation
def transpose_square(_: object, source: Any, source_index: Any, target: Any, target_index: Any, size: Any) -> Any:
    """Copy a square block, transposed in registers. `size` is a power of two."""
    n = size.literal_value

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]) -> ir.Value:
        def rows_at(argument: int) -> list[Any]:
            pair = slice(argument, argument + 2)
            place = _Place(context, builder, types.void(*signature.args[pair]), values[pair], n)
            starts = [builder.gep(place.first, [builder.mul(place.width, place.width.type(row))]) for row in range(n)]
            return [builder.bitcast(start, place.type.as_pointer()) for start in starts]

        row_type = ir.VectorType(context.get_data_type(source.dtype), n)
        rows = [builder.load(pointer, align=1, typ=row_type) for pointer in rows_at(0)]
        # Interleaving the top half of the rows with the bottom half log2(n) times is a transposition.
        halves = [_indices([start + lane // 2 + lane % 2 * n for lane in range(n)]) for start in (0, n // 2)]
        for _ in range(n.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[i // 2], rows[(i + n) // 2], halves[i % 2]) for i in range(n)]
        for row, pointer in zip(rows, rows_at(2), strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, source_index, target, target_index, size), emit
