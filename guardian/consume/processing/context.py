"""Gives a coroutine context variables of its own, at half the cost of a task."""

import contextvars
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeVar

Result = TypeVar("Result")


@types.coroutine
def in_own_context(coroutine: Coroutine[Any, Any, Result]) -> Generator[Any, Any, Result]:
    """Await the coroutine, running each of its steps in one copy of the current context."""
    run = contextvars.copy_context().run
    send = coroutine.send
    step: Callable[[Any], Any] = send
    value = None
    while True:
        try:
            awaited = run(step, value)
        except StopIteration as end:
            result: Result = end.value
            return result
        try:
            step, value = send, (yield awaited)
        except BaseException as error:
            step, value = coroutine.throw, error
