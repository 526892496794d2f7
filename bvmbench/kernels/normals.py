"""Standard normal variates from random bits, by a vectorized Box–Muller transform."""

import math

import numpy as np

from ..core.typing import Array
from .jit import compile_kernel
from .math.elementary import log
from .math.intrinsics import fma

_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(8)))
_WORD_BITS, _WORD_MASK = np.uint64(32), np.uint64(2**32 - 1)


@compile_kernel
def convert_to_normals(bits: Array, out: Array, start: int) -> None:
    """Write 2·m normals to `out[j + 1, start:]` for each row j of the uint64 `bits` (q, m).

    Each word gives a radius and an angle of 32 bits, so no magnitude exceeds 6.8.
    """
    count = bits.shape[1]
    for j in range(len(bits)):
        words, first, second = bits[j], out[j + 1, start:], out[j + 1, start + count :]
        for i in range(count):
            uniform = (np.int64(words[i] >> _WORD_BITS) + 0.5) * 2.0**-32
            half_angle = ((np.int64(words[i] & _WORD_MASK) + 0.5) * 2.0**-32 - 0.5) * math.pi
            radius, square = math.sqrt(-2.0 * log(uniform)), half_angle * half_angle
            sine = cosine = 0.0
            for k in range(8):
                sine, cosine = fma(sine, square, _SINE[k]), fma(cosine, square, _COSINE[k])
            sine *= half_angle
            first[i] = radius * (cosine - sine) * (cosine + sine)
            second[i] = 2.0 * radius * sine * cosine
