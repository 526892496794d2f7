"""A progress line on standard error, for work that lasts longer than two seconds."""

import sys
import threading
from typing import Self

_DELAY_SECONDS = 2.0
_TERMINAL_INTERVAL_SECONDS, _LOG_INTERVAL_SECONDS = 0.5, 10.0


class ProgressReporter:
    """A context that shows the current stage and the elapsed time, if `is_enabled`.

    A thread refreshes the line, so it also appears during a single long call.
    """

    def __init__(self, stage: str, is_enabled: bool) -> None:
        self._thread = threading.Thread(target=self._refresh_line, daemon=True)
        self._is_enabled, self._stopped = is_enabled, threading.Event()
        self.start_stage(stage)

    def start_stage(self, stage: str, task_count: int = 0) -> None:
        self._stage, self._task_count, self._completed = stage, task_count, list[None]()

    def complete_task(self) -> None:
        """Count one task of the stage. Any thread may call this."""
        self._completed.append(None)

    def _describe_stage(self) -> str:
        return self._stage + f" {len(self._completed)}/{self._task_count}" * (self._task_count > 1)

    def _refresh_line(self) -> None:
        if self._stopped.wait(_DELAY_SECONDS):
            return
        from tqdm import tqdm

        interval = _TERMINAL_INTERVAL_SECONDS if sys.stderr.isatty() else _LOG_INTERVAL_SECONDS
        with tqdm(
            desc=self._describe_stage(), bar_format="{desc} [{elapsed}]", leave=False
        ) as line:
            line.start_t -= _DELAY_SECONDS
            while not self._stopped.wait(interval):
                line.set_description_str(self._describe_stage())

    def __enter__(self) -> Self:
        if self._is_enabled:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        if self._is_enabled:
            self._thread.join()
