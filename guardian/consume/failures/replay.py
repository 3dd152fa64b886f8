"""Gives dead letters to their group's handlers again. Nothing returns to the source, so no other group sees them."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

from confluent_kafka.admin import AdminClient

from guardian.clock import Clock
from guardian.consume.failures.dead_letters import (
    DeadLetterPartition,
    DeadLetterReader,
    StoredDeadLetter,
    replay_group,
)
from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.handler import Handler, route
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState
from guardian.kafka.settings import Settings, connection


class Replay(GroupConsumer):
    """Reads up to where the partitions ended at its start. A record that fails again is written after that."""

    strict = True

    def __init__(
        self,
        reader: DeadLetterReader,
        partitions: Sequence[DeadLetterPartition],
        handlers: Sequence[Handler],
        writer: OutputWriter,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        grace: float,
        clock: Clock,
    ) -> None:
        self._to_replay = {(p.topic, p.number): range(p.replayed, p.end) for p in partitions}
        self._reader = reader
        readers = [
            dataclasses.replace(handler, topics=topics, expire_after=None)
            for handler in handlers
            if (topics := tuple(p.topic for p in partitions if route(handlers, p.source) is handler))
        ]
        super().__init__(readers, writer, admin, connection(kafka), group, grace, clock)

    def _group_id(self, group: str) -> str:
        return replay_group(group)

    async def run(self, stop: asyncio.Event) -> None:
        async def stop_when_done() -> None:
            while not self._is_done():
                await asyncio.sleep(0.05)
            stop.set()

        stopper = asyncio.create_task(stop_when_done())
        try:
            await super().run(stop)
        finally:
            stopper.cancel()

    def _is_done(self) -> bool:
        trackers = {partition.tp: partition.offsets for partition in self.engine.partitions}
        return all(
            tp in trackers and trackers[tp].position >= offsets.stop and not trackers[tp].unfinished
            for tp, offsets in self._to_replay.items()
        )

    def _accept(self, runner: HandlerRunner, partition: PartitionState, messages: list[Any]) -> None:
        to_replay = self._to_replay.get(partition.tp, ())
        for stored in messages:
            offset = stored.offset()
            if offset in to_replay and isinstance(letter := self._reader.open(stored), StoredDeadLetter):
                runner.accept(partition, [offset], [letter.original])
        self._on_end(runner, partition, messages[-1].offset() + 1)

    def _on_end(self, runner: HandlerRunner, partition: PartitionState, end: int) -> None:
        if to_replay := self._to_replay.get(partition.tp):
            partition.offsets.advance(min(max(end, to_replay.start), to_replay.stop))
