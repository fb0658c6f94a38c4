"""SIMD values for Numba kernels, in either precision and for any CPU.

`Lanes` holds one number for each of `WIDTH` events or nucleons. A `Triple` is a 3-vector, of lanes
or of plain floats. Both take the usual operators, and a plain number is spread over the lanes in
their precision, so one formula serves float32 and float64. Nothing here checks bounds.
"""

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils, imputils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import lower_builtin, models, register_model, type_callable

from impaqmd.jit import FASTMATH

Lanes: TypeAlias = Any
Triple: TypeAlias = Any

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # The floats in one x86 register, or in two of Arm's.

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic
"""Callers do not pass an intrinsic's first parameter, which its type hints cannot say."""

whole: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Numba compiles a kernel anew for each literal or narrow integer. Passing this avoids that."""
switch: Callable[[bool], bool] = np.bool_  # type: ignore[assignment]
"""The same for True and False."""

lowest_bit: Any = trailing_zeros  # The position of the lowest bit that is set in an integer.

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


class LanesType(types.Type):
    """An LLVM vector of floats, or of booleans for the result of a comparison."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


class TripleType(types.Type):
    """Three components of one type."""

    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"triple({element})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


@register_model(TripleType)
class _TripleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: TripleType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.LiteralStructType([element] * 3))


_MASK = LanesType(types.boolean)
_OURS = (LanesType, TripleType)


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, TripleType) else kind


def _like(kind: Any, element: Any) -> Any:
    """`element`, or a triple of it where `kind` is a triple or an array with three rows."""
    three = isinstance(kind, TripleType) or getattr(kind, "ndim", 1) == 2
    return TripleType(element) if three else element


def _common(*kinds: Any) -> Any:
    """The type to which operands are widened: lanes win over numbers, and triples over both."""
    lanes = [e for e in map(_element, kinds) if isinstance(e, LanesType)]
    element = lanes[0] if lanes else types.float64
    return TripleType(element) if any(isinstance(k, TripleType) for k in kinds) else element


