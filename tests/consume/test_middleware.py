"""A middleware surrounds decoding, the handler and the acknowledgement of outputs, for every kind of handler."""

import asyncio
import contextlib
import contextvars
import time

import pytest

from guardian import App, ConfigError, NeverRetry, testing
from guardian.testing import record


@pytest.fixture
def app():
    return App("billing")


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])
async def test_it_surrounds_decoding_the_handler_and_the_acknowledgement(kafka, group, plain, batch):
    source, target = kafka.create_topic(), kafka.create_topic()
    kafka.produce(source, [{"value": b"1", "headers": {"tenant": "acme"}}])
    app, tenant, seen = group.app(), contextvars.ContextVar("tenant"), []

    def first(given):
        return given[0] if batch else given

    def handle(given):
        seen.append(("handler", first(given).value, tenant.get()))
        app.produce(target, b"out")

    async def on_the_loop(given):
        handle(given)

    app.handler(source, decode=int, batch=batch)(handle if plain else on_the_loop)

    @app.middleware
    async def around(given, call_next):
        tenant.set(dict(first(given).headers)["tenant"])
        seen.append(("before", first(given).value))
        await call_next(given)
        seen.append(("after", first(given).value, len(await asyncio.to_thread(kafka.read, target))))

    async with app.running():
        await group.commits(source, 1)
    assert seen == [("before", b"1"), ("handler", 1, b"acme"), ("after", 1, 1)]


def test_the_first_one_added_is_outermost_and_may_be_an_object(app):
    events = []

    class Named:
        def __init__(self, name):
            self.name = name

        async def __call__(self, record, call_next):
            events.append(f"{self.name} in")
            await call_next()
            events.append(f"{self.name} out")

    app.add_middleware(Named("a"))
    app.handler("t")(lambda record: events.append("handler"))
    app.add_middleware(Named("b"))
    testing.run(app, [record("t")])
    assert events == ["a in", "b in", "handler", "b out", "a out"]


def test_it_sees_why_a_call_failed_but_no_expired_record(app):
    errors = []

    @app.middleware
    async def note(record, call_next):
        try:
            await call_next(record)
        except Exception as error:
            errors.append(type(error))
            await asyncio.sleep(0)
            raise

    @app.handler("t", decode=int, attempts=1, timeout="200ms", concurrency=1, expire_after="1m")
    async def handle(record):
        await asyncio.sleep(60 / record.value)

    result = testing.run(
        app, [record("t", "x"), record("t", "0"), record("t", "1"), record("t", timestamp=1)]
    )
    assert errors == [NeverRetry, ZeroDivisionError, TimeoutError]
    assert (len(result.dead_letters), result.expired) == (3, 1)


def test_it_may_skip_records_or_change_their_bytes(app):
    batches = []

    @app.middleware
    async def unwrap(records, call_next):
        for each in records:
            each.value = each.value.removeprefix(b"v1:")
        await call_next(each for each in records if each.value != b"skip")

    app.handler("t", batch=2, decode=int, concurrency=1)(lambda rs: batches.append([r.value for r in rs]))
    assert testing.run(app, [record("t", value) for value in ("v1:7", "skip", "skip", "skip")]).handled == 4
    assert batches == [[7]]


def test_a_second_try_decodes_once_and_sends_only_the_successful_outputs(app):
    tries = []

    @app.middleware
    async def twice(record, call_next):
        try:
            await call_next(record)
        except OSError:
            app.produce("audit", "tried again")
            await call_next(record)

    @app.handler("t", decode="json", decode_key="text")
    async def handle(record):
        tries.append((record.key, record.value))
        app.produce("out", f"try {len(tries)}")
        if len(tries) == 1:
            raise OSError

    result = testing.run(app, [record("t", "[1]", "k")])
    assert tries == [("k", [1])] * 2
    assert [output.value for output in result.produced] == [b"try 2", b"tried again"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_missing_await_fails_the_record(app):
    @app.middleware
    async def forgetful(record, call_next):
        return call_next(record)

    app.handler("t", attempts=1)(lambda record: None)
    result = testing.run(app, [record("t")])
    assert result.handled == 0
    assert "middleware forgetful did not await call_next" in result.dead_letters[0].error


def test_its_own_timeout_does_not_free_the_key_of_a_running_thread(app):
    events = []

    @app.middleware
    async def impatient(record, call_next):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.01), asyncio.timeout(0.05):
                await call_next(record)

    @app.handler("t")
    def handle(record):
        events.append(("start", record.offset))
        time.sleep(0.2)
        events.append(("end", record.offset))

    testing.run(app, [record("t", key="a")] * 2)
    assert events == [("start", 0), ("end", 0), ("start", 1), ("end", 1)]


def test_a_call_next_on_another_task_ends_before_its_records_are_tried_again(app):
    running, overlaps = set(), []

    @app.middleware
    async def side_by_side(records, call_next):
        await asyncio.gather(*(call_next([each]) for each in records))

    @app.handler("t", batch=2, attempts=1)
    def handle(records):
        if (offset := records[0].offset) == 0:
            raise ValueError
        overlaps.append(offset in running)
        running.add(offset)
        time.sleep(0.2)
        running.discard(offset)

    assert testing.run(app, [record("t", key="a"), record("t", key="b")]).handled == 1
    assert overlaps == [False, False]


async def one_argument(record):
    pass


@pytest.mark.parametrize(
    ("middleware", "message"),
    [(lambda record, call_next: None, "async def"), (one_argument, "two arguments"), (dict, "an instance")],
)
def test_a_middleware_that_cannot_work_is_refused(app, middleware, message):
    with pytest.raises(ConfigError, match=message):
        app.add_middleware(middleware)
