"""glibc thresholds that keep freed arrays in the process, which avoids repeated page faults.

They apply to the whole process, so library calls in the caller's process must not set them.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .shared_context import SharedContext

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DEFAULT_MMAP_THRESHOLD = 128 << 10
_raised_thresholds = SharedContext()


def _set_thresholds(trim_bytes: int, mmap_bytes: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, mmap_bytes)
        mallopt(_M_TRIM_THRESHOLD, trim_bytes)


def configure_malloc() -> None:
    """Raise the thresholds permanently, to the maxima of glibc's own dynamic adjustment."""
    _set_thresholds(64 << 20, 32 << 20)


@contextmanager
def _raise_thresholds(previous_trim_bytes: int, previous_mmap_bytes: int) -> Iterator[None]:
    configure_malloc()
    try:
        yield
    finally:
        _set_thresholds(previous_trim_bytes, previous_mmap_bytes)


@contextmanager
def suspend_eager_trimming() -> Iterator[None]:
    """Raise the thresholds temporarily, in a process started with `MALLOC_TRIM_THRESHOLD_`.

    Dask's nanny sets that variable for its workers. It disables the dynamic adjustment, so the
    previous thresholds are known and are restored when the last thread leaves the context.
    """
    trim_bytes = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap_bytes = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_DEFAULT_MMAP_THRESHOLD))
    if not (trim_bytes.isdecimal() and mmap_bytes.isdecimal()):
        yield
        return
    with _raised_thresholds.acquire_reference(
        lambda: _raise_thresholds(int(trim_bytes), int(mmap_bytes))
    ):
        yield
