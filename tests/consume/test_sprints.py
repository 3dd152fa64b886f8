"""Sprints keep every guarantee, whatever a call turns out to do."""

import asyncio
import contextvars
import threading
import time
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from confluent_kafka import Message, Producer
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian import App, NeverRetry
from guardian.consume.processing import sprints
from guardian.consume.processing.arrivals import Arrivals
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from tests.consume.watching import shows, status
from tests.services.waiting import until_async

NATURES = ["quick"] * 20 + ["waits", "fails once", "refused", "produces", "garbled", "gap"]
BAD = {"refused", "garbled"}


@pytest.fixture(scope="module")
def sprinted():
    """One call proves a handler quick, however busy this machine is. Counts the records that sprints finish."""
    counter, finish = SimpleNamespace(records=0), Arrivals.finish

    def counting(arrivals, count):
        counter.records += count
        finish(arrivals, count)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sprints, "_A_RECORD", 10)
        patch.setattr(Arrivals, "finish", counting)
        yield counter


def decode(value):
    if value == b"garbled":
        raise ValueError
    return value.decode()


class Trial:
    """An engine on two partitions, with a handler that does what each record says and notes what is wrong."""

    def __init__(self, logs, plain, order, batch):
        self.logs, self.order, self.batch = logs, order, batch
        self.done, self.sent, self.failed, self.wrong = Counter(), Counter(), set(), []
        self.app = App("billing")
        options = {"order": order, "batch": batch, "linger": 0.001, "backoff": 0, "concurrency": 3}
        self.app.handler("t", decode=decode, **options)(self.on_a_thread if plain else self.on_the_loop)
        self.engine = Engine(self.app.handlers, self, strict=True)
        for number in range(len(logs)):
            self.engine.assign(("t", number), OffsetTracker(0))

    def on_a_thread(self, given):
        if self.begin(records := given if self.batch else [given]):
            time.sleep(0.007)
        self.end(records)

    async def on_the_loop(self, given):
        records = given if self.batch else [given]
        self.wrong += [
            f"{r} began after it had left" for r in records if ("t", r.partition) not in self.engine.claims
        ]
        if self.begin(records):
            await asyncio.sleep(0.001)
        self.end(records)

    def begin(self, records):
        places = [(record.partition, record.offset) for record in records]
        for index, record in enumerate(records):
            for offset, (key, _) in self.records(record.partition, below=record.offset):
                ordered = self.order == "partition" or (self.order == "key" and key and key == record.key)
                if ordered and (record.partition, offset) not in {*self.done, *places[:index]}:
                    self.wrong.append(f"{record} began before {offset} was done")
        return any(record.value == "waits" for record in records)

    def end(self, records):
        for record in records:
            if record.value == "refused":
                raise NeverRetry
            if record.value == "fails once" and repr(record) not in self.failed:
                self.failed.add(repr(record))
                raise ValueError
        for record in records:
            if record.value == "produces":
                self.app.produce("out", str(record.offset), partition=record.partition)
            self.done[record.partition, record.offset] += 1

    async def send(self, outputs):
        await asyncio.sleep(0.001)
        self.sent.update((output.partition, int(output.value)) for output in outputs)

    async def bury(self, message, error, attempts):
        assert message.value().decode() in BAD
        self.done[message.partition(), message.offset()] += 1

    def records(self, number, below=None):
        return [
            (offset, entry) for offset, entry in enumerate(self.logs[number][:below]) if entry[1] != "gap"
        ]

    def read(self, number, count):
        lane, claim = self.engine.claims["t", number]
        unread = [record for record in self.records(number) if record[0] >= claim.position][:count]
        if unread:
            lane.accept(claim, [Message("t", number, o, key, nature.encode()) for o, (key, nature) in unread])
        else:
            lane.reach(claim, len(self.logs[number]))

    async def rebalance(self, number):
        [claim] = self.engine.revoke([("t", number)])
        assert await self.engine.drain([claim], time.monotonic() + 30) == 0
        self.engine.assign(("t", number), OffsetTracker(*claim.ledger.checkpoint()))

    def committed(self, number):
        """Checks that no commit would pass an unfinished record."""
        offset, beyond = self.engine.claims["t", number][1].ledger.checkpoint()
        for each, (_, nature) in self.records(number):
            if each < offset or any(each in run for run in beyond):
                assert (number, each) in (self.sent if nature == "produces" else self.done)
        return offset

    async def play(self, steps):
        for step, number, count in steps:
            if step == "rebalance":
                await self.rebalance(number)
            elif step == "read":
                self.read(number, count)
            for _ in range(count % 5):
                await asyncio.sleep(0.001 if step == "wait" else 0)
                self.committed(number)
        async with asyncio.timeout(30):
            for number, log in enumerate(self.logs):
                while self.committed(number) < len(log):
                    self.read(number, 10)
                    await asyncio.sleep(0.001)
                    self.engine.check()


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])
def test_each_record_is_finished_once_in_order_and_before_its_commit(sprinted, plain, batch):
    entries = st.tuples(st.sampled_from([b"a", b"b", b"c", b"d", None]), st.sampled_from(NATURES))
    steps = st.tuples(
        st.sampled_from(["read", "read", "wait", "rebalance"]), st.integers(0, 1), st.integers(1, 20)
    )

    @settings(max_examples=settings().max_examples // 2)
    @given(
        st.tuples(*2 * [st.lists(entries, min_size=20, max_size=60)]),
        st.lists(steps, max_size=20),
        st.sampled_from(["key", "partition", "none"]),
    )
    def check(logs, steps, order):
        async def main():
            trial = Trial(logs, plain, order, batch)
            try:
                await trial.play(steps)
            finally:
                await trial.engine.close()
            return trial

        trial = asyncio.run(main())
        natures = {(n, offset): entry[1] for n in range(2) for offset, entry in trial.records(n)}
        [lane] = trial.engine.lanes
        assert not trial.wrong
        assert trial.done == dict.fromkeys(natures, 1)
        assert trial.sent == {place: 1 for place, nature in natures.items() if nature == "produces"}
        assert lane.tally.handled == sum(nature not in BAD for nature in natures.values())
        assert (lane.scheduler.records, lane.scheduler.bytes) == (0, 0)

    before = sprinted.records
    check()
    assert sprinted.records > before + 100


async def warmed_up(app, sprinted):
    """An engine whose handler is sprinting, and a function that gives it values, each with a key of its own."""
    engine = Engine(app.handlers, None)
    engine.assign(("t", 0), OffsetTracker(0))
    lane, claim = engine.claims["t", 0]

    def give(*values):
        numbered = enumerate(values, claim.position)
        lane.accept(claim, [Message("t", 0, offset, b"%d" % offset, value) for offset, value in numbered])

    before = sprinted.records
    while sprinted.records == before:
        give(b"")
        await engine.drain([claim], time.monotonic() + 30)
    return engine, claim, give


@pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])
async def test_a_call_that_hangs_in_a_sprint_holds_up_no_other_and_is_not_committed(sprinted, plain):
    app, release = App("billing"), threading.Event()

    async def handle(record):
        while record.value and not release.is_set():
            await asyncio.sleep(0.01)

    app.handler("t")((lambda record: record.value and release.wait(60)) if plain else handle)
    engine, claim, give = await warmed_up(app, sprinted)
    start = claim.position
    give(b"", b"", b"hang", b"", b"")
    await until_async(lambda: claim.ledger.checkpoint() == (start + 2, [range(start + 3, start + 5)]))
    release.set()
    await until_async(lambda: claim.ledger.checkpoint() == (start + 5, []))
    await engine.close()


