"""A register-based vector interpreter for compiled expressions.

A tape is an integer array with the columns (opcode, result, a, b, c), where the last four are
register indices. A register holds up to VECTOR_BLOCK_SIZE *lanes*. An expression has lane inputs,
which vary within a register, and *item* inputs, which are scalars that an outer loop iterates over.
"""

import math

from ..core.typing import Array
from .dtypes import VECTOR_BLOCK_SIZE
from .jit import compile_kernel, compile_reduction, compile_strict
from .math.elementary import exp, expm1, log, log1p
from .math.intrinsics import fma
from .math.special import (
    compute_inverse_mills,
    expit,
    log_gamma,
    log_normal_cdf,
    polygamma,
    softplus,
)

(
    CONSTANT, LANE, ITEM, BROADCAST, OUTPUT, ADD, MULTIPLY, FMA, RECIPROCAL, SQRT, EXP, EXPM1, LOG,
    STRICT_LOG, LOG1P, LOG_NORMAL_CDF, MILLS, SOFTPLUS, EXPIT, LOG_GAMMA, POLYGAMMA, SIN, COS, ATAN,
    ABS, SIGN,
) = range(26)  # fmt: skip


@compile_reduction
def sum_values(values: Array, width: int) -> float:
    """Return the sum of `values[:width]`, in an unspecified order."""
    result = 0.0
    for i in range(width):
        result += values[i]
    return result


@compile_strict
def _apply_scalar(operation: int, order: int, x: float) -> float:
    """Return the unary `operation` of `x`, for opcodes that have no vectorized implementation."""
    if operation == POLYGAMMA:
        return polygamma(order, x)
    if operation == SIN:
        return math.sin(x)
    if operation == COS:
        return math.cos(x)
    if operation == ATAN:
        return math.atan(x)
    return abs(x) if operation == ABS else math.copysign(1.0, x)


@compile_strict
def _apply_unary(operation: int, order: int, x: Array, width: int, out: Array) -> None:
    """Set `out[:width]` to the unary `operation` of `x[:width]`. `order` applies to POLYGAMMA."""
    if operation == RECIPROCAL:
        for i in range(width):
            out[i] = 1.0 / x[i]
    elif operation == SQRT:
        for i in range(width):
            out[i] = math.sqrt(x[i])
    elif operation == EXP:
        for i in range(width):
            out[i] = exp(x[i])
    elif operation == EXPM1:
        for i in range(width):
            out[i] = expm1(x[i])
    elif operation in (LOG, STRICT_LOG):
        at_zero = log(0.0) if operation == LOG else -math.inf
        for i in range(width):
            out[i] = log(x[i]) if x[i] > 0.0 else at_zero if x[i] == 0.0 else math.nan
    elif operation == LOG1P:
        for i in range(width):
            out[i] = log1p(x[i]) if x[i] >= -1.0 else math.nan
    elif operation == LOG_NORMAL_CDF:
        for i in range(width):
            out[i] = x[i] if math.isnan(x[i]) else log_normal_cdf(x[i])
    elif operation == MILLS:
        for i in range(width):
            out[i] = compute_inverse_mills(x[i])
    elif operation == SOFTPLUS:
        for i in range(width):
            out[i] = x[i] if math.isnan(x[i]) else softplus(x[i])
    elif operation == EXPIT:
        for i in range(width):
            out[i] = expit(x[i])
    elif operation == LOG_GAMMA:
        for i in range(width):
            out[i] = log_gamma(x[i])
    else:
        for i in range(width):
            out[i] = _apply_scalar(operation, order, x[i])


