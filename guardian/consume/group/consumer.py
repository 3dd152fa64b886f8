"""A member of the consumer group: feeds the engine from Kafka, and commits what it finishes.

One coroutine, `_poll_loop`, makes the client's calls in sequence, so a pause, a seek or a commit never races with
a read. Rebalance callbacks come on the client's thread, inside a read, and wait there for the event loop.

An assigned partition is either unstarted or in the engine. It starts only between two reads, with a seek, so no
record of an earlier assignment reaches the engine. Lookups have their own threads, and never hold up a read.

When a topic's id changes, the member leaves the group as at a stop, and joins again with a new client. The old one
would read the new topic from the old offset, or never, if it remembers a higher leader epoch than the new topic has.
"""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine, Iterable, Sequence
from itertools import compress, count, groupby
from typing import Any, TypeVar

from confluent_kafka import KafkaError, Message
from confluent_kafka.admin import AdminClient

from guardian.clock import Clock
from guardian.consume import log
from guardian.consume.backpressure.pause_log import PauseLog
from guardian.consume.group.client import Client
from guardian.consume.group.commits import CommitManager
from guardian.consume.group.fairness import FetchFairness
from guardian.consume.group.id_log import IdLog
from guardian.consume.group.problems import Problems, with_advice
from guardian.consume.group.settings import consumer_settings, milliseconds
from guardian.consume.group.starts import StartFinder, Starts, Unstarted, no_reset
from guardian.consume.group.topics import TopicMonitor
from guardian.consume.group.transactional_writer import TransactionalWriter
from guardian.consume.group.transactions import TransactionManager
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

Result = TypeVar("Result")
Checkpoints = dict[PartitionState, Checkpoint]

