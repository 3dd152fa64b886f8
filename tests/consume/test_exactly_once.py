"""`exactly_once` on real Kafka. `cluster.read` is a `read_committed` reader. The fault campaign adds crashes."""

import asyncio
import contextlib
import random
import signal
import threading
from collections import Counter, defaultdict

import pytest
from confluent_kafka import KafkaError, KafkaException
from opentelemetry.sdk.trace import TracerProvider

from guardian import App, ConfigError, GuardianError, NeverRetry, Pool, Tracing, testing
from guardian.consume.group import transactional_producer
from guardian.consume.processing.outputs import Output
from guardian.wire import dead_letter
from tests.consume.status import shows, status
from tests.produce.budgets import publishing
from tests.services.waiting import until_async

EXACTLY_ONCE = {"GUARDIAN_EXACTLY_ONCE": "true"}


def load(kafka, count, keys=20, partitions=2):
    topic = kafka.create_topic(partitions)
    kafka.produce(topic, [(str(n % keys), str(n)) for n in range(count)])
    return topic


def numbers(kafka, topic):
    """The committed values, after a check that each key's are in order."""
    records, by_key = kafka.read(topic), defaultdict(list)
    for record in records:
        by_key[record.key()].append(int(record.value()))
    assert all(values == sorted(values) for values in by_key.values())
    return sorted(int(record.value()) for record in records)


async def has(kafka, topic, expected):
    await until_async(
        lambda: asyncio.to_thread(lambda: numbers(kafka, topic) == list(expected)), interval=0.2
    )


def errors(group, topic):
    letters = group.letters(topic)
    found = {int(each.value()): dead_letter.unwrap(each.headers())[1].error for each in letters}
    assert len(found) == len(letters)
    return found


@pytest.mark.parametrize("options", [{}, {"batch": 8}], ids=["single", "batches"])
async def test_an_output_that_kafka_refuses_makes_a_dead_letter_with_none_of_its_siblings(
    kafka, group, options
):
    source, target = load(kafka, 60), kafka.create_topic(2)
    small, compacted = (
        kafka.create_topic(1, {"max.message.bytes": 20_000}),
        kafka.create_topic(1, {"cleanup.policy": "compact"}),
    )
    app, calls, hooked = group.app(exactly_once=True), Counter(), []
    app.on_dead_letter(lambda record, error: hooked.append(int(record.value)))
    bad = {
        7: (small, bytes(30_000), b"k", {}),
        20: (compacted, b"no key", None, {}),
        21: (target, bytes(2_000_000), b"k", {}),
        33: (target, b"0", b"k", {"partition": 9}),
        59: ("no such name!", b"0", b"k", {}),
    }

    @app.handler(source, attempts=2, **options)
    async def forward(given):
        for record in given if options else [given]:
            calls[number := int(record.value)] += 1
            app.produce(target, record.value, record.key)
            *output, more = bad.get(
                number, (small if number % 2 else compacted, record.value, record.key, {})
            )
            app.produce(*output, **more)
            if number == 44:
                raise NeverRetry("invalid")

    async with app.running():
        await group.commits(source, 60)
    good = sorted(set(range(60)) - {*bad, 44})
    assert numbers(kafka, target) == sorted(numbers(kafka, small) + numbers(kafka, compacted)) == good
    found = errors(group, source)
    assert sorted(found) == sorted(hooked) == sorted([*bad, 44])
    assert "too large" in found[7]
    assert "no partition 9" in found[33]
    assert options or set(calls.values()) == {1}


async def test_a_slow_record_and_a_missing_topic_delay_no_other_key_and_a_restart_repeats_nothing(
    kafka, group
):
    source, target, missing = load(kafka, 200, partitions=1), kafka.create_topic(2), kafka.unique("missing")
    calls, slow = Counter(), True

    def make_app():
        app = group.app(exactly_once=True, grace=2)

        @app.handler(source)
        async def forward(record):
            calls[number := int(record.value)] += 1
            app.produce(target, record.value, record.key)
            if number == 1:
                app.produce(missing, record.value)
            while slow and number == 0:
                await asyncio.sleep(0.05)

        return app

    others = [n for n in range(200) if n % 20 > 1]
    async with (app := make_app()).running():
        await has(kafka, target, others)
        await shows(app, failing=1)
        assert await group.committed(source) == {0: 0}
    slow = False
    async with (app := make_app()).running():
        await shows(app, failing=1)
        await asyncio.to_thread(kafka.create_topic, name=missing)
        await group.commits(source, 200)
    assert numbers(kafka, target) == list(range(200))
    assert numbers(kafka, missing) == [1]
    assert {calls[n] for n in others} == {1}
    assert not group.letters(source)


