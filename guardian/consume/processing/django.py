"""Django closes broken or expired connections before and after each request. This does so for each call."""

import sys
from collections.abc import Callable
from typing import Any


def call(function: Callable[[Any], Any], argument: Any) -> Any:
    if (db := _database()) is None:
        return function(argument)
    db.reset_queries()
    db.close_old_connections()
    try:
        return function(argument)
    finally:
        db.close_old_connections()


def disconnect() -> None:
    """Close the calling thread's connections."""
    if db := _database():
        db.connections.close_all()


def is_set_up() -> bool:
    return _database() is not None


def _database() -> Any:
    """`django.db`, if the program has set Django up."""
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    return sys.modules.get("django.db") if apps and apps.ready else None
