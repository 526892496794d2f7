"""LLVM operations that Numba does not expose, each with a pure Python reference implementation."""

import struct
from fractions import Fraction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, overload

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT
from ..jit import INLINE

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_ROW = ir.VectorType(_DOUBLE, PANEL_NODE_COUNT)


def fma(a: float, b: float, c: float) -> float:
    """Return a·b + c with a single rounding (fused multiply-add)."""
    unfused = np.float64(a) * b + c
    return np.float64(Fraction(a) * Fraction(b) + Fraction(c)) if abs(unfused) < 1e308 else unfused


def evaluate_estrin(x: float, coefficients: tuple[float, ...]) -> float:
    """Evaluate at `x` the polynomial with `coefficients` in ascending order of degree.

    Compiled code uses Estrin's scheme, which has shorter dependency chains than Horner's.
    """
    return np.float64(np.polyval(coefficients[::-1], x))


def dot(first: Array, second: Array) -> float:
    """Return the inner product of two contiguous arrays of shape (PANEL_NODE_COUNT,)."""
    return np.dot(first[:], second[:])


def combine_rows(rows: Array, weights: Array, out: Array) -> None:
    """Set `out` = `weights` @ `rows`, for contiguous `rows` of shape (PANEL_NODE_COUNT,) * 2."""
    out[:] = np.dot(weights[:], rows)


def to_bits(x: float) -> int:
    """Reinterpret the float64 `x` as a signed 64-bit integer."""
    return struct.unpack("q", struct.pack("d", x))[0]


def from_bits(bits: int) -> float:
    """Reinterpret the low 64 bits of `bits` as a float64."""
    return np.uint64(bits % 2**64).view(np.float64)


def _emit_call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`, whose return type is `result`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, signature, name), arguments, **flags)


@intrinsic
def _emit_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_call(builder, "llvm.fma.f64", _DOUBLE, *arguments)

    return types.float64(types.float64, types.float64, types.float64), codegen


@intrinsic
def _emit_estrin(typing_context: Any, x: Any, coefficients: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, packed = arguments
        terms = [builder.extract_value(packed, k) for k in range(len(coefficients))]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            sums = [_emit_call(builder, "llvm.fmuladd.f64", _DOUBLE, b, power, a) for a, b in pairs]
            terms = sums + terms[2 * len(sums) :]
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), codegen


# LLVM unrolls short fixed-length loops before vectorizing, so `dot` and `combine_rows` are emitted
# as operations on entire rows, which LLVM splits to the vector width of the target.
def _get_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the data pointer of each array in `arguments`."""
    pairs = zip(signature.args, arguments, strict=True)
    return [context.make_array(type_)(context, builder, array).data for type_, array in pairs]


def _get_row(builder: Any, data: Any, index: int = 0) -> Any:
    """Return a vector pointer to row `index` of the contiguous array at `data`."""
    return builder.bitcast(builder.gep(data, [_INDEX(index * PANEL_NODE_COUNT)]), _ROW.as_pointer())


@intrinsic
def _emit_dot(typing_context: Any, first: Any, second: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_pointers(context, builder, signature, arguments)
        rows = [builder.load(_get_row(builder, data), align=8) for data in pointers]
        product = builder.fmul(*rows)
        name = f"llvm.vector.reduce.fadd.v{PANEL_NODE_COUNT}f64"
        return _emit_call(builder, name, _DOUBLE, _DOUBLE(-0.0), product, fastmath=("reassoc",))

    return types.float64(first, second), codegen


@intrinsic
def _emit_combine(typing_context: Any, rows: Any, weights: Any, out: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, factors, result = _get_pointers(context, builder, signature, arguments)
        total, splat_mask = _ROW(None), ir.VectorType(_INDEX, PANEL_NODE_COUNT)(None)
        for k in range(PANEL_NODE_COUNT):
            factor = builder.load(builder.gep(factors, [_INDEX(k)]))
            factor = builder.insert_element(_ROW(None), factor, _INDEX(0))
            factor = builder.shuffle_vector(factor, factor, splat_mask)
            row = builder.load(_get_row(builder, matrix, k), align=8)
            total = _emit_call(
                builder, f"llvm.fmuladd.v{PANEL_NODE_COUNT}f64", _ROW, row, factor, total
            )
        builder.store(total, _get_row(builder, result), align=8)
        return context.get_dummy_value()

    return types.none(rows, weights, out), codegen


def _make_bit_cast(source: Any, target: Any) -> Any:
    """Return an intrinsic that reinterprets the Numba type `source` as `target`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, x: (target(source), codegen))


_emit_to_bits = _make_bit_cast(types.float64, types.int64)
_emit_from_bits = _make_bit_cast(types.int64, types.float64)

overload(fma, jit_options=INLINE)(lambda a, b, c: lambda a, b, c: _emit_fma(a, b, c))
overload(evaluate_estrin, jit_options=INLINE)(lambda x, c: lambda x, c: _emit_estrin(x, c))
overload(dot, jit_options=INLINE)(lambda a, b: lambda a, b: _emit_dot(a, b))
overload(combine_rows, jit_options=INLINE)(lambda a, b, c: lambda a, b, c: _emit_combine(a, b, c))
overload(to_bits, jit_options=INLINE)(lambda x: lambda x: _emit_to_bits(x))
overload(from_bits, jit_options=INLINE)(lambda bits: lambda bits: _emit_from_bits(bits))