@pytest.mark.parametrize("stored", [True, False], ids=["it was stored", "it was not"])
async def test_after_a_commit_with_no_answer_it_goes_on_from_what_kafka_stored(
    kafka, group, monkeypatch, stored
):
    source, target = kafka.create_topic(2), kafka.create_topic(2)
    app, commits = group.app({"auto.offset.reset": "latest"}, exactly_once=True), []
    make_client = transactional_producer.clients.producer

    class LosesAnswers:
        def __init__(self, settings):
            self.client = make_client(settings)

        def __getattr__(self, name):
            return getattr(self.client, name)

        def commit_transaction(self, timeout):
            commits.append(lost := len(commits) in (0, 2, 4))
            if len(commits) == 1:  # While the group has no commit, so `latest` must not apply again.
                kafka.produce(source, [(str(n % 10), str(n)) for n in range(200)])
            if stored or not lost:
                self.client.commit_transaction(timeout)
            if lost:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    monkeypatch.setattr(
        transactional_producer.clients,
        "producer",
        lambda settings: (LosesAnswers if "transactional.id" in settings else make_client)(settings),
    )

    @app.handler(source, rate=200)
    async def forward(record):
        app.produce(target, record.value, record.key)

    async with app.running():
        await group.commits(source, 200)
    assert commits.count(True) == 3
    assert numbers(kafka, target) == list(range(200))


# It freezes just before a transaction, so that only its group metadata can get that one refused.
@pytest.mark.parametrize("call", ["send_offsets_to_transaction", "commit_transaction", "flush"])
async def test_a_call_of_librdkafka_that_hangs_or_breaks_costs_one_transaction(
    kafka, group, monkeypatch, call
):
    source, target = load(kafka, 50), kafka.create_topic(2)
    app = group.app(exactly_once=True, producer={"transaction.timeout.ms": 2000})
    app.handler(source, name="forward")(lambda record: app.produce(target, record.value, record.key))
    make_client, produced = transactional_producer.clients.producer, []
    stuck, wake, woke = threading.Event(), threading.Event(), threading.Event()

    class Faulty:
        def __init__(self, settings):
            self.client = make_client(settings)

        def __getattr__(self, name):
            if name == "produce":
                produced.append(name)
            if name == call and not stuck.is_set() and (produced or call.startswith("send")):
                stuck.set()
                if call == "flush":
                    woke.set()
                    raise SystemError("a callback returned a result with an exception set")
                wake.wait(200)
                woke.set()
            return getattr(self.client, name)

    def producer(settings):
        return (Faulty if "transactional.id" in settings else make_client)(settings)

    monkeypatch.setattr(transactional_producer.clients, "producer", producer)
    async with app.running():
        await group.commits(source, 50)
        wake.set()
        await until_async(woke.is_set)
        await asyncio.to_thread(kafka.produce, source, [("0", "50")])
        await group.commits(source, 51)
    assert numbers(kafka, target) == list(range(51))


FROZEN = """
import os, signal
from guardian import App
from guardian.consume.group.transactional_producer import TransactionalProducer

commit = TransactionalProducer.commit

def freeze_and_commit(self, outputs, *rest):
    if outputs and not os.path.exists("frozen"):
        open("frozen", "w").close()
        signal.raise_signal(signal.SIGSTOP)
    commit(self, outputs, *rest)

TransactionalProducer.commit = freeze_and_commit
app = App({group!r}, exactly_once=True, kafka={kafka!r})
app.handler({source!r}, name="forward")(lambda record: app.produce({target!r}, record.value, record.key))
"""


async def test_a_frozen_member_that_wakes_is_fenced(kafka, group, guardian, write_app, tmp_path):
    source, target = load(kafka, 100, partitions=1), kafka.create_topic()
    settings = kafka.settings | {"session.timeout.ms": 3000}
    write_app(FROZEN.format(group=group.name, kafka=settings, source=source, target=target))
    frozen = guardian.spawn("run", "billing:app", cwd=tmp_path)
    await until_async((tmp_path / "frozen").exists)
    app = group.app(exactly_once=True)
    app.handler(source, name="forward")(lambda record: app.produce(target, record.value, record.key))
    async with app.running():
        await group.commits(source, 100)
    frozen.send_signal(signal.SIGCONT)
    kafka.produce(source, [("0", "100")])
    await group.commits(source, 101)
    frozen.terminate()
    assert frozen.wait(60) == 0
    assert numbers(kafka, target) == list(range(101))


