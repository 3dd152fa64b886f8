"""Writes handlers' outputs and dead letters to Kafka."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from guardian.consume.processing.outputs import Output
from guardian.consume.record import UNREADABLE_HEADERS
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.threads import ThreadPool
from guardian.wire import dead_letter

_BOTH = {"linger.ms": 0, "queue.buffering.max.kbytes": 128 * 1024}
_OUTPUTS = {**_BOTH, "linger.ms": 2}
_LETTERS = {
    **_BOTH,
    "compression.type": "zstd",
    "message.max.bytes": 100 * 2**20,
    "message.timeout.ms": 30_000,
    # If the topic is deleted, the broker must not make it again with its own retention.
    "allow.auto.create.topics": False,
    "topic.metadata.propagation.max.ms": 3000,
}


class Sender(Protocol):
    """As much of `guardian.AsyncProducer` as is needed here."""

    produce: Callable[..., Any]
    close: Callable[..., Any]


class KafkaWriter:
    def __init__(
        self, admin: AdminClient, kafka: Settings, producer: Settings, group: str, sender: Callable[..., Any]
    ) -> None:
        self._admin = admin
        self._group = group
        self._make_sender = sender
        self._settings = {
            "outputs": _OUTPUTS | connection(kafka) | producer,
            "letters": _LETTERS | connection(kafka),
        }
        self._senders: dict[str, Sender] = {}
        self._thread = ThreadPool(1, "guardian-dead-letters")
        self._created: dict[str, asyncio.Task[None]] = {}
        if producer:  # so that a wrong property stops the start
            self._sender("outputs")

    async def send(self, outputs: Sequence[Output]) -> None:
        sender = self._sender("outputs")
        deliveries = []
        try:
            for output in outputs:
                deliveries.append(await sender.produce(**output._asdict(), max_wait=math.inf))
            for output, delivery in zip(outputs, deliveries, strict=True):  # noqa: B007
                await delivery
        except KafkaException as failure:
            raise GuardianError(f"cannot write to {output.topic}: {failure.args[0].str()}") from None
        finally:
            for delivery in deliveries:
                if not delivery.cancel() and not delivery.cancelled():
                    delivery.exception()  # one failure speaks for all

    async def bury(self, message: Any, error: str, attempts: int) -> None:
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
            delivery = await self._sender("letters").produce(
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
        """What is still unacknowledged belongs to records that were not committed."""
        self._thread.close()
        await asyncio.gather(*(sender.close(0) for sender in self._senders.values()))

    def _create(self, topic: str) -> None:
        ensure_topic(self._admin, topic, partitions=1, config=dead_letter.TOPIC_CONFIG)

    def _sender(self, purpose: str) -> Sender:
        if purpose not in self._senders:
            throttle = "off" if purpose == "letters" else None
            self._senders[purpose] = self._make_sender(self._settings[purpose], throttle=throttle)
        return self._senders[purpose]
