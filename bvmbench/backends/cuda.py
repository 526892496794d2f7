"""The backend of `device="cuda"`, which imports numba-cuda on first use."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from ..core.errors import InputError
from ..core.typing import Array
from .cpu import Backend


def _import_kernels() -> ModuleType:
    return import_module("..kernels.cuda", __package__)


@cache
def get_cuda_import_error() -> str | None:
    """Return why numba-cuda cannot compile kernels in this environment, or None if it can."""
    if find_spec("numba_cuda") is None:
        return "numba-cuda is not installed; install bvmbench[cuda]"
    try:
        if not _import_kernels().IS_SIMULATED:
            # numba-cuda imports its NumPy bindings only at the first compilation.
            import_module("numba.cuda.descriptor").cuda_target.typing_context.refresh()
    except (ImportError, AttributeError) as error:
        from importlib.metadata import version

        return (
            f"numba-cuda {version('numba-cuda')} does not work with NumPy {version('numpy')} and "
            f"Numba {version('numba')} ({error}); upgrade numba-cuda or downgrade NumPy"
        )
    return None


class CudaBackend(Backend):
    """Runs the quadrature and regression kernels on a CUDA device."""

    def check_available(self) -> None:
        if problem := get_cuda_import_error():
            raise InputError("device", "cuda", problem)
        if not _import_kernels().is_available():
            raise InputError("device", "cuda", "no CUDA GPU with a working driver was found")

    def compute_distances(self, *inputs: Any, out: Array) -> None:
        _import_kernels().compute_distances(*inputs, out)

    def compute_summaries(self, *inputs: Any, out: Array) -> None:
        _import_kernels().compute_summaries(*inputs, out)

    def evaluate_log_likelihoods(self, *inputs: Any, out: Array) -> None:
        if out.size:
            _import_kernels().evaluate_log_likelihoods(*inputs, out)

    def compute_taylor_coefficients(
        self, *inputs: Any, scratch_rows: int, out: Array, leverage: Array
    ) -> None:
        if out.size:
            _import_kernels().compute_taylor_coefficients(*inputs, scratch_rows, out, leverage)
