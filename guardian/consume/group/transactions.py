"""With `exactly_once`: commits staged outputs, dead letters and offsets together, one transaction at a time.

A transaction holds only records that are already finished, so no handler keeps one open. If it is aborted, its
entries are still staged and go into a later one. If its outcome is unknown, every partition starts again from Kafka.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from confluent_kafka import KafkaError

from guardian.consume import log
from guardian.consume.group.commits import LAST_COMMIT_TIMEOUT, REBALANCING
from guardian.consume.group.output_topics import OutputTopics
from guardian.consume.group.transaction_offsets import Commits, TransactionOffsets, for_kafka
from guardian.consume.group.transactional_producer import (
    Aborted,
    OutcomeUnknown,
    OutputsRefused,
    TransactionalProducer,
)
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.outputs import OutputError
from guardian.consume.processing.scheduler import PartitionState
from guardian.consume.processing.staging import ANY_NUMBER, Entry, Staging, in_order
from guardian.errors import GuardianError
from guardian.logs import RateLimitedLog
from guardian.threads import ThreadPool

_INTERVAL = 0.1
_SHORTEST_INTERVAL = 0.02  # When records wait for the commit.
_PROBLEM_AFTER = 10.0
_MAX_BACKOFF = 1.0
_HANG_MARGIN = 2.5  # A call that outlasts the transaction's timeout by this much is abandoned.


class TransactionManager:
    def __init__(
        self,
        engine: Engine,
        producer: TransactionalProducer,
        output_topics: OutputTopics,
        *,
        membership: Callable[[], bytes | None],
        check_topics: Callable[[], Awaitable[None]],
        is_current: Callable[[PartitionState], bool],
        restart: Callable[[], None],
    ) -> None:
        """`membership` gives the group metadata by which Kafka fences a former member."""
        self._engine = engine
        self._stagings = [runner.staging for runner in engine.runners if runner.staging]
        self._producer = producer
        self._output_topics = output_topics
        self._membership = membership
        self._check_topics = check_topics
        self._is_current = is_current
        self._restart = restart
        self._offsets = TransactionOffsets()
        self._leaving: dict[PartitionState, float] = {}  # Until when each one's last commit is tried.
        self._thread = ThreadPool(1, "guardian-transactions")
        self._hurried = asyncio.Event()
        self._failing: tuple[float, str] | None = None  # Since when no transaction can be made, and why.
        self._log = RateLimitedLog(log)
        self._task = asyncio.create_task(self._run())
        for staging in self._stagings:
            staging.hurry = self._hurried.set

    @property
    def problem(self) -> str | None:
        since, why = self._failing or (math.inf, "")
        return why if time.monotonic() - since >= _PROBLEM_AFTER else None

    async def connect(self) -> bool:
        """Try for a few seconds. A cause that waiting does not mend is raised."""
        started = time.monotonic()
        try:
            await self._thread.call(self._producer.connect)
        except Aborted as failure:
            if failure.error.fatal():
                raise GuardianError(str(failure)) from None
            await self._failed(failure, started)
            return False
        self._failing = None
        return True

    def check(self) -> None:
        if self._task.done():
            self._task.result()

    def add(self, partition: PartitionState) -> None:
        """Call it before the partition's first record is read."""
        self._offsets.add(partition)

    def abandon(self, partitions: Collection[PartitionState]) -> None:
        """No transaction that starts from now on has anything of these revoked partitions."""
        self._leaving |= {p: -math.inf for p in partitions if p in self._offsets.partitions}

    async def commit_last(self, partitions: Collection[PartitionState]) -> None:
        """Commit what can be committed of these revoked partitions, and forget the rest."""
        deadline = time.monotonic() + LAST_COMMIT_TIMEOUT
        self._leaving = {p: deadline for p in partitions if p in self._offsets.partitions} | self._leaving
        while not self._leaving.keys().isdisjoint(partitions) and not self._task.done():
            self._hurried.set()
            await asyncio.sleep(0.005)

    async def close(self) -> None:
        """An open transaction is left to its timeout."""
        self._task.cancel()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._thread.call(self._producer.close), 0.1)
        self._thread.close()

    async def _run(self) -> None:
        while True:
            started = time.monotonic()
            leaving, committing = list(self._leaving), Commits()
            if self._offsets.have_moved or not all(staging.is_empty for staging in self._stagings):
                committing = await self._commit(self._ready, ordinary=True)
            else:
                await self._thread.call(self._producer.poll)
            self._forget([p for p in leaving if p not in committing])
            for staging in self._stagings:
                await self._commit_suspects(staging, started + _INTERVAL)
            await asyncio.sleep(started + _SHORTEST_INTERVAL - time.monotonic())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(started + _INTERVAL - time.monotonic()):
                    await self._hurried.wait()
            self._hurried.clear()

    def _ready(self) -> list[Entry]:
        return [entry for staging in self._stagings for entry in staging.ready()]

    async def _commit_suspects(self, staging: Staging, until: float) -> None:
        """One transaction, and more as time allows while the search for a bad output goes on."""
        while entries := staging.suspects(now := self._engine.clock()):
            searching = entries[0].not_before == -math.inf
            for entry in entries:  # If it cannot be tried now, others get their turn.
                entry.not_before = now
                staging.starting(entry)
            await self._commit(entries.copy, ordinary=False)
            if not searching or time.monotonic() >= until:
                break

    async def _commit(self, choose: Callable[[], list[Entry]], *, ordinary: bool) -> Commits:
        """Try one transaction, and return the offsets that it was to commit."""
        started = time.monotonic()
        await self._check_topics()
        await self._output_topics.look_up({topic for entry in choose() for topic in entry.topics})
        # Nothing is awaited from here to the choice, so the metadata is never newer than the assignment.
        membership = self._membership()
        self._forget([p for p, deadline in self._leaving.items() if time.monotonic() >= deadline])
        partitions = set(filter(self._is_current, self._offsets.partitions))
        entries = in_order(choose(), lambda entry: self._is_writable(entry, partitions))
        entries, commits = self._offsets.fit(entries, partitions)
        for staging in self._stagings if ordinary else ():
            staging.wait_except(set(entries))
        self._engine.request_dispatch()  # A batch may have been split.
        if not commits or not membership:
            return commits
        outputs, offsets = [entry.outputs for entry in entries], for_kafka(commits)
        size, began = sum(entry.size for entry in entries), time.monotonic()
        try:
            await self._transact(outputs, offsets, membership)
        except OutputsRefused as refusal:
            _blame(entries, refusal)
        except Aborted as failure:
            if failure.error.code() == KafkaError.OFFSET_METADATA_TOO_LARGE:
                self._offsets.shrink(commits)
            elif failure.error.code() not in REBALANCING:
                await self._failed(failure, started)
        except OutcomeUnknown as failure:
            self._log(f"a transaction may not have been committed ({failure}); going on from Kafka's offsets")
            self._restart()
            self._forget(list(self._offsets.partitions))
        else:
            self._failing = None
            self._offsets.stored(commits)
            for entry in entries:
                entry.staging.committed(entry)
        self._offsets.adapt_size(size, was_slow=time.monotonic() - began > self._producer.timeout / 3)
        self._engine.request_dispatch()
        return commits

    async def _transact(self, *transaction: Any) -> None:
        """`send_offsets_to_transaction` ignores its timeout, and can hang when the group's coordinator stops."""
        try:
            async with asyncio.timeout(self._producer.timeout + _HANG_MARGIN):
                await self._thread.call(self._producer.commit, *transaction)
        except TimeoutError:
            self._thread.close()
            self._thread = ThreadPool(1, "guardian-transactions")
            self._producer, may_have_committed = self._producer.abandon()
            if may_have_committed:
                raise OutcomeUnknown("Kafka did not answer") from None
            raise Aborted(KafkaError(KafkaError._TIMED_OUT), "a transaction got no answer") from None

    def _is_writable(self, entry: Entry, partitions: Collection[PartitionState]) -> bool:
        """Refuse here what Kafka would refuse, since an abort delays every entry in the transaction."""
        if not (
            self._output_topics.know(entry.topics) and all(j.partition in partitions for j in entry.jobs)
        ):
            return False
        if error := self._output_topics.refusal(entry.outputs):
            entry.staging.refused(entry, error)
        return not error

    def _forget(self, partitions: Collection[PartitionState]) -> None:
        """Drop the partitions and their staged entries. Call it only between two transactions."""
        if partitions:
            for staging in self._stagings:
                staging.drop(set(partitions))
            for partition in partitions:
                self._leaving.pop(partition, None)
                self._offsets.remove(partition)
            if not self._offsets.partitions:
                self._failing = None

    async def _failed(self, failure: Aborted, started: float) -> None:
        self._failing = self._failing[0] if self._failing else started, str(failure)
        self._log(f"{failure}; trying again", level=logging.ERROR if self.problem else logging.WARNING)
        await asyncio.sleep(min(time.monotonic() - self._failing[0], _MAX_BACKOFF))


def _blame(entries: Sequence[Entry], refusal: OutputsRefused) -> None:
    """Kafka refuses a whole record batch or a whole transaction. Narrow that down to an entry, or to topics."""
    suspects = [entries[index] for index in refusal.indexes] or [e for e in entries if e.outputs]
    at_fault = refusal.fault == "record"
    is_known = len(suspects) == 1 or not (at_fault or len({entry.topics for entry in suspects}) > 1)
    largest = max(suspects, key=lambda entry: max(output.size for output in entry.outputs), default=None)
    for entry in suspects:
        if is_known:
            text = f"cannot write to {', '.join(sorted(entry.topics))}: {refusal}"
            entry.staging.refused(entry, OutputError(text, refusal.fault, entry.outputs))
        elif at_fault:  # The usual cause is an output's size, so the largest is tried alone.
            entry.staging.suspect(entry, 1 if entry is largest else (len(suspects) + 1) // 2)
        else:
            entry.staging.suspect(entry, ANY_NUMBER)
