"""Middleware: the user's code around decoding, the handler, and the acknowledgement of its outputs."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from guardian.consume.processing.outputs import Collected, stage
from guardian.errors import ConfigError, GuardianError


class BuiltInMiddleware:
    """It is added as middleware, but is no function in the chain: it sees more of a call than one could."""


# The argument is a Record or, for a batch handler, a list of them.
CallNext = Callable[[Any], Awaitable[None]]
MiddlewareFunction = Callable[[Any, CallNext], Awaitable[object]]
Middleware = MiddlewareFunction | BuiltInMiddleware


def is_async(function: object) -> bool:
    """Also true of an object with an async `__call__`."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def check(middleware: Middleware) -> None:
    if isinstance(middleware, BuiltInMiddleware):
        return
    name = name_of(middleware)
    if inspect.isclass(middleware):
        raise ConfigError(f"middleware {name} is a class; pass an instance, as in add_middleware({name}())")
    if not is_async(middleware):
        raise ConfigError(f"middleware {name} must be `async def`, even around plain handlers")
    if not takes(middleware, 2):
        raise ConfigError(f"middleware {name} must take two arguments: the record, and call_next")


def chain(middleware: Sequence[MiddlewareFunction], innermost: CallNext) -> CallNext:
    """One function that runs them all, with the first outermost."""
    for each in reversed(middleware):
        innermost = _wrap(each, innermost)
    return innermost


def _wrap(middleware: MiddlewareFunction, inner: CallNext) -> CallNext:
    """No `call_next` outlives its middleware. Otherwise a record could be committed while it is being handled."""
    not_awaited = f"middleware {name_of(middleware)} did not await call_next"

    async def run(argument: Any) -> None:
        not_started, returned = 0, False
        running: list[Any] = []  # The tasks that are inside call_next.

        async def run_inner(argument: Any) -> None:
            nonlocal not_started
            if returned:
                raise GuardianError(not_awaited)
            not_started -= 1
            running.append(task := asyncio.current_task())
            try:
                await inner(argument)
            finally:
                running.remove(task)

        def call_next(argument: Any = argument) -> Awaitable[None]:
            nonlocal not_started
            not_started += 1
            return run_inner(argument)

        # With `exactly_once`, a failure here drops the outputs, even if an outer middleware goes on.
        if pass_on := stage.get(None):
            stage.set((collected := Collected()).keep)
        try:
            await middleware(argument, call_next)
            if not_started or running:
                raise GuardianError(not_awaited)
            if pass_on:
                await pass_on(collected)
        finally:
            returned = True
            if pass_on:
                stage.set(pass_on)
            for task in running:
                task.cancel()
            while running:  # This call has already failed, so a further cancellation adds nothing.
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait(running)

    return run
