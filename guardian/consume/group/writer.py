"""Writes handlers' outputs to Kafka."""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import KafkaException, Message
from confluent_kafka.admin import AdminClient

from guardian.consume.group.dead_letter_writer import DeadLetterWriter
from guardian.consume.processing.outputs import Output
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings, connection

_SETTINGS = {"linger.ms": 2, "queue.buffering.max.kbytes": 128 * 1024}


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
        self._make_producer = make_producer
        self._settings = _SETTINGS | connection(kafka) | producer
        self._producer: Any = None
        self._dead_letters = DeadLetterWriter(admin, kafka, group, make_producer)
        if producer:  # So that a wrong property fails at the start.
            self._connect()

    async def send(self, outputs: Sequence[Output]) -> None:
        producer = self._connect()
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

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        await self._dead_letters.write(message, error, attempts)

    async def close(self) -> None:
        """It does not flush: whatever is unacknowledged belongs to records that were not committed."""
        await asyncio.gather(
            self._dead_letters.close(), *([self._producer.close(0)] if self._producer else [])
        )

    def _connect(self) -> Any:
        self._producer = self._producer or self._make_producer(self._settings)
        return self._producer
