"""Which of one handler's records may run next.

A job is in exactly one place: ready, queued behind its key, taken by a caller, or waiting for a retry. A retry is
*delayed* during its back-off, then perhaps *held* for the retry budget, and then *due*. Of the jobs of one key only
the oldest, which *holds* the key, is ever ready or waiting for a retry. So order survives retries and batches.

The oldest ready job goes first. A *hot* key is the exception: its records run one by one, so a long queue of them
takes longer than all the rest do side by side, and has to start early.
"""

import heapq
import itertools
import math
import random
from bisect import insort
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from guardian.consume.failures.policy import RetryState
from guardian.consume.processing.offsets import OffsetTracker
from guardian.kafka.topics import PartitionId

_NO_LIMIT = 2**29
_READ_AT = attrgetter("read_at")
_HOT_QUEUE = 16  # When a key's queue grows to this length, the job that holds the key goes first.


class PartitionState:
    """One assignment of one partition. If the partition comes back after a rebalance, it gets a new one."""

    def __init__(self, tp: PartitionId, offsets: OffsetTracker, keys: "KeyQueues") -> None:
        self.tp = tp
        self.topic, self.number = tp
        self.offsets = offsets
        self.keys = keys
        self.active = True  # False once it is revoked: none of its records starts from then on.
        self.succeeded_at = -math.inf  # Kept only while some record is failing.
        self.records = 0
        self.bytes = 0
        self.staged = 0  # Records that wait only for their transaction.
        self.waiting = 0  # Records that are queued behind their key, or wait for a retry.


class Job:
    """A record in flight."""

    __slots__ = (
        "__weakref__",
        "batch_limit",
        "holds_key",
        "key",
        "message",
        "offset",
        "partition",
        "read_at",
        "retry",
        "size",
    )

    partition: PartitionState
    offset: int
    key: Hashable  # What it is ordered by; None if it has no order.
    size: int
    message: Any
    read_at: float
    holds_key: bool
    batch_limit: int
    retry: RetryState | None

    @property
    def waiting_since(self) -> float:
        return self.retry.failed_at if self.retry else self.read_at

    def __str__(self) -> str:
        return f"{self.partition.topic}[{self.partition.number}]@{self.offset}"


KeyQueues = dict[Hashable, deque[Job] | None]  # Each key that is held, and the jobs queued behind it.


