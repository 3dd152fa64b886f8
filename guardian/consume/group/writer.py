"""Writes handlers' outputs and dead letters to Kafka."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from guardian.consume.processing.outputs import Output
from guardian.consume.record import UNREADABLE_HEADERS
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.threads import ThreadPool
from guardian.wire import dead_letter

_COMMON = {"linger.ms": 0, "queue.buffering.max.kbytes": 128 * 1024}
_OUTPUTS = {**_COMMON, "linger.ms": 2}
_DEAD_LETTERS = {
    **_COMMON,
    "compression.type": "zstd",
    "message.max.bytes": 100 * 2**20,
    "message.timeout.ms": 30_000,
    # If the topic is deleted, the broker must not auto-create it with its own retention.
    "allow.auto.create.topics": False,
    "topic.metadata.propagation.max.ms": 3000,
}


class KafkaWriter:
    """`make_producer` is `guardian.AsyncProducer`, which this package may not import."""

    def __init__(
        self,
        admin: AdminClient,
        kafka: Settings,
        producer: Settings,
        group: str,
        make_producer: Callable[..., Any],
    ) -> None:
        self._admin = admin
        self._group = group
        self._make_producer = make_producer
        self._settings = {
            "outputs": _OUTPUTS | connection(kafka) | producer,
            "dead letters": _DEAD_LETTERS | connection(kafka),
        }
        self._producers: dict[str, Any] = {}
        self._thread = ThreadPool(1, "guardian-dead-letters")
        self._created: dict[str, asyncio.Task[None]] = {}
        if producer:  # So that a wrong property fails at the start.
            self._producer("outputs")

    async def send(self, outputs: Sequence[Output]) -> None:
        producer = self._producer("outputs")
        deliveries = []
        try:
            for output in outputs:
                deliveries.append(await producer.produce(**output._asdict(), max_wait=math.inf))
            for output, delivery in zip(outputs, deliveries, strict=True):  # noqa: B007
                await delivery
        except KafkaException as failure:
            raise GuardianError(f"cannot write to {output.topic}: {failure.args[0].str()}") from None
        finally:
            for delivery in deliveries:
                if not delivery.cancel() and not delivery.cancelled():
                    delivery.exception()  # Mark it as seen: only the first failure is raised.

    async def dead_letter(self, message: Any, error: str, attempts: int) -> None:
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
            delivery = await self._producer("dead letters").produce(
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
        """It does not flush: whatever is unacknowledged belongs to records that were not committed."""
        self._thread.close()
        await asyncio.gather(*(producer.close(0) for producer in self._producers.values()))

    def _create(self, topic: str) -> None:
        ensure_topic(self._admin, topic, partitions=1, config=dead_letter.TOPIC_CONFIG)

    def _producer(self, purpose: str) -> Any:
        if purpose not in self._producers:
            throttle = "off" if purpose == "dead letters" else None
            self._producers[purpose] = self._make_producer(self._settings[purpose], throttle=throttle)
        return self._producers[purpose]
