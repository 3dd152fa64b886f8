"""`Throttle` against budgets in real Kafka."""

import asyncio
import math
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import REGISTRY

from guardian.errors import ConfigError
from guardian.produce.throttle.throttle import Throttle, Throttled
from guardian.wire.signals import Demand, SignalTopics
from tests.services import processes
from tests.services.ports import free_port
from tests.services.waiting import until, until_async
from tests.throttle.traffic import budget, publishing, refuses


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"guardian_producer_{name}", labels)


def warnings(caplog, about):
    return [
        r.getMessage() for r in caplog.records if r.name == "guardian.throttle" and about in r.getMessage()
    ]


def test_a_budget_published_before_the_start_is_ignored(kafka, topics, throttle):
    kafka.produce(topics.budgets, [budget("orders").encode()])
    client = throttle()
    with publishing(kafka.settings, topics, budget("other")):
        until(lambda: refuses(client, "other"))
    assert client.status("orders") is None
    assert not refuses(client, "orders")


def test_budgets_apply_and_expire_although_clocks_differ(kafka, topics, throttle, caplog):
    client, early, late = throttle(), kafka.unique(), kafka.unique()
    with (
        publishing(kafka.settings, topics, budget(early, ttl=1), skew=-600),
        publishing(kafka.settings, topics, budget(late, ttl=1), skew=600),
    ):
        until(lambda: refuses(client, early) and refuses(client, late))
    for topic in early, late:
        until(lambda: not sum(refuses(client, name) for name in (early, late) * 100))
        until(lambda t=topic: metric("signal_lost", topic=t) == 1)
        assert metric("signal_age_seconds", topic=topic) > 1
        assert "returns to full speed" in warnings(caplog, topic)[-1]


def test_a_producer_that_starts_during_a_throttle_obeys_and_reports(kafka, topics, throttle):
    topic = kafka.unique()
    with publishing(kafka.settings, topics, budget(topic, normal=0.001)):
        client = throttle()
        until(lambda: refuses(client, topic))
        with pytest.raises(BufferError, match="is spent") as refusal:
            client.admit(topic)
        assert 0 < refusal.value.retry_after < 5.01
        for _ in range(1000):
            client.admit(topic, "critical", 0)

        def critical():
            reports = [Demand.decode(record.value()) for record in kafka.read(topics.demand)]
            return sum(r.priorities["critical"].admitted for r in reports if "critical" in r.priorities)

        until(lambda: critical() == 1000, interval=0.5)
        assert metric("admitted_records_total", topic=topic, priority="critical") == 1000
        assert metric("refused_records_total", topic=topic, priority="normal") == 2
        assert metric("budget_records_per_second", topic=topic, priority="normal") == 0.001
        assert metric("budget_records_per_second", topic=topic, priority="critical") == math.inf


@pytest.mark.parametrize("reachable", [True, False])
def test_a_short_script_neither_hangs_nor_crashes(kafka, prefix, topics, reachable):
    address = kafka.bootstrap if reachable else f"127.0.0.1:{free_port()}"
    script = f"""
from guardian.produce.throttle.throttle import Throttle
throttle = Throttle({{"bootstrap.servers": {address!r}}}, signal_prefix={prefix!r})
throttle.admit("orders")
print("sent")
"""
    assert processes.run([sys.executable, "-c", script], timeout=60).stdout == "sent\n"


def test_missing_topics_are_logged_once_and_used_when_they_appear(kafka, prefix, throttle, caplog):
    client, topics = throttle(), SignalTopics.with_prefix(prefix)
    until(lambda: not refuses(client, "orders") and warnings(caplog, prefix))
    assert topics.budgets not in kafka.admin.list_topics(timeout=30).topics
    kafka.create_topic(name=topics.budgets)
    with publishing(kafka.settings, topics, budget("orders")):
        until(lambda: refuses(client, "orders") and warnings(caplog, topics.demand))
        kafka.create_topic(name=topics.demand)
        until(lambda: refuses(client, "orders") and kafka.read(topics.demand), interval=0.5)
    for topic in topics.budgets, topics.demand:
        [line] = warnings(caplog, topic)
        assert "does not exist" in line
        assert "Producing continues" in line


