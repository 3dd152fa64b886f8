"""librdkafka's threads do not survive a fork. This makes an inherited client raise an error instead of hanging."""

import ctypes
import os
import weakref
from typing import Any, NoReturn

from guardian.errors import GuardianError

_forked_classes: weakref.WeakKeyDictionary[object, type] = weakref.WeakKeyDictionary()


def disable_after_fork(client: object, forked_class: type) -> None:
    """Change the class of `client` in any forked child. Unlike a pid check, this costs nothing per record."""
    _forked_classes[client] = forked_class


def raise_fork_error(*_: Any, **__: Any) -> NoReturn:
    raise GuardianError(
        "this producer was created before the process forked, and librdkafka does not survive a fork; "
        "create it in the worker (with gunicorn: drop --preload, or create it in the post_fork hook)"
    )


def _disable_clients() -> None:
    for client, forked_class in _forked_classes.items():
        client.__class__ = forked_class
        # Leak the client: freeing it would join threads that do not exist in the child.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(client))


os.register_at_fork(after_in_child=_disable_clients)
