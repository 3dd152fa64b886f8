"""Which of one handler's records may run next.

A job is in exactly one place: ready, behind its key's leader, delayed, or out with a worker. Of the jobs of
one key only the oldest, its leader, is ever ready or delayed, so order survives retries and batches.
"""

import contextlib
import heapq
import itertools
import math
from bisect import insort
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from guardian.consume.failures.breaker import RetryState
from guardian.consume.processing.offsets import OffsetTracker

PartitionId = tuple[str, int]  # a topic and a partition

_NO_LIMIT = 2**31
_TAKEN = attrgetter("taken")


class PartitionState:
    """One assignment of one partition. Once closed it starts nothing, and a later one has its own ledger."""

    def __init__(self, topic: str, partition: int, ledger: OffsetTracker, keys: "Keys") -> None:
        self.topic = topic
        self.partition = partition
        self.place = topic, partition
        self.ledger = ledger
        self.keys = keys
        self.open = True
        self.position = ledger.position  # the next offset to arrive
        self.epoch = -2  # the leader's, on the last record taken; -1 where the broker gives none
        self.records = 0
        self.bytes = 0
        self.waiting = 0  # records that are behind a leader or delayed


class Job:
    """A record in flight."""

    __slots__ = (
        "batch_limit",
        "claim",
        "key",
        "leads",
        "message",
        "offset",
        "size",
        "taken",
        "trouble",
    )

    def __init__(
        self, claim: PartitionState, offset: int, key: Hashable, size: int, message: Any, taken: float
    ) -> None:
        self.claim = claim
        self.offset = offset
        self.key = key  # what it is ordered by; None if it has no order
        self.size = size
        self.message = message
        self.taken = taken
        self.leads = True
        self.batch_limit = _NO_LIMIT
        self.trouble: RetryState | None = None

    @property
    def waiting_since(self) -> float:
        return self.trouble.failed if self.trouble else self.taken


Keys = dict[Hashable, deque[Job] | None]  # the keys that have a leader, and the jobs behind it


