"""Regression data with many standard normal covariates, which any block can regenerate.

Each chunk of `BLOCK_WIDTH` observations has its own range of a data set's random stream, so the
stored and the regenerated form of a data set are equal. Covariates are rounded to single
precision, in which they take half the memory.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_SINGLE_PRECISION_VALUES
from ..core.typing import Array
from ..kernels.normals import convert_to_normals
from ..likelihoods.linear_predictor import BLOCK_WIDTH

MAX_ARRAY_VALUES = MAX_SINGLE_PRECISION_VALUES  # that a user may request as one array
_MAX_CACHED_VALUES = 1 << 19


def _generate_chunk(seed: int, index: int, out: Array, start: int) -> None:
    """Write the covariates of chunk `index` to `out[1:-1, start : start + BLOCK_WIDTH]`."""
    stream, shape = np.random.PCG64(seed), (len(out) - 2, BLOCK_WIDTH // 2)
    stream.advance(index * shape[0] * shape[1])
    convert_to_normals(stream.random_raw(shape), out, start)


@dataclass(frozen=True, eq=False)
class RegeneratedObservations:
    """Stands for the array (R, column, n), or without the first axis for one of its data sets.

    Indexing that selects columns generates them, and otherwise selects data sets.
    """

    seeds: Array  # (R,) or ()
    responses: Array  # (R, n) or (n,)
    stored: Array  # float32 (R, column, m) or (column, m): the designs of the first chunks
    dtype: type = np.float64

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.stored.shape[:-1], self.responses.shape[-1]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self[(slice(None),) * len(self.shape)]

    def astype(self, dtype: type) -> Self:
        return replace(self, dtype=dtype)

    def _get_chunk(self, index: int) -> Array:
        if (start := index * BLOCK_WIDTH) < self.stored.shape[1]:
            return self.stored[:, start : start + BLOCK_WIDTH]
        chunk = np.empty((len(self), BLOCK_WIDTH), np.float32)
        chunk[0] = chunk[-1] = 1.0
        _generate_chunk(int(self.seeds), index, chunk, 0)
        return chunk

    def _generate_columns(self, observations: slice | Array) -> Array:
        """Return the array (column, m), whose last row is undefined."""
        if isinstance(observations, slice):
            observations = np.arange(*observations.indices(len(self.responses)))
        if len(observations) * len(self) > MAX_ARRAY_VALUES:
            problem = "the observations are needed as one array, so the limit is"
            raise InputError("n", len(observations), f"{problem} {MAX_ARRAY_VALUES // len(self):,}")
        chunks, positions = np.divmod(observations, BLOCK_WIDTH)
        out: Array = np.empty((len(self), len(observations)), self.dtype)
        starts = np.flatnonzero(np.diff(chunks, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(chunks)], strict=True):
            chunk, selected = self._get_chunk(int(chunks[start])), positions[start:stop]
            is_whole = np.array_equal(selected, np.arange(BLOCK_WIDTH))
            out[:, start:stop] = chunk if is_whole else chunk[:, selected]
        return out

    def _select_values(self, columns: Any, observations: slice | Array = slice(None)) -> Array:
        """Index one data set. A stored block of the design is returned without generating it."""
        responses = self.responses[observations]
        if isinstance(columns, int) and columns == -1:
            return responses
        if isinstance(observations, slice) and isinstance(columns, slice) and columns == slice(-1):
            start, stop, step = observations.indices(len(self.responses))
            if stop <= self.stored.shape[1] and step == 1:
                return self.stored[:-1, start:stop].astype(self.dtype, copy=False)
        values = self._generate_columns(observations)
        values[-1] = responses
        return values[columns]

    def __getitem__(self, key: Any) -> Any:
        first, *others = key if isinstance(key, tuple) else (key,)
        if not self.seeds.ndim:
            return self._select_values(first, *others)
        arrays = np.asarray(self.seeds[first]), self.responses[first], self.stored[first]
        selected = RegeneratedObservations(*arrays, self.dtype)
        if not others:
            return selected
        if not selected.seeds.ndim:
            return selected[tuple(others)]
        rows = [selected[row][tuple(others)] for row in range(len(selected))]
        return rows[0][None] if len(rows) == 1 else np.array(rows)


def draw_standard_datasets(
    rng: np.random.Generator,
    count: int,
    n: int,
    coefficients: Array,
    draw_responses: Callable[[Array, np.random.Generator], Array],
    is_read_in_blocks: bool,
) -> Array:
    """Return the observations (count, column, n).

    They are `RegeneratedObservations` if they exceed the cache and `is_read_in_blocks`.
    `draw_responses` takes the linear predictors (count, n) of the `coefficients`.
    """
    response_rng, column_count = rng.spawn(1)[0], len(coefficients) + 1
    seeds, eta = rng.integers(2**63, size=count), np.zeros((count, n))
    is_array = n * column_count <= _MAX_CACHED_VALUES or not is_read_in_blocks
    chunk_count = (
        0
        if is_array
        else min(-(-n // BLOCK_WIDTH), MAX_SINGLE_PRECISION_VALUES // (column_count * BLOCK_WIDTH))
    )
    stored = np.empty((count, column_count, chunk_count * BLOCK_WIDTH), np.float32)
    stored[:, 0] = stored[:, -1] = 1.0
    for row, index in itertools.product(range(count), range(chunk_count)):
        _generate_chunk(int(seeds[row]), index, stored[row], index * BLOCK_WIDTH)
    observations: Any = RegeneratedObservations(seeds, eta, stored)
    if is_array:
        observations = np.asarray(observations)
        observations[:, -1] = draw_responses(coefficients @ observations[:, :-1], response_rng)
        return observations
    for start in range(0, n, BLOCK_WIDTH):
        block = slice(start, start + BLOCK_WIDTH)
        eta[:, block] = coefficients @ observations[:, :-1, block]
    return replace(observations, responses=draw_responses(eta, response_rng).astype(float))
