"""Stores one handler's dead letters, and calls the app's hooks for each."""

import asyncio
import functools
import inspect
import itertools
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.handler import DeadLetterHook, Handler
from guardian.consume.middleware import is_async, name_of
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.outputs import Output, OutputWriter, stage
from guardian.consume.processing.scheduler import Job, Scheduler
from guardian.consume.record import record_of
from guardian.logs import RateLimitedLog, describe
from guardian.threads import ThreadPool

_HOOK_TIMEOUT = 10.0
_CONCURRENT_HOOKS = 16
_MAX_CAUSES = 8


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
        self._log_cause = RateLimitedLog(log, logging.ERROR)
        self._tasks: dict[asyncio.Task[None], Job] = {}
        self._stored: set[Job] = set()  # Those whose hooks are running.
        self._hook_slots = asyncio.Semaphore(_CONCURRENT_HOOKS)
        self._threads = ThreadPool(_CONCURRENT_HOOKS, "guardian-on-dead-letter")
        # With `exactly_once`: waits until a transaction has stored a letter and finished its record.
        self.store: Callable[[Job, Sequence[Output]], Awaitable[None]] | None = None
        self.refused: dict[Job, tuple[float, str]] = {}  # Since when Kafka refuses each, and why.

    def start(self, job: Job, error: BaseException, text: str, attempts: int) -> None:
        """The key stays blocked until the dead letter is acknowledged. The worker is free."""
        task = asyncio.create_task(self._run(job, error, text, attempts))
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

    async def _run(self, job: Job, error: BaseException, text: str, attempts: int) -> None:
        """The record stays in flight and uncommitted until its hooks are done, so a crash cannot skip them."""
        if self.store:  # The letter and the commit are one, so the hooks come before both.
            stage.set(functools.partial(self.store, job))
            await self._call_hooks(job, error, attempts)
            if not job.partition.active and (task := asyncio.current_task()) and task.cancelling():
                return  # A hook ignored its cancellation. No transaction would take the letter.
        await self._write(job, text, attempts)
        self._stored.add(job)
        self.refused.pop(job, None)
        self._scheduler.release_key(job)
        self._request_dispatch()
        self._stats.dead_lettered += 1
        self._report(job, error, text)
        if not self.store:
            offsets = job.partition.offsets
            offsets.overtaken.add(job.offset)
            await self._call_hooks(job, error, attempts)
            offsets.overtaken.remove(job.offset)
            offsets.finish(job.offset)

    async def _call_hooks(self, job: Job, error: BaseException, attempts: int) -> None:
        async with self._hook_slots:
            for hook in self._handler.on_dead_letter:
                await self._call(hook, job, attempts, error)

    def _report(self, job: Job, error: BaseException, text: str) -> None:
        """Each cause has a limit of its own, so that a frequent one cannot hide the others from an error tracker."""
        name, partition = self._handler.name, job.partition
        fields = {
            "handler": name,
            "topic": partition.topic,
            "partition": partition.number,
            "offset": job.offset,
        }
        self._log_cause(
            f"{name}: {job} went to dead letters: {text}", error, kind=_cause(error), extra=fields
        )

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

    async def _call(self, hook: DeadLetterHook, job: Job, attempts: int, error: BaseException) -> None:
        record = record_of(job.message, attempts)
        try:
            async with asyncio.timeout(_HOOK_TIMEOUT):
                result = (
                    hook(record, error) if is_async(hook) else await self._threads.call(hook, record, error)
                )
                if inspect.isawaitable(result):
                    await result
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as failure:  # sys.exit() too. Whatever a hook does, the commit must go on.
            if isinstance(failure, asyncio.CancelledError) and not job.partition.active:
                raise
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


def _cause(error: BaseException) -> str:
    """The same for errors of one class that were raised in one way. Their texts often quote the record."""
    chain, parts = [error], []
    for each in itertools.islice(chain, _MAX_CAUSES):
        parts.append((type(each), *((f.f_code, line) for f, line in traceback.walk_tb(each.__traceback__))))
        if cause := each.__cause__ or each.__context__:
            chain.append(cause)
        if isinstance(each, BaseExceptionGroup):
            chain += each.exceptions[:_MAX_CAUSES]
    return str(hash(tuple(parts)))
