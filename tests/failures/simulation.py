"""Runs the real engine on a simulated clock, with three partitions in memory in place of Kafka."""

import asyncio
import itertools
import random
import selectors
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from confluent_kafka import Message

from guardian import App
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import OutputError

PARTITIONS = 3


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-6
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Where it would sleep, its clock jumps."""

    def __init__(self):
        super().__init__(_Selector())

    def time(self):
        return self._selector.now


@dataclass(eq=False)
class Event:
    """A record, and what became of it."""

    at: float
    key: int
    kind: str = "healthy"
    partition: int | None = None
    tries: int = 0
    started: float | None = None
    handled: float | None = None
    dead_lettered: float | None = None


def traffic(seconds, keys, *, rate=300, start=0, seed=0, **shares):
    """Events at a steady rate. `keys` is a number or None for distinct ones; `shares` are those of other kinds."""
    rng = random.Random(seed)
    kinds, weights = ["healthy", *shares], [1 - sum(shares.values()), *shares.values()]
    return [
        Event(start + n / rate, rng.randrange(keys or 2**48), rng.choices(kinds, weights)[0])
        for n in range(int(seconds * rate))
    ]


class Simulation:
    """`work(event, now)` is the handler's body for every event but an ignored one. It may return a time to take."""

    def __init__(self, events, work, *, app=None, **options):
        self.events = sorted(events, key=lambda event: event.at)
        self.retries = []  # When each began.
        self.holds = []  # Each second's.
        self.most_in_flight = 0
        self.sent = []
        self.missing_topics = set()
        self.app = app or App("billing")
        self._work = work
        self._logs = [[] for _ in range(PARTITIONS)]
        self._unfinished = defaultdict(deque)
        self._out_of_order = []
        for event in self.events:
            event.partition = event.key % PARTITIONS if event.partition is None else event.partition
            self._logs[event.partition].append(event)
            self._unfinished[event.partition, event.key].append(event)
        self.app.handler("t", **options)(self._handle)

    def run(self, seconds):
        random.seed(0)
        with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
            self.now = runner.get_loop().time
            runner.run(self._consume(seconds))
        assert not self._out_of_order
        return self

    def outcomes(self):
        """How many events of each kind were handled, dead-lettered or left."""
        return Counter(
            (e.kind, "handled" if e.handled else "dead letter" if e.dead_lettered else "left")
            for e in self.events
        )

    def dead_letters(self):
        return [event for event in self.events if event.dead_lettered]

    def left(self):
        return [event for event in self.events if not event.handled and not event.dead_lettered]

    async def send(self, outputs):
        if any(output.topic in self.missing_topics for output in outputs):
            self.retries.append(self.now())
            raise OutputError("no such topic", "downstream", outputs)
        self.sent += outputs

    async def dead_letter(self, message, error, attempts):
        await asyncio.sleep(0.005)
        event = self._logs[message.partition()][message.offset()]
        event.dead_lettered = self.now()
        self._finish(event)

    async def _handle(self, given):
        records = given if isinstance(given, list) else [given]
        events = [self._logs[record.partition][record.offset] for record in records]
        if any(event.tries for event in events):
            self.retries.append(self.now())
        for event in events:
            event.tries += 1
            event.started = event.started or self.now()
        if needing_work := [event for event in events if event.kind != "ignored"]:
            await asyncio.sleep(0.01)
            if more := max(self._work(event, self.now()) or 0 for event in needing_work):
                await asyncio.sleep(more)
        for event in events:
            event.handled = self.now()
            self._finish(event)

    def _finish(self, event):
        if self._unfinished[event.partition, event.key].popleft() is not event:
            self._out_of_order.append(event)

    async def _consume(self, seconds):
        self.engine = engine = Engine(self.app.handlers, self, self.now)
        [runner] = engine.runners
        for number in range(PARTITIONS):
            engine.assign(("t", number), OffsetTracker(0))
        for partition in itertools.cycle(engine.partitions):
            if (now := self.now()) > seconds:
                break
            wanted, paused = engine.plan_read(now)
            if partition not in paused:
                self._read(runner, partition, wanted)
            self.most_in_flight = max(self.most_in_flight, runner.scheduler.records)
            if now >= len(self.holds):
                self.holds.append(runner.holds.hold)
            await asyncio.sleep(0.2 if len(paused) == PARTITIONS else 0.02)
        engine.check()
        await engine.close()

    def _read(self, runner, partition, wanted):
        log, now = self._logs[partition.number], self.now()
        start = end = partition.offsets.position
        while end < min(len(log), start + wanted) and log[end].at <= now:
            end += 1
        if offsets := range(start, end):
            messages = [
                Message("t", partition.number, n, b"%d" % log[n].key, timestamp=(1, int(log[n].at * 1000)))
                for n in offsets
            ]
            runner.accept(partition, offsets, messages)
