"""One call of a handler, or a sprint of them, from decoding to the acknowledgement of what it sent."""

import asyncio
import contextlib
import contextvars
import inspect
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

from guardian.consume.handler import Handler
from guardian.consume.processing import django, outputs
from guardian.consume.processing.decoding import preparer
from guardian.consume.processing.outputs import Outbox, Writer
from guardian.consume.processing.scheduler import Job
from guardian.retry import NotReady
from guardian.threads import ThreadPool

TURN = 0.005  # handlers that never wait give the event loop a turn this often


class Abandoned(Exception):
    """The call was interrupted because a partition left. That is no fault of its records."""


class Worker:
    """A long-lived task's state. A task for each record would cost more than all the rest."""

    task: "asyncio.Task[None]"

    def __init__(self, handler: Handler, outlet: Writer, threads: ThreadPool | None) -> None:
        self._handler = handler
        self._prepare = preparer(handler)
        self._outlet = outlet
        self._threads = threads
        self._timeout = handler.timeout or math.inf
        self._interruptible = self._abandoned = False
        self._interruption: Exception | None = None
        self.jobs: list[Job] = []
        self.calls: Iterator[Any] | None = None  # a sprint's arguments, in place of jobs
        self.began = -math.inf
        self.deadline = math.inf
        self.took = math.inf  # the handler's own time, if it succeeded and sent nothing
        self.turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def interrupt(self, cause: Exception) -> None:
        """Make the call fail with `cause`. A thread cannot be stopped, and keeps its key until it returns."""
        if self._interruptible and not self._interruption:
            self._interruption = cause
            self.task.cancel()

    def abandon(self) -> None:
        """Interrupt the call. If it ends all the same, it sends nothing: the new owner's records may be out."""
        self._abandoned = True
        self.interrupt(Abandoned())

    async def call(self) -> BaseException | None:
        """Run the handler on `calls` or else on `jobs`, and return why it failed."""
        handler, clock = self._handler, time.monotonic
        outputs.current.set(outbox := Outbox())  # one for a whole sprint, which ends at its first output
        outbox.sealed = False
        self._interruptible = True
        self.took = math.inf
        try:
            calls: Iterable[Any] | None = self.calls
            while calls is None:
                try:
                    messages = []
                    for job in self.jobs:
                        if not job.claim.open:
                            raise Abandoned
                        messages.append(job.message)
                    records = [*self._prepare(messages)]
                    calls = [records] if handler.batch else records
                except NotReady as pending:
                    with contextlib.suppress(Exception):  # the decoder's next call tells what went wrong
                        await asyncio.shield(asyncio.wrap_future(pending.future))
            now = began = self.began = clock()
            last_start = began + TURN if self.calls else began
            self.deadline = last_start + self._timeout
            if self._threads is None:
                function = handler.function
                for argument in calls:
                    await function(argument)
                    if (now := clock()) > last_start or outbox:
                        break
                took = now - began
            else:
                self._interruptible = False
                took, result = await self._threads.call(self._call_plain, calls, outbox)
                self._interruptible = True
                if result is not None:
                    await result
            outbox.sealed = True
            if not outbox:
                self.took = took
            elif self._abandoned:
                raise Abandoned
            else:
                self.deadline = math.inf  # waiting for a throttled output is not the handler's time
                await self._outlet.send(outbox)
        except (Exception, asyncio.CancelledError) as error:
            return Abandoned() if self._abandoned else self._interruption or error
        finally:
            outbox.sealed = True
            self._interruptible = self._abandoned = False
            self._interruption = None
            self.calls = None
            self.deadline = math.inf
            while self.task.cancelling():  # ours, or left over from a TaskGroup in the handler
                self.task.uncancel()
        return None

    def _call_plain(self, calls: Iterable[Any], outbox: Outbox) -> tuple[float, Any]:
        """On a thread. Returns the time taken, and what is left to await."""
        function, began = django.tended(self._handler.function), time.monotonic()
        for argument in calls:
            result = contextvars.copy_context().run(function, argument)
            if result is not None and inspect.isawaitable(result):  # an async function behind a plain wrapper
                return math.inf, result
            if outbox:
                break
        return time.monotonic() - began, None
