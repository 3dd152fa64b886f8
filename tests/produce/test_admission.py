import asyncio
import collections
import math

import pytest
from flask import Flask
from hypothesis import given
from hypothesis import strategies as st

from guardian.errors import ConfigError
from guardian.pools.pool import PoolTimeout
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.buffer import Buffer
from guardian.produce.throttle import reservations
from guardian.produce.throttle.throttle import Throttle
from guardian.produce.web.admission import Admission
from guardian.produce.web.asgi import ASGIMiddleware
from guardian.produce.web.client_rates import ClientRates
from guardian.produce.web.refusal import Refusal
from guardian.produce.web.request_queue import QueueEntry, RequestQueue
from guardian.produce.web.routes import Request, Route, build_router
from guardian.produce.web.wsgi import WSGIMiddleware
from tests.services.waiting import until

PRIORITIES = ["critical", "normal", "low"]


def request(line):
    return Request(*line.split(), {}, None, {})


async def call(app, path="/", **scope):
    """The status with which an ASGI application answers a POST."""
    events = []

    async def send(event):
        events.append(event)

    await app({"type": "http", "method": "POST", "path": path, "headers": []} | scope, None, send)
    return events[0]["status"]


async def ok(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})


def test_the_queue_length_is_derived_from_the_latency():
    assert Admission(concurrency=10, work="100ms", latency="1s").queue_length == 100
    assert Admission(concurrency=1, work=0.1, latency=0.3).queue_length == 3
    assert Admission(concurrency=10, latency=0).queue_length == 0


@pytest.mark.parametrize("retry_after", [0, 0.002, 7.5, 90])
def test_retry_after_is_spread_over_several_whole_seconds(retry_after):
    values = [dict(Refusal("budget", retry_after).response()[1])["retry-after"] for _ in range(1000)]
    counts = collections.Counter(map(int, values))
    assert min(counts) >= max(retry_after, 1)
    assert max(counts.values()) < 334


@pytest.mark.parametrize(
    ("pattern", "matches", "others"),
    [
        (
            "POST /orders",
            ["POST /orders", "POST /orders/"],
            ["GET /orders", "POST /orders/1", "POST /ordersx"],
        ),
        (" post  /a.b/{id}/ ", ["POST /a.b/7"], ["POST /axb/7", "POST /a.b/7/8", "POST /a.b/"]),
        ("* /hooks/*", ["PUT /hooks", "GET /hooks/a/b"], ["GET /hooksx"]),
        ("GET /", ["GET /"], ["GET /a"]),
        ("GET /*", ["GET /", "GET /a"], ["POST /"]),
    ],
)
def test_routes_match_by_method_and_path(pattern, matches, others):
    find = build_router({pattern: Route()})
    assert [line for line in matches + others if find(request(line))] == matches


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Admission(routes={"/orders": Route()}), "/orders"),
        (lambda: Admission(routes={"POST /orders/<int:id>": Route()}), "<int:id>"),
        (lambda: Admission(routes={"POST /a*": Route()}), r"/a\*"),
        (lambda: Admission(routes={"POST /orders": "orders"}), "Route"),
        (lambda: Admission(routes={"POST /orders": Route("orders")}), "throttle"),
        (lambda: Admission(Throttle(mode="off")), "routes"),
        (lambda: Admission(object()), r"producer\.throttle"),
        (lambda: Admission(concurrency=0), "concurrency"),
        (lambda: Admission(latency="soon"), "latency"),
        (lambda: Admission(client_rate=5), "client"),
        (lambda: Admission(client=str, client_rate=float("nan")), "client_rate"),
        (lambda: Route("orders", priority="high"), "high"),
        (lambda: Route(["a", "b"]), "one by one"),
    ],
)
def test_the_error_names_a_wrong_setting(make, named):
    with pytest.raises(ConfigError, match=named):
        make()


@given(st.integers(1, 3), st.integers(0, 4), st.lists(st.sampled_from(PRIORITIES) | st.integers(0, 20)))
def test_the_queue_keeps_its_bounds_and_serves_by_priority_then_arrival(concurrency, length, steps):
    queue, entries, woken = RequestQueue(concurrency, length), [], []

    def in_state(state):
        found = [entry for entry in entries if entry.state == state]
        return sorted(found, key=rank)

    for step in steps:
        queued, leaving = in_state("queued"), None
        woken.clear()
        if isinstance(step, str):
            index = len(entries)
            entries.append(QueueEntry(step, lambda index=index: woken.append(entries[index])))
            queue.enter(entries[-1])
            if entries[-1].state == "out" or woken:
                assert len(queued) == length
                assert (woken or entries[-1:]) == [max([*queued, entries[-1]][::-1], key=rank)]
        elif entries:
            leaving = entries[step % len(entries)]
            was_running = leaving.state == "running"
            queue.leave(leaving)
            assert woken == (queued[:1] if was_running else [])
        assert len(in_state("running")) <= concurrency and len(in_state("queued")) <= length
        assert not in_state("queued") or len(in_state("running")) == concurrency


