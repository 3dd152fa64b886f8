"""A member of the consumer group: feeds the engine from Kafka, and commits what it finishes.

One coroutine, `_pump`, makes the client's calls in sequence, so a pause, a seek or a commit never races with a
read. Rebalance callbacks come on the client's thread, inside a read, and wait there for the event loop.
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

from guardian.consume.backpressure.pause_log import PauseLog
from guardian.consume.group.client import Client
from guardian.consume.group.commits import CommitManager
from guardian.consume.group.committed import Commit
from guardian.consume.group.fairness import FetchFairness
from guardian.consume.group.settings import consumer_settings, milliseconds
from guardian.consume.group.topics import Topics
from guardian.consume.handler import Handler
from guardian.consume.log import Sparing, log
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import Checkpoint, OffsetTracker
from guardian.consume.processing.outputs import Writer
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionId, PartitionState
from guardian.errors import GuardianError
from guardian.kafka.secrets import conceal
from guardian.kafka.settings import Settings
from guardian.threads import ThreadPool
from guardian.wire import commit_metadata

Result = TypeVar("Result")

_COMMIT_EVERY = 1.0
_HANDLERS_SHARE = 0.7  # of the grace time; the rest is for the commit and for leaving the group


class GroupConsumer:
    strict = False  # whether every failure spends an attempt

    def __init__(
        self,
        handlers: Sequence[Handler],
        outlet: Writer,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        grace: float,
    ) -> None:
        self.topics = Topics(admin, handlers)
        self.ended = False
        self.stopping = False
        self._loop = asyncio.get_running_loop()
        self._commits = CommitManager()
        self._settings = consumer_settings(kafka, group, sum(h.max_in_flight for h in handlers))
        self._client = Client(
            self._settings | {"on_commit": self._commits.answered}, self._assigned, self._revoked
        )
        self._thread = ThreadPool(1, "guardian-kafka")
        self._side_thread = ThreadPool(1, "guardian-topics")
        self._grace = grace
        self._patience = min(grace * _HANDLERS_SHARE, milliseconds(kafka, "max.poll.interval.ms") / 2000)
        self._drain_ends = math.inf
        self.engine = Engine(handlers, outlet, strict=self.strict)
        self._episodes = PauseLog(self.engine.lanes)
        self._turns = FetchFairness(lambda claim: self._client.bounds(claim.place)[1])
        self._one_topic = [len(handler.topics) for handler in handlers] == [1] and bool(handlers[0].names)
        self._rewinds: dict[PartitionId, int] = {}
        self._log_error = Sparing(logging.ERROR)

    async def run(self, stop: asyncio.Event) -> None:
        """Consume until `stop`, then finish what is running, commit and leave, all within the grace time."""
        pump, stopped = asyncio.create_task(self._pump()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([pump, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
            self.stopping = True
            self._client.stop_lookups()
            self._drain_ends = time.monotonic() + self._patience
            try:
                async with asyncio.timeout(self._grace * 0.9):
                    self.engine.halt()
                    await asyncio.wait([pump])  # it may be in a rebalance, which commits what it takes away
                    checkpoints = await self._release(self.engine.claims, self._patience)
                    await self._thread.call(self._commits.finish, self._client.consumer, checkpoints)
                    await self._thread.call(self._client.close)
            except TimeoutError:
                log.warning("Kafka did not answer before the grace time ended; some records may repeat")
            finally:
                self.ended = True
                pump.cancel()
                self._thread.close()
                self._side_thread.close()
        if pump.done():
            pump.result()

    async def _pump(self) -> None:
        subscribed: list[str] = []
        survey = asyncio.create_task(self._survey(0))
        try:
            while not self.stopping:
                if survey.done():
                    self._restart(survey.result())
                    survey = asyncio.create_task(self._survey(_COMMIT_EVERY))
                    self.engine.check()
                    if self.topics.names != subscribed:
                        subscribed = self.topics.names
                        await self._thread.call(self._client.subscribe, subscribed)
                    claims = [claim for _, claim in self.engine.claims.values()]
                    await self._thread.call(self._commits.send, self._client.consumer, _checkpoints(claims))
                while self._rewinds:
                    await self._thread.call(self._client.seek, *self._rewinds.popitem())
                await self._read()
        finally:
            survey.cancel()

    async def _survey(self, delay: float) -> set[str]:
        """Each commit follows a look at the topics, so that an old topic's offset is not stored for a new one."""
        await asyncio.sleep(delay)
        return await self._side_thread.call(self.topics.refresh)

    async def _read(self) -> None:
        await self.engine.clear()
        now = time.monotonic()
        room, paused = self.engine.plan(now)
        self._episodes.note(paused, now)
        if room:
            places = self._turns.resting | {claim.place for claim in paused}
            messages = await self._thread.call(self._client.read, room, places)
            self._sort(messages)
            size = len(messages) * (len(messages[0]) + 16) if messages else 0
            self._turns.note(size, (c for _, c in self.engine.claims.values() if c not in paused), now)
        else:
            await self.engine.progress()

    def _sort(self, messages: list[Any]) -> None:
        """Records come in runs of one partition, with events between them."""
        start = 0
        events = compress(count(), map(Message.error, messages)) if any(map(Message.error, messages)) else ()
        for index in [*events, len(messages)]:
            for topic, of_topic in self._by_topic(messages[start:index]):
                for partition, run in groupby(of_topic, Message.partition):
                    if held := self._held((topic, partition)):
                        self._accept(*held, list(run))
            for event in messages[index : (start := index + 1)]:
                if event.error().code() != KafkaError._PARTITION_EOF:
                    self._complain(event.error())
                elif held := self._held((event.topic(), event.partition())):
                    self._reach(*held, event.offset())

    def _by_topic(self, messages: list[Any]) -> Iterable[tuple[Any, Iterable[Any]]]:
        if messages and self._one_topic:
            return [(messages[0].topic(), messages)]
        return groupby(messages, Message.topic)

    def _held(self, place: Any) -> tuple[HandlerRunner, PartitionState] | None:
        return None if self.stopping or place in self._rewinds else self.engine.claims.get(place)

    def _accept(self, lane: HandlerRunner, claim: PartitionState, messages: list[Any]) -> None:
        position, first, last, new = claim.position, messages[0], messages[-1], []
        contiguous = position <= first.offset() == last.offset() + 1 - len(messages)
        unbroken = contiguous and _epoch(first) == _epoch(last)
        # A repeat that a gap exactly hides would at worst be handled twice.
        for message in [first] if unbroken else messages:
            offset, epoch = message.offset(), _epoch(message)
            if offset != position and not self._follow(lane, claim, position, offset, epoch > claim.epoch):
                return
            if offset >= position:
                new.append(message)
                position = offset + 1
            if epoch > claim.epoch:
                claim.epoch = epoch
        if new:
            lane.accept(claim, messages if unbroken else new)

    def _reach(self, lane: HandlerRunner, claim: PartitionState, end: int) -> None:
        if end != claim.position and self._follow(lane, claim, claim.position, end, False):
            lane.reach(claim, end)

    def _follow(
        self, lane: HandlerRunner, claim: PartitionState, expected: int, offset: int, new_epoch: bool
    ) -> bool:
        """Account for a jump in offsets. False if the partition is to be read anew.

        A jump back is librdkafka repeating itself after a rebalance, unless the log has been cut short.
        """
        place = claim.place
        start, end = self._client.bounds(place)
        if offset < expected and (new_epoch or 0 <= end < expected):
            log.warning("%s[%d] has gone back from offset %d; reading on from %d", *place, expected, offset)
            self._rewind(place, offset)
            return False
        if expected >= 0 and (lost := min(start, offset) - expected) > 0:
            lane.tally.lost += lost
            log.error(
                "%s[%d]: %d records were deleted before they were read; going on at %d", *place, lost, offset
            )
        return True

    def _restart(self, topics: set[str]) -> None:
        for place in [place for place in self.engine.claims if place[0] in topics and not self.stopping]:
            log.warning("%s[%d] belongs to a new topic of the same name; reading it from its start", *place)
            self._rewind(place, OFFSET_BEGINNING)

    def _rewind(self, place: PartitionId, offset: int) -> None:
        self.engine.revoke([place])
        self.engine.assign(place, OffsetTracker(max(0, offset)))
        self._rewinds[place] = offset

    def _complain(self, error: KafkaError) -> None:
        text = conceal(error.str(), self._settings)
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise GuardianError(f"the consumer cannot go on: {text}")
        if error.code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL:
            text += "; give all members of the group the same partition.assignment.strategy"
        if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:  # the survey says so
            self._log_error(text)

    def _assigned(self, partitions: dict[PartitionId, Commit]) -> None:
        async def assign() -> None:
            for place, commit in () if self.stopping else partitions.items():
                self.engine.assign(place, OffsetTracker(commit.offset, commit_metadata.decode(*commit)))
            log.info("assigned %d partitions, and holding %d", len(partitions), len(self.engine.claims))

        self._on_loop(assign())

    def _revoked(self, places: list[PartitionId], lost: bool) -> dict[PartitionId, int]:
        if lost:
            log.warning("lost %d partitions; records finished since the last commit will repeat", len(places))
        checkpoints = self._on_loop(self._release(places, 0 if lost else self._patience))
        if checkpoints and not lost:
            self._commits.finish(self._client.consumer, checkpoints)
        return {claim.place: checkpoint.offset for claim, checkpoint in (checkpoints or {}).items()}

    async def _release(
        self, places: Iterable[PartitionId], patience: float
    ) -> dict[PartitionState, Checkpoint]:
        claims = self.engine.revoke(list(places))
        self._turns.resting.clear()  # or a partition that has left would be paused
        left = await self.engine.drain(claims, min(time.monotonic() + patience, self._drain_ends))
        if left and patience:
            log.warning("%d records did not finish within %g s, and will be delivered again", left, patience)
        return _checkpoints(claims)

    def _on_loop(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        if self._loop.is_closed():  # the grace time ended while Kafka was not answering
            work.close()
            return None
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _checkpoints(claims: Iterable[PartitionState]) -> dict[PartitionState, Checkpoint]:
    return {claim: checkpoint for claim in claims if (checkpoint := claim.ledger.checkpoint())}


def _epoch(message: Message) -> int:
    return -1 if (epoch := message.leader_epoch()) is None else epoch
