"""The base class of every log-likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from ..backends.cpu import CPU, Backend
from ..core.typing import Array, FloatOrArray


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The log-likelihoods of a batch of data sets.

    A subclass must implement only `evaluate_log_density`. The methods of the protocols in
    `core.protocols` are optional; they add speed, and enable further approximations.

    Attributes
    ----------
    data : ndarray, shape (data set, column, observation)
        The last column is the response.
    is_additive : bool
        Whether the log-likelihood is a sum over the last axis of `data`. If so, the mode search
        screens initial points on subsamples.
    """

    data: Array
    backend: Backend = field(default=CPU, kw_only=True)
    is_additive: ClassVar[bool] = False

    @abstractmethod
    def evaluate_log_density(self, theta: Array, dataset_indices: Array) -> Array:
        """Return a new array (R, K) of the values at `theta` (R, p, K).

        Row r uses `data[dataset_indices[r]]`. K can reach several thousand, so an array of shape
        (R, K, n) may not fit in memory. Outside the parameter space, return NaN or -inf.
        """

    def select_datasets(self, rows: slice) -> Self:
        """Return a view of the data sets `rows`."""
        return replace(self, data=self.data[rows])

    def select_observations(self, indices: Array) -> Self:
        """Return an additive likelihood restricted to the observations `indices`."""
        return replace(self, data=self.data.take(indices, axis=2))


@dataclass(frozen=True, eq=False)
class RegressionLikelihood(Likelihood):
    """Σᵢ wᵢ·log f(yᵢ | oᵢ + xᵢ·β), where β is the leading part of theta.

    The columns of `data` are those of the design matrix, then the response.

    Attributes
    ----------
    offsets, weights : ndarray, shape (data set, observation), or None
        The offsets o and the positive frequency weights w. None means 0 and 1.
    """

    offsets: Array | None = field(default=None, kw_only=True)
    weights: Array | None = field(default=None, kw_only=True)

    def get_offsets(self, dataset_index: int) -> FloatOrArray:
        return 0.0 if self.offsets is None else self.offsets[dataset_index]

    def get_weights(self, dataset_index: int) -> FloatOrArray:
        return 1.0 if self.weights is None else self.weights[dataset_index]

    def select_datasets(self, rows: slice) -> Self:
        offsets = None if self.offsets is None else self.offsets[rows]
        weights = None if self.weights is None else self.weights[rows]
        return replace(super().select_datasets(rows), offsets=offsets, weights=weights)

    def select_observations(self, indices: Array) -> Self:
        offsets = None if self.offsets is None else self.offsets.take(indices, axis=1)
        weights = None if self.weights is None else self.weights.take(indices, axis=1)
        return replace(super().select_observations(indices), offsets=offsets, weights=weights)
