"""The types of the options of the public functions. A number may also be given as a string."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from ..approximations.base import Approximation
from ..core.protocols import FrozenDistribution
from ..core.typing import Array
from ..metrics.base import Metric
from ..models.base import StatisticalModel

Value = TypeVar("Value")
OneOrMany: TypeAlias = Value | Sequence[Value] | Array
Number: TypeAlias = float | str
ModelOption: TypeAlias = str | StatisticalModel
ApproximationOption: TypeAlias = str | Approximation
MetricOption: TypeAlias = str | Metric
ThetaOption: TypeAlias = Number | tuple[float, ...]
DistributionOption: TypeAlias = str | FrozenDistribution
PriorOption: TypeAlias = DistributionOption | Mapping[str, DistributionOption]
TruthOption: TypeAlias = DistributionOption | Callable[..., object]
