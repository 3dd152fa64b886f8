"""Readings from a real broker."""

import threading
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from guardian.watch.sampling.sampler import Sampler
from guardian.watch.sampling.timestamps import FirstRecordReader
from guardian.wire import commit_metadata
from tests.services.waiting import until


def only_group(watcher):
    (group,) = watcher.read().groups
    return group


def ago(seconds):
    return int((time.time() - seconds) * 1000)


def open_transaction(kafka, topic, records):
    producer = Producer(kafka.settings | {"transactional.id": kafka.unique("tx"), "log_level": 0})
    producer.init_transactions(60)
    producer.list_topics(topic, timeout=30)
    producer.begin_transaction()
    for _ in range(records):
        producer.produce(topic, b"x")
    assert not producer.flush(60)
    return producer


def test_lag_agrees_with_kafkas_own_tool(kafka, watch, join):
    topics = [kafka.create_topic(3), kafka.create_topic(2)]
    idle, live = kafka.unique("idle"), kafka.unique("live")
    for topic, partitions in zip(topics, (3, 2), strict=True):
        kafka.produce(topic, [{"value": b"x", "partition": n % partitions} for n in range(301)])
        kafka.commit(idle, topic, {n: 7 * n for n in range(partitions)})
        kafka.commit(live, topic, {n: 100 - n for n in range(partitions)})
    join(live, topics[0])

    tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
    rows = map(str.split, kafka.tool(tool, "--describe", "--group", idle, "--group", live).splitlines())
    theirs = {(*row[:2], *map(int, row[2:6])) for row in rows if row and row[0] in (idle, live)}
    ours = {
        (group.group, topic.topic, p.partition, p.committed, p.end, p.lag)
        for group in watch(idle, live).read().groups
        for topic in group.topics
        for p in topic.partitions
    }
    assert len(ours) == 10
    assert ours == theirs


def test_a_fast_group_never_has_a_commit_past_the_end(kafka):
    group, topic = kafka.unique("group"), kafka.create_topic()
    done = threading.Event()

    def race():
        producer = Producer(kafka.settings | {"linger.ms": 0})
        with Consumer(kafka.settings | {"group.id": group}) as consumer:
            offset = 0
            while not done.is_set():
                producer.produce(topic, b"x")
                producer.flush(60)
                offset += 1
                consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)

    thread = threading.Thread(target=race)
    thread.start()
    sampler, seen = Sampler(kafka.settings, timeout=30, retry_for=30), set()
    try:
        while len(seen) < 100:
            sample = sampler.sample({group: [topic]})
            if commits := sample.groups[group].commits:
                assert commits[topic][0].offset <= sample.topics[topic].logs[0].end
                seen.add(commits[topic][0].offset)
    finally:
        done.set()
        thread.join()


def test_an_open_transaction_is_named_as_the_cause(kafka, watch, behind, join):
    group, topic = behind(0)
    producer = open_transaction(kafka, topic, 1000)
    join(group, topic)
    watcher = watch(group)
    reading = until(lambda: (found := only_group(watcher)).lag == 1000 and found)
    assert (reading.topics[0].partitions[0].held, reading.verdict) == (1000, "healthy")
    assert f"An open transaction holds back 1,000 records of {topic}/0" in reading.evidence
    producer.abort_transaction(60)


def test_markers_and_aborted_records_are_no_lag(kafka, watch):
    group, topic = kafka.unique("group"), kafka.create_topic()
    open_transaction(kafka, topic, 3).commit_transaction(60)
    kafka.commit(group, topic, {0: 3})
    watcher = watch(group)
    reading = until(lambda: (found := only_group(watcher)).topics[0].partitions[0].end == 4 and found)
    until(lambda: only_group(watcher).lag == 0)
    open_transaction(kafka, topic, 50).abort_transaction(60)
    reading = until(
        lambda: (found := only_group(watcher)).topics[0].partitions[0].end == 55 and not found.lag and found
    )
    assert (reading.lag, reading.age) == (0, 0)

    kafka.produce(topic, [{"value": b"x", "timestamp": ago(3)}])
    reading = only_group(watcher)
    assert reading.lag > 0
    assert reading.age > 0


def test_an_assigned_partition_without_a_commit_is_unknown(kafka, watch, join):
    group, topic = kafka.unique("group"), kafka.create_topic(3)
    kafka.produce(topic, [{"value": b"x", "partition": n} for n in (0, 1)])
    kafka.commit(group, topic, {0: 1})
    join(group, topic)
    reading = only_group(watch(group))
    assert [p.lag for p in reading.topics[0].partitions] == [0, None, 0]  # The third has never had a record.
    assert (reading.lag, reading.age, reading.verdict) == (None, None, "unknown")
    assert f"no commit yet for {topic}/1" in reading.evidence


