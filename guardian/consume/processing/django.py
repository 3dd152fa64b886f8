"""Django keeps a connection for each thread, and tends it around each request. A call stands in for one."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any


def tended(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    db = _database()
    return function if db is None else partial(_call, db, function)


def _call(db: Any, function: Callable[[Any], Any], argument: Any) -> Any:
    db.reset_queries()
    db.close_old_connections()
    try:
        return function(argument)
    finally:
        db.close_old_connections()


def disconnect() -> None:
    if db := _database():
        db.connections.close_all()


def _database() -> Any:
    """`django.db`, if the program has set Django up."""
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    return sys.modules.get("django.db") if apps and apps.ready else None
