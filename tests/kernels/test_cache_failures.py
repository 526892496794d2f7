"""A damaged, unwritable or missing cache costs one compilation."""

import errno
import shutil
from pathlib import Path

import numba
import pytest
from numba.core import caching

from bvmbench.kernels.jit import compile_kernel


def create_kernel():
    def multiply_by_two(x):
        return 2 * x

    return compile_kernel(multiply_by_two)


def count_cache_hits(argument=21):
    dispatcher = create_kernel()
    assert dispatcher(argument) == 2 * argument
    return sum(dispatcher.stats.cache_hits.values())


def raise_os_error(*arguments):
    raise OSError(errno.EROFS, "Read-only file system")


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_signatures_are_cached_separately():
    assert [count_cache_hits(x) for x in (21, 0.25, 21, 0.25)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:300] + bytes([content[300] ^ 1]) + content[301:],
    ],
    ids=["empty", "truncated", "bit-flip"],
)
def test_damaged_entry_is_replaced(cache_directory, damage):
    count_cache_hits()
    for path in cache_directory.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_failed_write_leaves_no_file(cache_directory, monkeypatch):
    monkeypatch.setattr(Path, "replace", raise_os_error)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]
    assert not list(cache_directory.glob("*/*"))


def test_no_writable_directory(monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_os_error)
    assert [count_cache_hits(), count_cache_hits()] == [0, 0]


def test_directory_replaced_by_a_file_after_import(cache_directory):
    dispatcher = create_kernel()
    shutil.rmtree(cache_directory)
    cache_directory.touch()
    assert dispatcher(21) == 42