_COMMIT_INTERVAL = 1.0
_TOPIC_CHECK_WAIT = 0.5  # How long a commit waits for the lookup of topics before it.
_START_RETRY_DELAY = 0.25
_TOPIC_GONE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
# Of the grace time, for running calls. The rest is for the commit and for leaving the group.
_DRAIN_SHARE = 0.7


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
        self._settings = consumer_settings(
            kafka, self._group_id(group), sum(h.max_in_flight for h in handlers)
        )
        self._connect()
        self._client_thread = ThreadPool(1, "guardian-kafka")
        self._topics_thread = ThreadPool(1, "guardian-topics")
        self._topic_lookup: asyncio.Task[None] | None = None
        self._starts = StartFinder(self._settings, self.topics, admin)
        self._starts_thread = ThreadPool(1, "guardian-offsets")
        self._unstarted: dict[PartitionId, Unstarted] = {}
        self._leaving: Checkpoints = {}  # What is to be committed before this client closes.
        self._resizes = 0  # Those for which it has subscribed again.
        self._problems = Problems(self._group_id(group))
        self._grace = grace
        self._drain_timeout = min(grace * _DRAIN_SHARE, milliseconds(kafka, "max.poll.interval.ms") / 2000)
        self._drain_deadline = math.inf  # Set at a stop.
        exactly_once = isinstance(writer, TransactionalWriter)
        self.engine = Engine(
            handlers, writer, clock, strict=self.strict, group=group, exactly_once=exactly_once
        )
        self._writer = writer
        self._membership_read: asyncio.Task[None] | None = None
        self._transactions: TransactionManager | None = None  # In place of `_commits`.
        self._pause_log = PauseLog(self.engine.runners)
        self._fairness = FetchFairness(lambda partition: self._client.watermarks(partition.tp)[1])
        self._log_error = RateLimitedLog(log, logging.ERROR)

    @property
    def problem(self) -> str | None:
        """Why this consumer cannot consume, and what to do. None if all is well."""
        if self._transactions and (problem := self._transactions.problem):
            return problem
        topics = self.topics
        return self._problems.current(topics.denied, topics.any_exists, self._unstarted, time.monotonic())

    async def run(self, stop: asyncio.Event) -> None:
        """Consume until `stop`, then finish what is running, commit and leave, all within the grace time."""
        if isinstance(self._writer, TransactionalWriter):
            self._transactions = TransactionManager(
                self.engine,
                self._writer.producer,
                self._writer.topics,
                membership=self._membership,
                check_topics=self._check_topics,
                is_current=self._is_current,
                restart=self._restart_from_commits,
            )
        polling, stopped = asyncio.create_task(self._poll_loop()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([polling, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            self.stopping = True
            self._starts.close()
            self._drain_deadline = time.monotonic() + self._drain_timeout
            try:
                async with asyncio.timeout(self._grace * 0.9):
                    self.engine.halt()
                    await asyncio.wait([polling])  # It may be in a rebalance, which commits what it revokes.
                    await self._leave()
            except TimeoutError:
                log.warning("Kafka did not answer before the grace time ended; some records may repeat")
            finally:
                self.ended = True
                polling.cancel()
                for task in filter(None, [self._topic_lookup, self._membership_read]):
                    task.cancel()
                for thread in self._client_thread, self._topics_thread, self._starts_thread:
                    thread.close()
                if self._transactions:
                    await self._transactions.close()
        if polling.done():
            polling.result()

    def _group_id(self, group: str) -> str:
        """The group to join, given the app's."""
        return group

    def _connect(self) -> None:
        self._replacements = self.topics.replacements
        self._subscribed: list[str] = []
        self._commits = CommitManager()
        own = IdLog(self._settings, self.topics.note_id).settings | {"on_commit": self._commits.on_commit}
        self._client = Client(self._settings | own, self._on_assign, self._on_revoke)

    @property
    def _client_is_stale(self) -> bool:
        return self._replacements != self.topics.replacements

    async def _leave(self) -> None:
        self._leaving = await self._release(self.engine.assigned, self._drain_timeout)
        await self._client_thread.call(lambda: self._commit_last(self._leaving, in_callback=False))
        self._leaving = {}
        await self._client_thread.call(self._client.close)

    async def _replace_client(self) -> None:
        await self._leave()
        self._unstarted.clear()
        self._problems.fetch_errors.clear()
        self._problems.left()
        await self._client_thread.call(self._connect)
        if not self.stopping:
            await self._subscribe()

    async def _subscribe(self) -> None:
        """librdkafka can miss a resize and leave partitions unassigned. Subscribing again makes it rejoin.

        That waits until it is a member, since a static member's new client gets the old assignment back.
        """
        resizes = self.topics.resizes if self._problems.is_member else self._resizes
        if (self.topics.names, resizes) != (self._subscribed, self._resizes):
            self._subscribed, self._resizes = self.topics.names, resizes
            await self._client_thread.call(self._client.subscribe, self._subscribed)

    async def _poll_loop(self) -> None:
        while self._transactions and not self.stopping and not await self._transactions.connect():
            await self._check_topics()  # So that the status shows whether Kafka answers.
        check = asyncio.create_task(self._check_topics())
        lookup: asyncio.Task[tuple[dict[PartitionId, Unstarted], Starts]] | None = None
        try:
            while not self.stopping:
                if self._client_is_stale:
                    await self._replace_client()
                    continue
                if check.done():
                    check.result()
                    check = asyncio.create_task(self._check_topics(_COMMIT_INTERVAL))
                    await self._subscribe()
                    await self._each_second()
                if self._unstarted and not lookup:
                    lookup = asyncio.create_task(self._find_starts())
                    if not self.engine.assigned:  # An empty read would take longer than most lookups.
                        await asyncio.wait([lookup], timeout=0.05)
                if lookup and lookup.done():
                    await self._start(*lookup.result())
                    lookup = None
                await self._read()
        finally:
            check.cancel()
            if lookup:
                lookup.cancel()

    async def _each_second(self) -> None:
        self.engine.check()
        self.engine.share_rates(self.topics.partition_counts)
        if self._transactions:
            self._transactions.check()
        else:
            checkpoints = self._of_current_topics(_checkpoints(self.engine.partitions))
            await self._client_thread.call(self._commits.commit_async, self._client.consumer, checkpoints)
        await self._review_problems()

    async def _review_problems(self) -> None:
        if not self._problems.is_member and await self._client_thread.call(self._client.has_member_epoch):
            self._problems.joined()
        # After a seek, a fetch that succeeds gives an event even if there is no record. That clears the error.
        failing = [p for p in self.engine.partitions if p.tp in self._problems.fetch_errors]
        if positions := {p.tp: (p.offsets.position, p.offsets.leader_epoch) for p in failing}:
            await self._client_thread.call(self._client.seek, positions)
        if (self.topics.denied or self._unstarted) and (problem := self.problem):
            self._log_error(problem)

    async def _check_topics(self, delay: float = 0) -> None:
        """Each commit follows this, so that a deleted topic's offset is not stored for its successor.

        If the lookup is slow or fails, or the topic is replaced just after it, the commit is made all the same.
        Its metadata has the old topic's id, so no member starts from it.
        """
        await asyncio.sleep(delay)
        if self._topic_lookup and self._topic_lookup.done():
            self._topic_lookup.result()
            self._topic_lookup = None
        if not self._topic_lookup:
            self._topic_lookup = asyncio.create_task(self._topics_thread.call(self.topics.refresh))
        await asyncio.wait([self._topic_lookup], timeout=min(_TOPIC_CHECK_WAIT, self._grace / 10))

    def _is_current(self, partition: PartitionState) -> bool:
        topic_id = partition.offsets.log.topic_id if partition.offsets.log else None
        return not (
            partition.topic in self.topics.missing or self.topics.is_replaced(partition.topic, topic_id)
        )

    def _of_current_topics(self, checkpoints: Checkpoints) -> Checkpoints:
        return {partition: each for partition, each in checkpoints.items() if self._is_current(partition)}

    def _commit_last(self, checkpoints: Checkpoints, *, in_callback: bool) -> None:
        """On the client's thread."""

        async def checked() -> Checkpoints:
            await self._check_topics()
            return self._of_current_topics(checkpoints)

        if checkpoints:
            self._commits.commit_last(
                self._client.consumer, lambda: self._on_loop(checked()), in_callback=in_callback
            )

    async def _find_starts(self) -> tuple[dict[PartitionId, Unstarted], Starts]:
        if all(partition.error for partition in self._unstarted.values()):
            await asyncio.sleep(_START_RETRY_DELAY)
        asked = dict(self._unstarted)
        return asked, await self._starts_thread.call(self._starts.find, asked) if asked else {}

    async def _start(self, asked: dict[PartitionId, Unstarted], starts: Starts) -> None:
        found: dict[PartitionId, Checkpoint] = {}
        for tp, start in starts.items():
            if not isinstance(start, Checkpoint):
                asked[tp].error = start
            elif self._unstarted.get(tp) is asked[tp]:  # Otherwise another member may have had it meanwhile.
                found[tp] = start
        self.engine.share_rates(self.topics.partition_counts)
        positions = {tp: (start.offset, start.leader_epoch) for tp, start in found.items()}
        for tp in await self._client_thread.call(self._client.seek, positions):
            del self._unstarted[tp]
            if not self.stopping:
                self.engine.assign(tp, OffsetTracker(*found[tp]))
                if self._transactions and tp in self.engine.assigned:
                    self._transactions.add(self.engine.assigned[tp][1])

    def _restart(self, partition: PartitionState, resume: Checkpoint) -> None:
        if not self.stopping:
            self.engine.revoke([partition.tp])
            self._unstarted[partition.tp] = Unstarted(resume)
            if self._transactions:
                self.engine.cancel_revoked()
                self._transactions.abandon([partition])

    def _membership(self) -> bytes | None:
        """As last read. The client's thread may be in a rebalance, waiting for the transaction that asks."""
        if not self._membership_read or self._membership_read.done():
            self._membership_read = asyncio.create_task(
                self._client_thread.call(self._client.read_membership)
            )
        return self._client.membership

    def _restart_from_commits(self) -> None:
        for partition in self.engine.revoke(self.engine.assigned):
            offsets = partition.offsets
            self._unstarted[partition.tp] = Unstarted(
                uncommitted=next(iter(offsets.unfinished), offsets.position)
            )
        self.engine.cancel_revoked()

    async def _read(self) -> None:
        now = self.engine.clock()
        wanted, paused = self.engine.plan_read(now)
        self._pause_log.update(paused, now)
        if wanted:
            tps = self._fairness.paused.union(self._unstarted, (partition.tp for partition in paused))
            messages = await self._client_thread.call(self._client.read, wanted, tps)
            if self._client_is_stale:  # They may be from the middle of a new topic.
                return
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
                        self._problems.fetch_errors.pop(assigned[1].tp, None)
                        self._accept(*assigned, list(run))
            for event in messages[index : (start := index + 1)]:
                if event.error().code() != KafkaError._PARTITION_EOF:
                    self._on_error(event.error(), event.topic(), event.partition())
                elif assigned := self._assigned((event.topic(), event.partition())):
                    self._problems.fetch_errors.pop(assigned[1].tp, None)
                    self._on_end(*assigned, event.offset())

    def _assigned(self, tp: Any) -> tuple[HandlerRunner, PartitionState] | None:
        return None if self.stopping else self.engine.assigned.get(tp)

    def _accept(self, runner: HandlerRunner, partition: PartitionState, messages: list[Any]) -> None:
        position, offsets = partition.offsets.position, [message.offset() for message in messages]
        contiguous = offsets[0] >= position and offsets == list(range(offsets[0], offsets[0] + len(offsets)))
        unbroken = contiguous and _epoch(messages[0]) == _epoch(messages[-1])
        new = []
        for message in messages[:1] if unbroken else messages:  # In an unbroken run, only the first can jump.
            offset, epoch = message.offset(), _epoch(message)
            new_leader = epoch > partition.offsets.leader_epoch
            if offset != position and not self._check_jump(runner, partition, position, offset, new_leader):
                return
            if offset >= position:
                if new_leader:
                    partition.offsets.begin_epoch(position, epoch)
                new.append(message)
                position = offset + 1
        if unbroken:
            runner.accept(partition, offsets, messages)
        elif new:
            runner.accept(partition, [message.offset() for message in new], new)

    def _on_end(self, runner: HandlerRunner, partition: PartitionState, end: int) -> None:
        position = partition.offsets.position
        if end != position and self._check_jump(runner, partition, position, end, False) and end > position:
            partition.offsets.begin_epoch(position, self._client.epoch_before(partition.tp, end))
            partition.offsets.advance(end)

    def _check_jump(
        self, runner: HandlerRunner, partition: PartitionState, expected: int, offset: int, new_leader: bool
    ) -> bool:
        """Account for a jump in offsets. False if the partition is to be read again from there.

        A jump back is librdkafka repeating itself after a rebalance, unless the log has been truncated.
        """
        start, end = self._client.watermarks(tp := partition.tp)
        if offset < expected and (new_leader or 0 <= end < expected):
            log.warning("%s[%d] has gone back from offset %d; reading on from %d", *tp, expected, offset)
            # Records in flight below that offset are dropped too, so they are read again.
            offset = min(offset, next(iter(partition.offsets.unfinished), offset))
            self._restart(partition, Checkpoint(offset, [], log=partition.offsets.log))
            return False
        if (lost := min(start, offset) - expected) > 0:
            runner.stats.lost += lost
            log.error(
                "%s[%d]: %d records were deleted before they were read; going on at %d", *tp, lost, offset
            )
        return True

    def _on_error(self, error: KafkaError, topic: str | None, number: int | None) -> None:
        text = redact(error.str(), self._settings)
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise GuardianError(f"the consumer cannot go on: {with_advice(error.code(), text)}")
        if error.code() in _TOPIC_GONE:  # The topic monitor logs that.
            return
        if assigned := self._assigned((topic, number)):
            tp = assigned[1].tp
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise no_reset(tp, f"offset {assigned[1].offsets.position} is not in its log ({text})")
            self._problems.fetch_errors[tp] = with_advice(error.code(), text)
        elif topic is None:
            self._problems.group_failed(with_advice(error.code(), text))
        self._log_error(with_advice(error.code(), text))

    def _on_assign(self, tps: list[PartitionId]) -> None:
        async def assign() -> None:
            self._problems.joined()
            self._unstarted |= {tp: Unstarted() for tp in tps}
            holding = len(self.engine.assigned) + len(self._unstarted)
            log.info("assigned %d partitions, and holding %d", len(tps), holding)

        self._on_loop(assign())

    def _on_revoke(self, tps: list[PartitionId], lost: bool) -> None:
        async def revoke() -> Checkpoints:
            if lost:
                log.warning(
                    "lost %d partitions; records finished since the last commit will repeat", len(tps)
                )
                self._problems.left()
            for tp in tps:
                self._unstarted.pop(tp, None)
                self._problems.fetch_errors.pop(tp, None)
            released = {p: self._leaving.pop(p) for p in list(self._leaving) if p.tp in tps}
            return released | await self._release(tps, 0 if lost else self._drain_timeout)

        if (checkpoints := self._on_loop(revoke())) and not lost:
            self._commit_last(checkpoints, in_callback=True)

    async def _release(self, tps: Iterable[PartitionId], timeout: float) -> Checkpoints:
        """Revoke the partitions, give their running calls time to finish, and return what to commit."""
        partitions = self.engine.revoke(list(tps))
        self._fairness.paused.clear()  # Otherwise a partition that has left would be paused.
        left = await self.engine.drain(partitions, min(time.monotonic() + timeout, self._drain_deadline))
        if left and timeout:
            text = "%d records did not finish within %g s, and will be delivered again; %s"
            log.warning(text, left, timeout, self._drain_advice())
        if not self._transactions:
            return _checkpoints(partitions)
        if timeout:
            await self._transactions.commit_last(partitions)
        else:
            self._transactions.abandon(partitions)
        return {}

    def _drain_advice(self) -> str:
        by_grace = (
            f"grace (App(grace=...) or --grace), which is {self._grace:g} s and gives them {_DRAIN_SHARE:.0%}"
        )
        if self._drain_timeout < self._grace * _DRAIN_SHARE:
            return f"to let slow calls finish, raise max.poll.interval.ms, which gives them half, and check {by_grace}"
        return f"to let slow calls finish, raise {by_grace}"

    def _on_loop(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        if self._loop.is_closed():  # The grace time ended while Kafka was not answering.
            work.close()
            return None
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _checkpoints(partitions: Iterable[PartitionState]) -> Checkpoints:
    return {p: checkpoint for p in partitions if (checkpoint := p.offsets.checkpoint())}


def _epoch(message: Message) -> int:
    return -1 if (epoch := message.leader_epoch()) is None else epoch
