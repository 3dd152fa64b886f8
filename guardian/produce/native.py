"""Threads and locks of the operating system, even where gevent has replaced Python's with greenlets.

A greenlet that waits inside librdkafka stops all the others, so Guardian's background work needs real threads.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

from guardian.produce import gevent_hub


def under_gevent() -> bool:
    """Ask each time: with --preload, gunicorn applies gevent's patches after it has imported the application."""
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("threading"))


def unpatched(module: str, name: str) -> Any:
    if under_gevent():
        return sys.modules["gevent.monkey"].get_original(module, name)
    return getattr(importlib.import_module(module), name)


def lock() -> threading.Lock:
    """Do not sleep, log or update a metric while holding it: a switch to another greenlet could deadlock."""
    allocated: threading.Lock = unpatched("_thread", "allocate_lock")()
    return allocated


class Thread:
    """A daemon thread. None of its methods switches to another greenlet."""

    def __init__(self, target: Callable[[], object], name: str) -> None:
        self._target: Callable[[], object] | None = target
        self._name = name
        self._running = lock()
        self._ident: int | None = None

    def start(self) -> None:
        self._running.acquire()
        if under_gevent():
            gevent_hub.attach()
            unpatched("_thread", "start_new_thread")(self._run, ())
        else:
            threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def is_alive(self) -> bool:
        return self._running.locked()

    def join(self, timeout: float) -> None:
        """On the thread itself, where a finalizer may run, it returns immediately."""
        if self._ident != unpatched("_thread", "get_ident")() and self._running.acquire(timeout=timeout):
            self._running.release()

    def _run(self) -> None:
        self._ident = unpatched("_thread", "get_ident")()
        target, self._target = self._target, None  # The target's owner refers to this object.
        try:
            if target:
                target()
        finally:
            self._running.release()
