"""With `exactly_once`: one handler's finished records, which wait with their outputs for a transaction. No I/O.

A staged record stays unfinished and in flight until its transaction is committed. The next record of its key starts
meanwhile, so an entry must never be committed before an earlier one of the same key. A batch keeps its keys blocked,
since it may have to be split and run again.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass

from guardian.clock import Clock
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.failures.retries import FailureHandler
from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.outputs import Output, OutputError
from guardian.consume.processing.scheduler import Job, PartitionState, Scheduler

ANY_NUMBER = 2**29
_START_DELAY = 0.5
_OUTPUT_OVERHEAD = 200  # What an output keeps in memory, besides its content.


@dataclass(eq=False, slots=True)
class Entry:
    """What is committed all or none: a call's records and outputs, or a record and its dead letter."""

    staging: "Staging"
    jobs: list[Job]
    keys: list[Hashable]
    outputs: Sequence[Output] = ()
    topics: frozenset[str] = frozenset()
    size: int = 0
    handled: bool = False  # Otherwise it expired, or is a dead letter.
    staged_at: float = 0.0
    unreported: bool = False  # The failure policy hears of its success at the commit.
    # For a dead letter, whose task has the job: gets the result of the next try.
    letter: "asyncio.Future[None] | None" = None
    suspect: bool = False  # It was in a transaction that an output made fail, so it is tried apart.
    limit: int = ANY_NUMBER  # How many suspects, all with its topics and its limit, may be tried with it.
    not_before: float = -math.inf
    waiting: bool = False  # The last transaction had to leave it out.


def in_order(entries: Iterable[Entry], wanted: Callable[[Entry], bool]) -> list[Entry]:
    """Those that are wanted, and do not follow one of the same key that is not."""
    chosen: list[Entry] = []
    blocked: set[Hashable] = set()
    for entry in entries:
        if blocked.isdisjoint(entry.keys) and wanted(entry):
            chosen.append(entry)
        else:
            blocked.update(entry.keys)
    return chosen


def _is_oldest(job: Job) -> bool:
    return job.offset == next(iter(job.partition.offsets.unfinished))


