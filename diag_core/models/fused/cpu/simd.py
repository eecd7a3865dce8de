"""A SIMD vector of float32 for numba, so that a kernel can keep its sums in registers.

Vectors add, subtract, multiply, divide and compare with each other and with numbers. A comparison gives ones and
zeros. Loads and stores check no bounds.

numba's cache does not notice a change to this file, so touch the kernels' files after one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, extending, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from diag_core.numba_cache import tolerate_cache_faults

_NAMED = vars(config)["CPU_FEATURES"]
_FEATURES = get_host_cpu_features() if _NAMED is None else _NAMED
LANES = 32 if "+avx512f" in _FEATURES else 8
"""The widest vector with which twelve sums and their operands still fit in registers."""
_FLOATS = ir.VectorType(ir.FloatType(), LANES)

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument
tolerate_cache_faults()
kernel: Any = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)  # type: ignore[call-overload]
"""Compiles a function that allocates nothing, and lets other threads run meanwhile."""


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")


@register_model(_VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, _FLOATS)


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Iterable[int]) -> ir.Value:
    order = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def _as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    if kind == _VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _binary(functions: Iterable[Callable[..., Any]], emit: Callable[..., ir.Value]) -> None:
    """Give each of ``functions`` the meaning ``emit(builder, a, b)`` where an operand is a vector."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *operand) for operand in operands))

    for function in functions:
        type_callable(function)(lambda context: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
        for kinds in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
            lower_builtin(function, *kinds)(lower)


def _comparison(sign: str) -> Callable[..., ir.Value]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _FLOATS)


_binary([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_binary([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_binary([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_binary([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_binary([operator.gt], _comparison(">"))
_binary([operator.eq], _comparison("=="))
_binary([max], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    kind = signature.args[0]
    index = [context.cast(builder, values[axis], signature.args[axis], types.intp) for axis in (1, 2, 3)]
    array = context.make_array(kind)(context, builder, values[0])
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, array, index), _FLOATS.as_pointer()
    )


@intrinsic
def load(typing: Any, maps: Any, sample: Any, channel: Any, column: Any) -> Any:
    """``maps[sample, channel, column : column + LANES]``."""
    return _VECTOR(maps, sample, channel, column), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(typing: Any, maps: Any, sample: Any, channel: Any, column: Any, vector: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[4], _address(context, builder, signature, values), align=4)

    return types.void(maps, sample, channel, column, vector), emit


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """``number`` in every lane."""
    return _VECTOR(number), lambda context, builder, _, values: _as_vector(
        context, builder, values[0], number
    )


@intrinsic
def first(typing: Any, vector: Any, count: Any) -> Any:
    """``vector`` with zeros after its first ``count`` lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        lanes = _FLOATS([float(lane) for lane in range(LANES)])
        kept = builder.fcmp_ordered("<", lanes, _as_vector(context, builder, values[1], count))
        return builder.select(kept, values[0], _FLOATS(None))

    return _VECTOR(vector, count), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (sums,) = values
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_shuffle(builder, sums, sums, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(vector), emit


def _rearrangement(order: list[int]) -> Any:
    """A function of two vectors that gives two, with their lanes in ``order``."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        halves = [_shuffle(builder, values[0], values[1], lanes) for lanes in (order[:LANES], order[LANES:])]
        return context.make_tuple(builder, signature.return_type, halves)

    return intrinsic(lambda typing, a, b: (types.UniTuple(_VECTOR, 2)(a, b), emit))


deinterleave = _rearrangement([*range(0, 2 * LANES, 2), *range(1, 2 * LANES, 2)])
"""The even and the odd positions of two neighbouring vectors."""
interleave = _rearrangement([lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])
"""The inverse of `deinterleave`."""


@intrinsic
def add_products(typing: Any, sums: Any, factors: Any, vector: Any) -> Any:
    """The tuple of ``sums[i] + factors[i] * vector``."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        results = []
        for at, kind in enumerate(factors):
            factor = _as_vector(context, builder, builder.extract_value(values[1], at), kind)
            product = builder.fmul(factor, values[2], flags=["contract"])
            results.append(builder.fadd(builder.extract_value(values[0], at), product, flags=["contract"]))
        return context.make_tuple(builder, sums, results)

    return sums(sums, factors, vector), emit


_BITS = ir.VectorType(ir.IntType(32), LANES)


@intrinsic
def marked(typing: Any, vector: Any, flags: Any) -> Any:
    """``vector`` with each lane's last bit, which is only rounding, set to that lane of ``flags``."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        cleared = builder.and_(builder.bitcast(values[0], _BITS), _BITS(-2))
        return builder.bitcast(builder.or_(cleared, builder.fptosi(values[1], _BITS)), _FLOATS)

    return _VECTOR(vector, flags), emit


@intrinsic
def marks(typing: Any, vector: Any) -> Any:
    """The flags that `marked` set."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.sitofp(builder.and_(builder.bitcast(values[0], _BITS), _BITS(1)), _FLOATS)

    return _VECTOR(vector), emit