async def test_a_group_switches_it_on_and_off_in_a_rolling_deploy(kafka, group, protocol):
    source, target = load(kafka, 3000, 100, 4), kafka.create_topic(2)
    running = None
    for exactly_once, rate in (False, 25), (True, 25), (True, 25), (False, None):
        app = group.app(protocol, exactly_once=exactly_once)

        @app.handler(source, rate=rate)
        async def forward(record, app=app):
            app.produce(target, record.value, record.key)

        stop = asyncio.Event()
        started = stop, asyncio.create_task(app.serve(stop))
        await until_async(lambda app=app: app.status()["handlers"] and status(app)["outcomes"]["handled"])
        if running:
            running[0].set()
            await running[1]
        running = started
    await group.commits(source, 3000)
    stop.set()
    await running[1]
    assert numbers(kafka, target) == list(range(3000))


async def test_throttled_outputs_hold_the_input_back(kafka, group, monkeypatch):
    source, target = kafka.create_topic(), kafka.create_topic()
    app = group.app(exactly_once=True)
    app.handler(source, name="forward", attempts=1, max_in_flight=50)(lambda r: app.produce(target, r.value))
    with publishing(kafka) as budgets:
        monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", budgets.prefix)
        budgets.set(target, normal=0)
        async with app.running():
            written = 0
            while not (app.status()["handlers"] and status(app)["running"] and status(app)["paused"]):
                await asyncio.to_thread(kafka.produce, source, ["x"] * 60)
                written += 60
                await asyncio.sleep(0.5)
            budgets.set(target)
            await group.commits(source, written)
    assert len(kafka.read(target)) == written


REPLAYED = """
from guardian import App, NeverRetry

app = App({group!r})

@app.handler({source!r})
async def forward(record):
    app.produce({target!r}, record.key, record.key)
    if record.key == b"1":
        raise NeverRetry("still bad")
"""


async def test_the_least_rights_suffice_for_large_letters_and_a_replay_and_missing_ones_are_named(
    secured_kafka, guardian, write_app, tmp_path
):
    kafka, group = secured_kafka, secured_kafka.unique("group")
    source, target = kafka.create_topic(1, {"max.message.bytes": 2**22}), kafka.create_topic()
    kafka.produce(source, [("0", random.randbytes(2**21)), ("1", "x")], {"message.max.bytes": 2**22})
    letters = dead_letter.topic_name(source, group)
    login = kafka.user(
        [("Read", "group", f"{group}*"), ("Read", "topic", source), ("Write", "topic", target)]
        + [(right, "topic", letters) for right in ("Create", "Write", "Read")]
    )
    app = App(group, kafka=login, exactly_once=True)

    @app.handler(source)
    async def refuse(record):
        raise NeverRetry("bad")

    def run(*command):
        options = (f"-X{name}={value}" for name, value in login.items())
        return guardian(*command, "billing:app", *options, cwd=tmp_path, env=EXACTLY_ONCE)

    write_app(REPLAYED.format(group=group, source=source, target=target))
    with pytest.raises(
        GuardianError, match=f"Write on the transactional ids with the prefix {group}.guardian."
    ):
        await app.serve(asyncio.Event())
    assert (
        f"--resource-pattern-type prefixed --transactional-id {group}.guardian."
        in run("doctor", "consumer").stdout
    )

    kafka.allow(login["sasl.username"], [("Write", "transactional_id", f"{group}.guardian.*")])
    async with app.running():
        await until_async(
            lambda: asyncio.to_thread(lambda: kafka.committed(group, source) == {0: 2}), interval=0.2
        )
    assert run("doctor", "consumer").returncode == 0
    replay = run("dlq", "replay")
    assert (replay.returncode, numbers(kafka, target)) == (1, [0]), replay.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"kafka": {"isolation.level": "read_uncommitted"}}, "isolation.level"),
        ({"producer": {"transactional.id": "mine"}}, "transactional.id"),
        ({"producer": {"enable.idempotence": False}}, "enable.idempotence"),
        ({"producer": {"acks": 1}}, "acks=1"),
        ({"exactly_once": "false"}, "True or False"),
    ],
)
def test_a_setting_that_contradicts_it_is_refused(options, named):
    with pytest.raises(ConfigError, match=named):
        App("billing", **{"exactly_once": True} | options)


@pytest.mark.parametrize(("exactly_once", "copies"), [(True, 1), (False, 2)])
def test_testing_drops_the_outputs_of_a_call_that_a_middleware_fails(exactly_once, copies):
    app = App("billing", exactly_once=exactly_once)

    @app.middleware
    async def fails_once(records, call_next):
        await call_next(records)
        if records[0].attempt == 1:
            raise KeyError

    @app.handler("orders", batch=1)
    async def forward(records):
        app.produce("invoices", records[0].value)

    result = testing.run(app, [testing.record("orders", value, "key") for value in "ab"])
    assert result.values("invoices", str) == ["a"] * copies + ["b"] * copies
    assert result.handled == 2


