"""A member of the consumer group: feeds the engine from Kafka, and commits what it finishes.

One coroutine, `_poll_loop`, makes the client's calls in sequence, so a pause, a seek or a commit never races with
a read. Rebalance callbacks come on the client's thread, inside a read, and wait there for the event loop.
"""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine, Iterable, Sequence
from itertools import compress, count, groupby
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message
from confluent_kafka.admin import AdminClient

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.backpressure.pause_log import PauseLog
from guardian.consume.group.client import Client
from guardian.consume.group.commits import CommitManager
from guardian.consume.group.committed import Committed
from guardian.consume.group.fairness import FetchFairness
from guardian.consume.group.settings import consumer_settings, milliseconds
from guardian.consume.group.topics import TopicMonitor
from guardian.consume.handler import Handler
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import Checkpoint, OffsetTracker
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState
from guardian.errors import GuardianError
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings
from guardian.kafka.topics import PartitionId
from guardian.logs import RateLimitedLog
from guardian.threads import ThreadPool
from guardian.wire import commit_metadata

Result = TypeVar("Result")

_COMMIT_INTERVAL = 1.0
_DRAIN_SHARE = (
    0.7  # Of the grace time, for running calls. The rest is for the commit and for leaving the group.
)


class GroupConsumer:
    strict = False  # Whether every failure spends an attempt.

    def __init__(
        self,
        handlers: Sequence[Handler],
        writer: OutputWriter,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        grace: float,
        clock: Clock,
    ) -> None:
        self.topics = TopicMonitor(admin, handlers)
        self.ended = False
        self.stopping = False
        self._loop = asyncio.get_running_loop()
        self._commits = CommitManager()
        self._settings = consumer_settings(kafka, group, sum(h.max_in_flight for h in handlers))
        self._settings["on_commit"] = self._commits.on_commit
        self._client = Client(self._settings, self._on_assign, self._on_revoke)
        self._client_thread = ThreadPool(1, "guardian-kafka")
        self._topics_thread = ThreadPool(1, "guardian-topics")
        self._grace = grace
        self._drain_timeout = min(grace * _DRAIN_SHARE, milliseconds(kafka, "max.poll.interval.ms") / 2000)
        self._drain_deadline = math.inf  # Set at a stop.
        self.engine = Engine(handlers, writer, clock, strict=self.strict)
        self._pause_log = PauseLog(self.engine.runners)
        self._fairness = FetchFairness(lambda partition: self._client.watermarks(partition.tp)[1])
        self._seeks: dict[PartitionId, int] = {}  # To be made before the next read.
        self._log_error = RateLimitedLog(log, logging.ERROR)

    async def run(self, stop: asyncio.Event) -> None:
        """Consume until `stop`, then finish what is running, commit and leave, all within the grace time."""
        polling, stopped = asyncio.create_task(self._poll_loop()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([polling, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            self.stopping = True
            self._client.stop_lookups()
            self._drain_deadline = time.monotonic() + self._drain_timeout
            try:
                async with asyncio.timeout(self._grace * 0.9):
                    self.engine.halt()
                    await asyncio.wait([polling])  # It may be in a rebalance, which commits what it revokes.
                    checkpoints = await self._release(self.engine.assigned, self._drain_timeout)
                    on_client_thread = self._client_thread.call
                    await on_client_thread(self._commits.commit_last, self._client.consumer, checkpoints)
                    await on_client_thread(self._client.close)
            except TimeoutError:
                log.warning("Kafka did not answer before the grace time ended; some records may repeat")
            finally:
                self.ended = True
                polling.cancel()
                self._client_thread.close()
                self._topics_thread.close()
        if polling.done():
            polling.result()

    async def _poll_loop(self) -> None:
        subscribed: list[str] = []
        on_client_thread = self._client_thread.call
        refresh = asyncio.create_task(self._refresh_topics(0))
        try:
            while not self.stopping:
                if refresh.done():
                    self._restart_topics(refresh.result())
                    refresh = asyncio.create_task(self._refresh_topics(_COMMIT_INTERVAL))
                    self.engine.check()
                    if self.topics.names != subscribed:
                        subscribed = self.topics.names
                        await on_client_thread(self._client.subscribe, subscribed)
                    checkpoints = _checkpoints(self.engine.partitions)
                    await on_client_thread(self._commits.commit_async, self._client.consumer, checkpoints)
                while self._seeks:
                    await on_client_thread(self._client.seek, *self._seeks.popitem())
                await self._read()
        finally:
            refresh.cancel()

    async def _refresh_topics(self, delay: float) -> set[str]:
        """Each commit follows this, so that a deleted topic's offset is not stored for its successor."""
        await asyncio.sleep(delay)
        return await self._topics_thread.call(self.topics.refresh)

    async def _read(self) -> None:
        now = self.engine.clock()
        wanted, paused = self.engine.plan_read(now)
        self._pause_log.update(paused, now)
        if wanted:
            tps = self._fairness.paused | {partition.tp for partition in paused}
            messages = await self._client_thread.call(self._client.read, wanted, tps)
            self._distribute(messages)
            size = len(messages) * (len(messages[0]) + 16) if messages else 0
            self._fairness.update(size, (p for _, p in self.engine.assigned.values() if p not in paused), now)
        else:
            await self.engine.progress()

    def _distribute(self, messages: list[Any]) -> None:
        """A read holds runs of one partition's records, with errors and end-of-partition events between them."""
        start = 0
        events = compress(count(), map(Message.error, messages)) if any(map(Message.error, messages)) else ()
        for index in [*events, len(messages)]:
            for topic, of_topic in groupby(messages[start:index], Message.topic):
                for number, run in groupby(of_topic, Message.partition):
                    if assigned := self._assigned((topic, number)):
                        self._accept(*assigned, list(run))
            for event in messages[index : (start := index + 1)]:
                if event.error().code() != KafkaError._PARTITION_EOF:
                    self._on_error(event.error())
                elif assigned := self._assigned((event.topic(), event.partition())):
                    self._on_end(*assigned, event.offset())

    def _assigned(self, tp: Any) -> tuple[HandlerRunner, PartitionState] | None:
        return None if self.stopping or tp in self._seeks else self.engine.assigned.get(tp)

    def _accept(self, runner: HandlerRunner, partition: PartitionState, messages: list[Any]) -> None:
        position, offsets = partition.offsets.position, [message.offset() for message in messages]
        contiguous = offsets[0] >= position and offsets == list(range(offsets[0], offsets[0] + len(offsets)))
        unbroken = contiguous and _epoch(messages[0]) == _epoch(messages[-1])
        new = []
        for message in messages[:1] if unbroken else messages:  # In an unbroken run, only the first can jump.
            offset, epoch = message.offset(), _epoch(message)
            new_leader = epoch > partition.leader_epoch
            if offset != position and not self._check_jump(
                runner, partition.tp, position, offset, new_leader
            ):
                return
            if offset >= position:
                new.append(message)
                position = offset + 1
            if new_leader:
                partition.leader_epoch = epoch
        if unbroken:
            runner.accept(partition, offsets, messages)
        elif new:
            runner.accept(partition, [message.offset() for message in new], new)

    def _on_end(self, runner: HandlerRunner, partition: PartitionState, end: int) -> None:
        position = partition.offsets.position
        if end != position and self._check_jump(runner, partition.tp, position, end, False):
            partition.offsets.advance(end)

    def _check_jump(
        self, runner: HandlerRunner, tp: PartitionId, expected: int, offset: int, new_leader: bool
    ) -> bool:
        """Account for a jump in offsets. False if the partition is to be read again from there.

        A jump back is librdkafka repeating itself after a rebalance, unless the log has been truncated.
        """
        start, end = self._client.watermarks(tp)
        if offset < expected and (new_leader or 0 <= end < expected):
            log.warning("%s[%d] has gone back from offset %d; reading on from %d", *tp, expected, offset)
            self._rewind(tp, offset)
            return False
        if expected >= 0 and (lost := min(start, offset) - expected) > 0:
            runner.stats.lost += lost
            log.error(
                "%s[%d]: %d records were deleted before they were read; going on at %d", *tp, lost, offset
            )
        return True

    def _restart_topics(self, recreated: set[str]) -> None:
        for tp in [tp for tp in self.engine.assigned if tp[0] in recreated and not self.stopping]:
            log.warning("%s[%d] belongs to a new topic of the same name; reading it from its start", *tp)
            self._rewind(tp, OFFSET_BEGINNING)

    def _rewind(self, tp: PartitionId, offset: int) -> None:
        self.engine.revoke([tp])
        self.engine.assign(tp, OffsetTracker(max(0, offset)))
        self._seeks[tp] = offset

    def _on_error(self, error: KafkaError) -> None:
        text = redact(error.str(), self._settings)
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise GuardianError(f"the consumer cannot go on: {text}")
        if error.code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL:
            text += "; give all members of the group the same partition.assignment.strategy"
        if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:  # The topic monitor logs that.
            self._log_error(text)

    def _on_assign(self, commits: dict[PartitionId, Committed]) -> None:
        async def assign() -> None:
            for tp, commit in () if self.stopping else commits.items():
                self.engine.assign(tp, OffsetTracker(commit.offset, commit_metadata.decode(*commit)))
            log.info("assigned %d partitions, and holding %d", len(commits), len(self.engine.assigned))

        self._on_loop(assign())

    def _on_revoke(self, tps: list[PartitionId], lost: bool) -> dict[PartitionId, int]:
        if lost:
            log.warning("lost %d partitions; records finished since the last commit will repeat", len(tps))
        checkpoints = self._on_loop(self._release(tps, 0 if lost else self._drain_timeout))
        if checkpoints and not lost:
            self._commits.commit_last(self._client.consumer, checkpoints)
        return {partition.tp: checkpoint.offset for partition, checkpoint in (checkpoints or {}).items()}

    async def _release(self, tps: Iterable[PartitionId], timeout: float) -> dict[PartitionState, Checkpoint]:
        """Revoke the partitions, give their running calls time to finish, and return what to commit."""
        partitions = self.engine.revoke(list(tps))
        self._fairness.paused.clear()  # Otherwise a partition that has left would be paused.
        left = await self.engine.drain(partitions, min(time.monotonic() + timeout, self._drain_deadline))
        if left and timeout:
            log.warning("%d records did not finish within %g s, and will be delivered again", left, timeout)
        return _checkpoints(partitions)

    def _on_loop(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        if self._loop.is_closed():  # The grace time ended while Kafka was not answering.
            work.close()
            return None
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _checkpoints(partitions: Iterable[PartitionState]) -> dict[PartitionState, Checkpoint]:
    return {p: checkpoint for p in partitions if (checkpoint := p.offsets.checkpoint())}


def _epoch(message: Message) -> int:
    return -1 if (epoch := message.leader_epoch()) is None else epoch
