"""Exact distributions of sufficient statistics, for sampling, summation and quadrature."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.errors import InputError
from ..core.typing import Array
from ..core.values import format_value
from .base import ContinuousGenerator, DiscreteGenerator
from .counts import draw_negative_binomial, draw_poisson

_OUTCOME_BATCH_SIZE = 1 << 16


def _create_size_error(n: int, theta0: float, constraint: str) -> InputError:
    return InputError("n", n, f"too large for theta0 = {format_value(theta0)}; {constraint}")


@dataclass(frozen=True)
class NormalSum(ContinuousGenerator):
    """The sum of `n` normal observations. The coordinate x is the standardized sum."""

    n: int
    mean: float
    sd: float = 1.0

    def __post_init__(self) -> None:
        if abs(self.mean) * math.sqrt(self.n) > 1e11:
            raise _create_size_error(self.n, self.mean, "the limit of |theta0|*sqrt(n) is 1e11")

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return rng.normal(self.n * self.mean, self.sd * math.sqrt(self.n), count)

    def to_coordinates(self, scores: Array) -> Array:
        return scores

    def evaluate_statistic(self, x: Array) -> tuple[Array, Array]:
        return self.n * self.mean + self.sd * math.sqrt(self.n) * x, np.exp(-0.5 * x * x)


def _solve_log_gamma_coordinates(shape: float, scores: Array) -> Array:
    """Solve shape·(eˣ − 1 − x) = score²/2 by Newton's method, and clip x at −60."""
    target = 0.5 * scores**2 / shape
    magnitude = target + np.sqrt(2 * target)
    x = np.where(scores > 0, np.log1p(magnitude), -magnitude)
    for _ in range(6):
        x -= (np.expm1(x) - x - target) / np.where(scores == 0, 1.0, np.expm1(x))
    return np.maximum(x, -60.0)


@dataclass(frozen=True)
class GammaSum(ContinuousGenerator):
    """The sum of `n` exponential observations. The coordinate x is log(sum / expected sum)."""

    n: float
    rate: float

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return rng.gamma(self.n, 1.0 / self.rate, count)

    def to_coordinates(self, scores: Array) -> Array:
        return _solve_log_gamma_coordinates(self.n, scores)

    def evaluate_statistic(self, x: Array) -> tuple[Array, Array]:
        return self.n / self.rate * np.exp(x), np.exp(self.n * (x - np.expm1(x)))


@dataclass(frozen=True)
class UniformMaximum(ContinuousGenerator):
    """The maximum high·exp(−E/n) of uniform observations, for E ~ Exponential(1) and x = log E."""

    n: int
    high: float

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return self.high * np.exp(rng.standard_exponential(count) / -self.n)

    def to_coordinates(self, scores: Array) -> Array:
        return np.minimum(_solve_log_gamma_coordinates(1.0, scores), math.log(60.0 * self.n))

    def evaluate_statistic(self, x: Array) -> tuple[Array, Array]:
        return self.high * np.exp(np.exp(x) / -self.n), np.exp(x - np.expm1(x))


def _evaluate_poisson_logpmf(counts: Array, mean: float) -> Array:
    """Use Loader's saddle-point form, which has no cancellation at a large `mean`."""
    k = np.maximum(counts, 1.0)
    stirling = (1 / 12 - (1 / 360 - 1 / (1260 * k * k)) / (k * k)) / k + 0.5 * np.log(2 * np.pi * k)
    small_k = k[k < 40]
    stirling[k < 40] = special.gammaln(small_k + 1) - small_k * (np.log(small_k) - 1)
    deviance = special.xlog1py(k, (k - mean) / mean) - (k - mean)
    return np.where(counts == 0, -mean, -deviance - stirling)


def _evaluate_multinomial_logpmf(counts: list[Array], n: int, weights: Sequence[float]) -> Array:
    """Condition independent Poisson `counts`, with means n·`weights`, on their total `n`."""
    terms = map(_evaluate_poisson_logpmf, counts, [n * weight for weight in weights])
    return sum(terms) - _evaluate_poisson_logpmf(np.array([float(n)]), n)


def _bound_counts(mean: float, variance: float, max_score: float, limit: float = math.inf) -> range:
    """Return the counts up to `limit` whose tails Bernstein bounds by exp(−max_score²/2)."""
    radius = max_score * math.sqrt(variance) + max_score**2 / 3
    return range(max(0, math.floor(mean - radius)), math.ceil(min(limit, mean + radius)) + 1)