def test_a_middleware_that_tries_again_does_not_repeat_the_outputs_of_the_try_that_failed():
    app, failures = App("billing", exactly_once=True), [KeyError()]

    @app.middleware
    async def tries_again(record, call_next):
        try:
            await call_next(record)
        except KeyError:
            await call_next(record)

    @app.middleware
    async def fails_once(record, call_next):
        await asyncio.create_task(call_next(record))
        if failures:
            raise failures.pop()

    app.handler("orders", name="forward")(lambda record: app.produce("invoices", record.value))
    assert testing.run(app, [testing.record("orders", "a")]).values("invoices", str) == ["a"]


async def test_a_full_queue_in_an_outage_is_not_the_fault_of_an_output():
    class Silent:
        def produce(self, *_):
            raise BufferError

        def flush(self, _):
            return 1

        def __getattr__(self, _):
            return lambda *_: None

    producer = transactional_producer.TransactionalProducer({"bootstrap.servers": "127.0.0.1:1"}, "billing")
    producer._client = Silent()
    with pytest.raises(transactional_producer.OutputsRefused) as refused:
        producer.commit([[Output("invoices", b"", None, [], -1, "normal")]], [], b"")
    assert refused.value.fault == "downstream"


async def test_a_letter_that_is_larger_than_the_producers_limit_is_stored_in_parts(kafka, group):
    source = kafka.create_topic()
    kafka.produce(source, [bytes(20_000)])
    app = group.app(exactly_once=True, producer={"message.max.bytes": 10_000})

    @app.handler(source)
    async def refuse(record):
        raise NeverRetry("bad")

    async with app.running():
        await group.commits(source, 1)
    assert len(group.letters(source)) == 2


async def test_pools_expiry_plain_handlers_and_tracing_work(kafka, group):
    source, target, pool = kafka.create_topic(), kafka.create_topic(), Pool(2)
    kafka.produce(source, [{"key": str(n % 3), "value": str(n), "timestamp": n % 2} for n in range(30)])
    app = group.app(exactly_once=True)
    app.add_middleware(Tracing(TracerProvider(shutdown_on_exit=False)))

    @app.middleware
    async def audits(record, call_next):
        await call_next(record)
        app.produce(target, str(100 + record.offset), b"audit of " + record.key)

    @app.handler(source, pools=[pool], expire_after="1h", expired="dead_letter")
    def forward(record):
        with pool:
            app.produce(target, record.value, record.key)

    async with app.running():
        await group.commits(source, 30)
        await until_async(lambda: status(app)["in_flight"] == 0, message=app.status)
    assert numbers(kafka, target) == [*range(0, 30, 2), *range(100, 130, 2)]
    assert all("traceparent" in dict(output.headers()) for output in kafka.read(target))
    assert sorted(errors(group, source)) == list(range(1, 30, 2))


async def test_a_hook_that_ignores_its_cancellation_does_not_block_its_key(kafka, group):
    source, target = kafka.create_topic(), kafka.create_topic()
    kafka.produce(source, [("key", "0"), ("key", "1")])
    app, hooked = group.app(exactly_once=True, grace=1), []

    @app.on_dead_letter
    async def stubborn(record, error):
        hooked.append(record)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(60 if len(hooked) == 1 else 0)

    @app.handler(source)
    async def forward(record):
        app.produce(target, record.value, record.key)
        if record.offset == 0:
            raise NeverRetry("invalid")

    other = group.app(exactly_once=True)
    other.handler(target, name="ignore")(lambda record: None)
    async with app.running():
        await until_async(lambda: hooked)
        async with other.running():  # It starts a rebalance.
            await group.commits(source, 2)
    assert (numbers(kafka, target), list(errors(group, source))) == ([1], [0])


async def test_outputs_that_are_much_larger_than_their_inputs_stay_within_the_limit(kafka, group):
    source, target = load(kafka, 200, keys=200), kafka.unique("missing")
    app, handled = group.app(exactly_once=True), []

    @app.handler(source, concurrency=2, max_in_flight_bytes=2**20, max_backoff=0.5)
    async def forward(record):
        handled.append(record.offset)
        app.produce(target, record.value.ljust(20_000), record.key)

    async with app.running():
        await until_async(lambda: app.status()["handlers"] and status(app)["failing"] > 10)
        assert len(handled) * 20_000 < 2**20
        await asyncio.to_thread(kafka.create_topic, name=target)
        await group.commits(source, 200)
        await shows(app, in_flight=0, in_flight_bytes=0, failing=0)
    assert numbers(kafka, target) == list(range(200))
