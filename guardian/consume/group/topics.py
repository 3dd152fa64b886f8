"""Finds the topics that an app reads, and notices when one is deleted and created again."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from guardian.consume import log
from guardian.consume.handler import Handler, route
from guardian.logs import RateLimitedLog

_TIMEOUT = 2.0
_SEARCH_INTERVAL = 5.0


def id_of(topic: Any) -> UUID | None:
    """None on old brokers, which have no topic ids."""
    high, low = topic.topic_id.get_most_significant_bits(), topic.topic_id.get_least_significant_bits()
    return UUID(int=number) if (number := high % 2**64 << 64 | low % 2**64) else None


class TopicMonitor:
    def __init__(self, admin: AdminClient, handlers: Sequence[Handler]) -> None:
        self._admin = admin
        self._handlers = handlers
        self._named = {name for handler in handlers for name in handler.names}
        self._has_patterns = any(len(handler.names) < len(handler.topics) for handler in handlers)
        # Each topic's id and number of partitions when this member first looked. Missing is (None, 0).
        self._first_seen: dict[str, tuple[UUID | None, int]] = {}
        self._last_seen: dict[str, tuple[UUID | None, int]] = {}  # The same, when it last existed.
        self._ids: dict[str, UUID] = {}  # The latest that a lookup or the consumer's client has met.
        self._lock = threading.Lock()
        self._searched_at = -math.inf
        self._has_controller = False  # Without one, describe_topics blocks until its timeout.
        self._log = RateLimitedLog(log)
        self.names = sorted(self._named)
        self.replacements = 0  # How often a topic's id has changed.
        self.resizes = 0  # How often a topic was replaced by one with another number of partitions.
        self.missing: frozenset[str] = frozenset()
        self.denied: frozenset[str] = frozenset()
        self.answered_at = -math.inf  # When the cluster last answered.

    @property
    def any_exists(self) -> bool:
        return any(name not in self.missing for name in self.names)

    @property
    def partition_counts(self) -> dict[str, int]:
        """Of the topics that exist."""
        seen = self._last_seen
        return {name: seen[name][1] for name in self.names if name in seen and name not in self.missing}

    def is_replaced(self, name: str, topic_id: UUID | None) -> bool:
        """Whether the name now belongs to another topic. librdkafka would read on in it, at its old offset."""
        return topic_id is not None and self._ids.get(name, topic_id) != topic_id

    def note_id(self, name: str, topic_id: UUID) -> None:
        """Any thread may call this."""
        with self._lock:
            if self.is_replaced(name, topic_id):
                log.warning("%s is a new topic of the same name; joining the group again to read it", name)
                self.replacements += 1
            self._ids[name] = topic_id

    def note(self, name: str, topic_id: UUID | None, partitions: int) -> int:
        """Note that a topic exists, from any thread. Returns how many partitions it had at the first look."""
        if topic_id:
            self.note_id(name, topic_id)
        last_id, last_partitions = self._last_seen.get(name, (topic_id, partitions))
        self.resizes += last_id != topic_id and last_partitions != partitions
        self._last_seen[name] = topic_id, partitions
        first_id, first_partitions = self._first_seen.setdefault(name, (topic_id, partitions))
        return first_partitions if first_id == topic_id else 0

    def refresh(self) -> None:
        """Ask the cluster, which blocks."""
        searching = self._has_patterns and time.monotonic() - self._searched_at >= _SEARCH_INTERVAL
        try:
            if searching:
                # Not librdkafka's patterns: they cannot leave out dead letters, and differ under KIP-848.
                existing = self._existing(None)
                names = self._named | {name for name in existing if route(self._handlers, name)}
                for name in names.difference(self.names) if self._searched_at > -math.inf else ():
                    self._first_seen.setdefault(name, (None, 0))
                self.names = sorted(names)
                self._searched_at = time.monotonic()
            elif self.names and not self._has_controller:
                self._existing(self.names[0])
        except KafkaException as failure:
            self._log(f"cannot list the topics: {failure.args[0].str()}")
        if not self.names:
            self._log("no topic matches yet")
        elif self._has_controller:
            self._describe()

    def _existing(self, topic: str | None) -> list[str]:
        metadata = self._admin.list_topics(topic, timeout=_TIMEOUT)
        self._has_controller = metadata.controller_id in metadata.brokers
        self.answered_at = time.monotonic()
        return list(metadata.topics)

    def _describe(self) -> None:
        missing, denied = set(), set()
        answers = self._admin.describe_topics(TopicCollection(self.names), request_timeout=_TIMEOUT)
        for name, answer in answers.items():
            try:
                topic = answer.result()
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    missing.add(name)
                    self._first_seen.setdefault(name, (None, 0))
                    self._log(f"topic {name} does not exist; it will be read once it does")
                elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    denied.add(name)
                else:
                    self._log(f"cannot describe topic {name}, still trying: {error.str()}")
                    missing |= self.missing & {name}
                    denied |= self.denied & {name}
                    continue
            else:
                self.note(name, id_of(topic), len(topic.partitions))
            self.answered_at = time.monotonic()
        self.missing, self.denied = frozenset(missing), frozenset(denied)
