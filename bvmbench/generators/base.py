"""The interfaces of data generators, and the generators that draw every observation.

Shapes use R data sets, n observations and p parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_DATASET_VALUES, MAX_TENSOR_DIMENSION
from ..core.typing import Array

STATISTIC_BLOCK_SIZE = 1 << 16  # sufficient statistics drawn from one random stream
_VALUES_PER_BLOCK = 1 << 21  # the target for a block that stores every observation


@dataclass(frozen=True)
class DatasetBatch:
    """The observations of R data sets.

    Attributes
    ----------
    observations : ndarray, shape (R, column, n)
    rotation_normals : ndarray, shape (R, q, q)
        Standard normal draws that randomize each data set's cubature nodes. They define a rotation
        if p = q, and otherwise a seed; see `draw_rotation_normals`.
    is_observed : bool
        Whether the data are a user's, rather than simulated at θ₀.
    """

    observations: Array
    rotation_normals: Array
    is_observed: bool = False

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, rows: slice | Sequence[int] | Array) -> "DatasetBatch":
        return DatasetBatch(self.observations[rows], self.rotation_normals[rows], self.is_observed)


def draw_rotation_normals(rng: np.random.Generator, count: int, dim: int) -> Array:
    """Return `DatasetBatch.rotation_normals`, with q = min(dim, MAX_TENSOR_DIMENSION)."""
    return rng.standard_normal((count, *[min(dim, MAX_TENSOR_DIMENSION)] * 2))


Datasets = Array | DatasetBatch  # sufficient statistics with the leading axis R, or observations
Simulator = Callable[[np.random.Generator, int, int], Array]  # (rng, R, n) → (R, column, n)


class DataGenerator(ABC):
    """The distribution of a data set of fixed size. One stream draws `block_size` data sets."""

    block_size = STATISTIC_BLOCK_SIZE

    @abstractmethod
    def draw_datasets(self, rng: np.random.Generator, count: int) -> Datasets:
        """Draw `count` data sets. For one state of `rng`, a smaller `count` gives a prefix."""


class ContinuousGenerator(DataGenerator):
    """A statistic that is a function of a coordinate x with a smooth density."""

    @abstractmethod
    def to_coordinates(self, scores: Array) -> Array:
        """Return the x where the log-density is score²/2 below its peak, on the score's side."""

    @abstractmethod
    def evaluate_statistic(self, x: Array) -> tuple[Array, Array]:
        """Return the statistic at `x`, and the unnormalized density of `x`."""


class DiscreteGenerator(DataGenerator):
    """A statistic whose outcomes can be enumerated."""

    @abstractmethod
    def count_outcomes(self, max_score: float) -> int:
        """Return the number of outcomes that `iter_outcomes` enumerates."""

    @abstractmethod
    def iter_outcomes(self, max_score: float) -> Iterator[tuple[Array, Array]]:
        """Yield batches of outcomes and probabilities, omitting tails below exp(−max_score²/2)."""


def choose_block_size(n: int, column_count: int, max_block_size: int) -> int:
    """Return the number of data sets in a block that stores every observation."""
    if n * column_count > MAX_DATASET_VALUES:
        max_n = MAX_DATASET_VALUES // column_count
        raise InputError("n", n, f"every observation is simulated, so the limit is {max_n:,}")
    return max(1, min(max_block_size, _VALUES_PER_BLOCK // (n * column_count)))


@dataclass(frozen=True)
class SampleGenerator(DataGenerator):
    """The base of generators that draw all `n` observations."""

    n: int
    block_size: int = field()
    simulate_datasets: Simulator


@dataclass(frozen=True)
class SampleSumGenerator(SampleGenerator):
    """Sums of shape (R,); with `store_sum_squares`, (R, 2) with the squares about the mean."""

    store_sum_squares: bool

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        x = self.simulate_datasets(rng, count, self.n)[:, 0]
        sums = x.sum(axis=1)
        return np.column_stack([sums, self.n * x.var(axis=1)]) if self.store_sum_squares else sums


@dataclass(frozen=True)
class DatasetGenerator(SampleGenerator):
    """Unreduced data sets, for a model with `dim` parameters."""

    dim: int

    def draw_datasets(self, rng: np.random.Generator, count: int) -> DatasetBatch:
        rotation_normals = draw_rotation_normals(rng.spawn(1)[0], count, self.dim)
        return DatasetBatch(self.simulate_datasets(rng, count, self.n), rotation_normals)
