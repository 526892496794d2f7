"""Backends launch the kernels that have a device implementation, and run work in parallel."""

from .cpu import CPU, Backend
from .cuda import CudaBackend

__all__ = ["BACKENDS", "CPU", "Backend"]

BACKENDS = {"cpu": CPU, "cuda": CudaBackend()}
