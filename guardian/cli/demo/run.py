"""Runs the real consumer, watcher and producer, and measures them four times a second."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable

from guardian.cli.demo.shop import MAX_AGE, Checkout, Database, billing
from guardian.cli.demo.stage import PARTITIONS, WATCHER, Stage
from guardian.cli.demo.story import Flow, Moment, Story
from guardian.control.rules import Rule
from guardian.errors import GuardianError
from guardian.service.config import Config
from guardian.service.monitor import NoReading
from guardian.service.service import Service
from guardian.watch.readings import GroupReading

_PERIOD = 0.25
_LONGEST_START = 60.0


async def play(
    stage: Stage, seconds: float, story: Story, show: Callable[[Story], None], stop: threading.Event
) -> None:
    """Add moments to `story` for `seconds` from the first order, or until `stop` is set."""
    parts = Parts(stage)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(parts.watcher)
        await stack.enter_async_context(parts.app.running())
        checkout = stack.enter_context(contextlib.closing(Checkout(stage)))

        deadline = time.monotonic() + _LONGEST_START
        while (waiting := parts.waiting_for()) and not stop.is_set():
            if time.monotonic() > deadline or "denied" in waiting:
                raise GuardianError(f"the demo could not start: {waiting}")
            await asyncio.sleep(0.1)

        stack.callback(asyncio.create_task(checkout.sell()).cancel)
        began = time.monotonic()
        while not stop.is_set() and parts.app.status()["live"]:  # A consumer that failed raises as it closes.
            story.observe(parts.measure(time.monotonic() - began, checkout))
            await asyncio.to_thread(show, story)  # A slow terminal must not hold up the handlers.
            if story.now.at >= seconds:
                break
            elapsed = time.monotonic() - began
            await asyncio.sleep(min(_PERIOD - elapsed % _PERIOD, seconds - elapsed))


class Parts:
    def __init__(self, stage: Stage) -> None:
        self.database = Database()
        self.app = billing(stage, self.database)
        # Named groups and topics need no listing, which the embedded cluster lacks.
        config = Config(
            kafka=stage.kafka,
            groups=[stage.group],
            topics=[stage.topic],
            protect=[Rule(group=stage.group, topic=stage.topic, max_age=MAX_AGE)],
            interval=_PERIOD,
            window=5,
            name=WATCHER,
            signal_prefix=stage.prefix,
        )
        self.watcher = Service(config, serve=False)

    def waiting_for(self) -> str | None:
        throttle = self.watcher.throttle()
        if not throttle["publishing"]:
            return "; ".join(throttle["errors"]) or "the watcher has not been elected to publish budgets"
        if sum(handler["partitions"] for handler in self.app.status()["handlers"]) < PARTITIONS:
            return f"the consumer has not been given its partitions; may it read group {self.app.group}?"
        return self._read()[1]

    def measure(self, at: float, checkout: Checkout) -> Moment:
        (handler,) = self.app.status()["handlers"]
        throttle = self.watcher.throttle()
        reading, trouble = self._read()
        return Moment(
            at,
            Flow(checkout.offered, checkout.written, checkout.refused, self.database.answered),
            lag=reading.lag,
            age=reading.age,
            verdict=reading.verdict,
            budget=next((topic["budget"] for topic in throttle["topics"]), None),
            pool=self.database.busiest(),
            paused=sum(handler["paused"].values()),
            pauses=handler["pauses"],
            trouble=checkout.failure or trouble,
        )

    def _read(self) -> tuple[GroupReading, str | None]:
        """The watcher's reading of the group, and what it could not read."""
        unknown = GroupReading(self.app.group)
        try:
            report = self.watcher.report(partitions=False)
        except NoReading as error:
            return unknown, str(error)
        troubles = (error.message for error in report.errors if not error.minor)
        return next(iter(report.groups), unknown), next(troubles, None)
