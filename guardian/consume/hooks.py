"""Runs an app's start-up and shutdown hooks."""

import contextlib
import contextvars
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from guardian.consume.middleware import is_async, name_of
from guardian.consume.processing import django
from guardian.errors import ConfigError
from guardian.threads import ThreadPool


class Hook(NamedTuple):
    function: Callable[[], Any]
    at_startup: bool


def declare(function: Callable[[], Any], *, at_startup: bool) -> Hook:
    if not callable(function):
        raise ConfigError(f"a hook is a function, as in on_startup(db.open), not {type(function).__name__}")
    try:
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(function, follow_wrapped=False).bind()
    except TypeError:
        raise ConfigError(f"hook {name_of(function)} must take no argument") from None
    if yields(function) and not at_startup:
        raise ConfigError(f"hook {name_of(function)} has a yield, so declare it with on_startup")
    return Hook(function, at_startup)


def yields(function: Any) -> bool:
    """Also true behind a decorator, such as `contextlib.contextmanager`."""
    source = inspect.unwrap(function)
    return inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source)


@contextlib.asynccontextmanager
async def running(hooks: Sequence[Hook]) -> AsyncIterator[None]:
    """Hooks end in reverse order. After a failed start, only those that have reached their `yield` do."""
    started = False

    async def shut_down(function: Callable[[], Any]) -> None:
        if started:
            async with contextlib.AsyncExitStack() as stack:
                await _run(function, stack)

    async with contextlib.AsyncExitStack() as stack:
        for function, at_startup in hooks:
            if at_startup:
                await _run(function, stack)
            else:
                stack.push_async_callback(shut_down, function)
        started = True
        yield


async def _run(function: Callable[[], Any], stack: contextlib.AsyncExitStack) -> None:
    """Run it, up to its `yield` if it has one. No error is thrown in there, so the rest needs no `finally`."""
    with contextlib.ExitStack() as thread:
        call = _call_here if is_async(function) or not django.is_set_up() else _on_own_thread(thread)
        result = await call(function)
        if inspect.isawaitable(result):
            await result
        elif manager := _manager(function, result):
            stack.enter_context(thread.pop_all())
            try:
                if isinstance(manager, contextlib.AbstractAsyncContextManager):
                    await manager.__aenter__()
                    stack.push_async_callback(manager.__aexit__, None, None, None)
                else:
                    await call(manager.__enter__)
                    stack.push_async_callback(call, manager.__exit__, None, None, None)
            except RuntimeError as error:
                if error.args == ("generator didn't yield",):
                    raise ConfigError(f"hook {name_of(function)} returned before its yield") from None
                raise


def _manager(function: Callable[[], Any], result: Any) -> Any:
    """For a function with a `yield`, bare or under `contextmanager`. A pool that a hook returns is not entered."""
    if inspect.isasyncgen(result):
        return contextlib.asynccontextmanager(lambda: result)()
    if inspect.isgenerator(result):
        return contextlib.contextmanager(lambda: result)()
    decorated = isinstance(result, contextlib.ContextDecorator | contextlib.AsyncContextDecorator)
    return result if decorated or yields(function) else None


async def _call_here(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _on_own_thread(stack: contextlib.ExitStack) -> Callable[..., Awaitable[Any]]:
    """Django's ORM refuses to work on an event loop. The thread's connections are closed when the hook ends."""
    thread = stack.enter_context(contextlib.closing(ThreadPool(1, "guardian-hook", django.disconnect)))
    context = contextvars.copy_context()

    async def call(function: Callable[..., Any], *arguments: Any) -> Any:
        result = await thread.call(context.run, function, *arguments)
        for variable, value in context.items():  # Handlers see what a hook sets, wherever it ran.
            variable.set(value)
        return result

    return call
