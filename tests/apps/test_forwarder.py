import contextlib
import math
import random
import threading
import time
from collections import Counter, defaultdict
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from guardian import ConfigError, testing
from tests.apps.system import ROOT
from tests.services.ports import free_port
from tests.services.waiting import until_async


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        call = SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time())
        self.server.calls.append(call)
        status, *headers = self.server.respond(call)
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", "0")]:
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 200

    def handle_error(self, *_):
        """A caller that has timed out has closed its connection."""


@pytest.fixture
def endpoint():
    with Server(("127.0.0.1", 0), Request) as server:
        server.calls, server.respond = [], lambda _: (200,)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def variables(url, **more):
    given = {"topics": "orders", "url": url, "group": "forwarder"} | more
    return {f"FORWARDER_{name.upper()}": value for name, value in given.items()}


def run(app, *pairs, **options):
    return testing.run(
        app, [testing.record("orders", value, key, **options) for key, value in pairs], timeout=60
    )


def test_a_record_is_posted_with_a_key_that_stays_the_same_on_redelivery(load, endpoint):
    more = {"authorization": "Bearer t", "headers": '{"X-Team": "a"}', "content_type": "text/plain"}
    app = load("forwarder", variables(endpoint.url + "/in/{topic}?id={key}", **more))
    for timestamp in 1, 1, 2:
        run(app, ("7", "paid"), ("7", None), timestamp=timestamp)
    paid, deleted = endpoint.calls[:2]
    assert (paid.path, paid.body, deleted.body) == ("/in/orders?id=7", b"paid", b"")
    names = "Authorization", "X-Team", "Content-Type", "Kafka-Key", "Kafka-Offset", "Kafka-Tombstone"
    assert [deleted.headers[name] for name in names] == ["Bearer t", "a", "text/plain", "7", "1", "true"]
    keys = [call.headers["Idempotency-Key"] for call in endpoint.calls]
    assert keys[:2] == keys[2:4]
    assert len(set(keys)) == 4


@pytest.mark.parametrize("status", [400, 403, 404, 408, 422, 500, 307])
def test_a_record_that_is_refused_among_good_ones_goes_to_dead_letters(load, endpoint, status):
    endpoint.respond = lambda _: (status, ("Location", "/elsewhere"))
    result = run(load("forwarder", variables(endpoint.url, attempts=3)), ("k", "v"))
    assert [call.path for call in endpoint.calls] == ["/"] * 3
    assert f"answered {status}" in result.dead_letters[0].error


@pytest.mark.parametrize(("status", "more"), [(401, {}), (503, {}), (409, {"wait_statuses": "409, 423"})])
def test_some_statuses_spend_no_attempt(load, endpoint, status, more):
    endpoint.respond = lambda _: (200 if endpoint.calls[3:] else status,)
    assert run(load("forwarder", variables(endpoint.url, attempts=1, **more)), ("k", "v")).handled == 1


async def test_it_holds_while_every_answer_is_a_refusal(load, endpoint, kafka):
    def outcomes(app):
        return Counter(*(handler["outcomes"] for handler in app.status()["handlers"]))

    topic, refusals, apps = kafka.create_topic(), {"/401", "/403", "/404"}, {}
    kafka.produce(topic, [(f"k{number % 20}", "v") for number in range(100)])
    endpoint.respond = lambda call: (int(call.path[1:]) if call.path in refusals else 200,)
    async with contextlib.AsyncExitStack() as stack:
        for path in refusals:
            apps[path] = load("forwarder", variables(endpoint.url + path, topics=topic, group=kafka.unique()))
            await stack.enter_async_context(apps[path].running(kafka.settings))
        # Longer than a record's five attempts take.
        await until_async(lambda: min(outcomes(apps[path])["failed"] for path in ("/403", "/404")) >= 45)
        refusals.clear()
        await until_async(lambda: all(outcomes(app)["handled"] == 100 for app in apps.values()))


@pytest.mark.parametrize(
    ("status", "header"),
    [
        (429, lambda _: "2"),
        (503, lambda now: formatdate(math.ceil(now) + 2, usegmt=True)),
        (429, lambda _: "soon"),
    ],
    ids=["seconds", "date", "unreadable"],
)
async def test_retry_after_is_obeyed_and_spends_no_attempt(load, endpoint, kafka, status, header):
    endpoint.respond = lambda call: (
        (200,) if endpoint.calls[1:] else (status, ("Retry-After", header(call.at)))
    )
    topic = kafka.create_topic()
    kafka.produce(topic, [("k", "1"), ("k", "2")])
    app = load("forwarder", variables(endpoint.url, topics=topic, group=kafka.unique(), attempts=1))
    async with app.running(kafka.settings):
        await until_async(lambda: len(endpoint.calls) == 3)
    first, second, third = endpoint.calls
    assert (second.body, third.body) == (b"1", b"2")
    assert second.at - first.at >= (0.99 if header(0) == "soon" else 1.99)