@pytest.mark.parametrize(
    ("value", "expected"),
    [(b"\xff\x1b[2J", "Invalid JSON"), (b'{"version": 2, "topic": "orders", "stop": true}', "version 2")],
)
def test_an_unreadable_signal_is_logged_once_and_skipped(kafka, topics, throttle, caplog, value, expected):
    client = throttle()
    with publishing(kafka.settings, topics, value, value, budget("other")):
        until(lambda: refuses(client, "other") and warnings(caplog, topics.budgets))
    assert not refuses(client, "orders")
    [line] = warnings(caplog, topics.budgets)
    assert expected in line


def test_threads_share_one_budget_and_every_record_is_counted(kafka, topics, throttle):
    client, topic = throttle(), kafka.unique()
    with publishing(kafka.settings, topics, budget(topic, normal=2000)):
        until(lambda: client.status(topic))
        started = time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: [client.admit(topic, max_wait=math.inf) for _ in range(1000)], range(8)))
        # A full bucket and its issued permits are all that may pass ahead of the rate.
        assert 2000 * (time.monotonic() - started) >= 8000 - 2000 - 512
        until(lambda: metric("admitted_records_total", topic=topic, priority="normal") == 8000)
        assert metric("waited_seconds_total", topic=topic, priority="normal") > 0


async def test_waiters_are_cancelled_cleanly_and_pass_when_the_budget_is_lifted(kafka, topics, throttle):
    client = throttle()
    with publishing(kafka.settings, topics, budget("orders")):
        await until_async(lambda: refuses(client, "orders"))
        waiters = [asyncio.create_task(client.admit_async("orders", max_wait=math.inf)) for _ in range(3)]
        with pytest.raises(Throttled):
            await client.admit_async("orders", max_wait=3600)
        done, _ = await asyncio.wait(waiters, timeout=0.3)
        assert not done
        waiters.pop().cancel()
    with publishing(kafka.settings, topics, budget("orders", ttl=0)):
        await asyncio.wait_for(asyncio.gather(*waiters), 60)


def test_closing_lets_waiters_through(kafka, topics, throttle):
    client = throttle()
    with publishing(kafka.settings, topics, budget("orders")), ThreadPoolExecutor() as pool:
        until(lambda: refuses(client, "orders"))
        waiter = pool.submit(client.admit, "orders", max_wait=math.inf)
        client.close()
        assert waiter.result(60) is None


def test_the_environment_variable_overrides_the_mode(kafka, topics, throttle, monkeypatch):
    monkeypatch.setenv("GUARDIAN_THROTTLE", " Observe ")
    client, topic = throttle(mode="enforce"), kafka.unique()
    with publishing(kafka.settings, topics, budget(topic)):
        until(lambda: client.status(topic))
        assert not any(refuses(client, topic) for _ in range(50))
        until(lambda: metric("would_refuse_records_total", topic=topic, priority="normal") == 50)


def test_a_throttle_starts_no_client_until_it_is_used_so_that_a_server_can_fork(throttle):
    before = set(threading.enumerate())
    client = throttle()
    assert set(threading.enumerate()) <= before
    client.connect()
    assert "guardian-throttle" in {thread.name for thread in set(threading.enumerate()) - before}


def test_off_needs_no_kafka_and_no_thread(monkeypatch):
    monkeypatch.setenv("GUARDIAN_THROTTLE", "off")
    before = set(threading.enumerate())
    with Throttle() as client:
        assert not any(refuses(client, "orders") for _ in range(2000))
        assert set(threading.enumerate()) <= before


def test_the_error_names_a_bad_argument(monkeypatch):
    client = Throttle(mode="off")
    with pytest.raises(ConfigError, match="'urgent' is not one of critical"):
        client.admit("orders", "urgent")
    with pytest.raises(ConfigError, match="max_wait"):
        client.admit("orders", max_wait=math.nan)
    with pytest.raises(ConfigError, match="topic"):
        client.admit("")
    with pytest.raises(ConfigError, match="signal prefix"):
        Throttle(mode="off", signal_prefix="a b")
    with pytest.raises(ConfigError, match=r"bootstrap"):
        Throttle({})
    with pytest.raises(ConfigError, match="protocl"):
        Throttle({"bootstrap.servers": f"127.0.0.1:{free_port()}", "security.protocl": "ssl"})
    monkeypatch.setenv("GUARDIAN_THROTTLE", "false")
    with pytest.raises(ConfigError, match="GUARDIAN_THROTTLE: 'false'"):
        Throttle()
