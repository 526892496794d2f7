"""A reference-counted context, for process-wide settings that several threads need at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


class SharedContext:
    """Enter a context for the first holder, and exit it when the last holder leaves."""

    def __init__(self) -> None:
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._holder_count = 0

    @contextmanager
    def acquire_reference(
        self, create_context: Callable[[], AbstractContextManager[object]]
    ) -> Iterator[None]:
        """Hold the context. `create_context` is called only if there is no other holder."""
        with self._lock:
            if not self._holder_count:
                self._stack.enter_context(create_context())
            self._holder_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._holder_count -= 1
                if not self._holder_count:
                    self._stack.close()