@pytest.mark.parametrize("midway", [False, True])
async def test_a_partition_that_leaves_ends_the_sprint(sprinted, monkeypatch, midway):
    app, release, calls = App("billing"), threading.Event(), []
    monkeypatch.setattr(sprints, "TURN", 60)  # so that only the revocation stops it

    @app.handler("t")
    def handle(record):
        calls.append(record.value)
        if record.value == b"running":
            release.wait(60)

    engine, claim, give = await warmed_up(app, sprinted)
    start = claim.position
    give(b"done", b"running", b"never")
    if midway:
        await until_async(lambda: b"running" in calls)
    engine.revoke([("t", 0)])
    release.set()
    assert await engine.drain([claim], time.monotonic() + 30) == 0
    assert b"never" not in calls
    assert claim.ledger.checkpoint() == (start + 2 * midway, [])
    await engine.close()


async def test_a_timeout_in_a_sprint_fails_that_record_alone(sprinted):
    app, calls = App("billing"), []

    @app.handler("t", timeout="100ms", backoff=0)
    async def handle(record):
        calls.append(record.value)
        if calls.count(b"slow") == 1 and record.value == b"slow":
            await asyncio.Event().wait()

    engine, claim, give = await warmed_up(app, sprinted)
    give(b"before", b"slow", b"after")
    assert await engine.drain([claim], time.monotonic() + 30) == 0
    assert [value for value in calls if value] == [b"before", b"slow", b"after", b"slow"]
    await engine.close()