def _parts(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> list[Any]:
    """The one or three components of `value`, converted to those of `target`."""
    wanted, given = _element(target), _element(kind)
    if isinstance(kind, TripleType):
        parts = [builder.extract_value(value, axis) for axis in range(3)]
    else:
        parts = [value] * (3 if isinstance(target, TripleType) else 1)
    if given == wanted:
        return parts
    parts = [context.cast(builder, p, given, getattr(wanted, "dtype", wanted)) for p in parts]
    if not isinstance(wanted, LanesType):
        return parts
    empty, first = context.get_value_type(wanted)(ir.Undefined), ir.VectorType(_INT32, WIDTH)(None)
    parts = [builder.insert_element(empty, p, _INT32(0)) for p in parts]
    return [builder.shuffle_vector(p, empty, first) for p in parts]


def _columns(context: Any, builder: Any, values: Any, kinds: Any) -> Any:
    """For each component, that component of every operand, in their common type."""
    target = _common(*kinds)
    parts = (_parts(context, builder, v, k, target) for v, k in zip(values, kinds, strict=True))
    return zip(*parts, strict=True)


def _join(builder: Any, parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic `name`, for the type of the last argument."""
    last = args[-1].type
    lanes = isinstance(last, ir.VectorType)
    suffix = f"v{WIDTH}{last.element.intrinsic_name}" if lanes else last.intrinsic_name
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, args, fastmath=FASTMATH)


def _of_columns(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    """The signature and code of an intrinsic whose components `emit` makes from its `_columns`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _join(builder, emit(builder, *_columns(context, builder, args, kinds)))

    return result(*kinds), lower


def _componentwise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    """The same for one that applies `emit` to each component. By default it keeps their type."""
    result = result or _common(*kinds)
    return _of_columns(result, lambda b, *columns: [emit(b, *x) for x in columns], *kinds)


def _define(functions: Sequence[Any], emit: Callable[..., Any], result: Any = None) -> None:
    """Give binary `functions` a meaning for our types, component by component."""

    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, _OURS) or isinstance(right, _OURS):
            return result or _common(left, right)
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _componentwise(emit, *signature.args)[1](context, builder, signature, args)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for left, right in itertools.product([*_OURS, types.Number], repeat=2):
            if left in _OURS or right in _OURS:
                lower_builtin(function, left, right)(lower)


_define([operator.add, operator.iadd], ir.IRBuilder.fadd)  # Numba adds the flags of fast math.
_define([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define([operator.mul, operator.imul], ir.IRBuilder.fmul)
_define([operator.truediv], ir.IRBuilder.fdiv)
_define([operator.and_], ir.IRBuilder.and_)
_define([operator.lt], lambda builder, a, b: builder.fcmp_ordered("<", a, b), _MASK)
_define([operator.le], lambda builder, a, b: builder.fcmp_ordered("<=", a, b), _MASK)
_define([operator.gt], lambda builder, a, b: builder.fcmp_ordered(">", a, b), _MASK)
_define([operator.ne], lambda builder, a, b: builder.fcmp_ordered("!=", a, b), _MASK)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return _componentwise(lambda c, x, y: c.select(c.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _componentwise(lambda c, x, y: c.select(c.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` in one instruction, also where the product is used twice."""
    return _componentwise(lambda builder, *x: _call(builder, "fmuladd", x[0].type, *x), a, b, c)


def _unary(name: str) -> Any:
    def function(_: Any, a: Any) -> Any:
        return _componentwise(lambda builder, x: _call(builder, name, x.type, x), a)

    return intrinsic(function)


sqrt = _unary("sqrt")
rint = _unary("rint")
absolute = _unary("fabs")


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds, and `b` in the others."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        columns = _columns(context, builder, args[1:], (a, b))
        return _join(builder, [builder.select(args[0], *column) for column in columns])

    return _common(a, b)(mask, a, b), lower


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, *columns: Any) -> list[Any]:
        x, y, z = (builder.fmul(*column) for column in columns)
        return [builder.fadd(builder.fadd(x, y), z)]

    return _of_columns(_common(a, b).element, emit, a, b)


@intrinsic
def cross(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, *columns: Any) -> list[Any]:
        (x, y), mul = zip(*columns, strict=True), builder.fmul
        return [builder.fsub(mul(x[k - 2], y[k - 1]), mul(x[k - 1], y[k - 2])) for k in range(3)]

    return _of_columns(_common(a, b), emit, a, b)


@intrinsic
def triple(_: Any, x: Any, y: Any, z: Any) -> Any:
    return _of_columns(TripleType(_common(x, y, z)), lambda _, column: column, x, y, z)


@intrinsic
def components(_: Any, a: Any) -> Any:
    """A triple as the tuple (x, y, z)."""
    result = types.UniTuple(a.element, 3)
    return result(a), lambda c, b, s, args: c.make_tuple(b, result, _parts(c, b, args[0], a, a))


def _reduction(name: str, *start: float) -> Any:
    def function(_: Any, a: Any) -> Any:
        def emit(builder: Any, x: Any) -> Any:
            real = x.type.element
            value = _call(builder, f"vector.reduce.{name}", real, *map(real, start), x)
            return builder.fpext(value, ir.DoubleType())

        return _componentwise(emit, a, result=_like(a, types.float64))

    return intrinsic(function)


total = _reduction("fadd", -0.0)  # The sum over the lanes, in float64.
largest = _reduction("fmax")  # Their maximum, likewise.


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer whose bit k is lane k."""
    packed = ir.IntType(WIDTH)
    return types.int64(mask), lambda c, b, s, args: b.zext(b.bitcast(args[0], packed), _INT64)


def _addresses(context: Any, builder: Any, kind: Any, args: Any, unit: Any) -> list[Any]:
    """Pointers, to values of type `unit`, at one column of an array with one or three rows."""
    array = context.make_array(kind)(context, builder, args[0])
    starts = [args[1]]
    if kind.ndim == 2:
        length = builder.extract_value(array.shape, 1)
        starts = [builder.add(args[1], builder.mul(length, _INT64(axis))) for axis in range(3)]
    pointer = context.get_value_type(unit).as_pointer()
    return [builder.bitcast(builder.gep(array.data, [start]), pointer) for start in starts]


def _reader(array: Any, unit: Any, element: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _addresses(context, builder, array, args, unit)
        values = [builder.load(pointer, align=array.dtype.bitwidth // 8) for pointer in pointers]
        return _join(builder, [context.cast(builder, value, unit, element) for value in values])

    return _like(array, element)(array, types.int64), lower


def _writer(array: Any, value: Any, unit: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _addresses(context, builder, array, args, unit)
        parts = _parts(context, builder, args[2], value, _like(array, unit))
        for pointer, part in zip(pointers, parts, strict=True):
            builder.store(part, pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, types.int64, value), lower


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[..., start : start + WIDTH]`: lanes, or a triple of them from three rows."""
    return _reader(array, LanesType(array.dtype), LanesType(array.dtype))


@intrinsic
def store(_: Any, array: Any, start: Any, value: Any) -> Any:
    """The inverse of `load`."""
    return _writer(array, value, LanesType(array.dtype))


@intrinsic
def get(_: Any, array: Any, index: Any) -> Any:
    """`array[..., index]`: a float64 or an int64, or a triple from three rows."""
    is_integer = isinstance(array.dtype, types.Integer)
    return _reader(array, array.dtype, types.int64 if is_integer else types.float64)


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The inverse of `get`."""
    return _writer(array, value, array.dtype)


@intrinsic
def transpose(_: Any, source: Any, start: Any, target: Any, index: Any, stride: Any) -> Any:
    """Turn `WIDTH` consecutive loads from `source` by a quarter, and store them at `index`.

    Lane k of each goes to the array that lies k times `stride` bytes after `target`.
    """
    unit, align = LanesType(source.dtype), source.dtype.bitwidth // 8

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def interleave(x: Any, y: Any, first: int) -> Any:
            order = [first + k // 2 + k % 2 * WIDTH for k in range(WIDTH)]
            return builder.shuffle_vector(x, y, ir.VectorType(_INT32, WIDTH)(order))

        reads = _addresses(context, builder, source, args[:2], unit)
        writes = _addresses(context, builder, target, args[2:], unit)
        for read, write in zip(reads, writes, strict=True):
            rows = [builder.load(builder.gep(read, [_INT64(k)]), align=align) for k in range(WIDTH)]
            for _ in range(WIDTH.bit_length() - 1):
                pairs = zip(rows[: WIDTH // 2], rows[WIDTH // 2 :], strict=True)
                rows = [interleave(*pair, first) for pair in pairs for first in (0, WIDTH // 2)]
            for k, row in enumerate(rows):
                place = cgutils.pointer_add(builder, write, builder.mul(args[4], _INT64(k)))
                builder.store(row, place, align=align)

    return types.void(source, types.int64, target, types.int64, types.int64), lower


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    """Zero, of the type that `load` gives for `array`."""
    kind = _like(array, LanesType(array.dtype))
    return kind(array), lambda context, *_: context.get_constant_null(kind)


class LoopType(types.SimpleIteratorType):
    """An iterator over integers. It holds one integer that changes, and one that is fixed."""

    turn: Callable[..., tuple[Any, Any, Any]]
    """From those two, it emits whether the loop goes on, its value, and the first one's next."""


@register_model(LoopType)
class _LoopModel(models.StructModel):
    def __init__(self, manager: Any, kind: LoopType) -> None:
        members = [("changing", types.EphemeralPointer(types.int64)), ("fixed", types.int64)]
        super().__init__(manager, kind, members)


@lower_builtin("iternext", LoopType)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _take_turn(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    changing, fixed = cgutils.unpack_tuple(builder, args[0])
    goes_on, value, following = signature.args[0].turn(builder, builder.load(changing), fixed)
    result.set_valid(goes_on)
    result.yield_(value)
    builder.store(following, changing)


def _loop(turn: Callable[..., tuple[Any, Any, Any]]) -> Any:
    """A compiled function of those two integers, which gives the iterator with this `turn`."""
    kind = LoopType(turn.__name__, types.int64)
    kind.turn = turn

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _join(builder, [cgutils.alloca_once_value(builder, args[0]), args[1]])

    return intrinsic(lambda _, changing, fixed: (kind(types.int64, types.int64), lower))


@_loop
def blocks(builder: Any, first: Any, stop: Any) -> tuple[Any, Any, Any]:
    """`range(first, stop, WIDTH)` for short loops: it is quick to set up, and is not unrolled."""
    return builder.icmp_signed("<", first, stop), first, builder.add(first, _INT64(WIDTH))


@_loop
def marked_slots(builder: Any, marks: Any, block: Any) -> tuple[Any, Any, Any]:
    """The slots of the block that starts at `block`, whose lanes are set in the `bits` `marks`."""
    slot = builder.add(block, builder.cttz(marks, cgutils.true_bit))
    others = builder.and_(marks, builder.sub(marks, _INT64(1)))
    return builder.icmp_signed("!=", marks, _INT64(0)), slot, others


def _float_format(kind: LanesType) -> tuple[Callable[[int], Any], int, int]:
    """A maker of integer constants as wide as `kind`, its mantissa's bits and exponent's bias."""
    width = kind.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(width), WIDTH)
    return lambda n: integers([n] * WIDTH), *{32: (23, 127), 64: (52, 1023)}[width]


@intrinsic
def ldexp(_: Any, a: Any, exponent: Any) -> Any:
    """`a * 2**exponent` for whole exponents, where the result is a normal number."""
    constant, mantissa, _bias = _float_format(a)

    def emit(builder: Any, x: Any, n: Any) -> Any:
        # Adding 1.5 * 2**mantissa leaves a whole number in the low bits.
        low = builder.fadd(n, x.type([1.5 * 2**mantissa] * WIDTH))
        shift = builder.shl(builder.bitcast(low, constant(0).type), constant(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(x, shift.type), shift), x.type)

    return _componentwise(emit, a, exponent)


@intrinsic
def frexp(_: Any, a: Any) -> Any:
    """`(m, e)` with `a = m * 2**e` and m in [3/4, 3/2), for positive normal numbers."""
    constant, mantissa, bias = _float_format(a)
    result = types.UniTuple(a, 2)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raw = builder.bitcast(args[0], constant(0).type)
        three_quarters = constant((2 * bias - 1) << (mantissa - 1))
        e = builder.ashr(builder.sub(raw, three_quarters), constant(mantissa))
        m = builder.bitcast(builder.sub(raw, builder.shl(e, constant(mantissa))), args[0].type)
        return context.make_tuple(builder, result, [m, builder.sitofp(e, args[0].type)])

    return result(a), lower


def polynomial(coefficients: Callable[[bool], Iterable[float]]) -> Any:
    """A compiled function of lanes: the polynomial `coefficients(double)`, lowest power first.

    `coefficients` runs when a kernel is compiled, and is told whether that is for float64.
    """

    @intrinsic
    def evaluate(_: Any, a: Any) -> Any:
        def emit(builder: Any, x: Any) -> Any:
            terms = coefficients(a.dtype == types.float64)
            *rest, value = (x.type([float(term)] * WIDTH) for term in terms)
            for term in reversed(rest):
                value = _call(builder, "fmuladd", x.type, value, x, term)
            return value

        return _componentwise(emit, a)

    return evaluate
