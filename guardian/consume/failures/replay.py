"""Gives dead letters to their group's handlers again. Nothing returns to the source, so no other group sees them."""

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

from confluent_kafka.admin import AdminClient

from guardian.consume.failures.dead_letters import DeadLetterPartition, open_letter, replay_group
from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.handler import Handler, route
from guardian.consume.processing.outputs import Writer
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState
from guardian.kafka.settings import Settings, connection


class Replay(GroupConsumer):
    """Reads up to where the shelves ended at its start. A letter that fails again is added after that."""

    strict = True

    def __init__(
        self,
        shelves: Sequence[DeadLetterPartition],
        handlers: Sequence[Handler],
        outlet: Writer,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        grace: float,
    ) -> None:
        self._due = {(s.topic, s.partition): range(s.replayed, s.end) for s in shelves}
        self._group = group
        readers = [
            dataclasses.replace(handler, topics=topics, expire_after=None)
            for handler in handlers
            if (topics := tuple(s.topic for s in shelves if route(handlers, s.source) is handler))
        ]
        super().__init__(readers, outlet, admin, connection(kafka), replay_group(group), grace)

    async def run(self, stop: asyncio.Event) -> None:
        async def stop_at_end() -> None:
            while not self._at_end():
                await asyncio.sleep(0.05)
            stop.set()

        watch = asyncio.create_task(stop_at_end())
        try:
            await super().run(stop)
        finally:
            watch.cancel()

    def _at_end(self) -> bool:
        ledgers = {place: claim.ledger for place, (_, claim) in self.engine.claims.items()}
        return all(
            place in ledgers and ledgers[place].position >= due.stop and not ledgers[place].unfinished
            for place, due in self._due.items()
        )

    def _accept(self, lane: HandlerRunner, claim: PartitionState, messages: list[Any]) -> None:
        due = self._due.get(claim.place, ())
        for copy in messages:
            if (offset := copy.offset()) >= claim.position and offset in due:
                self._take(lane, claim, copy)
        self._reach(lane, claim, messages[-1].offset() + 1)

    def _take(self, lane: HandlerRunner, claim: PartitionState, copy: Any) -> None:
        if letter := open_letter(copy, self._group):
            lane.accept(claim, [letter.original], lambda _: letter.copy.offset())

    def _reach(self, lane: HandlerRunner, claim: PartitionState, end: int) -> None:
        if due := self._due.get(claim.place):
            lane.reach(claim, min(max(end, due.start), due.stop))
