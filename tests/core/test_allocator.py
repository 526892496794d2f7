"""The allocator thresholds of a Dask worker are restored after its tasks."""

import pytest

from bvmbench.core import allocator


@pytest.fixture
def thresholds(monkeypatch):
    calls = []
    monkeypatch.setattr(allocator, "_set_thresholds", lambda *arguments: calls.append(arguments))
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    return calls


def test_thresholds_are_restored_after_the_last_task(thresholds, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    with allocator.suspend_eager_trimming():
        with allocator.suspend_eager_trimming():
            pass
        assert thresholds[-1] == (64 << 20, 32 << 20)
    assert thresholds[-1] == (65536, 128 << 10)


def test_dynamic_thresholds_are_left_unchanged(thresholds, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    with allocator.suspend_eager_trimming():
        assert thresholds == []
