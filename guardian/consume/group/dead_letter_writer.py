"""Writes dead letters to Kafka, and creates their topics."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from guardian.consume.record import UNREADABLE_HEADERS
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.threads import ThreadPool
from guardian.wire import dead_letter

_SETTINGS = {
    "linger.ms": 0,
    "queue.buffering.max.kbytes": 128 * 1024,
    "compression.type": "zstd",
    "message.max.bytes": 100 * 2**20,
    "message.timeout.ms": 30_000,
    # If the topic is deleted, the broker must not auto-create it with its own retention.
    "allow.auto.create.topics": False,
    "topic.metadata.propagation.max.ms": 3000,
}


class DeadLetterWriter:
    def __init__(
        self, admin: AdminClient, kafka: Settings, group: str, make_producer: Callable[..., Any]
    ) -> None:
        self._admin = admin
        self._group = group
        self._make_producer = make_producer
        self._settings = _SETTINGS | connection(kafka)
        self._producer: Any = None
        self._thread = ThreadPool(1, "guardian-dead-letters")
        self._created: dict[str, asyncio.Task[None]] = {}

    async def write(self, message: Any, error: str, attempts: int) -> None:
        try:
            headers = message.headers() or []
        except UNREADABLE_HEADERS:
            headers, error = [], f"{error} (its headers cannot be read, and are only in the original)"
        written = message.timestamp()[1]
        origin = dead_letter.Origin(
            message.topic(),
            message.partition(),
            message.offset(),
            written if written >= 0 else None,
            self._group,
            error,
            attempts,
        )
        topic = dead_letter.topic_name(origin.topic, self._group)
        headers = dead_letter.wrap(headers, origin)
        try:
            if topic not in self._created:
                self._created[topic] = asyncio.create_task(self._thread.call(self._create, topic))
            await asyncio.shield(self._created[topic])
            self._producer = self._producer or self._make_producer(self._settings, throttle="off")
            delivery = await self._producer.produce(
                topic, message.value(), message.key(), headers=headers, priority="critical", max_wait=math.inf
            )
            await delivery
        except GuardianError:
            self._created.pop(topic, None)
            raise
        except KafkaException as failure:
            self._created.pop(topic, None)
            too_large = failure.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE
            advice = "; raise that topic's max.message.bytes" if too_large else ""
            raise GuardianError(f"cannot write to {topic}: {failure.args[0].str()}{advice}") from None

    async def close(self) -> None:
        self._thread.close()
        if self._producer:
            await self._producer.close(0)

    def _create(self, topic: str) -> None:
        ensure_topic(self._admin, topic, partitions=1, config=dead_letter.TOPIC_CONFIG)
