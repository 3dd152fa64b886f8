"""Notices and silences from whole watchers, on real Kafka."""

import contextlib
import functools
import json
import time

import httpx
import pytest
from click.testing import CliRunner

from guardian.cli import silence
from guardian.notify import receivers
from guardian.notify.board import Board, create_topic
from guardian.notify.incidents import Incident
from guardian.service import notifying
from guardian.service.config import Config
from guardian.service.monitor import Monitor
from guardian.service.service import Service
from tests.notify.receiver import TOKEN, receiving
from tests.services.ports import free_port
from tests.services.waiting import until


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def receiver(stack):
    return stack.enter_context(receiving())


@pytest.fixture
def prefix(kafka):
    return kafka.unique("signals")


@pytest.fixture
def topic(kafka):
    """Its records are old enough for a group without members to count as abandoned."""
    name = kafka.create_topic(config={"retention.ms": "-1"})
    kafka.produce(name, [{"value": b"x", "timestamp": int((time.time() - 1000) * 1000)}] * 10)
    return name


@pytest.fixture
def watch(kafka, stack, prefix, topic, monkeypatch):
    monkeypatch.setattr(notifying, "PERIOD", 0.05)
    monkeypatch.setattr(notifying, "CHECK_INTERVAL", 0.2)
    monkeypatch.setattr(notifying, "PATIENCE", 600)

    def start(groups, **settings):
        own = {"kafka": kafka.settings, "listen": "0", "interval": 0.1, "window": 1, "history": False}
        own |= {"groups": groups, "topics": topic, "signal_prefix": prefix}
        return stack.enter_context(Service(Config.parse(own | settings)))

    return start


def loop(service):
    return service.clusters[0].notice_loop


def of(group, receiver):
    """A slow machine may add a notice that Kafka cannot be read."""
    return [notice for notice in receiver.notices if group in notice["title"]]


def test_replicas_announce_once_across_a_change_of_sender_and_a_restart(kafka, topic, watch, receiver):
    group, later = kafka.unique("billing"), kafka.unique("search")
    kafka.commit(group, topic, {0: 3})
    notify = {"to": receiver.url, "after": 0, "link": "https://lag.example.com"}
    receiver.answering.clear()
    replicas = [watch([group, later], notify=notify) for _ in range(2)]

    # While the receiver hangs, samples go on, and the notice does not count as sent.
    [sender] = until(lambda: [each for each in replicas if group in loop(each)._incidents.announced])
    samples = sender.clusters[0].monitor.samples
    until(lambda: receiver.requests and sender.clusters[0].monitor.samples > samples + 2)
    assert kafka.read(loop(sender)._topics.notices) == []
    receiver.answering.set()
    [notice] = until(lambda: of(group, receiver))
    assert notice["title"] == f"{group} has no members"
    assert "7 records wait" in notice["message"]
    assert notice["message"].endswith(f"\nhttps://lag.example.com/?group={group}")
    until(lambda: all(group in loop(each)._incidents.announced for each in replicas))

    until(lambda: sum(loop(each).sending for each in replicas) == 1)
    follower, sender = sorted(replicas, key=lambda each: loop(each).sending)
    sender.__exit__()
    kafka.commit(later, topic, {0: 3})
    until(lambda: any(later.encode() in each.key() for each in kafka.read(loop(follower)._topics.notices)))
    follower.__exit__()

    restarted = watch([group, later], notify=notify)
    until(lambda: loop(restarted).sending and loop(restarted)._incidents._courses.get(group))
    kafka.commit(group, topic, {0: 10})
    until(lambda: len(of(group, receiver)) == 2)
    assert [each["type"] for each in of(group, receiver) + of(later, receiver)] == [
        "failure",
        "success",
        "failure",
    ]
    assert f"/?group={group}&from=" in of(group, receiver)[1]["message"]


def test_silences_and_batch_jobs_reach_notices_metrics_and_the_api(kafka, topic, prefix, watch, receiver):
    batch, filed, typed, loud = groups = [kafka.unique(name) for name in ("etl", "filed", "typed", "loud")]
    for group in groups:
        kafka.commit(group, topic, {0: 3})
    silences = [
        {"group": "filed-*", "until": "2999-01-01T00:00Z"},
        {"group": loud, "until": "2020-01-01 00:00 UTC"},
    ]
    settings = {"batch": "etl-*", "silence": silences, "max_age": "1m"}
    quiet = watch(groups, **settings)  # It has no receivers, and starts before the topic exists.

    def run(*arguments):
        return CliRunner().invoke(
            silence.command, [*arguments, "-b", kafka.bootstrap, "--signal-prefix", prefix]
        )

    [stored] = json.loads(run(typed, "--for", "2h", "--reason", "moving", "--json").stdout)["silences"]
    assert 6000 < stored["until"] - time.time() <= 7200
    notifier = watch(groups, notify={"to": receiver.url, "after": 0}, **settings)
    [notice] = until(lambda: of(loud, receiver))
    assert notice["message"].endswith(f"\n{notifier.url}/?group={loud}")
    page = httpx.get(f"{notifier.url}/metrics", timeout=60).text
    assert "guardian_notices_sending 1" in page
    assert TOKEN not in page

    def marks():
        return httpx.get(f"{quiet.url}/api/v1/silences", timeout=60).json()

    found = until(lambda: set((now := marks())["silenced"]) == {filed, typed} and now)
    assert (found["batch"], found["silenced"][typed]["reason"]) == ([batch], "moving")
    assert found["silenced"][typed]["until"] == stored["until"]
    expected = {f'guardian_group_silenced{{consumergroup="{group}"}} 1' for group in (filed, typed)}
    expected.add(f'guardian_group_batch{{consumergroup="{batch}"}} 1')
    until(lambda: expected <= set(httpx.get(f"{quiet.url}/metrics", timeout=60).text.splitlines()))

    assert run(typed, "--clear").output == "No group is silenced.\n"
    until(lambda: of(typed, receiver))
    assert loop(notifier)._incidents.announced.keys() - {None} == {loud, typed}


def test_what_was_stored_before_an_outage_does_not_replace_the_incident_of_the_outage(kafka, prefix):
    """A watcher that starts in an outage announces it first, and reads the topic only afterwards."""
    create_topic(kafka.settings, prefix)
    with contextlib.closing(Board(kafka.settings, prefix, "w", print)) as before:
        for ended in None, 20:
            before.store([None, "a"], dict.fromkeys([None, "a"], Incident(10, 120, ended=ended)))
    outage = Incident(time.time() + 1, 120)
    announced = {None: outage}
    with contextlib.closing(Board(kafka.settings, prefix, "w", print)) as after:
        until(lambda: after.read(announced) or after.caught_up)
    assert announced == {None: outage, "a": Incident(10, 120, ended=20)}


def test_a_cluster_that_cannot_be_read_is_announced_without_kafka_until_someone_hears(
    monkeypatch, watch, receiver
):
    monkeypatch.setattr(receivers, "RETRY_DELAYS", [])
    monkeypatch.setattr("guardian.notify.incidents.PACE", 0.1)
    receiver.status = 503
    monkeypatch.setattr(notifying, "PATIENCE", 0)
    monkeypatch.setattr(notifying, "SETTLE", 0)
    monkeypatch.setattr(Monitor, "stop", functools.partialmethod(Monitor.stop, 0))
    clusters = {"eu": {"kafka": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}}}
    watch([], kafka={}, clusters=clusters, notify={"to": receiver.url, "after": 0})
    until(lambda: receiver.requests)
    receiver.status = 200
    until(lambda: receiver.titles == ["eu: Kafka cannot be read"])