class CountGenerator(DiscreteGenerator):
    """A statistic that is one non-negative integer."""

    @abstractmethod
    def get_outcome_range(self, max_score: float) -> range: ...

    @abstractmethod
    def evaluate_logpmf(self, counts: Array) -> Array: ...

    def count_outcomes(self, max_score: float) -> int:
        return len(self.get_outcome_range(max_score))

    def iter_outcomes(self, max_score: float) -> Iterator[tuple[Array, Array]]:
        outcomes = self.get_outcome_range(max_score)
        for start in outcomes[::_OUTCOME_BATCH_SIZE]:
            counts = np.arange(start, min(start + _OUTCOME_BATCH_SIZE, outcomes.stop), dtype=float)
            yield counts, np.exp(self.evaluate_logpmf(counts))


@dataclass(frozen=True)
class PoissonSum(CountGenerator):
    n: int
    mean: float

    def __post_init__(self) -> None:
        if self.n * self.mean > 1e13:
            raise _create_size_error(self.n, self.mean, "the limit of n*theta0 is 1e13")

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return draw_poisson(rng, self.n * self.mean, count)

    def get_outcome_range(self, max_score: float) -> range:
        return _bound_counts(self.n * self.mean, self.n * self.mean, max_score)

    def evaluate_logpmf(self, counts: Array) -> Array:
        return _evaluate_poisson_logpmf(counts, self.n * self.mean)


@dataclass(frozen=True)
class BinomialSum(CountGenerator):
    n: int
    probability: float

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return rng.binomial(self.n, self.probability, count)

    def get_outcome_range(self, max_score: float) -> range:
        mean = self.n * self.probability
        return _bound_counts(mean, mean * (1 - self.probability), max_score, self.n)

    def evaluate_logpmf(self, counts: Array) -> Array:
        weights = self.probability, 1 - self.probability
        return _evaluate_multinomial_logpmf([counts, self.n - counts], self.n, weights)


@dataclass(frozen=True)
class NegativeBinomialSum(CountGenerator):
    """The number of failures before `size` successes."""

    size: float
    probability: float

    def __post_init__(self) -> None:
        if (trial_count := self.size / self.probability) > 1e13:
            problem = f"the limit of n*size/prob is 1e13 for this truth; got {trial_count:g}"
            raise InputError("n", None, problem)

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return draw_negative_binomial(rng, self.size, self.probability, count)

    def get_outcome_range(self, max_score: float) -> range:
        mean = self.size * (1 - self.probability) / self.probability
        outcomes = _bound_counts(mean, mean / self.probability, max_score)
        return range(outcomes.start, outcomes.stop + math.ceil(max_score**2 / self.probability))

    def evaluate_logpmf(self, counts: Array) -> Array:
        from scipy import stats

        return np.log(stats.nbinom.pmf(counts, self.size, self.probability) + 1e-320)


@dataclass(frozen=True)
class CategoryCounts(DiscreteGenerator):
    """Multinomial counts, of shape (R, category)."""

    n: int
    probabilities: tuple[float, ...]

    def draw_datasets(self, rng: np.random.Generator, count: int) -> Array:
        return rng.multinomial(self.n, self.probabilities, count)

    def _get_free_ranges(self, max_score: float) -> list[range]:
        """Return the range of each possible category but the last, which `n` determines."""
        marginals = [BinomialSum(self.n, weight) for weight in self.probabilities if weight]
        return [marginal.get_outcome_range(max_score) for marginal in marginals[:-1]]

    def count_outcomes(self, max_score: float) -> int:
        return math.prod(map(len, self._get_free_ranges(max_score)))

    def iter_outcomes(self, max_score: float) -> Iterator[tuple[Array, Array]]:
        ranges, outcome_count = self._get_free_ranges(max_score), self.count_outcomes(max_score)
        weights = [weight for weight in self.probabilities if weight]
        for start in range(0, outcome_count, _OUTCOME_BATCH_SIZE):
            indices = np.arange(start, min(start + _OUTCOME_BATCH_SIZE, outcome_count))
            offsets = np.unravel_index(indices, [*map(len, ranges), 1])[:-1]
            free = [offset + float(axis[0]) for offset, axis in zip(offsets, ranges, strict=True)]
            cells = np.array([*free, self.n - sum(free, np.zeros(len(indices)))])
            cells = cells[:, cells[-1] >= 0]
            counts = np.zeros((cells.shape[1], len(self.probabilities)))
            counts[:, np.flatnonzero(self.probabilities)] = cells.T
            yield counts, np.exp(_evaluate_multinomial_logpmf(list(cells), self.n, weights))
