"""Has the interpreter wait for queued runs, as it would for threads that their callers started."""

import atexit
import os
import threading
from collections.abc import Callable

from pellucid import _native


class _Keeper:
    """A thread that is no daemon, and lives while any call is unfinished."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._calls = 0
        self._is_alive = False
        self._late_thread: threading.Thread | None = None

    def add(self) -> None:
        with self._changed:
            if not self._is_alive:
                thread = threading.Thread(target=self._wait, name="pellucid queue", daemon=False)
                thread.start()
                self._is_alive = True
                self._late_thread = None if threading.main_thread().is_alive() else thread
            self._calls += 1

    def remove(self) -> None:
        with self._changed:
            self._calls = max(self._calls - 1, 0)
            if not self._calls:
                self._changed.notify()

    def wait_if_late(self) -> None:
        """Python does not join a thread that an exit handler has started."""
        if self._late_thread is not None:
            self._late_thread.join()

    def _wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._calls)
            self._is_alive = False


_keeper = _Keeper()
atexit.register(_keeper.wait_if_late)
os.register_at_fork(after_in_child=_keeper.reset)
# A callback passes on to the runs that it queues whether its own was awaited.
_current = threading.local()


def call_in_background(engine: _native.Engine, work: Callable[[], None]) -> None:
    """Queues `work`. Nothing waits for that of a daemon thread."""
    is_awaited = getattr(_current, "is_awaited", None)
    if is_awaited is None:
        is_awaited = not threading.current_thread().daemon

    def call() -> None:
        _current.is_awaited = is_awaited
        try:
            work()
        finally:
            if is_awaited:
                _keeper.remove()

    if is_awaited:
        _keeper.add()
    try:
        engine.call_in_background(call)
    except RuntimeError:
        if is_awaited:
            _keeper.remove()
        raise
