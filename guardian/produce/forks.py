"""librdkafka's threads do not survive a fork. A client that a child inherits says so, and does not hang."""

import ctypes
import os
import weakref
from typing import Any, NoReturn

from guardian.errors import GuardianError

_guarded: weakref.WeakKeyDictionary[object, type] = weakref.WeakKeyDictionary()


def guard(client: object, in_child: type) -> None:
    """Turn `client` into an `in_child` in any forked child. That costs the parent nothing for each record."""
    _guarded[client] = in_child


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise GuardianError(
        "this producer was created before the process forked, and librdkafka does not survive a fork; "
        "create it in the worker (with gunicorn: drop --preload, or create it in the post_fork hook)"
    )


def _disown() -> None:
    for client, in_child in _guarded.items():
        client.__class__ = in_child
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))  # freeing it would join the missing threads


os.register_at_fork(after_in_child=_disown)