class Scheduler:
    def __init__(self) -> None:
        self.claims: list[PartitionState] = []  # the open ones
        self.ready: deque[Job] = deque()
        self.records = 0
        self.bytes = 0
        self._delayed: list[tuple[float, int, Job]] = []
        self._ties = itertools.count()
        self._busy_keys: dict[PartitionId, Keys] = {}

    def open(self, topic: str, partition: int, ledger: OffsetTracker) -> PartitionState:
        # A thread of an earlier claim may still be running, and its key has to wait for it.
        claim = PartitionState(topic, partition, ledger, self._busy_keys.pop((topic, partition), {}))
        self.claims.append(claim)
        return claim

    def close(self, claims: Collection[PartitionState]) -> None:
        """Drop the claims' jobs that are not out. They stay unfinished in the ledger."""
        for claim in filter(lambda claim: claim.open, claims):
            claim.open = False
            self._busy_keys[claim.place] = claim.keys
            for key, followers in claim.keys.items():
                claim.keys[key] = None
                self._drop(followers or ())
        self.claims = [claim for claim in self.claims if claim.open]
        leaders = [*self.ready, *(job for _, _, job in self._delayed)]
        self.ready = deque(job for job in self.ready if job.claim.open)
        self._delayed = sorted(entry for entry in self._delayed if entry[2].claim.open)
        self._drop([job for job in leaders if not job.claim.open])
        self._busy_keys = {partition: keys for partition, keys in self._busy_keys.items() if keys}

    def add(
        self, claim: PartitionState, records: Iterable[tuple[int, Hashable, int, Any]], taken: float
    ) -> None:
        """Make jobs of records, each given as its offset, key, size and message."""
        take, keys, ready = claim.ledger.take, claim.keys, self.ready
        count = total = 0
        for offset, key, size, message in records:
            if not take(offset, taken):
                continue
            job = Job(claim, offset, key, size, message, taken)
            count += 1
            total += size
            if key in keys:
                job.leads = False
                self._followers(job).append(job)
            else:
                ready.append(job)
                if key is not None:
                    keys[key] = None
        self.count(claim, count, total)

    def count(self, claim: PartitionState, records: int, size: int) -> None:
        claim.records += records
        claim.bytes += size
        self.records += records
        self.bytes += size

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Set the ready jobs aside, while others are added and all taken."""
        ready, self.ready = self.ready, deque()
        yield
        self.ready = ready

    def startable(self, limit: int) -> int:
        """How many jobs could be taken. Counting stops at `limit`."""
        if len(self.ready) >= limit:
            return limit
        count = 0
        for leader in self.ready:
            count += 1 + len(leader.claim.keys.get(leader.key) or ())
            if count >= limit:
                break
        return count

    def take(self, limit: int) -> list[Job]:
        """Up to `limit` jobs, each key's in order. There must be a ready one."""
        ready = self.ready
        jobs: list[Job] = []
        while ready:
            if ready[0].batch_limit < limit:
                limit = ready[0].batch_limit
            if len(jobs) >= limit:
                break
            jobs.append(leader := ready.popleft())
            followers = leader.claim.keys.get(leader.key)
            while followers and len(jobs) < (limit := min(limit, followers[0].batch_limit)):
                jobs.append(followers.popleft())
                leader.claim.waiting -= 1
        return jobs

    def finish(self, jobs: Sequence[Job]) -> None:
        self._drop(jobs, finished=True)

    def put_back(self, jobs: Sequence[Job], until: float | None = None) -> None:
        """Return jobs unfinished: to the front of the line, or delayed until a time."""
        for job in reversed(jobs):
            if not job.claim.open:
                self._drop([job])
            elif not job.leads:
                self._followers(job).appendleft(job)
            elif until is None:
                self.ready.appendleft(job)
            else:
                job.claim.waiting += 1
                heapq.heappush(self._delayed, (until, next(self._ties), job))

    def split(self, jobs: Sequence[Job]) -> None:
        """Return a failed batch to be run in halves, which isolates a bad record in a few rounds."""
        for job in jobs:
            job.batch_limit = (len(jobs) + 1) // 2
        self.put_back(jobs)

    @property
    def next_due(self) -> float:
        return self._delayed[0][0] if self._delayed else math.inf

    def take_due(self, now: float) -> list[Job]:
        """The jobs whose delay is over. They are out until finished or put back."""
        due = []
        while self.next_due <= now:
            due.append(job := heapq.heappop(self._delayed)[2])
            job.claim.waiting -= 1
        return due

    def _followers(self, job: Job) -> deque[Job]:
        """The line behind the leader of `job`'s key, which `job` is about to join."""
        job.claim.waiting += 1
        followers = job.claim.keys[job.key]
        if followers is None:
            followers = job.claim.keys[job.key] = deque()
        return followers

    def _drop(self, jobs: Collection[Job], finished: bool = False) -> None:
        """Forget jobs, and let the next of each key lead."""
        self.records -= len(jobs)
        for job in jobs:
            claim = job.claim
            if finished:
                claim.ledger.finish(job.offset)
            claim.records -= 1
            claim.bytes -= job.size
            self.bytes -= job.size
            if job.leads and job.key is not None:
                if followers := claim.keys[job.key]:
                    successor = followers.popleft()
                    successor.leads = True
                    successor.claim.waiting -= 1
                    self._promote(successor)
                else:
                    del claim.keys[job.key]

    def _promote(self, job: Job) -> None:
        """Oldest first. At the back of the line, each record of a busy key would wait for the whole backlog."""
        ready = self.ready
        if not ready or job.taken >= ready[-1].taken:
            ready.append(job)
        elif job.taken <= ready[0].taken:
            ready.appendleft(job)
        else:
            insort(ready, job, key=_TAKEN)