@compile_strict
def _run_stage(
    tape: Array,
    registers: Array,
    inputs: Array,
    offset: int,
    width: int,
    sum_lanes: bool,
    out: Array,
    out_offset: int,
) -> None:
    """Execute the instructions in `tape` on the first `width` lanes of `registers`.

    Loads read `inputs[a, offset:]`. OUTPUT adds register a to `out[result, out_offset:]`, or adds
    the sum of its lanes to `out[result, out_offset]` if `sum_lanes`.
    """
    for k in range(len(tape)):
        operation, a = tape[k, 0], tape[k, 2]
        if operation == OUTPUT:
            x, sums = registers[a], out[tape[k, 1], out_offset:]
            if sum_lanes:
                sums[0] += sum_values(x, width)
            else:
                for i in range(width):
                    sums[i] += x[i]
            continue
        result = registers[tape[k, 1]]
        if operation == FMA:
            x, y, z = registers[a], registers[tape[k, 3]], registers[tape[k, 4]]
            for i in range(width):
                result[i] = fma(x[i], y[i], z[i])
        elif operation == MULTIPLY:
            x, y = registers[a], registers[tape[k, 3]]
            for i in range(width):
                result[i] = x[i] * y[i]
        elif operation == ADD:
            x, y = registers[a], registers[tape[k, 3]]
            for i in range(width):
                result[i] = x[i] + y[i]
        elif operation == LANE:
            x = inputs[a, offset:]
            for i in range(width):
                result[i] = x[i]
        elif operation <= BROADCAST:
            value = result[0] if operation == BROADCAST else inputs[a, offset]
            for i in range(width):
                result[i] = value
        else:
            _apply_unary(operation, tape[k, 3], registers[a], width, result)


@compile_kernel
def apply_operation(operation: int, order: int, x: Array, out: Array) -> None:
    """Set `out` to the unary `operation` of `x`, both of shape (K,). POLYGAMMA uses `order`."""
    _apply_unary(operation, order, x, len(x), out)


@compile_kernel
def execute_tape(
    tape: Array,
    stages: Array,
    constants: Array,
    lanes: Array,
    lane_rows: Array,
    items: Array,
    item_rows: Array,
    sum_lanes: bool,
    registers: Array,
    out: Array,
) -> None:
    """Evaluate an expression for every pair of a lane and an item, and add the sums to `out`.

    Parameters
    ----------
    tape : ndarray of int, shape (instructions, 5)
    stages : ndarray of int, shape (4,)
        The end indices in `tape` of the constant, lane, item and broadcast stages. The item stage
        runs on one lane. The remaining instructions depend on both lanes and items.
    constants : ndarray, shape (constants, 1)
    lanes, items : ndarray, shape (rows, variables, lane_count or item_count)
    lane_rows, item_rows : ndarray of int, shape (R,)
        Indices into the first axes of `lanes` and `items`.
    sum_lanes : bool
        Whether to sum over the lanes instead of the items.
    registers : ndarray, shape (registers, VECTOR_BLOCK_SIZE)
        Scratch.
    out : ndarray, shape (R, outputs, item_count if sum_lanes else lane_count)
    """
    lane_count, item_count = lanes.shape[2], items.shape[2]
    max_width = min(VECTOR_BLOCK_SIZE, lane_count)
    constant_stage, lane_stage = tape[: stages[0]], tape[stages[0] : stages[1]]
    item_stage, broadcasts = tape[stages[1] : stages[2]], tape[stages[2] : stages[3]]
    joint_stage = tape[stages[3] :]
    for r in range(len(out)):
        if r == 0:
            _run_stage(constant_stage, registers, constants, 0, max_width, False, out[r], 0)
        lane_values, item_values = lanes[lane_rows[r]], items[item_rows[r]]
        for start in range(0, lane_count, VECTOR_BLOCK_SIZE):
            width = min(VECTOR_BLOCK_SIZE, lane_count - start)
            _run_stage(lane_stage, registers, lane_values, start, width, False, out[r], 0)
            for item in range(item_count):
                if item_count > 1 or start == 0:
                    _run_stage(item_stage, registers, item_values, item, 1, False, out[r], 0)
                    _run_stage(broadcasts, registers, item_values, item, width, False, out[r], 0)
                offset = item if sum_lanes else start
                _run_stage(joint_stage, registers, item_values, 0, width, sum_lanes, out[r], offset)