def test_a_stuck_group_without_members_is_shown_and_keeps_ageing(watch, behind):
    group, _ = behind(7, timestamp=ago(600))
    watcher = watch(group[:-1] + "[" + group[-1] + "]")
    first = only_group(watcher)
    assert (first.lag, first.verdict, first.members, first.age_estimated) == (7, "no_members", [], False)
    assert 600 <= first.age < 700
    until(lambda: only_group(watcher).age > first.age + 0.5)


def test_a_drained_group_has_age_zero_with_no_read(watch, behind, monkeypatch):
    monkeypatch.setattr(FirstRecordReader, "_read_round", lambda *_: pytest.fail("a record was asked for"))
    reading = only_group(watch(behind(0)[0]))
    assert (reading.lag, reading.age, reading.time_to_drain) == (0, 0, 0)


def test_a_reset_and_a_recreated_topic_restart_the_history(kafka, watch, behind):
    group, topic = behind(5000)
    watcher = watch(group)
    readings = [only_group(watcher), only_group(watcher)]
    for offset in 5000, 2:
        kafka.commit(group, topic, {0: offset})
        readings += [only_group(watcher), only_group(watcher)]
    assert readings[-1].verdict == "rewound"
    assert "went back by 4,998 records" in readings[-1].evidence

    kafka.admin.delete_topics([topic])[topic].result()
    until(lambda: not kafka.admin.list_topics(timeout=30).topics.get(topic))
    kafka.create_topic(name=topic)
    kafka.produce(topic, [b"x"] * 20_000)
    kafka.commit(group, topic, {0: 10_000})
    readings += [only_group(watcher), only_group(watcher)]
    assert readings[-1].lag == 10_000
    assert (readings[-1].age > 0, readings[-1].age_estimated) == (True, False)
    assert {(each.produce_rate or 0, each.drain_rate or 0) for each in readings} == {(0, 0)}


def test_retention_past_the_commit_is_a_loss_and_lag_counts_what_is_left(kafka, watch, behind):
    group, topic = behind(95)
    next(iter(kafka.admin.delete_records([TopicPartition(topic, 0, 70)]).values())).result()
    reading = only_group(watch(group))
    assert (reading.lag, reading.verdict, reading.time_to_loss) == (30, "losing_data", 0)
    assert reading.evidence == f"65 records of {topic}/0 were deleted before they were read."
    assert reading.age is not None


def test_the_topics_retention_gives_the_time_until_loss(kafka, watch):
    group, topic = kafka.unique("group"), kafka.create_topic(config={"retention.ms": 3_600_000})
    kafka.produce(topic, [{"value": b"x", "timestamp": ago(600)}])
    kafka.commit(group, topic, {0: 0})
    watcher = watch(group)
    reading = until(lambda: (found := only_group(watcher)).time_to_loss and found)
    assert reading.time_to_loss == pytest.approx(3600 - reading.age, abs=0.01)


def test_on_a_compacted_topic_the_age_is_that_of_the_next_record_that_exists(kafka, watch):
    config = {"cleanup.policy": "compact", "segment.ms": 1000, "min.cleanable.dirty.ratio": 0}
    group, topic = kafka.unique("group"), kafka.create_topic(config=config)
    for key, age in ("a", 5000), ("a", 1000), ("b", 500), ("c", 0):  # Each is late enough to roll a segment.
        kafka.produce(topic, [{"key": key, "value": b"x", "timestamp": ago(age)}])
    kafka.commit(group, topic, {0: 0})
    until(lambda: kafka.read(topic)[0].offset() == 1, 120, interval=0.5)
    reading = only_group(watch(group))
    assert 1000 <= reading.age < 1200
    assert reading.time_to_loss is None


def test_an_event_time_years_off_gives_no_age(kafka, watch):
    for years in 3, -3:
        config = {"retention.ms": -1, "message.timestamp.after.max.ms": 2**62}
        group, topic = kafka.unique("group"), kafka.create_topic(config=config)
        kafka.produce(topic, [{"value": b"x", "timestamp": ago(years * 365 * 86400)}])
        kafka.commit(group, topic, {0: 0})
        reading = only_group(watch(group))
        assert (reading.lag, reading.age) == (1, None)