class Scheduler:
    def __init__(self) -> None:
        self.workers = 0  # How many jobs run at once. Below two, no key is hot.
        self.partitions: list[PartitionState] = []  # The active ones.
        self.ready: deque[Job] = deque()
        self.records = 0
        self.bytes = 0
        self._delayed: list[tuple[float, int, Job]] = []
        # By fewest failures and then newest, so that a passing failure does not queue behind a long outage.
        self.held: list[tuple[float, int, Job]] = []
        self.due: deque[Job] = deque()
        self._ties = itertools.count()
        self._revoked_keys: dict[PartitionId, KeyQueues] = {}

    def assign(self, tp: PartitionId, offsets: OffsetTracker) -> PartitionState:
        # A thread of an earlier assignment may still be running, and its key has to wait for it.
        partition = PartitionState(tp, offsets, self._revoked_keys.pop(tp, {}))
        self.partitions.append(partition)
        return partition

    def revoke(self, partitions: Collection[PartitionState]) -> None:
        """Drop these partitions' jobs, except those that are taken. Their offsets stay unfinished."""
        for partition in filter(attrgetter("active"), partitions):
            partition.active = False
            self._revoked_keys[partition.tp] = partition.keys
            for key, queue in partition.keys.items():
                partition.keys[key] = None
                self.finish(queue or (), done=False)
        self.partitions = [partition for partition in self.partitions if partition.active]
        holders = [*self.ready, *self.due, *(job for _, _, job in self._delayed + self.held)]
        self.due = deque(job for job in self.due if job.partition.active)
        self.held = sorted(entry for entry in self.held if entry[2].partition.active)
        self.ready = deque(job for job in self.ready if job.partition.active)
        self._delayed = sorted(entry for entry in self._delayed if entry[2].partition.active)
        self.finish([job for job in holders if not job.partition.active], done=False)
        self._revoked_keys = {tp: keys for tp, keys in self._revoked_keys.items() if keys}

    def add(
        self, partition: PartitionState, records: Iterable[tuple[int, Hashable, int, Any]], now: float
    ) -> None:
        """Make jobs of records that `partition.offsets` has accepted: each an offset, key, size and message."""
        keys, ready = partition.keys, self.ready
        count = total = 0
        hot = set()
        for offset, key, size, message in records:
            job = Job()  # Setting the fields here is a third faster than an __init__.
            job.partition = partition
            job.offset = offset
            job.key = key
            job.size = size
            job.message = message
            job.read_at = now
            job.batch_limit = _NO_LIMIT
            job.retry = None
            count += 1
            total += size
            if key in keys:
                job.holds_key = False
                (queue := self._queue_for(job)).append(job)
                if len(queue) == _HOT_QUEUE:
                    hot.add(key)
            else:
                job.holds_key = True
                ready.append(job)
                if key is not None:
                    keys[key] = None
        partition.records += count
        partition.bytes += total
        self.records += count
        self.bytes += total
        if hot and self.workers > 1:
            self.ready = deque(sorted(ready, key=lambda job: job.key not in hot))

    def startable(self, limit: int) -> int:
        """How many jobs could be taken. Counting stops at `limit`."""
        if len(self.ready) >= limit:
            return limit
        count = 0
        for job in self.ready:
            count += 1 + len(job.partition.keys.get(job.key) or ())
            if count >= limit:
                break
        return count

    def take(self, limit: int, shed: Callable[[Job], bool] | None = None) -> list[Job]:
        """Up to `limit` jobs, each key's in order. `shed` sees each first, and returns True if it has removed it."""
        ready = self.ready
        jobs: list[Job] = []
        count = 0
        while ready and count < limit:
            if ready[0].batch_limit < limit and count >= (limit := ready[0].batch_limit):
                break
            job = ready.popleft()
            if shed and shed(job):
                continue
            jobs.append(job)
            if (count := count + 1) < limit and (queue := job.partition.keys.get(job.key)):
                while queue and count < (limit := min(limit, queue[0].batch_limit)):
                    job = queue.popleft()
                    job.partition.waiting -= 1
                    if not (shed and shed(job)):
                        jobs.append(job)
                        count += 1
        return jobs

    def shed_first(self, shed: Callable[[Job], bool]) -> None:
        """Offer the ready jobs to `shed`, in order, until it leaves one."""
        while self.ready:
            if not shed(job := self.ready.popleft()):
                self.ready.appendleft(job)
                break

    def shed_held(self, shed: Callable[[Job], bool]) -> None:
        """Offer every held job to `shed`."""
        held, self.held = self.held, []
        for entry in held:
            if shed(job := entry[2]):
                job.partition.waiting -= 1
            else:
                heapq.heappush(self.held, entry)

    def finish(self, jobs: Collection[Job], *, done: bool = True) -> None:
        """Forget these jobs. Unless they are `done`, their offsets stay unfinished."""
        self.records -= len(jobs)
        for job in jobs:
            partition = job.partition
            if done:
                partition.offsets.finish(job.offset)
            partition.records -= 1
            partition.bytes -= job.size
            self.bytes -= job.size
            if job.holds_key and job.key is not None:
                self._pass_key_on(job)

    def release_key(self, job: Job) -> None:
        """Let the rest of a taken job's key go on without it. Only for a job that no handler will see."""
        if job.holds_key and job.key is not None:
            self._pass_key_on(job)
        job.key, job.holds_key = None, True

    def put_back(self, jobs: Sequence[Job], until: float | None = None) -> None:
        """Return jobs unfinished: to the front of the ready ones, or delayed until a time."""
        for job in reversed(jobs):
            if not job.partition.active:
                self.finish([job], done=False)
            elif not job.holds_key:
                self._queue_for(job).appendleft(job)
            elif until is None:
                self.ready.appendleft(job)
            else:
                job.partition.waiting += 1
                heapq.heappush(self._delayed, (until, next(self._ties), job))

    def split(self, jobs: Sequence[Job]) -> None:
        """Return a failed batch to be run in halves, which isolates a bad record in a few rounds."""
        half = (len(jobs) + 1) // 2
        for index, job in enumerate(jobs):
            job.batch_limit = half if index < half else len(jobs) - half
        self.put_back(jobs)

    @property
    def next_due(self) -> float:
        return self._delayed[0][0] if self._delayed else math.inf

    def release_due(self, now: float, is_held: Callable[[RetryState], bool]) -> None:
        """Make the jobs whose delay is over due, or held."""
        while self.next_due <= now:
            job = heapq.heappop(self._delayed)[2]
            if job.retry and is_held(job.retry):
                heapq.heappush(self.held, (job.retry.failures, -next(self._ties), job))
            else:
                self.due.append(job)

    def release_held(self) -> None:
        self.due.appendleft(heapq.heappop(self.held)[2])

    def prefer_due(self, limit: int) -> None:
        """Put enough due jobs for one call at the front of the ready ones."""
        for count in range(limit):
            if not self.due or count >= self.due[0].batch_limit:
                break
            self.ready.insert(count, job := self.due.popleft())
            job.partition.waiting -= 1

    def prefer_probe(self, *, at_random: bool) -> None:
        """Put first a job that may not share the others' fault: the newest of the partition that last worked."""
        ready = self.ready
        job = (
            random.choice(ready)
            if at_random
            else max(reversed(ready), key=lambda j: j.partition.succeeded_at)
        )
        ready.remove(job)
        ready.appendleft(job)

    def _queue_for(self, job: Job) -> deque[Job]:
        """The queue behind `job`'s key, which `job` is about to join."""
        job.partition.waiting += 1
        queue = job.partition.keys[job.key]
        if queue is None:
            queue = job.partition.keys[job.key] = deque()
        return queue

    def _pass_key_on(self, holder: Job) -> None:
        partition, ready = holder.partition, self.ready
        if not (queue := partition.keys[holder.key]):
            del partition.keys[holder.key]
            return
        job = queue.popleft()
        job.holds_key = True
        job.partition.waiting -= 1
        # A key is hot if it has more than one worker's share of the records.
        if not ready or len(queue) * self.workers > self.records:
            ready.appendleft(job)
        elif job.read_at >= ready[-1].read_at:
            ready.append(job)
        elif job.read_at <= ready[0].read_at:
            ready.appendleft(job)
        else:
            insort(ready, job, key=_READ_AT)
