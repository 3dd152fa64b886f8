"""Guardian's own topics on brokers whose defaults give a topic that is neither durable nor writable."""

import asyncio
import re
import shlex
import subprocess

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from guardian import App, NeverRetry
from guardian.doctor.findings import examine
from guardian.doctor.needs import Need
from guardian.doctor.survey import Resource
from guardian.kafka.topics import Sources, layout_for
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.wire import dead_letter
from guardian.wire.signals import SignalTopics
from tests.deploy.test_doctor import doctor, rows
from tests.services import kafka as kafka_service
from tests.services.waiting import until, until_async

BROKER = {"default.replication.factor": 1, "min.insync.replicas": 2}


def replicas(cluster, topic):
    partitions = cluster.admin.list_topics(topic, timeout=30).topics[topic].partitions
    return len(partitions[0].isrs) if partitions else 0


@pytest.mark.timeout(400)
@pytest.mark.campaign
async def test_they_are_as_durable_as_their_source_and_doctor_repairs_older_ones(tmp_path):
    with kafka_service.start(2, BROKER) as cluster:
        cluster.admin.create_topics([NewTopic("orders", 1, 2)])["orders"].result()
        until(lambda: replicas(cluster, "orders") == 2)
        cluster.produce("orders", [b"bad"])
        app = App("billing", kafka=cluster.settings)

        @app.handler("orders")
        async def handle(record):
            raise NeverRetry

        rule = {"group": "billing", "topic": "ord*", "max_age": "1h"}
        config = Config.parse({"kafka": cluster.settings, "interval": 0.5, "protect": [rule]})
        with Service(config, serve=False) as watcher:
            async with app.running():
                await until_async(lambda: asyncio.to_thread(cluster.committed, "billing", "orders"))
            until(lambda: watcher.throttle()["signal_age"] is not None, message=watcher.throttle)
        signals = SignalTopics.with_prefix()
        until(lambda: {replicas(cluster, name) for name in ("orders.billing.dlq", *signals)} == {2})
        (settings,) = cluster.admin.describe_configs([ConfigResource("topic", signals.budgets)]).values()
        assert settings.result()["min.insync.replicas"].value == "2"
        assert doctor(cluster.settings, "producer", "-t", "orders").exit_code == 0

        older = cluster.create_topic(1, dead_letter.TOPIC_CONFIG, name="orders.audit.dlq")
        arguments = "consumer", "-g", "audit", "-t", "orders"
        result = doctor(cluster.settings, *arguments)
        assert (result.exit_code, rows(result)["Write", older]) == (1, "FAIL")
        assert "its replication factor is 1, and its min.insync.replicas is 2" in result.output
        write, reassign = re.findall(r"^(?:echo|kafka-).*", result.output, re.M)
        subprocess.run(["sh", "-c", write], cwd=tmp_path, check=True)
        (tmp_path / "admin.properties").touch()
        reassign = re.sub(r"admin\.properties|replicas\.json", lambda name: str(tmp_path / name[0]), reassign)
        cluster.tool("org.apache.kafka.tools.reassign.ReassignPartitionsCommand", *shlex.split(reassign)[1:])
        until(lambda: set(rows(doctor(cluster.settings, *arguments)).values()) == {"ok"})


@pytest.mark.parametrize(
    ("sources", "brokers", "replicas", "in_sync"),
    [
        (Sources(), 1, 1, "1"),
        (Sources(1), 6, 3, "2"),
        (Sources(2), 2, 2, None),
        (Sources(3), 2, 3, "2"),
        (Sources(5, 4), 6, 5, "4"),
        (Sources(1, 2), 1, 1, "1"),
    ],
)
def test_a_new_topic_is_durable_and_writable(sources, brokers, replicas, in_sync):
    layout = layout_for(sources, brokers, 1, {})
    assert (layout.replicas, layout.config.get("min.insync.replicas")) == (replicas, in_sync)


@pytest.mark.parametrize(
    ("sources", "brokers", "ids", "in_sync", "expected"),
    [
        (Sources(3), [0, 1, 2], [1], None, ("FAIL", {}, {0: [1, 0, 2]})),  # with the least ACLs
        (Sources(1), [0], [0], "2", ("FAIL", {"min.insync.replicas": "1"}, {})),
        (Sources(), [0, 1, 2], [2], "2", ("FAIL", {}, {0: [2, 0]})),
        (Sources(3, 2), [0, 1, 2], [2, 1], "2", ("warn", {}, {0: [2, 1, 0]})),
        (Sources(3, 2), [0, 1, 2], [0, 1, 2], "1", ("warn", {"min.insync.replicas": "2"}, {})),
        (Sources(1, 1), [0, 1, 2], [0], "1", ("ok", {}, {})),
    ],
)
def test_doctor_compares_a_topic_with_its_source(sources, brokers, ids, in_sync, expected):
    topic = Resource(True, ["Write"], None, {0: ids}, sources, brokers=brokers)
    topic.config = {"min.insync.replicas": in_sync} if in_sync else {}
    finding = examine(
        Need("topic", "t", "Write", "", config=dead_letter.TOPIC_CONFIG), {("topic", "t"): topic}
    )
    assert (finding.status, finding.configure, finding.reassign) == expected
