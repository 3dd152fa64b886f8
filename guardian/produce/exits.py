"""Runs a function when the process ends, even in a child of `multiprocessing`, which skips `atexit`."""

import atexit
import os
from collections.abc import Callable
from multiprocessing import util

_hooks: dict["ExitHook", None] = {}  # In the order of their creation.


class ExitHook:
    """Calls `function` once, and only in the process that made the hook. The newest hook runs first."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self._pid = os.getpid()
        _hooks[self] = None
        atexit.register(self.run)

    def run(self) -> None:
        if self in _hooks and self._pid == os.getpid():
            del _hooks[self]
            self._function()

    def cancel(self) -> None:
        if self in _hooks:
            _hooks.pop(self, None)
            atexit.unregister(self.run)


def _run_hooks() -> None:
    for hook in reversed(list(_hooks)):
        hook.run()


def _register(run_hooks: Callable[[], None]) -> None:
    util.Finalize(None, run_hooks, exitpriority=0)


_register(_run_hooks)
util.register_after_fork(_run_hooks, _register)  # A new child starts by forgetting its finalizers.
