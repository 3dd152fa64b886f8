"""One handler's workers: made as they are needed, kept for the next call, and interrupted when they must end."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from guardian.consume.backpressure.concurrency import MAX_CONCURRENCY
from guardian.consume.handler import Handler
from guardian.consume.log import Sparing
from guardian.consume.processing import django
from guardian.consume.processing.call import Worker
from guardian.consume.processing.outputs import Writer
from guardian.errors import GuardianError
from guardian.threads import ThreadPool


class WorkerPool:
    def __init__(
        self, handler: Handler, outlet: Writer, work: Callable[[Worker], Coroutine[Any, Any, None]]
    ) -> None:
        """`work` is a worker's task. It awaits the worker's `turn` at its start and after each `rest`."""
        self.running = 0
        self.closed = False
        self.crash: BaseException | None = None
        self._handler = handler
        self._outlet = outlet
        self._work = work
        threads = MAX_CONCURRENCY if handler.concurrency == "auto" else handler.concurrency
        self._threads = None if handler.is_async else ThreadPool(threads, handler.name, django.disconnect)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._log_overdue = Sparing()

    def employ(self) -> Worker:
        """A worker that sets to work in the loop's next turn."""
        if not self._idle or (worker := self._idle.pop()).turn.done():
            worker = Worker(self._handler, self._outlet, self._threads)
            worker.task = asyncio.create_task(self._work(worker), name=f"guardian:{self._handler.name}")
            worker.task.add_done_callback(self._ended)
            self._workers.append(worker)
        worker.turn.set_result(None)
        self.running += 1
        return worker

    def rest(self, worker: Worker) -> None:
        worker.jobs = []
        worker.turn = worker.turn.get_loop().create_future()
        self.running -= 1
        self._idle.append(worker)

    def with_jobs(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.jobs] if self.running else []

    def overdue(self, now: float) -> list[Worker]:
        return [worker for worker in self.with_jobs() if worker.deadline < now]

    def enforce_timeout(self, now: float) -> None:
        for worker in self.overdue(now):
            job = worker.jobs[0]
            text = f"the handler ran past its timeout of {self._handler.timeout:g} s"
            self._log_overdue(
                f"{self._handler.name}: {job.claim.topic}[{job.claim.partition}]@{job.offset}: {text}"
            )
            worker.interrupt(TimeoutError(text))

    def abandon(self) -> None:
        """Interrupt whoever still works for a closed claim."""
        for worker in self.with_jobs():
            if not all(job.claim.open for job in worker.jobs):
                worker.abandon()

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
