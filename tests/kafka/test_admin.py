"""The admin client against brokers that stop, freeze, disconnect or send invalid responses."""

import contextlib
import socket
import threading
import time

import pytest

from guardian.kafka.admin import codec
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.commits import committed_offsets
from guardian.kafka.admin.connection import Connection
from guardian.kafka.admin.errors import RequestError
from guardian.kafka.admin.groups import delete_groups, list_groups
from guardian.kafka.admin.members import describe_groups
from guardian.kafka.admin.topics import LATEST, Leaders
from tests.services import kafka as kafka_service
from tests.services.waiting import until


def offsets(admin, groups):
    """Each group's one committed offset, or its error."""
    return {
        group: response
        if isinstance(response, RequestError)
        else next(iter(response.values()))[0].committed_offset
        for group, response in committed_offsets(admin, dict.fromkeys(groups)).items()
    }


def broker_threads():
    return {thread for thread in threading.enumerate() if thread.name == "guardian-broker"}


@pytest.mark.timeout(400)
@pytest.mark.campaign
def test_it_follows_coordinators_and_leaders_and_a_frozen_broker_costs_one_timeout():
    with kafka_service.start(3) as cluster, Admin(cluster.settings, timeout=60) as admin:
        topic = cluster.create_topic(3)
        cluster.produce(topic, [{"value": b"x", "partition": n % 3} for n in range(30)])
        expected = {group: offset for offset, group in enumerate("abcd")}
        for group, offset in expected.items():
            cluster.commit(group, topic, {0: offset})
        assert offsets(admin, expected) == expected

        frozen = cluster.coordinator("a")
        elsewhere = [group for group in expected if cluster.coordinator(group) != frozen]
        with Admin(cluster.settings, timeout=2) as short_timeout:
            until(lambda: offsets(short_timeout, expected) == expected)
            short_timeout.retry_until = 0
            broker = short_timeout._by_address[short_timeout.coordinators["a"]]
            cluster.freeze_broker(frozen)
            try:
                results = offsets(short_timeout, expected)
                assert [results[group] for group in elsewhere] == [expected[group] for group in elsewhere]
                until(lambda: broker.submit(lambda connection: None).done())  # It fails immediately.
            finally:
                cluster.thaw_broker(frozen)
            until(lambda: offsets(short_timeout, expected) == expected)

        stopped = cluster.coordinator("a")
        assert offsets(admin, expected) == expected
        cluster.stop_broker(stopped)
        assert offsets(admin, expected) == expected
        assert {each.state for each in describe_groups(admin, expected).values()} == {"empty"}
        partitions = {(topic, number): stopped for number in range(3)}
        ends = Leaders(admin, partitions).offsets(partitions, LATEST)
        assert [end.offset for end in ends.values()] == [10] * 3


def test_the_first_request_to_a_new_cluster_waits_for_the_offsets_topic(own_kafka):
    own_kafka.admin.delete_topics(["__consumer_offsets"])["__consumer_offsets"].result()
    with Admin(own_kafka.settings, timeout=60) as admin:
        until(lambda: admin.metadata(["__consumer_offsets"]).topics[0].error_code)
        assert describe_groups(admin, ["billing"])["billing"].state == "dead"


def test_groups_are_listed_and_deleted(kafka):
    group = kafka.unique("group")
    kafka.commit(group, kafka.create_topic(), {0: 0})
    with Admin(kafka.settings, timeout=30) as admin:
        assert list_groups(admin).groups[group] == ("classic", True)
        assert delete_groups(admin, [group]) == {group: None}
        assert group not in list_groups(admin).groups


def test_a_connection_that_was_closed_while_idle_is_opened_again(kafka):
    with Admin(kafka.settings, timeout=30) as admin:
        admin.request_any_broker(lambda connection: connection._socket.shutdown(socket.SHUT_RDWR))
        (broker,) = admin._by_address.values()
        assert isinstance(broker.result(broker.submit(lambda c: c._socket.sendall(b"") or c)), Connection)


def test_a_response_with_an_unknown_tagged_field_is_requested_again_in_an_older_version(kafka, monkeypatch):
    decode, versions = codec.decode, []

    def with_a_tagged_field(api, version, data):
        if api.name == "metadata":
            versions.append(version)
            data = data[:-1] + b"\x01\x90\x4e\x01x" if version >= 9 else data  # Tag 10,000, of one byte.
        return decode(api, version, data)

    monkeypatch.setattr(codec, "decode", with_a_tagged_field)
    with Admin(kafka.settings, timeout=30) as admin:
        assert admin.metadata([]).brokers
        assert admin.metadata([]).brokers
    assert versions == [12, 11, 10, 9, 8, 8]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (None, "did not answer in time"),
        (b"", "closed the connection|reset"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not in Kafka's protocol"),
        (b"\0\0\0\2ab", "cannot be decoded"),
    ],
)
def test_a_server_that_is_not_a_broker_gives_an_error_and_leaves_no_thread(response, message):
    def serve():
        with contextlib.suppress(OSError):
            while response is not None:
                with server.accept()[0] as client:
                    client.recv(1000)
                    client.sendall(response)

    before = broker_threads()
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        settings = {"bootstrap.servers": f"127.0.0.1:{server.getsockname()[1]}"}
        with Admin(settings, timeout=1) as admin, pytest.raises(RequestError, match=message):
            admin.metadata([])
        until(lambda: broker_threads() <= before)
        server.shutdown(socket.SHUT_RDWR)


def test_a_dns_lookup_that_hangs_times_out(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: time.sleep(5) or [])
    with (
        Admin({"bootstrap.servers": "127.0.0.1:1"}, timeout=0.2) as admin,
        pytest.raises(RequestError) as raised,
    ):
        admin.metadata([])
    assert str(raised.value) == "Kafka does not answer: the broker did not answer in time"
