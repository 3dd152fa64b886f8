"""A thousand group members on one connection. A client for each would cost more than all that is measured."""

import socket
import struct
from collections import defaultdict

_OFFSET_COMMIT, _JOIN_GROUP, _SYNC_GROUP = (8, 2), (11, 2), (14, 1)  # Kafka's API keys and versions.
_SESSION = 30 * 60 * 1000  # The most that Kafka allows. Each commit counts as a heartbeat.


def _int(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def _text(value):
    return struct.pack(">h", len(value)) + value.encode()


def _sized(data):
    return _int(len(data)) + data


def _by_topic(offsets, entry):
    topics = defaultdict(list)
    for (topic, partition), offset in offsets.items():
        topics[topic].append(entry(partition, offset))
    return _int(len(topics)) + b"".join(
        _text(name) + _int(len(each)) + b"".join(each) for name, each in topics.items()
    )


class Members:
    """For a single broker, which coordinates every group."""

    def __init__(self, address):
        host, port = address.split(":")
        self._broker = socket.create_connection((host, int(port)), 60)
        self._answers = self._broker.makefile("rb")
        self._joined = {}  # Each group's generation and member id, as they go on the wire.

    def join(self, group, offsets):
        """Become the group's only member, and take all the partitions of `offsets`."""
        if group in self._joined:
            return
        topics = {topic for topic, _ in offsets}
        subscription = b"\0\0" + _int(len(topics)) + b"".join(map(_text, topics)) + _int(-1)
        protocols = _text("consumer") + _int(1) + _text("range") + _sized(subscription)
        answer = self._ask(_JOIN_GROUP, _text(group) + _int(_SESSION, _SESSION) + _text("") + protocols)
        assert answer[4:6] == b"\0\0", f"{group} could not be joined"
        leader = answer[10 + len(_text("range")) :]
        member = leader[: 2 + int.from_bytes(leader[:2])]
        self._joined[group] = answer[6:10] + member
        assignment = b"\0\0" + _by_topic(offsets, lambda partition, _: _int(partition)) + _int(-1)
        answer = self._ask(
            _SYNC_GROUP, _text(group) + self._joined[group] + _int(1) + member + _sized(assignment)
        )
        assert answer[4:6] == b"\0\0", f"{group} got no assignment"

    def commit(self, group, offsets):
        """As the group's member, or from outside if it has none."""
        commits = _by_topic(offsets, lambda partition, offset: struct.pack(">iqh", partition, offset, 0))
        who = self._joined.get(group, _int(-1) + _text(""))
        answer = self._ask(_OFFSET_COMMIT, _text(group) + who + struct.pack(">q", -1) + commits)
        assert answer[-2:] == b"\0\0", f"{group} could not commit"

    def _ask(self, api, body):
        self._broker.sendall(_sized(struct.pack(">hhi", *api, 0) + _text("benchmark") + body))
        return self._answers.read(int.from_bytes(self._answers.read(4)))[4:]
