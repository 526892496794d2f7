"""The prior of a finite model."""

from dataclasses import dataclass

import numpy as np

from ..core.typing import Theta


def to_candidate_index(theta: Theta) -> int:
    """Return the zero-based index of the candidate `theta`, which counts from 1."""
    return int(np.asarray(theta).item()) - 1


@dataclass(frozen=True)
class DiscretePrior:
    """Unnormalized `weights` of the candidates."""

    text: str
    weights: tuple[float, ...]

    def is_regular_at(self, theta: Theta) -> bool:
        return self.weights[to_candidate_index(theta)] > 0

    def compute_support_distance(self, theta: Theta) -> float:
        return 0.0 if self.is_regular_at(theta) else 1.0
