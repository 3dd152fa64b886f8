"""Budgets keep arriving while a broker is frozen, though its connections stay open."""

import time

import pytest

from guardian import Producer
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.wire.signals import SignalTopics
from tests.services import kafka as kafka_service
from tests.services.waiting import until


@pytest.mark.timeout(400)
@pytest.mark.campaign
def test_budgets_reach_a_producer_again_before_a_frozen_broker_thaws():
    signals = SignalTopics.with_prefix()
    with kafka_service.start(3) as cluster:
        topic = cluster.create_topic()
        cluster.commit("billing", topic, {0: 0})
        for name in signals:
            cluster.create_topic(name=name)
        frozen = cluster.admin.list_topics(timeout=30).topics[signals.budgets].partitions[0].leader
        # Make it the election's coordinator too. Four consecutive names hash to the offsets topic's 4 partitions.
        name = next(name for name in "abcd" if cluster.coordinator(signals.election_group(name)) == frozen)
        rule = {"group": "billing", "topic": topic, "max_age": "1h"}
        config = Config.parse({"kafka": cluster.settings, "name": name, "protect": [rule]})
        with Service(config, serve=False) as watcher, Producer(cluster.settings) as producer:
            producer.produce(topic, b"x")
            until(lambda: producer.throttle.status(topic), 120)
            cluster.freeze_broker(frozen)
            since = time.monotonic() + 3

            def a_new_budget_came():
                assert watcher.throttle()["publishing"]
                status = producer.throttle.status(topic)
                return status and status.age < time.monotonic() - since

            try:
                until(a_new_budget_came, 45)  # With librdkafka's own timeouts, it takes over 60 s.
            finally:
                cluster.thaw_broker(frozen)
