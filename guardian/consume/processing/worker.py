"""One call of a handler: middleware, decoding, the handler, and the acknowledgement of its outputs."""

import asyncio
import contextlib
import contextvars
import inspect
import math
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any

from guardian.clock import Clock
from guardian.consume import middleware
from guardian.consume.failures.classify import leaves
from guardian.consume.handler import Handler
from guardian.consume.processing import django
from guardian.consume.processing.blocking import MAX_STEP, BlockingGuard
from guardian.consume.processing.decoding import decode
from guardian.consume.processing.outputs import Outbox, current_outbox
from guardian.consume.processing.scheduler import Job
from guardian.consume.record import Record, record_of
from guardian.errors import GuardianError
from guardian.retry import Inconclusive, RetryAfter
from guardian.threads import ThreadPool

Send = Callable[["Worker", Outbox], Awaitable[None]]  # Returns when a call's outputs are acknowledged.


class Revoked(asyncio.CancelledError):
    """The call ended because a partition was revoked. That is no fault of its records."""


class Worker:
    """Makes one call at a time, on a long-lived task. That costs far less than a task for each record."""

    task: "asyncio.Task[None]"

    def __init__(
        self, handler: Handler, send: Send, threads: ThreadPool | None, guard: BlockingGuard, clock: Clock
    ) -> None:
        self._handler = handler
        self._send_outputs = send
        self._threads = threads
        self._guard = guard
        self._clock = clock
        self._timeout = handler.timeout or math.inf
        functions = [m for m in handler.middleware if not isinstance(m, middleware.BuiltInMiddleware)]
        self._chain = middleware.chain(functions, self._handle_for_middleware)
        self._run = self._run_middleware if functions else self._handle
        self._new_outbox = Outbox
        self._cancellable = self._timed_out = self._revoked = False
        self._must_retry: dict[Record, Exception] = {}  # Failures that a middleware cannot suppress.
        self._failed_waits = 0  # For a schema, or for outputs to be acknowledged.
        self.waited = 0.0  # Seconds in such waits.
        self.jobs: list[Job] = []
        self.deadline = math.inf
        self.has_awaited = False  # The last call let the event loop run.
        self.wakeup: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def time_out(self) -> None:
        """Cancel an async call. A thread runs on with its key blocked, and its result counts."""
        if self._cancel():
            self._timed_out = True

    def revoke(self) -> None:
        """Cancel the call. If it completes anyway it sends nothing, since the new owner may be further on."""
        self._revoked = True
        self._cancel()

    @types.coroutine
    def call(self, now: float) -> Generator[Any, Any, BaseException | None]:
        """Run the handler on `jobs`, and return why it failed.

        This awaits `_run` by hand, so that each of its steps runs in this call's own copy of the context.
        """
        jobs, in_context = self.jobs, contextvars.copy_context().run
        guard, clock = self._guard, self._clock
        self._cancellable, self.has_awaited = True, False
        self.deadline = now + self._timeout
        try:
            if guard.resting:
                yield from guard.wait().__await__()
                now = clock()
                self.deadline = now + self._timeout
            for job in jobs:
                if not job.partition.active:
                    raise Revoked
            coroutine = self._run(
                [record_of(job.message, job.retry.failures + 1 if job.retry else 1) for job in jobs]
                if self._handler.batch
                else record_of(job.message, job.retry.failures + 1 if job.retry else 1)
            )
            step: Callable[[Any], Any] = (send := coroutine.send)
            given: BaseException | None = None
            while True:
                try:
                    awaited = in_context(step, given)
                finally:
                    if (took := clock() - now) > MAX_STEP:
                        guard.blocked(self._handler.name, took)
                self.has_awaited = True
                try:
                    yield awaited
                    if guard.resting:
                        yield from guard.wait().__await__()
                except BaseException as interruption:
                    step, given = coroutine.throw, interruption
                else:
                    step, given = send, None
                now = clock()
        except StopIteration:
            return Revoked() if self._revoked else None
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # sys.exit() too.
            return Revoked() if self._revoked else self._timeout_error() if self._timed_out else error
        finally:
            self._cancellable = self._timed_out = self._revoked = False
            self.deadline = math.inf
            while self.task.cancelling():  # Ours, or left over from a TaskGroup in the handler.
                self.task.uncancel()

    async def _handle(self, argument: Any) -> None:
        handler = self._handler
        if handler.decode or handler.decode_key:
            while pending := decode(handler, argument if handler.batch else (argument,)):
                await self._wait_for_decoder(pending)
        current_outbox.set(outbox := self._new_outbox())
        outbox.closed = False
        try:
            if self._threads:
                await self._call_on_thread(self._threads, argument)
            else:
                await handler.function(argument)
        finally:
            outbox.closed = True
        if outbox:
            await self._send(outbox)

    async def _run_middleware(self, argument: Any) -> None:
        """What the middleware itself produces is sent last, once all of it has returned."""
        current_outbox.set(outbox := self._new_outbox())
        outbox.closed = False
        try:
            await self._chain(argument)
            for error in self._must_retry.values():
                raise error
        finally:
            outbox.closed = True
            self._must_retry.clear()
        if outbox:
            await self._send(outbox)

    async def _handle_for_middleware(self, argument: Any) -> None:
        if self._revoked:
            raise Revoked
        records = list(argument) if self._handler.batch else [argument]
        outbox, failed_waits = current_outbox.get(), self._failed_waits
        try:
            if records:  # The middleware may have left nothing of a batch.
                await self._handle(records[:] if self._handler.batch else argument)
        except (Exception, asyncio.CancelledError) as error:
            asks_for_retry = any(isinstance(each, RetryAfter | Inconclusive) for each in leaves(error))
            if asks_for_retry or self._failed_waits > failed_waits:
                cancelled = GuardianError("a middleware cancelled the wait for a schema or an output")
                self._must_retry |= dict.fromkeys(
                    records, error if isinstance(error, Exception) else cancelled
                )
            if self._revoked or not self._timed_out or asyncio.current_task() is not self.task:
                raise
            # The middleware gets the real cause, and time of its own to deal with it.
            self.task.uncancel()
            self._timed_out, self._cancellable, self.deadline = False, True, self._clock() + self._timeout
            raise self._timeout_error() from None
        finally:
            current_outbox.set(outbox)
        for record in records:
            self._must_retry.pop(record, None)

    async def _call_on_thread(self, threads: ThreadPool, argument: Any) -> None:
        running = True

        def run() -> Any:
            nonlocal running
            try:
                return django.call(self._handler.function, argument)
            finally:
                running = False

        self._cancellable = False
        try:
            result = await threads.call(run)
        except asyncio.CancelledError:  # By a middleware. The key must stay blocked until the thread is done.
            while running and not threads.closed:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.sleep(0.005)
            raise
        finally:
            self._cancellable, self.deadline = True, self._clock() + self._timeout
        if result is not None and inspect.isawaitable(result):  # An async function behind a plain wrapper.
            await result

    async def _wait_for_decoder(self, pending: Future[Any]) -> None:
        with contextlib.suppress(Exception):  # The decoder's next call raises the error.
            await self._without_timeout(asyncio.shield(asyncio.wrap_future(pending)))
        if not all(job.partition.active for job in self.jobs):
            self._revoked = True
            raise Revoked

    async def _send(self, outbox: Outbox) -> None:
        if self._revoked:
            raise Revoked
        await self._without_timeout(self._send_outputs(self, outbox))

    async def _without_timeout(self, waiting: Awaitable[object]) -> None:
        """Time spent waiting for a schema or a throttled output is not the handler's."""
        self.deadline, began = math.inf, self._clock()
        try:
            await waiting
        except BaseException:
            self._failed_waits += 1
            raise
        finally:
            self.deadline = (now := self._clock()) + self._timeout
            self.waited += now - began

    def _cancel(self) -> bool:
        if cancelling := self._cancellable:
            self._cancellable = False
            self.task.cancel()
        return cancelling

    def _timeout_error(self) -> TimeoutError:
        return TimeoutError(f"the handler ran past its timeout of {self._timeout:g} s")
