"""The LLVM instructions for each operation of `runtime.machine`. LLVM fits them to the processor at hand."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from sepset.runtime.machine import HAS_AVX_512, LOG_REACH, VECTOR_LENGTH

_DOUBLES = ir.VectorType(ir.DoubleType(), VECTOR_LENGTH)
_INT32 = ir.IntType(32)
# log(2) as a sum of two doubles. The first is short, so that its product with any exponent is exact.
_LOG_2_PARTS = (0.693145751953125, 1.4286068203094173e-06)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("sepset_vector")
_FLOATS, _INTS = types.float64[::1], types.int64[::1]
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a Numba intrinsic. An array arrives as a pointer to its data."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            given = [builder.extract_value(packed[0], at) for at in range(len(signature.args))]
            values = [
                context.make_array(kind)(context, builder, value).data if kind in (_FLOATS, _INTS) else value
                for kind, value in zip(signature.args, given, strict=True)
            ]
            result = emit(builder, *values)
            return context.get_dummy_value() if signature.return_type == types.void else result

        packed_signature = signature.return_type(types.StarArgTuple.from_types(signature.args))
        return intrinsic(lambda _, *given: (packed_signature, generate))

    return decorate


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), values)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, VECTOR_LENGTH)(ir.Undefined)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, VECTOR_LENGTH)(None))


def _first_lanes(builder: Any, count: Any) -> Any:
    lanes = ir.VectorType(count.type, VECTOR_LENGTH)(list(range(VECTOR_LENGTH)))
    return builder.icmp_signed("<", lanes, _spread(builder, count))


def _address(builder: Any, memory: Any, start: Any, kind: Any = _DOUBLES) -> Any:
    return builder.bitcast(builder.gep(memory, [start]), kind.as_pointer())


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    picks = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
    return [builder.shuffle_vector(vector, vector, pick) for pick in picks]


def _pick(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, first, second), first, second)


def _fused(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{VECTOR_LENGTH}f64", _DOUBLES, first, second, total)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while vector.type.count > 1:
        vector = combine(*_halves(builder, vector))
    return builder.extract_element(vector, _INT32(0))


@_instruction(types.int64())
def vector_length(builder: Any) -> Any:
    return ir.IntType(64)(VECTOR_LENGTH)


@_instruction(types.int64(types.int64))
def whole_vectors(builder: Any, count: Any) -> Any:
    return ir.IntType(64)(VECTOR_LENGTH)


@_instruction(_VECTOR(_FLOATS, types.int64, types.int64))
def load_vector(builder: Any, memory: Any, start: Any, count: Any) -> Any:
    # A whole load and a select, since a masked load is slow on processors that lack one.
    whole = builder.load(_address(builder, memory, start), align=8)
    return builder.select(_first_lanes(builder, count), whole, _DOUBLES(None))


@_instruction(types.void(_FLOATS, types.int64, types.int64, _VECTOR))
def store_vector(builder: Any, memory: Any, start: Any, count: Any, vector: Any) -> None:
    with builder.if_else(builder.icmp_signed(">=", count, count.type(VECTOR_LENGTH))) as (whole, part):
        with whole:
            builder.store(vector, _address(builder, memory, start), align=8)
        with part:
            (_store_masked if HAS_AVX_512 else _store_in_pieces)(builder, memory, start, count, vector)


def _store_masked(builder: Any, memory: Any, start: Any, count: Any, vector: Any) -> None:
    name, address = f"llvm.masked.store.v{VECTOR_LENGTH}f64.p0", _address(builder, memory, start)
    _call(builder, name, ir.VoidType(), vector, address, _INT32(8), _first_lanes(builder, count))


def _store_in_pieces(builder: Any, memory: Any, start: Any, count: Any, vector: Any) -> None:
    """One store for each bit of `count`, since other processors have a slow masked store or none."""
    while vector.type.count > 1:
        low, high = _halves(builder, vector)
        length = builder.and_(count, count.type(low.type.count))
        is_stored = builder.icmp_signed("!=", length, count.type(0))
        with builder.if_then(is_stored):
            builder.store(low, _address(builder, memory, start, low.type), align=8)
        vector, start = builder.select(is_stored, high, low), builder.add(start, length)


@_instruction(_VECTOR(types.float64))
def repeat(builder: Any, value: Any) -> Any:
    return _spread(builder, value)


@_instruction(_VECTOR(_VECTOR, _VECTOR, _VECTOR))
def add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    return _fused(builder, total, first, second)


@_instruction(_VECTOR(_VECTOR, _VECTOR, _VECTOR))
def max_product(builder: Any, best: Any, first: Any, second: Any) -> Any:
    return _pick(builder, ">", best, builder.fmul(first, second))


@_instruction(_VECTOR(_VECTOR, _VECTOR))
def min_nonzero(builder: Any, least: Any, vector: Any) -> Any:
    is_positive = builder.fcmp_ordered(">", vector, _DOUBLES(None))
    return builder.select(is_positive, _pick(builder, "<", vector, least), least)


@_instruction(_VECTOR(_VECTOR))
def exp_vector(builder: Any, logs: Any) -> Any:
    # exp(x) = 2**k * exp(r), where |r| <= log(2) / 2. LLVM's own exp would call the C library for each lane.
    is_in_reach = builder.fcmp_ordered(">=", logs, _DOUBLES(-LOG_REACH))
    rest = builder.select(is_in_reach, logs, _DOUBLES(None))
    # Adding this rounds to a whole number, and leaves k plus a double's exponent bias in the lowest bits.
    rounder = _DOUBLES(1.5 * 2.0**52 + 1023)
    biased = _fused(builder, rounder, rest, _DOUBLES(1 / math.log(2)))
    exponent = builder.fsub(biased, rounder)
    for part in _LOG_2_PARTS:
        rest = _fused(builder, rest, exponent, _DOUBLES(-part))
    series = _DOUBLES(1 / math.factorial(13))
    for degree in range(12, -1, -1):
        series = _fused(builder, _DOUBLES(1 / math.factorial(degree)), series, rest)
    bits = ir.VectorType(ir.IntType(64), VECTOR_LENGTH)
    scale = builder.bitcast(builder.shl(builder.bitcast(biased, bits), bits(52)), _DOUBLES)
    return builder.select(is_in_reach, builder.fmul(series, scale), _DOUBLES(None))


@_instruction(types.float64(_VECTOR))
def min_lanes(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, partial(_pick, builder, "<"))


@_instruction(types.float64(_VECTOR))
def sum_lanes(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, builder.fadd)


@_instruction(types.float64(_VECTOR))
def max_lanes(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, partial(_pick, builder, ">"))


@_instruction(types.void(_FLOATS, types.int64))
def prefetch(builder: Any, memory: Any, index: Any) -> None:
    for_reading, keep_near, of_data = _INT32(0), _INT32(2), _INT32(1)
    _call(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        builder.gep(memory, [index]),
        for_reading,
        keep_near,
        of_data,
    )


@_instruction(types.uint64(types.int64))
def unsigned(builder: Any, index: Any) -> Any:
    return index


@_instruction(types.int64(types.int64))
def widened(builder: Any, index: Any) -> Any:
    return index


@_instruction(types.int64(_INTS, types.int64))
def atomic_read(builder: Any, counters: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(counters, [index]), "acquire", 8)


@_instruction(types.void(_INTS, types.int64, types.int64))
def atomic_write(builder: Any, counters: Any, index: Any, value: Any) -> None:
    builder.store_atomic(value, builder.gep(counters, [index]), "release", 8)


@_instruction(types.int64(_INTS, types.int64, types.int64))
def atomic_add(builder: Any, counters: Any, index: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(counters, [index]), amount, "acq_rel")


@_instruction(types.void())
def yield_processor(builder: Any) -> None:
    _call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT32)
