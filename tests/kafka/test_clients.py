import logging
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import ConfigResource

from guardian.errors import GuardianError
from guardian.kafka import clients, logs
from guardian.kafka.topics import ensure_topic
from guardian.text import printable
from tests.services.ports import free_port
from tests.services.waiting import until


def test_one_live_address_is_enough(kafka):
    assert clients.reach({"bootstrap.servers": f"127.0.0.1:{free_port()},{kafka.bootstrap}"}, 60) is None


def test_an_admin_client_logs_without_being_polled_and_ends_with_its_last_reference(caplog):
    address = f"127.0.0.1:{free_port()}"
    admin = clients.admin({"bootstrap.servers": address})
    record = until(lambda: next((record for record in caplog.records if address in record.message), None))
    assert (record.name, record.levelno) == ("guardian.librdkafka", logging.ERROR)
    reference = weakref.ref(admin)
    del admin
    until(lambda: reference() is None)


def test_an_outage_does_not_flood_the_log(caplog):
    now = 1.0
    log = logs.ClientLogger({}, clock=lambda: now)
    for attempt in range(100):
        now += 1 / 6  # The limit's interval of 10 s passes once.
        log.log(logging.ERROR, "%s", f"flood (after {attempt}ms in state CONNECT)")
    assert sum("flood" in line for line in caplog.messages) == 2
    assert any("flood" in line and "more since the last such line" in line for line in caplog.messages)
    for number in range(1000):
        log.log(logging.ERROR, "%s", f"flood {number}")
    assert sum("flood" in line for line in caplog.messages) == 1 + 64  # Distinct lines in one interval.


def test_a_topic_is_created_once_by_concurrent_callers(kafka):
    admin, name = clients.admin(kafka.settings), kafka.unique()
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda _: ensure_topic(admin, name, partitions=3, config={"retention.ms": "-1"}), range(4)
            )
        )
    ensure_topic(admin, name, partitions=1, config={"retention.ms": "1"})

    assert len(admin.list_topics(name, timeout=30).topics[name].partitions) == 3
    (config,) = admin.describe_configs([ConfigResource("topic", name)]).values()
    assert config.result()["retention.ms"].value == "-1"


def test_a_topic_that_the_broker_refuses_is_named_with_the_cause(kafka):
    name = kafka.unique()
    with pytest.raises(GuardianError, match=f"cannot create topic {name}: .*colour"):
        ensure_topic(clients.admin(kafka.settings), name, partitions=1, config={"colour": "red"})


def test_an_existing_topic_needs_no_create_acl(secured_kafka):
    existing, missing = secured_kafka.create_topic(), secured_kafka.unique()
    admin = clients.admin(
        secured_kafka.user([("Describe", "Topic", existing), ("Describe", "Topic", missing)])
    )
    ensure_topic(admin, existing, partitions=1, config={})
    with pytest.raises(
        GuardianError, match=f"not authorized.*--topic {missing} --partitions 2 .*--config a=b"
    ):
        ensure_topic(admin, missing, partitions=2, config={"a": "b"})


def test_control_characters_are_escaped():
    assert printable("naïve 名前") == "naïve 名前"
    assert printable("a\n\x1b[2J\u202eb\udc80") == r"a\n\x1b[2J\u202eb\udc80"
