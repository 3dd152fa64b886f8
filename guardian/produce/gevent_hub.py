"""Under gevent, moves log records and metric updates from Guardian's threads to the main thread.

Both take locks, which gevent has replaced with its own. Those can lose a wake-up when real threads compete for
them, and a log handler's socket works only on the thread that opened it.
"""

import functools
import logging
import os
import sys
from collections import deque
from collections.abc import Callable
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")

_LOGGERS = (
    "guardian.throttle",
    "guardian.librdkafka",
    "guardian.produce.buffer",
    "guardian.produce.deliveries",
)


class _Handover:
    def __init__(self) -> None:
        self._gevent = sys.modules["gevent"]
        self._hub = self._gevent.get_hub()
        self._get_ident = sys.modules["gevent.monkey"].get_original("_thread", "get_ident")
        self._calls: deque[Callable[[], object]] = deque()
        self._scheduled = False

    def on_main_thread(self) -> bool:
        return bool(self._get_ident() == self._hub.thread_ident)

    def call(self, function: Callable[[], object]) -> None:
        self._calls.append(function)
        if self.on_main_thread():
            self._run_calls()  # All of them, so that they cannot pile up behind a greenlet that never waits.
        elif not self._scheduled:
            self._scheduled = True
            self._hub.loop.run_callback_threadsafe(self._gevent.spawn, self._run_scheduled)

    def _run_scheduled(self) -> None:
        self._scheduled = False
        self._run_calls()

    def _run_calls(self) -> None:
        while self._calls:
            self._calls.popleft()()


_handover: _Handover | None = None


def attach() -> None:
    """Call under gevent, before starting a real thread."""
    global _handover
    if _handover is None and sys.modules["gevent"].get_hub().main_hub:
        _handover = _Handover()
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_log_on_main_thread)


def on_main_thread(function: Callable[Arguments, object]) -> Callable[Arguments, None]:
    """Under gevent, a call from another thread happens a moment later. Otherwise this changes nothing."""

    def call(*arguments: Any, **keywords: Any) -> None:
        if _handover:
            _handover.call(functools.partial(function, *arguments, **keywords))
        else:
            function(*arguments, **keywords)

    return call


def _log_on_main_thread(record: logging.LogRecord) -> bool:
    if _handover is None or _handover.on_main_thread():
        return True
    _handover.call(functools.partial(logging.getLogger(record.name).handle, record))
    return False


def _detach() -> None:
    global _handover
    _handover = None


os.register_at_fork(after_in_child=_detach)
