"""A thousand group members on one connection. A client for each would use more CPU than what is measured."""

import socket
import struct
from collections import defaultdict

_OFFSET_COMMIT, _JOIN_GROUP, _SYNC_GROUP = (8, 2), (11, 2), (14, 1)  # Kafka's API keys and versions.
_SESSION_TIMEOUT_MS = 30 * 60 * 1000  # The most that Kafka allows. Each commit counts as a heartbeat.


def _int(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def _string(value):
    return struct.pack(">h", len(value)) + value.encode()


def _sized(data):
    return _int(len(data)) + data


def _by_topic(offsets, entry):
    topics = defaultdict(list)
    for (topic, partition), offset in offsets.items():
        topics[topic].append(entry(partition, offset))
    return _int(len(topics)) + b"".join(
        _string(name) + _int(len(each)) + b"".join(each) for name, each in topics.items()
    )


class Members:
    """For a single broker, which coordinates every group."""

    def __init__(self, address):
        host, port = address.split(":")
        self._broker = socket.create_connection((host, int(port)), 60)
        self._responses = self._broker.makefile("rb")
        self._joined = {}  # Each group's generation and member id, as they go on the wire.

    def join(self, group, offsets):
        """Become the group's only member, and take all the partitions of `offsets`."""
        if group in self._joined:
            return
        topics = {topic for topic, _ in offsets}
        subscription = b"\0\0" + _int(len(topics)) + b"".join(map(_string, topics)) + _int(-1)
        protocols = _string("consumer") + _int(1) + _string("range") + _sized(subscription)
        response = self._request(
            _JOIN_GROUP,
            _string(group) + _int(_SESSION_TIMEOUT_MS, _SESSION_TIMEOUT_MS) + _string("") + protocols,
        )
        assert response[4:6] == b"\0\0", f"{group} could not be joined"
        leader = response[10 + len(_string("range")) :]
        member = leader[: 2 + int.from_bytes(leader[:2])]
        self._joined[group] = response[6:10] + member
        assignment = b"\0\0" + _by_topic(offsets, lambda partition, _: _int(partition)) + _int(-1)
        response = self._request(
            _SYNC_GROUP, _string(group) + self._joined[group] + _int(1) + member + _sized(assignment)
        )
        assert response[4:6] == b"\0\0", f"{group} got no assignment"

    def commit(self, group, offsets):
        """As the group's member, or from outside if it has none."""
        commits = _by_topic(offsets, lambda partition, offset: struct.pack(">iqh", partition, offset, 0))
        identity = self._joined.get(group, _int(-1) + _string(""))
        response = self._request(_OFFSET_COMMIT, _string(group) + identity + struct.pack(">q", -1) + commits)
        assert response[-2:] == b"\0\0", f"{group} could not commit"

    def _request(self, api, body):
        self._broker.sendall(_sized(struct.pack(">hhi", *api, 0) + _string("benchmark") + body))
        return self._responses.read(int.from_bytes(self._responses.read(4)))[4:]