@pytest.mark.parametrize("part", ["handler", "decoder"])
async def test_what_turns_slow_without_waiting_still_lets_the_loop_run(sprinted, part):
    app, calls = App("billing"), []

    def work(value):
        if value:
            calls.append(value)
            time.sleep(0.01)

    @app.handler("t", concurrency=1, decode=work if part == "decoder" else "bytes")
    async def handle(record):
        work(record.value)

    engine, _, give = await warmed_up(app, sprinted)
    give(*[b"slow"] * 10)
    seen = {0}
    while len(calls) < 10:
        await asyncio.sleep(0)
        seen.add(len(calls))
    assert len(seen) >= 6
    await engine.close()


async def test_handlers_that_are_fed_together_both_sprint(sprinted):
    async def handle(record):
        pass

    apps = [App("billing"), App("shipping")]
    for app in apps:
        app.handler("t")(handle)
    pair = [await warmed_up(app, sprinted) for app in apps]
    before = sprinted.records
    for _, _, give in pair:
        give(b"")
    for engine, claim, _ in pair:
        await engine.drain([claim], time.monotonic() + 30)
        await engine.close()
    assert sprinted.records == before + 2


async def test_a_task_that_outlives_its_call_cannot_produce_after_the_sprint(sprinted):
    app, tasks = App("billing"), []

    async def late():
        app.produce("out", b"late")

    @app.handler("t")
    async def handle(record):
        if record.value == b"spawns":
            tasks.append(asyncio.create_task(late()))

    engine, claim, give = await warmed_up(app, sprinted)
    give(b"spawns", b"")
    await engine.drain([claim], time.monotonic() + 30)
    await asyncio.wait(tasks)
    await engine.close()
    assert "only while a handler runs" in str(tasks[0].exception())


async def test_reads_are_sized_for_the_largest_record_seen(sprinted):
    app = App("billing")
    app.handler("t")(lambda record: None)
    engine, _, give = await warmed_up(app, sprinted)
    give(*[b""] * 49, bytes(50 * 2**20))
    assert engine.lanes[0].policy.record_size >= 50 * 2**20
    await engine.close()


async def test_a_plain_handlers_context_does_not_reach_its_next_call(sprinted):
    app, variable, found = App("billing"), contextvars.ContextVar("variable", default=None), []

    @app.handler("t")
    def handle(record):
        found.append(variable.get())
        variable.set(record.offset)

    engine, claim, give = await warmed_up(app, sprinted)
    give(b"", b"", b"")
    await engine.drain([claim], time.monotonic() + 30)
    assert set(found) == {None}
    await engine.close()


def test_only_a_handler_that_is_quick_on_the_whole_sprints(monkeypatch):
    monkeypatch.setattr(sprints, "_A_RECORD", 2e-6)
    app = App("billing")
    app.handler("t")(lambda record: None)
    judge = sprints.Sprints(app.handlers[0], None, None, None)

    def after(calls, seconds):
        for _ in range(calls):
            judge.note(1, seconds)
        return judge.quick

    assert not after(1000, 100e-6)
    assert not after(50, 1e-6)
    assert after(200, 1e-6)
    assert after(1, 500e-6)  # its thread was put aside for a moment
    assert not after(1, 0.01)


async def test_quick_members_come_and_go_with_no_record_lost_repeated_or_out_of_order(
    sprinted, kafka, group, protocol
):
    """The records come in transactions, whose markers leave gaps."""
    topic = kafka.create_topic(4)
    seen, written, enough, before = defaultdict(list), 0, threading.Event(), sprinted.records

    def member():
        app = group.app(protocol)

        @app.handler(topic, decode=int)
        async def handle(record):
            if record.value % 997 == 0:
                await asyncio.sleep(0.05)
            seen[record.key].append(record.value)

        return app

    def write():
        nonlocal written
        producer = Producer(kafka.settings | {"transactional.id": topic})
        producer.init_transactions(60)
        while not enough.wait(0.05):
            producer.begin_transaction()
            for number in range(written, written + 500):
                producer.produce(topic, str(number), str(number % 50))
            producer.commit_transaction(60)
            written += 500

    writer = asyncio.create_task(asyncio.to_thread(write))
    first, second = member(), member()
    try:
        async with first.running():
            await until_async(lambda: seen)
            async with second.running():
                await shows(second, partitions=2)
                await until_async(lambda: status(second)["outcomes"]["handled"] > 1000)
            await shows(first, partitions=4)
            enough.set()
            await writer
            await group.commits(topic, written + 4 * written // 500)
    finally:
        enough.set()
    assert seen == {str(key).encode(): list(range(key, written, 50)) for key in range(50)}
    assert sprinted.records > before
