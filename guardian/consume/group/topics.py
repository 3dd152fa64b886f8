"""Finds the topics that an app reads, and notices when one is deleted and created again."""

import math
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from guardian.consume import log
from guardian.consume.handler import Handler, route
from guardian.logs import RateLimitedLog

_TIMEOUT = 2.0
_SEARCH_INTERVAL = 5.0


class TopicMonitor:
    def __init__(self, admin: AdminClient, handlers: Sequence[Handler]) -> None:
        self._admin = admin
        self._handlers = handlers
        self._named = {name for handler in handlers for name in handler.names}
        self._has_patterns = any(len(handler.names) < len(handler.topics) for handler in handlers)
        self._ids: dict[str, str] = {}
        self._searched_at = -math.inf
        self._has_controller = False  # Without one, describe_topics blocks until its timeout.
        self._log = RateLimitedLog(log)
        self.names = sorted(self._named)
        self.answered_at = -math.inf  # When the cluster last answered.

    def refresh(self) -> set[str]:
        """Ask the cluster, which blocks. Returns the topics that were deleted and created again."""
        searching = self._has_patterns and time.monotonic() - self._searched_at >= _SEARCH_INTERVAL
        try:
            if searching:
                # Not librdkafka's patterns: they cannot leave out dead letters, and differ under KIP-848.
                existing = self._existing(None)
                self.names = sorted(self._named | {name for name in existing if route(self._handlers, name)})
                self._searched_at = time.monotonic()
            elif self.names and not self._has_controller:
                self._existing(self.names[0])
        except KafkaException as failure:
            self._log(f"cannot list the topics: {failure.args[0].str()}")
        if not self.names:
            self._log("no topic matches yet")
        return self._recreated() if self.names and self._has_controller else set()

    def _existing(self, topic: str | None) -> list[str]:
        metadata = self._admin.list_topics(topic, timeout=_TIMEOUT)
        self._has_controller = metadata.controller_id in metadata.brokers
        self.answered_at = time.monotonic()
        return list(metadata.topics)

    def _recreated(self) -> set[str]:
        # librdkafka would go on at its old offset in a new topic of the same name. Only the id differs.
        ids = {name: self._ids[name] for name in self.names if name in self._ids}
        answers = self._admin.describe_topics(TopicCollection(self.names), request_timeout=_TIMEOUT)
        for name, answer in answers.items():
            try:
                topic_id = answer.result().topic_id
                if topic_id.get_least_significant_bits():  # Old brokers have no topic ids.
                    ids[name] = str(topic_id)
                self.answered_at = time.monotonic()
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    self.answered_at = time.monotonic()
                    self._log(f"topic {name} does not exist; it will be read once it does")
                else:
                    self._log(f"cannot describe topic {name}, still trying: {error.str()}")
        known, self._ids = self._ids, ids
        return {name for name, topic_id in ids.items() if known.get(name, topic_id) != topic_id}
