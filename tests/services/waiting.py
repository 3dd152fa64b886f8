"""Waiting for a condition, instead of sleeping for a fixed time."""

import asyncio
import inspect
import time


def until(condition, timeout=60, *, interval=0.05, message=None):
    """Return `condition()` once it is true. `message`, text or a function, is added to the failure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _check(deadline, condition, timeout, message)
        time.sleep(interval)
    return result


async def until_async(condition, timeout=60, *, interval=0.02, message=None):
    """The same on an event loop. `condition` may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result := (await result if inspect.isawaitable(result) else result):
            return result
        _check(deadline, condition, timeout, message)
        await asyncio.sleep(interval)


def _check(deadline, condition, timeout, message):
    if time.monotonic() > deadline:
        detail = message() if callable(message) else message
        raise TimeoutError(
            f"not true within {timeout} s: {detail or getattr(condition, '__qualname__', condition)}"
        )
