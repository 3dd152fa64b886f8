"""Every call goes one way, and keeps the guarantees whatever it turns out to do."""

import asyncio
import contextlib
import contextvars
import threading
import time
from collections import Counter, defaultdict

import pytest
from confluent_kafka import Message, Producer
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian import App, GuardianError, NeverRetry, RetryAfter, testing
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from tests.consume.status import shows, status
from tests.services.waiting import until_async

KINDS = ["quick"] * 10 + ["waits", "fails once", "refused", "produces", "garbled", "expired", "gap"]
DEAD_LETTERS = {"refused", "garbled", "expired"}
async_and_plain = pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])


def message(partition, offset, key=None, value=b"", age=0):
    return Message("t", partition, offset, key, value, timestamp=(1, int((time.time() - age) * 1000)))


def decode(value):
    if value == b"garbled":
        raise ValueError
    return value.decode()


async def pass_on(record, call_next):
    await call_next(record)


class Trial:
    """An engine on two partitions, with a handler that does what each record says and notes what is wrong."""

    def __init__(self, logs, plain, order, batch, middleware):
        self.logs, self.order, self.batch = logs, order, batch
        self.done, self.sent, self.failed, self.wrong = Counter(), Counter(), set(), []
        self.app = App("billing")
        options = {"order": order, "batch": batch, "linger": 0.001, "backoff": 0, "concurrency": 3}
        options |= {"decode": decode, "expire_after": "1h", "expired": "dead_letter"}
        if middleware:
            self.app.add_middleware(pass_on)
        self.app.handler("t", **options)(self.on_a_thread if plain else self.on_the_loop)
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
            f"{r} began after it had left" for r in records if ("t", r.partition) not in self.engine.assigned
        ]
        if self.begin(records):
            await asyncio.sleep(0.001)
        self.end(records)

    def begin(self, records):
        ids = [(record.partition, record.offset) for record in records]
        for index, record in enumerate(records):
            for offset, (key, kind) in self.records(record.partition, below=record.offset):
                ordered = self.order == "partition" or (self.order == "key" and key and key == record.key)
                if (
                    ordered
                    and kind != "expired"
                    and (record.partition, offset) not in {*self.done, *ids[:index]}
                ):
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

    async def dead_letter(self, message, error, attempts):
        if message.value().decode() not in DEAD_LETTERS:
            self.wrong.append(f"{message.offset()} is a dead letter: {error}")
        self.done[message.partition(), message.offset()] += 1

    def records(self, number, below=None):
        return [
            (offset, entry) for offset, entry in enumerate(self.logs[number][:below]) if entry[1] != "gap"
        ]

    def read(self, number, count):
        runner, partition = self.engine.assigned["t", number]
        unread = [record for record in self.records(number) if record[0] >= partition.offsets.position][
            :count
        ]
        if unread:
            messages = [
                message(number, o, key, kind.encode(), 7200 * (kind == "expired"))
                for o, (key, kind) in unread
            ]
            runner.accept(partition, [offset for offset, _ in unread], messages)
        else:
            partition.offsets.advance(len(self.logs[number]))

    async def rebalance(self, number):
        [partition] = self.engine.revoke([("t", number)])
        assert await self.engine.drain([partition], time.monotonic() + 30) == 0
        self.engine.assign(("t", number), OffsetTracker(*partition.offsets.checkpoint()))

    def committed(self, number):
        """Checks that no commit would pass an unfinished record."""
        offset, beyond = self.engine.assigned["t", number][1].offsets.checkpoint()[:2]
        for each, (_, kind) in self.records(number):
            if each < offset or any(each in run for run in beyond):
                assert (number, each) in (self.sent if kind == "produces" else self.done)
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
@async_and_plain
def test_each_record_is_finished_once_in_order_and_before_its_commit(plain, batch):
    entries = st.tuples(st.sampled_from([b"a", b"b", b"c", b"d", None]), st.sampled_from(KINDS))
    steps = st.tuples(
        st.sampled_from(["read", "read", "wait", "rebalance"]), st.integers(0, 1), st.integers(1, 20)
    )

    @settings(max_examples=settings().max_examples // 2)
    @given(
        st.tuples(*2 * [st.lists(entries, min_size=20, max_size=60)]),
        st.lists(steps, max_size=20),
        st.sampled_from(["key", "partition", "none"]),
        st.booleans(),
    )
    def check(logs, steps, order, middleware):
        async def main():
            trial = Trial(logs, plain, order, batch, middleware)
            try:
                await trial.play(steps)
            finally:
                await trial.engine.close()
            return trial

        trial = asyncio.run(main())
        kinds = {(n, offset): entry[1] for n in range(2) for offset, entry in trial.records(n)}
        [runner] = trial.engine.runners
        assert not trial.wrong
        assert trial.done == dict.fromkeys(kinds, 1)
        assert trial.sent == {where: 1 for where, kind in kinds.items() if kind == "produces"}
        assert runner.stats.handled == sum(kind not in DEAD_LETTERS for kind in kinds.values())
        assert (runner.scheduler.records, runner.scheduler.bytes) == (0, 0)

    check()


class Fed:
    """An engine on one partition, which is given values. Each has a key of its own."""

    def __init__(self, app):
        self.engine = Engine(app.handlers, self, app.clock)
        self.engine.assign(("t", 0), OffsetTracker(0))
        self.runner, self.partition = self.engine.assigned["t", 0]
        self.checkpoint = lambda: self.partition.offsets.checkpoint()[:2]
        self.sent, self.dead_letters = [], []

    def give(self, *values, age=0, shared_key=None):
        numbered = dict(enumerate(values, self.partition.offsets.position))
        messages = [message(0, n, shared_key or b"%d" % n, value, age) for n, value in numbered.items()]
        self.runner.accept(self.partition, list(numbered), messages)

    async def finish(self):
        assert await self.engine.drain([self.partition], time.monotonic() + 30) == 0

    async def send(self, outputs):
        self.sent += outputs

    async def dead_letter(self, message, error, attempts):
        self.dead_letters.append(error)


@pytest.fixture
async def feed():
    made = []
    yield lambda app: made.append(Fed(app)) or made[-1]
    for fed in made:
        await fed.engine.close()


@async_and_plain
async def test_a_call_that_hangs_holds_up_no_other_and_is_not_committed(feed, plain):
    app, release = App("billing"), threading.Event()

    async def handle(record):
        while record.value and not release.is_set():
            await asyncio.sleep(0.01)

    app.handler("t")((lambda record: record.value and release.wait(60)) if plain else handle)
    (fed := feed(app)).give(b"", b"", b"hang", b"", b"")
    await until_async(lambda: fed.checkpoint() == (2, [range(3, 5)]))
    release.set()
    await until_async(lambda: fed.checkpoint() == (5, []))


async def test_no_record_of_a_revoked_partition_starts(feed):
    app, release, calls = App("billing"), threading.Event(), []

    @app.handler("t", concurrency=1)
    def handle(record):
        calls.append(record.value)
        if record.value == b"running":
            release.wait(60)

    (fed := feed(app)).give(b"done", b"running", b"never")
    await until_async(lambda: b"running" in calls)
    fed.engine.revoke([("t", 0)])
    release.set()
    await fed.finish()
    assert (calls, fed.checkpoint()) == ([b"done", b"running"], (2, []))


@pytest.mark.parametrize("swallows", [Exception, BaseException])
async def test_a_middleware_cannot_finish_a_call_that_a_rebalance_cancelled(feed, swallows):
    app, started = App("billing"), asyncio.Event()

    @app.middleware
    async def swallow(record, call_next):
        with contextlib.suppress(swallows):
            await call_next(record)

    @app.handler("t")
    async def handle(record):
        started.set()
        with (
            contextlib.suppress(asyncio.CancelledError) if swallows is Exception else contextlib.nullcontext()
        ):
            await asyncio.Event().wait()
        app.produce("out")

    (fed := feed(app)).give(b"")
    await started.wait()
    assert await fed.engine.drain(fed.engine.revoke([("t", 0)]), 0) == 1
    await fed.finish()
    assert (fed.checkpoint(), fed.sent) == ((0, []), [])


async def test_a_middleware_cannot_run_the_handler_again_after_a_rebalance(feed):
    app, release, calls = App("billing"), threading.Event(), []

    @app.middleware
    async def retry(record, call_next):
        while True:
            with contextlib.suppress(Exception):
                return await call_next(record)

    @app.handler("t")
    def handle(record):
        calls.append(record)
        release.wait(60)
        raise OSError

    (fed := feed(app)).give(b"")
    await until_async(lambda: calls)
    await fed.engine.drain(fed.engine.revoke([("t", 0)]), 0)
    release.set()
    await fed.finish()
    assert (len(calls), fed.checkpoint()) == (1, (0, []))


@pytest.mark.parametrize("failing", ["output", "decoder"])
async def test_a_middleware_that_logs_and_goes_on_loses_nothing_to_an_outage(feed, failing):
    app, caught = App("billing"), []

    def away(part, error):
        if part == failing and len(caught) < 2:
            raise error

    async def send(outputs):
        away("output", GuardianError("no such topic"))
        fed.sent += outputs

    @app.middleware
    async def go_on(record, call_next):
        try:
            await call_next(record)
        except Exception as error:
            caught.append(error)

    app.handler("t", backoff=0, decode=lambda _: away("decoder", RetryAfter(0)))(lambda _: app.produce("out"))
    fed = feed(app)
    fed.send = send
    fed.give(b"x")
    await fed.finish()
    assert (len(caught), len(fed.sent)) == (2, 1)


@pytest.mark.parametrize("cause", ["its own timeout", "an earlier part"])
async def test_a_middleware_that_handles_a_batch_in_parts_loses_no_output(feed, cause):
    app, tries = App("billing"), []

    async def send(outputs):
        tries.append(outputs)
        if len(tries) == 1:
            if cause == "its own timeout":
                await asyncio.Event().wait()
            raise GuardianError("no such topic")
        fed.sent += outputs

    @app.middleware
    async def in_parts(records, call_next):
        for record in records:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(0.2):
                    await call_next([record])

    @app.handler("t", batch=2)
    async def handle(records):
        app.produce("out", records[0].value)

    fed = feed(app)
    fed.send = send
    fed.give(b"first", b"second")
    await fed.finish()
    assert {output.value for output in fed.sent} == {b"first", b"second"}


async def test_a_call_revoked_before_it_began_does_not_affect_the_workers_next(feed):
    app, calls = App("billing"), []

    @app.handler("t", concurrency=1)
    async def handle(record):
        calls.append(record.value)

    (fed := feed(app)).give(b"revoked")
    fed.runner.dispatch(time.monotonic())
    await fed.engine.drain(fed.engine.revoke([("t", 0)]), 0)
    fed.engine.assign(("t", 0), OffsetTracker(0))
    fed.partition = fed.engine.partitions[0]
    fed.give(b"next")
    await fed.finish()
    assert calls == [b"next"]


async def test_a_hot_key_does_not_use_up_the_rate(feed):
    app, calls = App("billing"), []

    @app.handler("t", rate=100, concurrency=64)
    async def handle(record):
        calls.append(record.value)

    (fed := feed(app)).give(b"hot", shared_key=b"hot")
    fed.give(b"cold")
    fed.give(*[b"hot"] * 30, shared_key=b"hot")
    await fed.finish()
    assert calls.index(b"cold") == 1


async def test_a_timeout_fails_that_record_alone(feed):
    now, calls = 0.0, []
    app = App("billing", clock=lambda: now)

    @app.handler("t", backoff=0, concurrency=1)
    async def handle(record):
        calls.append(record.value)
        if calls == [b"before", b"slow"]:
            await asyncio.Event().wait()

    (fed := feed(app)).give(b"before", b"slow", b"after")
    await until_async(lambda: b"slow" in calls)
    now = 301.0
    await fed.finish()
    assert calls == [b"before", b"slow", b"slow", b"after"]


@pytest.mark.parametrize("part", ["handler", "decoder"])
async def test_slow_calls_that_never_await_still_let_the_loop_run(feed, part):
    app, calls = App("billing"), []

    def work(value):
        if value:
            calls.append(value)
            time.sleep(0.01)

    @app.handler("t", concurrency=1, decode=work if part == "decoder" else "bytes")
    async def handle(record):
        work(record.value)

    feed(app).give(*[b"slow"] * 10)
    seen = {0}
    while len(calls) < 10:
        await asyncio.sleep(0)
        seen.add(len(calls))
    assert len(seen) >= 5


async def test_reads_are_sized_for_the_largest_record_seen(feed):
    app = App("billing")
    app.handler("t")(lambda record: None)
    (fed := feed(app)).give(*[b""] * 49, bytes(50 * 2**20))
    assert fed.runner.policy.record_size >= 50 * 2**20


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize("setter", ["async handler", "plain handler", "decoder", "middleware"])
def test_no_context_variable_passes_from_one_call_to_the_next(setter, batch):
    app, variable, found = App("billing"), contextvars.ContextVar("variable"), []

    def set_it(_):
        found.append(variable.get())
        variable.set("from a call")

    async def after_a_wait(record, call_next=None):
        await asyncio.sleep(0)
        set_it(record)

    if setter == "middleware":
        app.add_middleware(after_a_wait)
    handle = {"async handler": after_a_wait, "plain handler": set_it}.get(setter, lambda record: None)
    app.handler("t", concurrency=1, batch=batch, decode=set_it if setter == "decoder" else None)(handle)
    app.on_startup(lambda: variable.set("from the start"))
    testing.run(app, [testing.record("t", "x"), testing.record("t")] * 3)
    assert len(found) >= 3
    assert set(found) == {"from the start"}


@async_and_plain
async def test_a_task_that_outlives_its_call_cannot_produce_into_a_later_one(feed, plain):
    app, contexts, errors = App("billing"), [], []

    def handle(record):
        contexts.append(contextvars.copy_context())  # What a task or a thread started here would have.
        if record.offset:
            with pytest.raises(GuardianError, match="only while a handler runs") as refusal:
                contexts[0].run(app.produce, "out", b"late")
            errors.append(refusal.value)

    async def on_the_loop(record):
        handle(record)

    app.handler("t", concurrency=1)(handle if plain else on_the_loop)
    (fed := feed(app)).give(*[b""] * 1000)
    await fed.finish()
    assert (len(errors), fed.sent) == (999, [])


@pytest.mark.parametrize("shared_key", [None, b"one"])
@pytest.mark.parametrize("expired", ["skip", "dead_letter"])
async def test_expired_records_are_shed_without_using_the_rate(feed, expired, shared_key):
    app, calls = App("billing", clock=lambda: 0.0), []  # With the clock stopped, the rate allows one call.
    app.handler("t", rate=50, expire_after="1m", expired=expired)(lambda record: calls.append(record.value))
    (fed := feed(app)).give(*[b"old"] * 1000, age=61, shared_key=shared_key)
    fed.give(b"fresh", shared_key=shared_key)
    fed.give(*[b"old"] * 1000, age=61, shared_key=shared_key)
    await fed.finish()
    assert (calls, fed.runner.stats.expired) == ([b"fresh"], 2000)
    assert len(fed.dead_letters) == (2000 if expired == "dead_letter" else 0)


@pytest.mark.parametrize("shared_key", [None, b"one"])
@pytest.mark.parametrize("expired", ["skip", "dead_letter"])
async def test_a_batch_is_not_split_for_expired_records(feed, expired, shared_key):
    app, batches = App("billing"), []
    app.handler("t", batch=10, expire_after="1m", expired=expired)(
        lambda records: batches.append([record.offset for record in records])
    )
    fed = feed(app)
    for age in [61, 0] * 10:
        fed.give(b"", age=age, shared_key=shared_key)
    await fed.finish()
    assert batches == [list(range(1, 20, 2))]


async def test_members_come_and_go_with_no_record_lost_repeated_or_out_of_order(kafka, group, protocol):
    """The records come in transactions, whose markers leave gaps."""
    topic = kafka.create_topic(4)
    seen, written, enough = defaultdict(list), 0, threading.Event()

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
