"""The watcher's throttle loop and the producers' throttles together, on real Kafka."""

import json
import logging
from collections import Counter

import confluent_kafka
import pytest
from prometheus_client import CollectorRegistry

from guardian.produce.throttle.throttle import Throttle
from guardian.wire.signals import Override, SignalTopics
from tests.services.waiting import until
from tests.throttle.traffic import draining, offering, refuses


def topic_state(watcher, topic):
    return next((each for each in watcher.state()["topics"] if each["topic"] == topic), {})


def limit(client, topic):
    status = client.status(topic)
    return status and not status.lost and status.limits["normal"]


def throttled(client, topic):
    return (limit(client, topic) or float("inf")) < float("inf")


def test_an_overload_is_throttled_by_priority_and_released_afterwards(kafka, watcher, throttle, stack):
    topic, group = kafka.create_topic(2), kafka.unique("group")
    service, client = watcher({"group": group, "topic": topic}), throttle()
    registry = CollectorRegistry()
    registry.register(service.collector)

    def metric(name, **labels):
        return registry.get_sample_value(f"guardian_throttle_{name}", {"topic": topic} | labels) or 0

    stack.enter_context(draining(kafka.settings, group, topic, 200))
    stack.enter_context(offering(kafka.settings, client, topic, 20, "critical"))
    low = stack.enter_context(offering(kafka.settings, client, topic, 5, "low"))
    normal = stack.enter_context(offering(kafka.settings, client, topic, 5))
    until(lambda: topic_state(service, topic).get("producers"))
    low.rate = normal.rate = 400

    until(lambda: metric("refused_records_per_second", priority="normal") > 100)
    until(lambda: client.status(topic).limits["low"] == 0)
    until(lambda: 100 < metric("budget_records_per_second", group=group, mode="enforce") < 300)
    until(lambda: metric("admitted_records_per_second", priority="critical") > 10)
    assert metric("refused_records_per_second", priority="critical") == 0
    assert json.loads(json.dumps(service.state()))["publishing"]

    low.rate = normal.rate = 5
    until(lambda: limit(client, topic) == float("inf"))


def test_a_group_that_stays_down_gets_the_floor_and_recovers(kafka, watcher, throttle, stack):
    topic, group = kafka.create_topic(2), kafka.unique("group")
    service = watcher({"group": group, "topic": topic, "stall_grace": "4s", "min_rate": 3})
    client = throttle()
    stack.enter_context(offering(kafka.settings, client, topic, 50))
    with draining(kafka.settings, group, topic, 500):
        until(lambda: limit(client, topic) == float("inf"))
    until(
        lambda: (
            "only the floor" in topic_state(service, topic).get("reason", "") and limit(client, topic) == 3
        )
    )
    assert not any(refuses(client, topic, "critical") for _ in range(10))
    with draining(kafka.settings, group, topic, 500):
        until(lambda: limit(client, topic) == float("inf"))


def test_patterns_find_groups_and_topics_that_appear_later(kafka, watcher, stack):
    base_name = kafka.unique("shop")
    service = watcher({"group": f"{base_name}-*", "topic": f"{base_name}.*"})
    until(lambda: service.state()["publishing"])
    matched, unmatched = kafka.create_topic(name=f"{base_name}.orders"), kafka.create_topic()
    kafka.commit(f"{base_name}-abandoned", matched, {0: 0})
    kafka.commit(f"{base_name}-billing", unmatched, {0: 0})
    stack.enter_context(draining(kafka.settings, f"{base_name}-billing", matched, 20))
    stack.enter_context(offering(kafka.settings, None, matched, 200))

    def settled():
        found = topic_state(service, matched)
        return found.get("budget") and len(found["budgets"]) == 2 and found["uncontrolled"] > 50 and found

    found = until(settled, message=service.state)
    assert {b["group"]: b["rate"] is not None for b in found["budgets"]} == {
        f"{base_name}-billing": True,
        f"{base_name}-abandoned": False,
    }
    assert not topic_state(service, unmatched)


def test_a_missing_group_or_topic_gets_an_error_and_no_budget(kafka, prefix, watcher):
    topic, group, typo = kafka.create_topic(), kafka.unique("group"), kafka.unique("typo")
    service = watcher({"group": group, "topic": topic}, {"group": group, "topic": typo})

    def shown(*words):
        return any(all(word in error for word in words) for error in service.state()["errors"])

    until(lambda: shown(topic, group) and shown(typo, "does not exist") and service.state()["publishing"])
    assert service.state()["topics"] == []
    assert kafka.read(SignalTopics.with_prefix(prefix).budgets) == []
    assert typo not in kafka.admin.list_topics(timeout=30).topics


