"""Every part works on old brokers, which know only older versions of each request."""

import asyncio
import json
import time

import pytest
from confluent_kafka import Consumer

from guardian import App, Producer
from guardian.service.config import Config
from guardian.service.service import Service
from tests.services import old_kafka
from tests.services.waiting import until, until_async


@pytest.fixture(scope="module", params=old_kafka.VERSIONS)
def kafka(request):
    with old_kafka.start(request.param) as cluster:
        yield cluster


def test_lag_lists_groups_with_and_without_members(kafka, guardian, behind):
    written = int(time.time()) - 600
    idle, _ = behind(7, timestamp=written * 1000)
    live, topic = behind(3, timestamp=written * 1000)
    with Consumer(kafka.settings | {"group.id": live, "enable.auto.commit": False}) as member:
        member.subscribe([topic])
        until(lambda: member.poll(0.1))
        result = guardian("lag", "-b", kafka.bootstrap, "--window", "0", "--json", check=True)

    report = json.loads(result.stdout)
    groups = {each["group"]: each for each in report["groups"]}
    for name, lag, members in (idle, 7, 0), (live, 3, 1):
        group = groups[name]
        assert (group["lag"], len(group["members"]), group["age_estimated"]) == (lag, members, False)
        assert group["age"] == pytest.approx(report["time"] - written, abs=30)
    assert (report["errors"], result.stderr) == ([], "")


def test_the_budget_of_a_protected_group_reaches_a_producer(kafka, behind):
    group, topic = behind(3)
    rule = {"group": group, "topic": topic, "max_age": "1h"}
    config = Config.parse({"kafka": kafka.settings, "groups": [group], "interval": 0.5, "protect": [rule]})
    with Service(config, serve=False) as watcher:
        until(lambda: watcher.throttle()["signal_age"] is not None, message=watcher.throttle)
        with Producer(kafka.settings) as producer:
            producer.produce(topic, b"x")
            until(lambda: producer.throttle.status(topic))
        until(lambda: [each.lag for each in watcher.report().groups] == [4])
        assert (watcher.throttle()["errors"], watcher.report().errors) == ([], [])


def test_doctor_passes_a_watcher(kafka, guardian, behind):
    group, topic = behind(1)
    result = guardian("doctor", "watcher", "-b", kafka.bootstrap, "-g", group, "-t", topic, check=True)
    assert group in result.stdout


async def test_a_consumer_resumes_from_its_commit(kafka, behind):
    group, topic = behind(3)
    app, offsets = App(group, kafka=kafka.settings), []

    @app.handler(topic)
    async def handle(record):
        offsets.append(record.offset)

    async with app.running():
        await until_async(lambda: 7 in offsets)
    assert sorted(offsets) == [5, 6, 7]
    assert await asyncio.to_thread(kafka.committed, group, topic) == {0: 8}
