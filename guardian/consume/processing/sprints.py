"""Spares a quick handler the cost of jobs.

Jobs let calls overlap, which gains nothing while no call waits. So once a handler has proved quick, one worker goes
straight through the arrivals, in their order, and the books are done afterwards. If a call then waits or fails,
the sprint stops: that call's records become its worker's jobs, and the rest are scheduled as usual.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.arrivals import Arrivals
from guardian.consume.processing.call import TURN, Worker
from guardian.consume.processing.decoding import preparer
from guardian.consume.processing.scheduler import Scheduler

# A call is quick if it takes no longer than threads would take to overlap it with another.
_A_CALL = 20e-6
_A_RECORD = 2e-6
_PROOF = 0.002  # a handler is quick once it has saved this much of that time, and can save twice as much
_LONGEST_LINGER = 0.05  # a batch that takes longer to fill leaves time for jobs


class _Sprint(NamedTuple):
    worker: Worker
    calls: Iterator[Any]  # the arguments not yet used; a thread may be drawing on it
    length: int
    began: float


class Sprints:
    def __init__(
        self, handler: Handler, arrivals: Arrivals, scheduler: Scheduler, tally: HandlerStats
    ) -> None:
        self._current: _Sprint | None = None
        self.size = handler.batch or 1
        # A coroutine that lets anything else run is waiting. Of a thread, only time tells.
        self.patience = 0 if handler.is_async else TURN
        self._batched = bool(handler.batch)
        self._prepare = preparer(handler)
        self._arrivals = arrivals
        self._scheduler = scheduler
        self._tally = tally
        self._allowed = _A_CALL / self.size + _A_RECORD
        self._linger = min(handler.linger, _LONGEST_LINGER)
        self._saved = 0.0
        self._length = 100  # of the next sprint: what fits half a turn, or as far as the last one came

    @property
    def quick(self) -> bool:
        return self._saved >= _PROOF

    def note(self, records: int, seconds: float) -> None:
        """How long the handler took over some records."""
        saved = self._saved + records * self._allowed - seconds
        self._saved = 0.0 if saved < 0 else min(saved, 2 * _PROOF)

    def plan(self, now: float, *, may_start: bool) -> list[Any]:
        """The arguments of a new sprint's calls, if any. Arrivals that cannot wait for one are scheduled."""
        arrivals, scheduler, size = self._arrivals, self._scheduler, self.size
        if self._current:
            if now < self._current.began + self.patience:
                return []
            self._saved, self._length = 0.0, self.stop()
        if self.quick and arrivals.count:
            if not scheduler.ready:
                if arrivals.count < size and now < arrivals.runs[0].taken + self._linger:
                    return []
                if may_start and (calls := self._calls()):
                    return calls
            elif (missing := size - scheduler.startable(size)) > 0:
                arrivals.schedule(missing)  # and no more, or there would always be a batch of jobs to fill
                if scheduler.startable(size) >= size:
                    return []
        arrivals.schedule(arrivals.count)
        return []

    def begin(self, worker: Worker, calls: list[Any]) -> None:
        worker.calls, now = iter(calls), time.monotonic()
        self._current = _Sprint(worker, worker.calls, len(calls), now)
        first = self._arrivals.runs[0]
        self._tally.sample(first.messages[0], first.taken, now)

    def end(self, worker: Worker, *, succeeded: bool) -> None:
        """The worker is back from a sprint, which may have been stopped meanwhile."""
        if (sprint := self._current) and sprint.worker is worker:
            done = self.stop(last_is_done=succeeded)
            self.note(done, worker.took)
            self._length = int(done * TURN / 2 / max(time.monotonic() - sprint.began, 1e-6))

    def stop(self, *, last_is_done: bool = False) -> int:
        """Start no further call, and return how many records are done. Those of an unfinished call become jobs."""
        if not self._current:
            return 0
        (worker, calls, length, _), self._current = self._current, None
        started = (length - len(list(calls))) * self.size  # one step, so a thread cannot come between
        done = started if last_is_done else max(0, started - self.size)
        self._arrivals.finish(done)
        self._tally.started += started
        self._tally.handled += done
        if started > done:
            with self._scheduler.aside():
                self._arrivals.schedule(self.size)
                worker.jobs = self._scheduler.take(self.size)
        return done

    def _calls(self) -> list[Any]:
        free, size = self._arrivals.free(), self.size
        del free[min(len(free), max(size, self._length)) // size * size :]
        source: Iterable[Any]
        if self._batched:
            source = (list(self._prepare(free[at : at + size])) for at in range(0, len(free), size))
        elif isinstance(source := self._prepare(free), list):  # there is nothing to decode
            return source
        calls, ends = [], time.monotonic() + TURN / 2
        with contextlib.suppress(Exception):  # a record that cannot be decoded meets its fate as a job
            for argument in source:
                calls.append(argument)
                if time.monotonic() > ends:
                    break
        return calls
