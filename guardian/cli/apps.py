"""Finds a user's app, and runs it as the process's main job."""

import asyncio
import faulthandler
import gc
import importlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import uvloop

from guardian.app import App
from guardian.consume import log
from guardian.consume.processing.worker import Worker
from guardian.errors import ConfigError, GuardianError
from guardian.logs import describe

Result = TypeVar("Result")

_STDERR = 2  # An app may have replaced `sys.stderr` with something that has no file descriptor.

_EXIT_DELAY = 1.0  # For a `SystemExit` to pass from a task to the call that awaits it.

_DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGINT: signal.default_int_handler,
}


def load(target: str) -> App:
    """Import `module:app`, from the working directory first."""
    name, _, attribute = target.partition(":")
    name = name.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not all(part.isidentifier() for part in name.replace("-", "_").split(".")):
        raise ConfigError(f"{target!r} is not MODULE:APP; for `app` in billing.py, write billing:app")
    sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(name)
    except GuardianError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigError(f"there is no module {name} in {os.getcwd()} or on the Python path") from None
        raise ConfigError(f"cannot import {name}: {_with_location(error)}") from None
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        found = [f"{name}:{key}" for key, value in vars(module).items() if isinstance(value, App)]
        hint = f"did you mean {' or '.join(found)}?" if found else "it defines none"
        raise ConfigError(f"{name}:{attribute or 'app'} is not a guardian.App; {hint}")
    if wanted := os.environ.get("GUARDIAN_EXACTLY_ONCE"):
        if wanted.lower() not in ("true", "false"):
            raise ConfigError(f"GUARDIAN_EXACTLY_ONCE is true or false, not {wanted!r}")
        app.exactly_once = wanted.lower() == "true"
    return app


def _with_location(error: Exception) -> str:
    log.debug("the import failed", exc_info=error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return describe(error) + (f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else "")


def run_until_signal(main: Callable[[asyncio.Event], Coroutine[Any, Any, Result]], grace: float) -> Result:
    """Run `main`, whose event is set on SIGTERM or SIGINT. The process ends within `grace` of that.

    A second SIGINT ends it at once.
    """
    # Records in flight are many, short-lived and free of cycles. At Python's threshold of 700 objects,
    # searching them and the imported modules for cycles would cost a fifth of the time.
    gc.freeze()
    gc.set_threshold(max(20_000, gc.get_threshold()[0]))
    stop = asyncio.Event()
    deadline = threading.Timer(grace, _abort, ["the grace time is over"])
    deadline.daemon = True
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        loop = runner.get_loop()

        # Not the loop's own signal handling: a handler may be blocking the loop.
        def on_signal(number: int, _: object) -> None:
            if deadline.ident is None:
                deadline.start()
                # The timer needs the GIL. If C code keeps that, this prints every thread's stack and exits.
                faulthandler.dump_traceback_later(grace + 1, exit=True, file=_STDERR)
                if not loop.is_closed():
                    loop.call_soon_threadsafe(log.info, "stopping")
                    loop.call_soon_threadsafe(stop.set)
            elif number == signal.SIGINT:
                _abort("interrupted again")

        for number in _DEFAULT_HANDLERS:
            signal.signal(number, on_signal)
        _reset_signals_in_children()
        return _run_past_exits(loop, loop.create_task(main(stop)))


def _run_past_exits(loop: asyncio.AbstractEventLoop, main: "asyncio.Task[Result]") -> Result:
    """`sys.exit()` in any task ends the loop. If a handler's call awaits that task, only its record should fail."""

    def exit_unless_a_call_failed(error: SystemExit) -> None:
        if all(
            frame.f_code is not Worker.call.__code__ for frame, _ in traceback.walk_tb(error.__traceback__)
        ):
            exits.append(error)
            main.cancel()

    exits: list[SystemExit] = []
    waiting = loop.create_task(asyncio.wait([main]))
    while not waiting.done():
        try:
            loop.run_until_complete(waiting)
        except SystemExit as error:
            loop.call_later(_EXIT_DELAY, exit_unless_a_call_failed, error)
    if exits:
        raise exits[0]
    return main.result()


def _reset_signals_in_children() -> None:
    """Give a forked child, such as one of `multiprocessing`, Python's default handlers for the stop signals.

    The signals are blocked across the fork, because Python discards one that comes while a child starts.
    """
    forking, to_reset = threading.local(), dict(_DEFAULT_HANDLERS)

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULT_HANDLERS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def reset() -> None:
        signal.set_wakeup_fd(-1)  # It leads to the parent's event loop.
        while to_reset:  # Once only, so that a child's own handlers pass on to its children.
            signal.signal(*to_reset.popitem())
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)


def _abort(why: str) -> None:
    log.error("%s; exiting, and what was not committed will be delivered again", why)
    os._exit(1)
