"""Keeps an app's status up to date, and says there why a cluster cannot be used."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from guardian.consume import log
from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.monitoring.status import StatusSnapshot, snapshot
from guardian.errors import GuardianError

_STATUS_INTERVAL = 0.25
_PROBE_INTERVAL = 10.0


class StatusPublisher:
    def __init__(self, status: StatusSnapshot, group: str) -> None:
        self._status, self._group = status, group
        self._unreachable: str | None = None

    async def publish(self, consumer: GroupConsumer) -> None:
        while True:
            latest = snapshot(self._group, consumer)
            if self._unreachable and (latest["problem"] or not latest["connected"]):
                latest["problem"] = self._unreachable
            self._status.publish(latest, time.monotonic())
            await asyncio.sleep(_STATUS_INTERVAL)

    async def probe(self, reach: Callable[[], Awaitable[None]]) -> None:
        """The consumer keeps trying to connect by itself. This says why it cannot, until it can."""
        while True:
            try:
                await reach()
            except GuardianError as error:
                self._unreachable = str(error)
                log.error("group %s is not consuming yet, and keeps trying: %s", self._group, error)
                await asyncio.sleep(_PROBE_INTERVAL)
            else:
                self._unreachable = None
                return