class Staging:
    def __init__(
        self,
        handler: Handler,
        scheduler: Scheduler,
        failures: FailureHandler,
        stats: HandlerStats,
        clock: Clock,
    ) -> None:
        self._handler = handler
        self._scheduler = scheduler
        self._failures = failures
        self._stats = stats
        self._clock = clock
        self._entries: dict[Job, Entry] = {}  # In order, by their first jobs.
        self._bytes = Counter[PartitionState]()  # Of outputs.
        self._total_bytes = 0
        self._suspects = 0
        self.hurry: Callable[[], object] = lambda: None  # Asks for a transaction before the usual time.
        self.full = False  # Outputs take half of `max_in_flight_bytes`.

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def handled(self, jobs: list[Job], outputs: Sequence[Output], started: float, now: float) -> None:
        entry = self._add(jobs, outputs)
        entry.handled, entry.staged_at = True, now
        if outputs and self._suspects and not jobs[0].retry:
            entry.unreported = True  # While outputs are refused, only a commit shows that others work.
        elif self._failures.needs_successes:
            self._failures.succeeded(jobs, started, now)
        if not self._handler.batch:
            self._scheduler.release_key(jobs[0])
        if self._handler.batch or self.full or 4 * len(self._entries) >= self._handler.max_in_flight:
            self.hurry()

    def skipped(self, jobs: list[Job]) -> None:
        self._add(jobs, ())

    async def store_letter(self, job: Job, outputs: Sequence[Output]) -> None:
        """Wait until the letter is committed, or raise OutputError. A job that was staged keeps its place."""
        entry = self._entries.get(job) or self._add([job], ())
        entry.not_before = -math.inf
        self.hurry()
        await asyncio.shield(self._make_letter(entry, outputs))

    def admit(self, jobs: list[Job], now: float) -> list[Job]:
        """The jobs that may start while `full`. A partition that has used its share starts only its oldest record."""
        share = self._handler.max_in_flight_bytes / 2 / max(1, len(self._scheduler.partitions))
        full = {job.partition for job in jobs if self._bytes[job.partition] >= share}
        full -= {job.partition for job in jobs if _is_oldest(job)}
        self._scheduler.put_back([job for job in jobs if job.partition in full], now + _START_DELAY)
        return [job for job in jobs if job.partition not in full]

    def ready(self) -> list[Entry]:
        """The entries for an ordinary transaction."""
        doubted = self._doubted()
        return in_order(self._entries.values(), lambda e: not e.suspect and e.topics not in doubted)

    def suspects(self, now: float) -> list[Entry]:
        """The entries for a transaction that is tried apart: the one that is due first, and those like it."""
        if not self._suspects:
            return []
        doubted, entries = self._doubted(), self._entries.values()
        blocked: set[Hashable] = set()
        due = []
        for e in entries:
            if (e.suspect or e.topics in doubted) and e.not_before <= now and blocked.isdisjoint(e.keys):
                due.append(e)
            blocked.update(e.keys)
        if not due:
            return []
        first = min(due, key=lambda entry: entry.not_before)
        if first.limit == 1:
            return [first]
        kind = first.topics, first.limit
        like = in_order(entries, lambda e: (e.topics, e.limit) == kind and e.not_before <= now)
        return like[: first.limit]

    def wait_except(self, chosen: Collection[Entry]) -> None:
        """Count the entries that a transaction leaves out as waiting, so that a partition full of them is paused."""
        for entry in self._entries.values():
            if entry.waiting == (entry in chosen):
                entry.waiting = not entry.waiting
                for job in entry.jobs:
                    job.partition.waiting += 1 if entry.waiting else -1

    def did_not_fit(self, entry: Entry) -> None:
        """Run a batch again in halves if it has a partition's oldest record. Its keys may keep the gaps open."""
        if len(entry.jobs) > 1 and any(map(_is_oldest, entry.jobs)):
            self._remove(entry)
            self._scheduler.split(entry.jobs)

    def starting(self, entry: Entry) -> None:
        if entry.suspect and entry.handled and entry.jobs[0] in self._failures.policy.failing:
            self._failures.starting(entry.jobs)

    def committed(self, entry: Entry) -> None:
        self._remove(entry)
        if entry.letter:
            entry.jobs[0].partition.offsets.finish(entry.jobs[0].offset)
            entry.letter.set_result(None)
            return
        self._stats.handled += len(entry.jobs) * entry.handled
        if entry.unreported or (entry.outputs and (entry.suspect or self._suspects)):
            self._failures.succeeded(entry.jobs, now := self._clock(), now)
        self._scheduler.finish(entry.jobs)

    def suspect(self, entry: Entry, limit: int) -> None:
        """Try it apart from ordinary transactions, with at most `limit` entries."""
        self._suspects += not entry.suspect
        entry.suspect, entry.limit, entry.not_before = True, limit, -math.inf

    def refused(self, entry: Entry, error: OutputError) -> None:
        """The error is known to be that of this entry's outputs."""
        jobs, failures, now = entry.jobs, self._failures, self._clock()
        self.suspect(entry, 1 if error.fault == "record" else ANY_NUMBER)
        entry.not_before = math.inf
        if entry.letter:  # Its task tries again.
            entry.letter.set_exception(error)
            entry.letter.exception()  # It counts as seen, in case that task was cancelled.
        elif all(job.partition.active for job in jobs):
            failure = diagnose(error, self._handler)
            # What was committed during the search for it counts as having succeeded since it failed.
            failed_at = now if jobs[0] in failures.policy.failing else entry.staged_at
            if len(jobs) > 1 and failure.fault != "downstream":  # Only a split can tell whose output it is.
                self._remove(entry)
                failures.failed(jobs, error, now)
            elif (retry := failures.note(jobs, failure, error, failed_at, in_call=False)).given_up:
                self._make_letter(entry, ())
                entry.limit = 1
                failures.failed(jobs, error, now)
            else:
                entry.not_before = now + failures.delay(jobs[0], retry)

    def drop(self, partitions: Collection[PartitionState]) -> None:
        """Forget the entries of partitions that have left. A batch's other records are handled again."""
        for entry in list(self._entries.values()):
            if any(job.partition in partitions for job in entry.jobs):
                self._remove(entry)
                if entry.letter:
                    entry.letter.cancel()
                else:
                    self._scheduler.put_back(entry.jobs)
        for partition in partitions:
            del self._bytes[partition]

    def _doubted(self) -> set[frozenset[str]]:
        """The topics of entries that failed for a cause that others with the same topics would share."""
        entries = self._entries.values() if self._suspects else ()
        return {entry.topics for entry in entries if entry.suspect and entry.limit == ANY_NUMBER}

    def _add(self, jobs: list[Job], outputs: Sequence[Output]) -> Entry:
        keys: list[Hashable] = [(job.partition, job.key) for job in jobs if job.key is not None]
        self._entries[jobs[0]] = entry = Entry(self, jobs, keys)
        for job in jobs:
            job.partition.staged += 1
        self._set_outputs(entry, outputs)
        return entry

    def _make_letter(self, entry: Entry, outputs: Sequence[Output]) -> "asyncio.Future[None]":
        entry.jobs[0].partition.staged -= not entry.letter  # A rebalance waits for its task.
        self._set_outputs(entry, outputs)
        entry.letter, entry.handled = asyncio.get_running_loop().create_future(), False
        return entry.letter

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry.jobs[0]]
        self._suspects -= entry.suspect
        for job in entry.jobs:
            job.partition.staged -= not entry.letter
            job.partition.waiting -= entry.waiting
        self._count_bytes(entry, 0)

    def _set_outputs(self, entry: Entry, outputs: Sequence[Output]) -> None:
        entry.outputs, entry.topics = outputs, frozenset([output.topic for output in outputs])
        self._count_bytes(entry, sum([output.size + _OUTPUT_OVERHEAD for output in outputs]))

    def _count_bytes(self, entry: Entry, size: int) -> None:
        if change := size - entry.size:
            entry.size, partition = size, entry.jobs[0].partition
            partition.bytes += change
            self._scheduler.bytes += change
            self._bytes[partition] += change
            self._total_bytes += change
            self.full = 2 * self._total_bytes >= self._handler.max_in_flight_bytes
