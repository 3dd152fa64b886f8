"""Gives dead letters to their group's handlers again. Nothing returns to the source, so no other group sees them."""

import asyncio
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka.admin import AdminClient

from guardian.consume.handler import Handler, route
from guardian.consume.lane import Lane
from guardian.consume.letters import Shelf, open_letter, replay_group
from guardian.consume.member import Member
from guardian.consume.outputs import Outlet
from guardian.consume.scheduler import Claim
from guardian.kafka.settings import Settings, connection


class Replay(Member):
    """Reads up to where the shelves ended at its start. A letter that fails again is added after that."""

    strict = True

    def __init__(
        self,
        shelves: Mapping[Shelf, str],
        handlers: Sequence[Handler],
        outlet: Outlet,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        grace: float,
    ) -> None:
        self._ends = {(shelf.topic, shelf.partition): shelf.end for shelf in shelves}
        self._group = group
        readers = [
            dataclasses.replace(handler, topics=topics, expire_after=None)
            for handler in handlers
            if (
                topics := tuple(
                    s.topic for s, source in shelves.items() if route(handlers, source) is handler
                )
            )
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
            place in ledgers and ledgers[place].position >= end and not ledgers[place].unfinished
            for place, end in self._ends.items()
        )

    def _accept(self, lane: Lane, claim: Claim, messages: list[Any]) -> None:
        for copy in messages:
            if copy.offset() >= self._ends.get((claim.topic, claim.partition), 0):
                self._reach(lane, claim, copy.offset())
                break
            letter = open_letter(copy)
            if letter.origin.group == self._group:  # group b.c on topic a has the same shelf as c on a.b
                lane.accept(claim, [(copy.offset(), letter.original)])

    def _reach(self, lane: Lane, claim: Claim, end: int) -> None:
        claim.ledger.reach(min(end, self._ends.get((claim.topic, claim.partition), 0)))
