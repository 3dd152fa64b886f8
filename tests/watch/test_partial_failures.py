"""What is reported when part of a cluster is denied or down."""

import itertools
import time

import httpx
import pytest

from guardian.errors import GuardianError
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.watch.readings import Report
from guardian.watch.sampling.sampler import Sampler
from tests.services import kafka as kafka_service
from tests.services.waiting import until


def fill(cluster, group, topic):
    """One record a second for the last 1,000 seconds, of which the group has read 700."""
    now = time.time()
    cluster.produce(
        topic, [{"value": b"x", "timestamp": int((now - age) * 1000)} for age in range(1000, 0, -1)]
    )
    cluster.commit(group, topic, {0: 700})
    return now - 300


def test_what_is_denied_is_named_and_the_rest_is_reported(secured_kafka, watch):
    allowed, denied = secured_kafka.unique("allowed"), secured_kafka.unique("denied")
    shown, hidden = secured_kafka.create_topic(), secured_kafka.create_topic()
    for topic in shown, hidden:
        fill(secured_kafka, allowed, topic)
    secured_kafka.commit(denied, shown, {0: 1})
    rights = [("Describe", "group", allowed), ("Read", "topic", shown), ("DescribeConfigs", "topic", shown)]
    report = watch(allowed, denied, topics=[shown, hidden], settings=secured_kafka.user(rights)).read()

    assert [(group.group, group.lag, group.age_estimated) for group in report.groups] == [
        (allowed, 300, False)
    ]
    assert [error.message for error in report.errors] == [
        f"cannot read group {denied}: denied; it needs Describe on the group",
        f"cannot read topic {hidden}: denied; it needs Describe on the topic",
    ]


def test_without_the_right_to_read_records_the_age_is_a_marked_estimate(secured_kafka, watch):
    group, topic = secured_kafka.unique("group"), secured_kafka.create_topic()
    written = fill(secured_kafka, group, topic)
    settings = secured_kafka.user([("Describe", "group", group), ("Describe", "topic", topic)])
    watcher = watch(settings=settings)
    for report in watcher.read(), watcher.read():
        (reading,) = report.groups
        assert (reading.lag, reading.age_estimated) == (300, True)
        assert reading.age == pytest.approx(report.time - written, abs=2)
        assert [(error.message, error.minor) for error in report.errors] == [
            (f"ages on {topic} are estimates: exact ones take Read on the topic", True),
            (f"no forecast of retention on {topic}: it needs DescribeConfigs", True),
        ]


def test_a_misspelt_topic_is_not_created_and_the_service_outlasts_an_outage(watch):
    with kafka_service.start(properties={"auto.create.topics.enable": True}) as cluster:
        topic = cluster.create_topic()
        fill(cluster, "billing", topic)
        report = watch("billing", topics=[topic, "ordres"], settings=cluster.settings).read()
        assert [error.message for error in report.errors] == ["cannot read topic ordres: it does not exist"]

        config = Config.parse({"kafka": cluster.settings, "listen": "0", "interval": 0.2})
        with Service(config) as service, httpx.Client(base_url=service.url, timeout=60) as http:
            until(lambda: "kafka_consumergroup_lag{" in http.get("/metrics").text)
            assert {name for name in cluster.admin.list_topics(timeout=30).topics if name[0] != "_"} == {
                topic
            }

            sampler = Sampler(cluster.settings, timeout=2, retry_for=2)
            cluster.stop_broker(kill=True)
            with pytest.raises(GuardianError):
                sampler.sample({"billing": None})
            until(lambda: http.get("/readyz").status_code == 503)
            page = http.get("/metrics").text
            assert "guardian_watcher_up 0" in page
            assert "kafka_" not in page
            assert "guardian_group" not in page
            assert http.get("/api/v1/groups").status_code == 503
            assert http.get("/healthz").status_code == 200

            cluster.start_broker()
            cluster.produce(topic, [b"x"])
            line = f'kafka_consumergroup_lag_sum{{consumergroup="billing",topic="{topic}"}} 301\n'
            until(lambda: line in http.get("/metrics").text, 120)
            assert sampler.sample({"billing": None}).groups["billing"].commits[topic][0].offset == 700
            sampler.close()


@pytest.mark.timeout(400)
def test_with_one_broker_down_the_rest_is_reported(watch):
    with kafka_service.start(3, {"default.replication.factor": 1, "min.insync.replicas": 1}) as cluster:
        topic = cluster.create_topic(3)
        cluster.produce(topic, [{"value": b"x", "partition": n % 3} for n in range(30)])
        cluster.commit("billing", topic, {0: 1, 1: 1, 2: 1})
        watcher = watch(settings=cluster.settings, timeout=3)
        until(lambda: [group.lag for group in read_or_empty(watcher).groups] == [27])
        (lost,) = [
            n for n, replicas in watcher.cluster.topics[topic].replicas.items() if replicas.leader == 2
        ]

        cluster.stop_broker(2, kill=True)
        message = f"cannot read {topic}, partitions {lost}: no leader; its broker is down"
        report = until(
            lambda: message in str((found := read_or_empty(watcher)).errors) and found.groups and found, 120
        )
        (group,) = report.groups
        assert [p.lag for p in group.topics[0].partitions] == [None if n == lost else 9 for n in range(3)]
        assert group.lag == 18


def read_or_empty(watcher):
    try:
        return watcher.read()
    except GuardianError:
        return Report(0)


@pytest.mark.timeout(400)
def test_groups_whose_coordinator_is_gone_are_named_for_as_long_as_it_is(watch):
    an_hour_at_each_call = itertools.count(0, 3600).__next__  # So no group is kept for being recently listed.
    with kafka_service.start(3, {"offsets.topic.replication.factor": 1}) as cluster:
        fill(cluster, "billing", cluster.create_topic())
        watcher = watch(settings=cluster.settings, timeout=3, clock=an_hour_at_each_call)
        until(lambda: read_or_empty(watcher).groups)
        cluster.stop_broker(cluster.coordinator("billing"))
        missing = "some groups may be missing, since a partition of __consumer_offsets has no leader"
        expected = ["cannot read group billing: its coordinator is not available", missing]
        until(lambda: [error.message for error in read_or_empty(watcher).errors] == expected)
        assert missing in [
            error.message for error in read_or_empty(watch(settings=cluster.settings, timeout=3)).errors
        ]
