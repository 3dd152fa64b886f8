"""Runs the real consumer, watcher and producer, and measures them four times a second."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable

from guardian.cli.demo.cluster import PARTITIONS, WATCHER_NAME, DemoCluster
from guardian.cli.demo.shop import MAX_AGE, Checkout, Database, billing
from guardian.cli.demo.timeline import Measurement, Timeline, Traffic
from guardian.control.rules import Rule
from guardian.errors import GuardianError
from guardian.history.settings import HistorySettings
from guardian.service.config import Config
from guardian.service.monitor import NoReading
from guardian.service.service import Service
from guardian.watch.readings import GroupReading

_PERIOD = 0.25
_START_TIMEOUT = 60.0


def watcher_of(cluster: DemoCluster, listen: str | None) -> Service:
    """It serves the page if there is an address to `listen` on, and leaves no history file."""
    # Named groups and topics need no listing, which the embedded cluster lacks.
    config = Config(
        kafka=cluster.kafka,
        groups=[cluster.group],
        topics=[cluster.topic],
        protect=[Rule(group=cluster.group, topic=cluster.topic, max_age=MAX_AGE)],
        interval=_PERIOD,
        window=5,
        name=WATCHER_NAME,
        signal_prefix=cluster.prefix,
        listen=listen or "0",
        history=HistorySettings(enabled=False),
    )
    return Service(config, serve=listen is not None)


class Components:
    def __init__(self, cluster: DemoCluster, watcher: Service) -> None:
        self.cluster, self.watcher = cluster, watcher
        self.database = Database()
        self.app = billing(cluster, self.database)

    def waiting_for(self) -> str | None:
        """Why the demo cannot start yet, or None if it can."""
        throttle = self.watcher.throttle()
        if not throttle["publishing"]:
            return "; ".join(throttle["errors"]) or "the watcher has not been elected to publish budgets"
        if sum(handler["partitions"] for handler in self.app.status()["handlers"]) < PARTITIONS:
            hint = f"check its Read ACL on {self.app.group}"
            return f"the consumer has not been assigned its partitions; {hint}"
        return self._read()[1]

    def measure(self, at: float, checkout: Checkout) -> Measurement:
        (handler,) = self.app.status()["handlers"]
        throttle = self.watcher.throttle()
        reading, error = self._read()
        return Measurement(
            at,
            Traffic(checkout.offered, checkout.written, checkout.refused, self.database.answered),
            lag=reading.lag,
            age=reading.age,
            verdict=reading.verdict,
            budget=next((topic["budget"] for topic in throttle["topics"]), None),
            pool=self.database.take_peak(),
            paused=sum(handler["paused"].values()),
            pauses=handler["pauses"],
            error=checkout.failure or error,
        )

    def _read(self) -> tuple[GroupReading, str | None]:
        """The watcher's reading of the group, and what it could not read."""
        unknown = GroupReading(self.app.group)
        try:
            report = self.watcher.report(partitions=False)
        except NoReading as error:
            return unknown, str(error)
        errors = (error.message for error in report.errors if not error.minor)
        return next(iter(report.groups), unknown), next(errors, None)


async def run_demo(
    components: Components,
    seconds: float,
    timeline: Timeline,
    show: Callable[[], None],
    stop: threading.Event,
) -> None:
    """Add measurements to `timeline` for `seconds` from the first order, or until `stop` is set."""
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(components.app.running())
        checkout = stack.enter_context(contextlib.closing(Checkout(components.cluster)))

        deadline = time.monotonic() + _START_TIMEOUT
        while (waiting := components.waiting_for()) and not stop.is_set():
            if time.monotonic() > deadline or "denied" in waiting:
                raise GuardianError(f"the demo could not start: {waiting}")
            await asyncio.sleep(0.1)

        stack.callback(asyncio.create_task(checkout.run()).cancel)
        started = time.monotonic()
        # A consumer that has failed raises its error when the stack closes.
        while not stop.is_set() and components.app.status()["live"]:
            timeline.observe(components.measure(time.monotonic() - started, checkout))
            await asyncio.to_thread(show)  # A slow terminal must not hold up the handlers.
            if timeline.now.at >= seconds:
                break
            elapsed = time.monotonic() - started
            await asyncio.sleep(min(_PERIOD - elapsed % _PERIOD, seconds - elapsed))
