"""Stores one handler's dead letters, and calls the app's hooks for each."""

import asyncio
import inspect
import itertools
import logging
from collections.abc import Callable

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.handler import DeadLetterHook, Handler
from guardian.consume.middleware import is_async, name_of
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.scheduler import Job, Scheduler
from guardian.consume.record import Record, record_of
from guardian.logs import RateLimitedLog, describe
from guardian.threads import ThreadPool

_HOOK_TIMEOUT = 10.0
_CONCURRENT_HOOKS = 16


class DeadLetterTasks:
    def __init__(
        self,
        handler: Handler,
        scheduler: Scheduler,
        writer: OutputWriter,
        stats: HandlerStats,
        request_dispatch: Callable[[], None],
        clock: Clock,
    ) -> None:
        self._handler = handler
        self._scheduler = scheduler
        self._writer = writer
        self._stats = stats
        self._request_dispatch = request_dispatch
        self._clock = clock
        self._log = RateLimitedLog(log)
        self._tasks: dict[asyncio.Task[None], Job] = {}
        self._stored: set[Job] = set()  # Those whose hooks are running.
        self._hook_slots = asyncio.Semaphore(_CONCURRENT_HOOKS)
        self._threads = ThreadPool(_CONCURRENT_HOOKS, "guardian-on-dead-letter")
        self.refused: dict[Job, tuple[float, str]] = {}  # Since when Kafka refuses each, and why.

    def start(self, job: Job, error: BaseException, text: str, attempts: int) -> None:
        """The key stays blocked until the dead letter is acknowledged. The worker is free."""
        task = asyncio.create_task(
            self._run(job, error if self._handler.on_dead_letter else None, text, attempts)
        )
        self._tasks[task] = job
        task.add_done_callback(self._done)

    def cancel_revoked(self) -> None:
        for task, job in self._tasks.items():
            if not job.partition.active:
                task.cancel()

    def close(self) -> list["asyncio.Task[None]"]:
        """Returns the tasks, for the caller to cancel."""
        self._threads.close()
        return list(self._tasks)

    async def _run(self, job: Job, error: BaseException | None, text: str, attempts: int) -> None:
        await self._write(job, text, attempts)
        # The record is finished, but counts as in flight until its hooks are done. That bounds them.
        self._stored.add(job)
        self.refused.pop(job, None)
        job.partition.offsets.finish(job.offset)
        self._scheduler.release_key(job)
        self._request_dispatch()
        self._stats.dead_lettered += 1
        self._log(f"{self._handler.name}: {job} went to dead letters: {text}", kind="dead letter")
        if error is not None:
            async with self._hook_slots:
                for hook in self._handler.on_dead_letter:
                    await self._call(hook, record_of(job.message, attempts), error)

    async def _write(self, job: Job, text: str, attempts: int) -> None:
        began = self._clock()
        for tries in itertools.count(1):
            try:
                await self._writer.dead_letter(job.message, text, attempts)
                return
            except Exception as refusal:
                self.refused[job] = began, str(refusal)
                line = f"{self._handler.name}: {job} stays uncommitted, with no dead letter: {refusal}"
                self._log(line, kind="refusal", level=logging.ERROR)
            job.partition.waiting += 1  # So that a partition full of these is paused as blocked.
            try:
                await asyncio.sleep(max(1, self._handler.backoff_after(tries)))
            finally:
                job.partition.waiting -= 1

    async def _call(self, hook: DeadLetterHook, record: Record, error: BaseException) -> None:
        try:
            async with asyncio.timeout(_HOOK_TIMEOUT):
                result = (
                    hook(record, error) if is_async(hook) else await self._threads.call(hook, record, error)
                )
                if inspect.isawaitable(result):
                    await result
        except (Exception, SystemExit) as failure:
            self._log(f"{name_of(hook)} failed for {record}: {describe(failure)}", failure, kind="hook")

    def _done(self, task: "asyncio.Task[None]") -> None:
        job = self._tasks.pop(task)
        self.refused.pop(job, None)
        if job in self._stored:
            self._stored.remove(job)
            self._scheduler.finish([job], done=False)
        else:
            self._scheduler.put_back([job])
        self._request_dispatch()
