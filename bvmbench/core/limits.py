"""Limits on input, which docs/methods.md lists. Input past one is refused before any work."""

MAX_SAMPLE_SIZE = 10**12
MAX_DATASET_VALUES = 5 * 10**7  # in one simulated data set whose observations are all stored
MAX_SINGLE_PRECISION_VALUES = 2 * 10**8  # stored of a larger design; the others are regenerated
MAX_REGENERATED_SIZE = 10**7  # observations of such a design
MAX_SIZE_COUNT = 1000  # sample sizes in a study
MAX_CURVES = 1000
MAX_REPLICATES = 10**11
MAX_OUTCOMES = 10**8  # that an exact study enumerates at one sample size
MAX_DIMENSION = 1000  # parameters of a regression
MAX_TENSOR_DIMENSION = 30  # parameters up to which tensors of the orders 3 and 4 are formed
MAX_THREADS = 1024
MAX_RADIUS_LENGTH = 200  # characters
MAX_MAGNITUDE = 1e30  # of θ₀ and prior constants, so that fourth derivatives do not overflow
MIN_LEVEL = 1e-6
MIN_SHAPE, MAX_SHAPE = 1e-6, 1e15  # a shape is stored as shape − 1, which rounds a smaller one