def test_a_watcher_that_loses_kafka_shows_no_budget_and_recovers(own_kafka, prefix, watcher, stack):
    topic, group = own_kafka.create_topic(), "billing"
    own_kafka.commit(group, topic, {0: 0})
    service = watcher({"group": group, "topic": topic}, settings=own_kafka.settings, ttl=3)
    client = stack.enter_context(Throttle(own_kafka.settings, signal_prefix=prefix))
    until(lambda: not refuses(client, topic) and limit(client, topic))
    own_kafka.stop_broker(0, kill=True)
    until(lambda: not refuses(client, topic) and client.status(topic).lost)
    until(lambda: service.state()["errors"] and not service.state()["topics"])
    own_kafka.start_broker(0)
    until(lambda: limit(client, topic), 120, message=service.state)


def test_the_standby_takes_over_from_a_killed_watcher(
    kafka, prefix, watcher, throttle, guardian, stack, tmp_path
):
    topic, group = kafka.create_topic(2), kafka.unique("group")
    rule = {"group": group, "topic": topic, "max_age": 6}
    config = {"kafka": kafka.settings, "listen": "127.0.0.1:0", "groups": [group], "signal_prefix": prefix}
    (tmp_path / "guardian.yaml").write_text(json.dumps(config | {"protect": [rule]}))
    active = guardian.spawn("watch", "-c", tmp_path / "guardian.yaml")
    active.wait_for_output("This replica publishes")
    client, standby = throttle(), watcher(rule)
    stack.enter_context(draining(kafka.settings, group, topic, 100))
    stack.enter_context(offering(kafka.settings, client, topic, 300))
    until(lambda: throttled(client, topic) and topic_state(standby, topic).get("budget"))
    assert not standby.state()["publishing"]

    active.kill()
    until(lambda: standby.state()["publishing"])
    until(lambda: throttled(client, topic) and client.status(topic).age < 1)


@pytest.mark.parametrize("standby", [False, True], ids=["restart", "change-of-leader"])
def test_a_measured_capacity_outlasts_its_watcher(kafka, prefix, watcher, throttle, standby):
    topic, group = kafka.create_topic(2), kafka.unique("group")
    first, client = watcher({"group": group, "topic": topic}), throttle()
    topics = SignalTopics.with_prefix(prefix)
    with draining(kafka.settings, group, topic, 100), offering(kafka.settings, client, topic, 300):
        until(lambda: kafka.committed(topics.election_group("guardian"), topics.overrides))
    if not standby:
        first.stop()
    kafka.commit(group, topic, dict(Counter(record.partition() for record in kafka.read(topic))))

    second = watcher({"group": group, "topic": topic})
    if standby:
        until(lambda: topic_state(second, topic))
        first.stop()
    until(lambda: second.state()["publishing"])
    [budget] = until(lambda: topic_state(second, topic).get("budgets"))
    assert 50 < budget["credit"]["normal"]["rate"] < 250


def test_deleted_signal_topics_are_made_again_and_both_sides_carry_on(
    kafka, prefix, watcher, throttle, stack
):
    topic, group = kafka.create_topic(), kafka.unique("group")
    kafka.commit(group, topic, {0: 0})
    service, client = watcher({"group": group, "topic": topic}), throttle()
    stack.enter_context(offering(kafka.settings, client, topic, 5))
    until(lambda: topic_state(service, topic).get("producers"))
    topics = SignalTopics.with_prefix(prefix)
    for deletion in kafka.admin.delete_topics(list(topics)).values():
        deletion.result()
    until(lambda: set(topics) <= kafka.admin.list_topics(timeout=30).topics.keys(), message=service.state)

    other = kafka.create_topic()  # No rule covers it.
    override = Override(version=1, topic=other, rate=7, seconds=600)
    kafka.produce(topics.overrides, [{"key": other.encode(), "value": override.encode()}])
    stack.enter_context(offering(kafka.settings, client, other, 5))
    stack.enter_context(offering(kafka.settings, None, other, 100))
    until(
        lambda: limit(client, other) == 7 and topic_state(service, other)["producers"], message=service.state
    )
    until(lambda: topic_state(service, other)["uncontrolled"] > 50, message=service.state)


def test_a_watcher_without_rules_writes_nothing(kafka, prefix, watcher):
    service = watcher()
    service.stop()
    assert not any(name.startswith(prefix) for name in kafka.admin.list_topics(timeout=30).topics)


def test_the_loop_runs_on_the_embedded_cluster(prefix, watcher, stack):
    host = confluent_kafka.Producer({"test.mock.num.brokers": 1, "logger": logging.getLogger("mock")})
    stack.callback(host.flush, 0)
    [broker] = host.list_topics(timeout=30).brokers.values()
    settings = {"bootstrap.servers": f"{broker.host}:{broker.port}"}
    for topic in "orders", *SignalTopics.with_prefix(prefix):
        host.list_topics(topic, timeout=30)
    service = watcher({"group": "billing", "topic": "orders"}, settings=settings)
    client = stack.enter_context(Throttle(settings, signal_prefix=prefix))
    stack.enter_context(draining(settings, "billing", "orders", 200))
    stack.enter_context(offering(settings, client, "orders", 400))
    until(lambda: topic_state(service, "orders").get("refused"), message=service.state)