def test_records_finished_beyond_a_gap_are_no_lag(kafka, watch, behind):
    group, topic = behind(100)
    with Consumer(kafka.settings | {"group.id": group}) as consumer:
        commit = TopicPartition(topic, 0, 5, commit_metadata.encode(5, [range(6, 96)]))
        consumer.commit(offsets=[commit], asynchronous=False)
    (partition,) = only_group(watch(group)).topics[0].partitions
    assert (partition.committed, partition.finished, partition.lag) == (5, 90, 10)


def test_large_batches_and_groups_at_different_offsets_all_get_exact_ages(kafka, watch):
    topic, prefix = kafka.create_topic(4), kafka.unique("many")
    for step in range(3):
        records = [
            {"value": bytes(1000), "partition": n % 4, "timestamp": ago(900 - 300 * step)}
            for n in range(2000)
        ]
        kafka.produce(topic, records, {"linger.ms": 100})
        kafka.commit(f"{prefix}-{step}", topic, dict.fromkeys(range(4), 500 * step + 1))
    groups = watch(f"{prefix}-*").read().groups
    assert [(group.age // 300, group.age_estimated) for group in groups] == [
        (3, False),
        (2, False),
        (1, False),
    ]


def test_when_the_budget_is_spent_the_worst_groups_still_have_exact_ages(kafka, watch, monkeypatch):
    monkeypatch.setattr("guardian.watch.sampling.ages.WORST_GROUPS", 2)
    topic, prefix = kafka.create_topic(), kafka.unique("ranked")
    kafka.produce(topic, [b"x"] * 10)
    for offset in range(4):
        kafka.commit(f"{prefix}-{offset}", topic, {0: offset})
    groups = watch(f"{prefix}-*", f"{prefix}-3", age_budget=1e-9).read().groups
    assert [group.age is not None for group in groups] == [True, True, False, True]
    groups = watch(f"{prefix}-*", age_budget=30).read().groups
    assert [group.age is not None for group in groups] == [True] * 4


def test_partitions_that_are_added_under_watch_are_read(kafka, watch, behind):
    group, topic = behind(3)
    watcher = watch(group)
    watcher.read()
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    until(lambda: len(kafka.admin.list_topics(topic, timeout=30).topics[topic].partitions) == 2)
    kafka.commit(group, topic, {1: 0})
    until(lambda: [p.lag for p in only_group(watcher).topics[0].partitions] == [3, 0])


def test_a_group_that_drops_out_of_the_listing_is_still_read(kafka, watch, behind, monkeypatch):
    """As happens while its coordinator moves."""
    group, _ = behind(3)
    watcher = watch(f"{group}*")
    watcher.read()
    monkeypatch.setattr("guardian.watch.sampling.group_listing.list_groups", lambda admin: ({}, []))
    assert only_group(watcher).lag == 3
    kafka.admin.delete_consumer_groups([group])[group].result()
    report = watcher.read()
    assert (report.groups, report.errors) == ([], [])


def test_the_forecast_of_retention_by_size_goes_by_the_compressed_size(kafka, watch):
    group = kafka.unique("group")
    topic = kafka.create_topic(config={"retention.bytes": 10_000_000})
    record = {"value": b"x" * 10_000, "timestamp": ago(3600)}
    compressed = {"compression.type": "zstd", "linger.ms": 100}
    kafka.produce(topic, [record] * 2000, compressed)  # Twice the limit, had it not been compressed.
    kafka.commit(group, topic, {0: 0})
    watcher = watch(group)
    watcher.read()
    began = time.monotonic()
    kafka.produce(topic, [record] * 100, compressed)
    reading = only_group(watcher)
    # At about 20 bytes a record, there is room for thousands of such batches.
    assert reading.time_to_loss > 500 * (time.monotonic() - began)


def test_watching_joins_no_group_and_commits_nothing(kafka, watch, behind):
    group, topic = behind(10)
    assert only_group(watch(group)).age is not None
    assert kafka.committed(group, topic) == {0: 5}
    assert "guardian-watcher" not in {
        each.group_id for each in kafka.admin.list_consumer_groups().result().valid
    }


def test_named_groups_and_topics_are_enough_for_librdkafkas_embedded_cluster(watch):
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    settings = {"bootstrap.servers": f"{broker.host}:{broker.port}"}
    for _ in range(10):
        producer.produce("orders", b"x", partition=0, timestamp=ago(100))
    producer.flush(30)
    with Consumer(settings | {"group.id": "billing"}) as consumer:
        consumer.commit(offsets=[TopicPartition("orders", 0, 4)], asynchronous=False)
    report = watch("billing", topics=["orders"], settings=settings).read()
    assert [(group.lag, group.members, group.age // 100) for group in report.groups] == [(6, None, 1)]
    assert report.errors == []
