"""Writes handlers' outputs to Kafka."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka.admin import AdminClient

from guardian.consume.group.dead_letter_writer import DeadLetterWriter
from guardian.consume.processing.outputs import Output, OutputError
from guardian.kafka.settings import Settings, connection
from guardian.logs import describe

_SETTINGS: Settings = {
    "linger.ms": 2,
    "partitioner": "murmur2_random",  # The Java client's. With librdkafka's own, keys land on other partitions.
    "queue.buffering.max.kbytes": 128 * 1024,
    # A missing topic is noticed within seconds, and so is its creation.
    "topic.metadata.propagation.max.ms": 3000,
    "topic.metadata.refresh.interval.ms": 3000,
    "metadata.max.age.ms": 900_000,
}
_DEFAULT_MAX_BYTES = 1_000_000
_RECORD_OVERHEAD = 36  # As librdkafka counts it.
OUTPUT_AT_FAULT = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_MSG,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError._INVALID_ARG,
    KafkaError._UNKNOWN_PARTITION,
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
        self._make_producer = make_producer
        self._settings = producer_settings(kafka, producer)
        self._producer: Any = None
        self._sending = Counter[Any]()  # Calls, by producer. One that is replaced is closed by its last.
        self._dead_letters = DeadLetterWriter(admin, kafka, group, make_producer)
        if producer:  # So that a wrong property fails at the start.
            self._connect()

    async def send(self, outputs: Sequence[Output]) -> None:
        producer = self._connect()
        self._sending[producer] += 1
        try:
            await self._send(producer, outputs)
        finally:
            self._sending[producer] -= 1
            if not self._sending[producer]:
                del self._sending[producer]
                if producer is not self._producer:
                    await producer.close(0)

    async def _send(self, producer: Any, outputs: Sequence[Output]) -> None:
        if error := too_large(outputs, self._settings):  # First, so that such a record has sent nothing.
            raise error
        deliveries = []
        failures: dict[int, Exception] = {}
        try:
            try:
                for output in outputs:
                    deliveries.append(await producer.produce(**output._asdict(), max_wait=math.inf))
            except Exception as error:  # The later ones are not sent either, so that they keep their order.
                failures = dict.fromkeys(range(len(deliveries), len(outputs)), error)
            for index, delivery in enumerate(deliveries):
                try:
                    await delivery
                except KafkaException as error:
                    failures[index] = error
                    # If the topic was made again, librdkafka may ignore its leaders for their lower epochs.
                    if error.args[0].code() == KafkaError._MSG_TIMED_OUT and producer is self._producer:
                        self._producer = None
        finally:
            for delivery in deliveries:
                if not delivery.cancel() and not delivery.cancelled():
                    delivery.exception()  # Mark it as seen, in case this call was cancelled.
        if failures:
            first = failures[min(failures)]
            raise output_error(first, [outputs[index] for index in sorted(failures)]) from first

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        await self._dead_letters.write(message, error, attempts)

    async def close(self) -> None:
        """It does not flush: whatever is unacknowledged belongs to records that were not committed."""
        producers = {self._producer, *self._sending} - {None}
        await asyncio.gather(self._dead_letters.close(), *(producer.close(0) for producer in producers))

    def _connect(self) -> Any:
        self._producer = self._producer or self._make_producer(self._settings)
        return self._producer


def producer_settings(kafka: Settings, producer: Settings) -> Settings:
    partitioner = {"partitioner": kafka["partitioner"]} if "partitioner" in kafka else {}
    return _SETTINGS | connection(kafka) | partitioner | producer


def too_large(outputs: Sequence[Output], settings: Settings) -> OutputError | None:
    limit = int(settings.get("message.max.bytes", _DEFAULT_MAX_BYTES)) - _RECORD_OVERHEAD
    for output in outputs:
        if output.size > limit:
            text = f"{output.size:,} bytes are too many for the producer's message.max.bytes"
            return OutputError(f"cannot write to {output.topic}: {text}", "record", outputs)
    return None


def output_error(cause: Exception, unsent: list[Output]) -> OutputError:
    if isinstance(cause, KafkaException):
        why, at_fault = cause.args[0].str(), cause.args[0].code() in OUTPUT_AT_FAULT
    else:
        why, at_fault = describe(cause), True
    return OutputError(
        f"cannot write to {unsent[0].topic}: {why}", "record" if at_fault else "downstream", unsent
    )
