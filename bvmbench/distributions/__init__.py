"""The distributions that approximations return, singly or in batches, with SciPy's methods."""

from .base import Distribution as Distribution
from .density import Density as Density
from .gaussian import Gaussian as Gaussian
from .quartic import QuarticGaussian as QuarticGaussian
from .skew_symmetric import SkewSymmetric as SkewSymmetric
from .skewing_functions import DirectionalCubic as DirectionalCubic
from .skewing_functions import OddCubic as OddCubic
from .skewing_functions import PosteriorOdds as PosteriorOdds
