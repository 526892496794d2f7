"""One BLAS thread per worker thread, which avoids oversubscription and fixes the rounding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from ..core.shared_context import SharedContext

_get_controller = cache(ThreadpoolController)  # scans the loaded libraries, in about a millisecond
_thread_limit = SharedContext()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The last thread to leave restores the process's own setting."""
    with _thread_limit.acquire_reference(
        lambda: _get_controller().limit(limits=1, user_api="blas")
    ):
        yield
