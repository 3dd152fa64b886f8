"""One call of a handler, from decoding to the acknowledgement of what it sent."""

import asyncio
import contextlib
import inspect
import math
import time
from typing import Any

from guardian.consume import django, outputs
from guardian.consume.decoders import Decoder
from guardian.consume.handler import Handler
from guardian.consume.log import describe
from guardian.consume.outcomes import Expired, Inconclusive, NeverRetry, NotReady, RetryAfter
from guardian.consume.outputs import Outbox, Outlet
from guardian.consume.record import Record
from guardian.consume.scheduler import Job
from guardian.consume.threads import Threads


class Abandoned(Exception):
    """The call was interrupted because a partition left. That is no fault of its records."""


class Worker:
    """A long-lived task's state. A task for each record would cost more than all the rest."""

    task: "asyncio.Task[None]"

    def __init__(self, handler: Handler, outlet: Outlet, threads: Threads | None) -> None:
        self._handler = handler
        self._outlet = outlet
        self._as_it_is = not (handler.decode or handler.decode_key or handler.expire_after)
        self._threads = threads
        self._timeout = handler.timeout or math.inf
        self._interruptible = self._abandoned = False
        self._interruption: Exception | None = None
        self.jobs: list[Job] = []
        self.deadline = math.inf
        self.turn: asyncio.Future[None] | None = None

    def interrupt(self, cause: Exception) -> None:
        """Make the call fail with `cause`. A thread cannot be stopped, and keeps its key until it returns."""
        if self._interruptible and not self._interruption:
            self._interruption = cause
            self.task.cancel()

    def abandon(self) -> None:
        """Interrupt the call. If it ends all the same, it sends nothing: the new owner's records may be out."""
        self._abandoned = True
        self.interrupt(Abandoned())

    async def call(self, now: float) -> BaseException | None:
        """Run the handler on `jobs`, and return why it failed."""
        handler = self._handler
        outputs.current.set(outbox := Outbox())
        self._interruptible = True
        try:
            while True:
                try:
                    argument = (
                        list(map(self._record, self.jobs)) if handler.batch else self._record(self.jobs[0])
                    )
                    break
                except NotReady as pending:
                    with contextlib.suppress(Exception):  # the decoder's next call tells what went wrong
                        await asyncio.shield(asyncio.wrap_future(pending.future))
                    now = time.monotonic()
            self.deadline = now + self._timeout
            if self._threads is None:
                await handler.function(argument)
            else:
                self._interruptible = False
                result = await self._threads.call(django.call, handler.function, argument)
                self._interruptible = True
                if result is not None and inspect.isawaitable(
                    result
                ):  # an async function behind a plain wrapper
                    await result
            outbox.sealed = True
            if outbox:
                if self._abandoned:
                    raise Abandoned
                self.deadline = math.inf  # waiting for a throttled output is not the handler's time
                await self._outlet.send(outbox)
        except (Exception, asyncio.CancelledError) as error:
            return Abandoned() if self._abandoned else self._interruption or error
        finally:
            outbox.sealed = True
            self._interruptible = self._abandoned = False
            self._interruption = None
            self.deadline = math.inf
            while self.task.cancelling():  # ours, or left over from a TaskGroup in the handler
                self.task.uncancel()
        return None

    def _record(self, job: Job) -> Record:
        if not job.claim.open:
            raise Abandoned
        message = job.message
        record = Record(message, message.key(), message.value())
        if self._as_it_is:
            return record
        handler = self._handler
        if handler.expire_after and (written := record.timestamp) is not None:
            age = time.time() - written
            if age > handler.expire_after:
                raise Expired(f"it is {age:,.1f} s old, and expire_after is {handler.expire_after:g} s")
        if handler.decode_key and record.key is not None:
            record.key = _decode(handler.decode_key, record.key, "key")
        if handler.decode and record.value is not None:
            record.value = _decode(handler.decode, record.value, "value")
        return record


def _decode(decoder: Decoder, data: bytes, part: str) -> Any:
    try:
        return decoder(data)
    except (NotReady, RetryAfter, Inconclusive):
        raise
    except Exception as error:
        raise NeverRetry(f"the {part} cannot be decoded: {describe(error)}") from None
