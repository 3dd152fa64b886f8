"""Known capacities as text that fits in a commit's metadata, so that they outlast a watcher.

Version 1 is `guardian-capacity:1:<base64>`. The bytes are pairs of a 32-bit key and a 32-bit float, big-endian.
"""

import base64
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress

from guardian.control.demand import MAX_RATE
from guardian.control.rules import Rule

MAX_ENTRIES = 370  # They fit in the broker's default `offset.metadata.max.bytes`, 4,096.
_PREFIX = "guardian-capacity:1:"
_ENTRY = struct.Struct(">If")


class CapacityMemory:
    def __init__(self, text: str) -> None:
        """Text that cannot be read holds nothing."""
        self._capacities: dict[int, float] = {}
        if text.startswith(_PREFIX):
            with suppress(ValueError, struct.error):
                entries = _ENTRY.iter_unpack(base64.b64decode(text.removeprefix(_PREFIX)))
                self._capacities = {key: capacity for key, capacity in entries if 0 < capacity <= MAX_RATE}

    def get(self, rule: Rule, group: str, topic: str) -> float | None:
        return self._capacities.get(_key(rule, group, topic))

    def update(self, capacities: Iterable[tuple[Rule, str, str, float]]) -> None:
        """Those that were not updated for longest make room."""
        for rule, group, topic, capacity in capacities:
            self._capacities.pop(key := _key(rule, group, topic), None)
            self._capacities[key] = capacity
        self._capacities = dict(list(self._capacities.items())[-MAX_ENTRIES:])

    def encode(self) -> str:
        """Empty if it holds nothing."""
        packed = b"".join(_ENTRY.pack(*entry) for entry in self._capacities.items())
        return _PREFIX + base64.b64encode(packed).decode() if packed else ""


def _key(rule: Rule, group: str, topic: str) -> int:
    """It covers the rule's own `capacity`, so that a new value there replaces what was remembered."""
    return zlib.crc32(f"{topic} {rule.capacity} {group}".encode())
