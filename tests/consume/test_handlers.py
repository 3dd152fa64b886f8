"""What handlers can rely on, shown through `guardian.testing`, with no broker."""

import asyncio
import functools
import json
import re
import threading
import time
from collections import defaultdict

import pydantic
import pytest

from guardian import App, ConfigError, GuardianError, NeverRetry, Pool, RetryAfter, testing
from guardian.testing import record


@pytest.fixture
def app():
    return App("billing")


@pytest.mark.parametrize(("order", "at_once"), [("key", 6), ("partition", 2), ("none", 30)])
def test_order_decides_what_runs_side_by_side(app, order, at_once):
    running, peak, seen = set(), [], defaultdict(list)

    @app.handler("t", order=order, concurrency=30)
    async def handle(record):
        running.add(record)
        peak.append(len(running))
        await asyncio.sleep(0.01)
        seen[record.partition, record.key].append(record.offset)
        running.remove(record)

    assert testing.run(app, [record("t", key=f"{n % 3}", partition=n % 2) for n in range(60)]).handled == 60
    assert max(peak) == at_once
    assert order == "none" or all(offsets == sorted(offsets) for offsets in seen.values())


def test_plain_handlers_run_side_by_side_on_threads(app):
    barrier = threading.Barrier(4, timeout=30)
    app.handler("t", concurrency=4)(lambda record: barrier.wait())
    assert testing.run(app, [record("t")] * 8, timeout=60).handled == 8


def test_an_async_function_behind_a_plain_wrapper_is_awaited(app):
    seen = []

    async def handle(record):
        seen.append(record.offset)

    app.handler("t")(functools.wraps(handle)(lambda record: handle(record)))
    testing.run(app, [record("t")])
    assert seen == [0]


def test_a_failing_record_keeps_its_keys_order_and_holds_no_worker(app):
    calls = []

    @app.handler("t", attempts=3, concurrency=1, decode="text")
    async def handle(record):
        calls.append(record.value)
        if record.value == "bad":
            raise ValueError("no such account")

    result = testing.run(app, [record("t", "bad", "a"), record("t", "next", "a"), record("t", "other", "b")])
    assert calls.count("bad") == 3
    assert [call for call in calls if call != "other"] == ["bad", "bad", "bad", "next"]
    [letter] = result.dead_letters
    assert (letter.record.value, letter.error, letter.attempts) == (b"bad", "ValueError: no such account", 3)


def test_retry_after_spends_no_attempt_and_does_not_really_wait(app):
    attempts = []

    @app.handler("t", attempts=1)
    async def handle(record):
        attempts.append(record.attempt)
        if len(attempts) < 4:
            raise RetryAfter("1h")

    assert testing.run(app, [record("t")]).handled == 1
    assert attempts == [1, 2, 3, 4]


def test_never_retry_goes_to_dead_letters_at_once(app):
    @app.handler("t")
    def handle(record):
        raise NeverRetry("card stolen")

    [letter] = testing.run(app, [record("t")]).dead_letters
    assert (letter.error, letter.attempts) == ("NeverRetry: card stolen", 1)


@pytest.mark.parametrize("error", [asyncio.CancelledError, StopIteration])
def test_odd_exceptions_are_ordinary_failures(app, error):
    @app.handler("t", attempts=2, concurrency=1)
    def handle(record):
        if record.offset == 0:
            raise error

    result = testing.run(app, [record("t")] * 2)
    assert (result.handled, len(result.dead_letters)) == (1, 1)


def test_a_timeout_cancels_an_async_handler(app):
    @app.handler("t", timeout="50ms", attempts=2, concurrency=1)
    async def handle(record):
        await asyncio.sleep(60 if record.offset == 0 else 0)

    result = testing.run(app, [record("t")] * 2)
    assert result.handled == 1
    assert result.dead_letters[0].error == "TimeoutError: the handler ran past its timeout of 0.05 s"


def test_a_thread_past_its_timeout_keeps_its_key(app, caplog):
    events = []

    @app.handler("t", timeout="10ms")
    def handle(record):
        events.append(("start", record.offset))
        while "past its timeout" not in caplog.text:
            time.sleep(0.01)
        time.sleep(0.1)
        events.append(("end", record.offset))

    assert testing.run(app, [record("t", key="a")] * 2).handled == 2
    assert events == [("start", 0), ("end", 0), ("start", 1), ("end", 1)]


