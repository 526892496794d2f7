"""The marginal densities of one comparison, evaluated on grids for plotting."""

from dataclasses import dataclass

from ..core.typing import Array


@dataclass(frozen=True)
class DensityGrids:
    """Densities of the posterior and its approximations, for marginals of d = 1 or 2 parameters.

    Attributes
    ----------
    grids : dict
        Maps the d indices into `parameters` to K equally spaced points on each axis, shape (d, K).
    densities : dict
        Maps the same indices to each distribution's density by name, shape (K,) or (K, K).
    """

    parameters: list[str]
    grids: dict[tuple[int, ...], Array]
    densities: dict[tuple[int, ...], dict[str, Array]]
    theta0: list[float] | None
