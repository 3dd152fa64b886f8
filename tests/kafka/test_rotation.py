"""Credentials that change while clients run, and the network settings of Guardian's own clients."""

import socket

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from guardian import AsyncProducer, Producer
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.connection import Connection, Options
from guardian.kafka.secrets import current, redact
from guardian.kafka.settings import connection, normalized
from tests.produce.budgets import publishing
from tests.services.secured import PASSWORD
from tests.services.waiting import until

OLD_PASSWORD = "0ld-and-revoked"


@pytest.fixture
def secret(tmp_path):
    """A file with a password that the broker no longer accepts, so only a client that rereads it can log in."""
    (tmp_path / "password").write_text(OLD_PASSWORD)
    return tmp_path / "password"


async def test_a_rotated_file_reaches_every_kind_of_client(secured_kafka, secret, caplog):
    topic = secured_kafka.create_topic()
    settings = connection(secured_kafka.login() | {"sasl.password": f"${{file:{secret}}}"})
    with (
        publishing(secured_kafka) as budgets,
        Producer(settings, signal_prefix=budgets.prefix) as producer,
        clients.consumer(settings | {"group.id": secured_kafka.unique()}) as consumer,
        Admin(settings) as own_admin,
    ):
        admin, writer = clients.admin(settings), AsyncProducer(settings, throttle="off")
        until(lambda: "refused the credentials" in caplog.text)
        secret.write_text(PASSWORD)

        producer.produce(topic, b"first")
        assert producer.flush(60) == 0
        async with writer:
            await (await writer.produce(topic, b"second"))
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        until(lambda: (message := consumer.poll(0.1)) is not None and message.value() == b"first")
        assert not admin.list_topics(topic, timeout=60).topics[topic].error
        assert own_admin.metadata([topic]).brokers
        budgets.set(topic, producer.throttle, normal=5)
    assert PASSWORD not in caplog.text
    assert OLD_PASSWORD not in caplog.text


def test_set_sasl_credentials_reaches_the_throttle(secured_kafka, caplog):
    settings = secured_kafka.login() | {"sasl.password": OLD_PASSWORD}
    with publishing(secured_kafka) as budgets, Producer(settings, signal_prefix=budgets.prefix) as producer:
        until(lambda: "refused the credentials" in caplog.text)
        producer.set_sasl_credentials("admin", PASSWORD)
        budgets.set("orders", producer.throttle, normal=5)


def test_a_jaas_line_follows_its_file_and_outlasts_its_replacement(secret):
    line = f'ScramLoginModule required username="me" password="${{file:{secret}}}";'
    settings = normalized(normalized({"sasl.jaas.config": line}))
    secret.write_text(PASSWORD)
    assert current(settings["sasl.password"]) == PASSWORD
    secret.write_text("")
    assert current(settings["sasl.password"]) == PASSWORD
    secret.unlink()
    assert current(settings["sasl.password"]) == PASSWORD
    assert redact(f"{OLD_PASSWORD} {PASSWORD}", settings) == "*** ***"


def test_the_admin_client_keeps_connections_alive_and_gives_up_idle_ones(kafka):
    network = {"socket.keepalive.enable": "true", "connections.max.idle.ms": 50}
    options = Options(connection(kafka.settings | network), timeout=30)
    opened = Connection(options.bootstrap[0], options)
    assert opened._socket.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    until(lambda: not opened.usable)
    opened.close()