class Order(pydantic.BaseModel):
    id: int


@pytest.mark.parametrize(
    ("decode", "expected"),
    [
        ("bytes", b'{"id": 1}'),
        ("text", '{"id": 1}'),
        (str, '{"id": 1}'),
        ("json", {"id": 1}),
        (json.loads, {"id": 1}),
        (Order, Order(id=1)),
        (len, 9),
    ],
)
def test_keys_and_values_are_decoded_and_tombstones_stay_none(app, decode, expected):
    seen = []
    app.handler("t", decode=decode, decode_key=decode, concurrency=1)(lambda r: seen.append((r.key, r.value)))
    testing.run(app, [record("t", '{"id": 1}', '{"id": 1}'), record("t")])
    assert seen == [(expected, expected), (None, None)]


def test_a_record_that_cannot_be_decoded_is_a_dead_letter_with_its_bytes(app):
    app.handler("t", decode="json")(lambda record: pytest.fail("it was called"))
    [letter] = testing.run(app, [record("t", b"{\xff")]).dead_letters
    assert letter.record.value == b"{\xff"
    assert "the value cannot be decoded" in letter.error


@pytest.mark.parametrize("bad", ["fails", "cannot be decoded"])
def test_a_batch_keeps_key_order_and_isolates_its_bad_record(app, bad):
    sizes, stored = [], defaultdict(list)

    @app.handler("t", batch=32, decode=int, attempts=2, concurrency=2)
    async def handle(records):
        sizes.append(len(records))
        await asyncio.sleep(0)
        if any(record.value < 0 for record in records):
            raise ValueError
        for each in records:
            stored[each.key].append(each.value)

    values = [*map(str, range(40)), "-1" if bad == "fails" else "x", *map(str, range(41, 100))]
    result = testing.run(app, [record("t", value, f"{n % 5}") for n, value in enumerate(values)])
    assert (result.handled, [letter.record.offset for letter in result.dead_letters]) == (99, [40])
    assert all(each == sorted(set(each)) for each in stored.values())
    assert max(sizes) == 32
    assert len(sizes) < 30


def test_a_short_batch_goes_after_its_linger(app):
    batches = []
    app.handler("t", batch=100, linger="200ms")(lambda records: batches.append(len(records)))
    began = time.monotonic()
    testing.run(app, [record("t")] * 3)
    assert batches == [3]
    assert time.monotonic() - began >= 0.2


@pytest.mark.parametrize(
    ("options", "letters"), [({}, 0), ({"expired": "dead_letter"}, 1), ({"batch": 10}, 0)]
)
def test_expired_records_are_shed_and_counted(app, options, letters):
    app.handler("t", expire_after="1m", **options)(lambda record: None)
    result = testing.run(app, [record("t"), record("t", timestamp=time.time() - 61), record("t")])
    assert (result.handled, result.expired, len(result.dead_letters)) == (2, 1, letters)


def test_nothing_expires_by_default(app):
    app.handler("t")(lambda record: None)
    assert testing.run(app, [record("t", timestamp=1)]).handled == 1


def test_only_a_successful_call_sends_its_outputs(app):
    tries = []

    @app.handler("t")
    async def handle(record):
        tries.append(record)
        await app.produce("out", f"try {len(tries)}", headers={"from": "t"})
        if len(tries) == 1:
            raise OSError

    [output] = testing.run(app, [record("t")]).produced
    assert (output.topic, output.value, output.headers) == ("out", b"try 2", [("from", b"t")])


async def test_producing_after_the_handler_has_returned_is_refused(app):
    tasks = []

    async def later():
        app.produce("out", "late")

    @app.handler("t")
    async def handle(record):
        tasks.append(asyncio.create_task(later()))

    assert (await testing.run_async(app, [record("t")])).produced == []
    with pytest.raises(GuardianError, match="this one has returned"):
        await tasks[0]