def rank(entry):
    return PRIORITIES.index(entry.priority)


def test_a_clients_rate_refills_and_the_least_recent_client_is_forgotten():
    rates = ClientRates(rate=10, burst=3, max_clients=2)
    assert [rates.take("a", 100) for _ in range(4)] == [0, 0, 0, pytest.approx(0.1)]
    assert sum(not rates.take("a", 100 + step / 100) for step in range(1, 1001)) == 100
    assert rates.take("b", 110) == 0 < rates.take("a", 110)
    rates.take("c", 110)
    assert rates.take("a", 110) > 0
    rates.take("b", 110)
    rates.take("c", 110)
    assert rates.take("a", 110) == 0


async def test_a_queued_request_is_refused_after_the_latency_and_a_cancelled_one_leaves():
    release = asyncio.Event()

    async def hold(scope, *rest):
        if scope["path"] == "/":
            await release.wait()
        await ok(scope, *rest)

    app = ASGIMiddleware(hold, Admission(concurrency=1, work=0.01, latency=0.02))
    running, queued = asyncio.create_task(call(app)), asyncio.create_task(call(app))
    await asyncio.sleep(0)
    queued.cancel()
    assert await call(app) == 503
    assert await call(app, "/api/healthz", root_path="/api") == 200
    running.cancel()
    release.set()
    await asyncio.wait([running, queued])
    assert await call(app) == 200


@pytest.mark.parametrize("error", [PoolTimeout("no connection"), BufferError("full")])
async def test_overload_inside_an_endpoint_is_a_503(error):
    def fail(*_):
        raise error

    assert await call(ASGIMiddleware(fail, Admission())) == 503
    statuses = []
    WSGIMiddleware(fail, Admission())({"REQUEST_METHOD": "GET"}, lambda status, _: statuses.append(status))
    assert statuses == ["503 Service Unavailable"]


def test_flasks_test_client_does_not_leak_slots():
    app = Flask(__name__)
    app.get("/")(lambda: "fine")
    app.wsgi_app = WSGIMiddleware(app.wsgi_app, Admission(concurrency=1, latency=0))
    assert [app.test_client().get("/").status_code for _ in range(3)] == [200] * 3


async def test_a_task_that_outlives_its_request_cannot_use_its_reservation():
    captured = []

    async def endpoint(*arguments):
        captured.append(reservations.current.get())
        assert captured[0].spend("orders", 1) and not captured[0].spend("other", 1)
        await ok(*arguments)

    assert (
        await call(ASGIMiddleware(endpoint, Admission(Throttle(mode="off"), lambda _: Route("orders"))))
        == 200
    )
    assert not captured[0].spend("orders", 1)


async def test_a_request_reserves_all_of_its_topics_or_none(kafka, budgets, topic, admitted):
    with Throttle(kafka.settings) as throttle:
        budgets.set("spent", throttle, normal=0)
        routes = {"POST /both": Route(topic, "spent"), "POST /one": Route(topic)}
        app = ASGIMiddleware(ok, Admission(throttle, routes))
        assert [await call(app, "/both"), await call(app, "/one")] == [429, 200]
    until(lambda: admitted() == 1, message=admitted)


async def test_a_buffer_does_not_charge_an_admitted_request_again(kafka, budgets, topic):
    with (
        Throttle(kafka.settings) as throttle,
        Buffer(kafka.settings, topic, when_full="refuse", throttle=throttle) as buffer,
    ):
        budgets.set(topic, throttle, normal=0)

        async def endpoint(*arguments):
            buffer.put(b"x")
            await ok(*arguments)

        routes = {"POST /": Route(topic, priority="critical")}
        assert await call(ASGIMiddleware(endpoint, Admission(throttle, routes))) == 200
        until(lambda: kafka.read(topic))


async def test_an_admitted_request_does_not_queue_behind_callers_that_wait(kafka, budgets, topic):
    async with AsyncProducer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=0)
        waiting = asyncio.create_task(producer.produce(topic, b"backfill", max_wait=math.inf))
        await asyncio.sleep(0)

        async def endpoint(*arguments):
            await producer.produce(topic, b"urgent")
            await ok(*arguments)

        admission = Admission(producer.throttle, {"POST /": Route(topic, priority="critical")})
        assert await asyncio.wait_for(call(ASGIMiddleware(endpoint, admission)), 30) == 200
        assert waiting.cancel()
    assert [record.value() for record in kafka.read(topic)] == [b"urgent"]
