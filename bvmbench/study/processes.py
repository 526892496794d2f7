"""Data-generating processes. Curves with the same process share their replicates."""

from dataclasses import dataclass

from ..core.typing import Theta
from ..generators.base import DataGenerator, SampleGenerator
from ..generators.misspecified import MisspecifiedProcess
from ..models.base import PosteriorConfig, StatisticalModel


@dataclass(frozen=True)
class DataGeneratingProcess:
    """`model` at `theta0`, or a `truth` whose pseudo-true value under `model` is `theta0`."""

    model: StatisticalModel
    theta0: Theta
    truth: MisspecifiedProcess | None = None

    def get_generator(self, n: int, store_sum_squares: bool) -> DataGenerator:
        """Return the generator of data sets of size `n`."""
        return self.model.select_generator(n, self.theta0, self.truth, store_sum_squares)

    def is_sampled(self, store_sum_squares: bool) -> bool:
        """Return whether every observation is drawn, rather than only a sufficient statistic."""
        return isinstance(self.get_generator(1, store_sum_squares), SampleGenerator)


def get_process(config: PosteriorConfig) -> DataGeneratingProcess:
    """Return the part of `config` that determines the data."""
    return DataGeneratingProcess(config.model, config.theta0, config.truth)
