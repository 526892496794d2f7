"""The disk cache of compiled kernels. An unreadable or unwritable entry is a cache miss."""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from numba.core import caching, serialize

_CHECKSUM_SIZE = hashlib.sha256().digest_size


@cache
def _print_compile_notice(detail: str) -> None:
    from tqdm import tqdm  # tqdm.write preserves an active progress bar

    with suppress(OSError):  # stderr may be a file on the same full disk as the cache
        tqdm.write(f"bvmbench: compiling kernels; {detail}.", file=sys.stderr)


class _ChecksummedStore:
    """One file for each cache key, with a SHA-256 prefix.

    Numba's own store has no checksum, so it would execute damaged machine code.
    """

    def __init__(self, directory: str, filename_base: str) -> None:
        self._prefix = Path(directory, filename_base)

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return Path(f"{self._prefix}.{digest[:24]}.nbc")

    def load(self, key: object) -> object | None:
        with suppress(OSError):
            content = self._get_path(key).read_bytes()
            checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
        _print_compile_notice("later runs reuse them")
        return None

    def save(self, key: object, entry: object) -> None:
        payload, path = serialize.dumps(entry), self._get_path(key)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


class _DiskCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _ChecksummedStore(self.cache_path, self._impl.filename_base)

    def save_overload(self, signature: object, compile_result: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


class _DisabledCache(caching.NullCache):
    def load_overload(self, signature: object, target_context: object) -> None:
        _print_compile_notice("set NUMBA_CACHE_DIR to a writable directory to reuse them")


def create_cache(function: Callable[..., object]) -> _DiskCache | _DisabledCache:
    """Return the cache for the Numba dispatcher of `function`."""
    try:
        return _DiskCache(function)
    except RuntimeError:  # none of Numba's cache directories is writable
        return _DisabledCache()