def test_the_higher_priority_is_served_first_but_the_lowest_is_not_starved(app):
    pool, served = Pool(2), []

    async def handle(record):
        async with pool:
            served.append(record.topic)
            await asyncio.sleep(0.01)

    app.handler("low", name="low", priority="low", pools=[pool])(handle)
    app.handler("high", name="high", priority="critical", pools=[pool])(handle)
    testing.run(app, [record("low")] * 100 + [record("high")] * 100, timeout=60)
    contested = served[: len(served) - served[::-1].index("high")]
    assert served[0] == "high"
    assert 1 <= contested.count("low") <= 50


@pytest.mark.parametrize("plain", [False, True])
def test_the_mark_holds_when_200_handlers_could_start_before_any_takes_a_slot(plain):
    app = App("billing", clock=lambda: 0.0)  # So that no reservation expires on a busy machine.
    pool, uses = Pool(20), []

    async def on_loop(record):
        await asyncio.sleep(0)
        async with pool:
            uses.append(pool.used)
            await asyncio.sleep(0.3)

    def on_thread(record):
        with pool:
            uses.append(pool.used)
            time.sleep(0.3)

    app.handler("t", concurrency=200, pools=[pool])(on_thread if plain else on_loop)
    assert testing.run(app, [record("t")] * 200, timeout=60).handled == 200
    assert max(uses) == 18


def test_hooks_surround_the_handlers_and_may_make_the_pool(app):
    events, pools = [], []
    app.on_startup(lambda: pools.append(Pool(1)))
    app.on_shutdown(lambda: events.append("first declared"))

    @app.on_shutdown
    async def close():
        events.append("last declared")

    app.handler("t", pools=[lambda: pools[0]])(lambda record: events.append("record"))
    testing.run(app, [record("t")])
    assert events == ["record", "last declared", "first declared"]


def test_patterns_pass_over_dead_letters_and_signals_and_a_name_wins(app):
    app.handler("orders.*", re.compile(".*"), name="any")(lambda record: None)
    app.handler("orders.eu", name="eu")(lambda record: app.produce("eu"))
    assert len(testing.run(app, [record("orders.eu"), record("orders.us")]).produced) == 1
    for topic in "orders.billing.dlq", "orders.signal.budgets", "__consumer_offsets":
        with pytest.raises(ConfigError, match="no handler"):
            testing.run(app, [record(topic)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concurency": 2}, "did you mean concurrency"),
        ({"concurrency": 0}, "a whole number from 1"),
        ({"order": "keys"}, "one of key, partition, none"),
        ({"timeout": "5 parsecs"}, "timeout: '5 parsecs' is not a duration"),
        ({"decode": "yaml"}, "a pydantic model"),
        ({"pools": [None]}, "lambda: db"),
        ({"rate": -1}, "above 0"),
    ],
)
def test_a_bad_option_is_named(app, options, message):
    with pytest.raises(ConfigError, match=message):
        app.handler("t", **options)(lambda record: None)


def test_a_generator_or_a_second_handler_of_a_topic_is_refused(app):
    with pytest.raises(ConfigError, match="generator"):
        app.handler("t")(lambda record: (yield))
    app.handler("t")(print)
    with pytest.raises(ConfigError, match="both handle t"):
        app.handler("t")(repr)


@pytest.mark.parametrize("value", [True, "true", "True"])
def test_auto_commit_is_refused(value):
    with pytest.raises(ConfigError, match="would lose them"):
        App("g", kafka={"enable.auto.commit": value})


async def test_priorities_also_hold_between_apps_on_one_loop():
    pool, served, runs = Pool(2), [], []

    async def handle(record):
        async with pool:
            served.append(record.topic)
            await asyncio.sleep(0.01)

    for priority in "low", "critical":
        app = App(priority)
        app.handler(priority, priority=priority, pools=[pool])(handle)
        runs.append(testing.run_async(app, [record(priority)] * 40, timeout=60))
    await asyncio.gather(*runs)
    assert served[:40].count("critical") >= 27


def test_a_task_group_in_a_handler_does_not_confuse_a_later_timeout(app):
    async def fail():
        await asyncio.sleep(0)
        raise ValueError

    @app.handler("t", timeout="50ms", attempts=1, concurrency=1)
    async def handle(record):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.sleep(60) if record.offset else fail())

    assert len(testing.run(app, [record("t")] * 2).dead_letters) == 2