def test_a_timeout_is_retried(load, endpoint):
    again = threading.Event()
    endpoint.respond = lambda _: (again.set() if endpoint.calls[1:] else again.wait(60), (200,))[1]
    assert (
        run(load("forwarder", variables(endpoint.url, timeout="500ms", attempts=50)), ("k", "v")).handled == 1
    )
    assert len(endpoint.calls) >= 2


def test_a_records_text_cannot_add_a_header_or_leave_its_place_in_the_url(load, endpoint):
    keys = {
        "a\r\nX-Admin: 1": "a%0D%0AX-Admin%3A%201",
        "/@127.0.0.1:1?x#y": "%2F%40127.0.0.1%3A1%3Fx%23y",
        "{topic}%2e": "%7Btopic%7D%252e",
        b"\xff\0": "%FF%00",
    }
    refused = "..", "../admin", "", None, "k" * 2000
    app = load("forwarder", variables(endpoint.url + "/{key}"))
    result = run(app, *((key, "v") for key in [*keys, *refused]), headers={"X-Admin": "1", "Host": "other"})
    assert {call.path for call in endpoint.calls} == {f"/{quoted}" for quoted in keys.values()}
    for call in endpoint.calls:
        assert call.headers["X-Admin"] is None
        assert (call.headers["Host"], call.headers["Kafka-Key"]) == (endpoint.url[7:], call.path[1:])
    assert len(result.dead_letters) == len(refused)


def test_no_secret_reaches_an_error_or_the_log(load, caplog):
    url = f"http://127.0.0.1:{free_port()}/hunter2?token=hunter2"
    app = load("forwarder", variables(url, authorization="hunter2"))
    with pytest.raises(TimeoutError, match=r"no answer from 127\.0\.0\.1") as raised:
        testing.run(app, [testing.record("orders", "v", "k")], timeout=1)
    assert "no answer" in caplog.text
    assert "hunter2" not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("url", "http://{key}.localhost/hunter2"),
        ("url", "http://127.0.0.1{key}"),
        ("url", "http://127.0.0.1/{key.__class__}"),
        ("url", "http://ada:hunter2@127.0.0.1/"),
        ("url", "http://127.0.0.1:99999/hunter2"),
        ("authorization", "hunter2\nX: 1"),
        ("headers", "X-Token: hunter2"),
        ("concurrency", "0"),
        ("timeout", "soon"),
        ("wait_statuses", "200"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(load, name, value):
    with pytest.raises(ConfigError, match=f"(?i){name}") as raised:
        load("forwarder", variables("http://127.0.0.1/") | {f"FORWARDER_{name.upper()}": value})
    assert "hunter2" not in str(raised.value)


def test_from_variables_alone_it_delivers_each_key_in_order_through_an_outage(kafka, guardian, endpoint):
    topic, group, rng, delivered = kafka.create_topic(2), kafka.unique(), random.Random(1), defaultdict(list)
    kafka.produce(topic, [(f"k{number % 20}", str(number)) for number in range(400)])

    def respond(call):
        if len(endpoint.calls) <= 8 or rng.random() < 0.03:
            return (500,)
        if call.body == b"203":
            return (422,)
        delivered[call.path].append(int(call.body))
        return (200,)

    endpoint.respond = respond
    env = variables(endpoint.url + "/{key}", topics=topic, group=group)
    env["GUARDIAN_BOOTSTRAP_SERVERS"] = kafka.bootstrap
    running = guardian.spawn("run", "consumers.forwarder:app", env=env, cwd=ROOT)
    running.wait_until(lambda: sum(map(len, list(delivered.values()))) >= 399)
    running.wait_until(lambda: sum(kafka.committed(group, topic).values()) == 400)
    assert delivered == {f"/k{key}": [n for n in range(key, 400, 20) if n != 203] for key in range(20)}
    assert [letter.value() for letter in kafka.read(f"{topic}.{group}.dlq")] == [b"203"]
