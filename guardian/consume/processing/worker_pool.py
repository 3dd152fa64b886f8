"""One handler's workers. They are made as they are needed, reused, and cancelled when a call must end."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.backpressure.concurrency import MAX_CONCURRENCY
from guardian.consume.handler import Handler
from guardian.consume.processing import django
from guardian.consume.processing.blocking import BlockingGuard
from guardian.consume.processing.instrumentation import MakeWorker
from guardian.consume.processing.scheduler import Job
from guardian.consume.processing.worker import Send, Worker
from guardian.errors import GuardianError
from guardian.logs import RateLimitedLog
from guardian.threads import ThreadPool


class WorkerPool:
    def __init__(
        self,
        handler: Handler,
        make_worker: MakeWorker,
        send: Send,
        work: Callable[[Worker], Coroutine[Any, Any, None]],
        guard: BlockingGuard,
        clock: Clock,
    ) -> None:
        """`work` is a worker's task. It awaits the worker's `wakeup` at its start and after each `release`."""
        self.running = 0
        self.closed = False
        self.crash: BaseException | None = None  # What ended a worker's task.
        self._handler = handler
        self._make_worker = make_worker
        self._send = send
        self._work = work
        self._guard = guard
        self._clock = clock
        threads = MAX_CONCURRENCY if handler.concurrency == "auto" else handler.concurrency
        self._threads = None if handler.is_async else ThreadPool(threads, handler.name, django.disconnect)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._log = RateLimitedLog(log)

    def start(self, jobs: list[Job]) -> Worker:
        """The call begins in the event loop's next iteration."""
        if not self._idle or (worker := self._idle.pop()).wakeup.done():
            worker = self._make_worker(self._handler, self._send, self._threads, self._guard, self._clock)
            worker.task = asyncio.create_task(self._work(worker), name=f"guardian:{self._handler.name}")
            worker.task.add_done_callback(self._ended)
            self._workers.append(worker)
        worker.jobs = jobs
        worker.wakeup.set_result(None)
        self.running += 1
        return worker

    def release(self, worker: Worker) -> None:
        worker.jobs = []
        worker.wakeup = worker.wakeup.get_loop().create_future()
        self.running -= 1
        self._idle.append(worker)

    def overdue(self, now: float) -> list[Worker]:
        return [each for each in self._workers if each.deadline < now and each.jobs] if self.running else []

    def enforce_timeout(self, now: float) -> None:
        name, timeout = self._handler.name, self._handler.timeout
        for worker in self.overdue(now):
            self._log(f"{name}: {worker.jobs[0]}: the handler ran past its timeout of {timeout:g} s")
            worker.time_out()

    def cancel_revoked(self) -> None:
        for worker in self._workers:
            if not all(job.partition.active for job in worker.jobs):
                worker.revoke()

    def close(self) -> list["asyncio.Task[None]"]:
        """Returns the tasks, for the caller to cancel."""
        self.closed = True
        if self._threads:
            self._threads.close()
        return [worker.task for worker in self._workers]

    def _ended(self, task: "asyncio.Task[None]") -> None:
        if not self.closed:
            cause = None if task.cancelled() else task.exception()
            self.crash = cause or GuardianError(f"a task of handler {self._handler.name} was cancelled")
