"""A shared context stays entered until its last holder leaves."""

from contextlib import ExitStack, contextmanager

import pytest

from bvmbench.core.shared_context import SharedContext


def test_overlapping_holders_enter_and_exit_once():
    shared, events = SharedContext(), []

    @contextmanager
    def record_events():
        events.append("enter")
        yield
        events.append("exit")

    first, second = ExitStack(), ExitStack()
    first.enter_context(shared.acquire_reference(record_events))
    second.enter_context(shared.acquire_reference(record_events))
    first.close()
    assert events == ["enter"]
    second.close()
    with pytest.raises(ValueError, match="task"), shared.acquire_reference(record_events):
        raise ValueError("task")
    assert events == ["enter", "exit", "enter", "exit"]
