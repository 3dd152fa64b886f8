"""Writes dead letters to Kafka, and creates their topics."""

import asyncio
import contextlib
import math
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from guardian.consume.processing.outputs import Output, OutputError, dead_letter_trace, stage
from guardian.errors import GuardianError
from guardian.kafka.headers import read_headers
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import NameCollision, ensure_topic, topic_exists
from guardian.threads import ThreadPool
from guardian.wire import dead_letter
from guardian.wire.dead_letter_parts import PART_HEADERS, Content, Parts, digest, pack

_SETTINGS = {
    "linger.ms": 0,
    "queue.buffering.max.kbytes": 128 * 1024,
    "compression.type": "zstd",
    "message.max.bytes": 64 * 2**20,  # Well within what brokers and consumers take in one request.
    "message.timeout.ms": 30_000,
    # If the topic is deleted, the broker must not auto-create it with its own retention.
    "allow.auto.create.topics": False,
    "topic.metadata.propagation.max.ms": 3000,
}
# The first fits a topic with Kafka's default limit of 1 MB.
_PART_SIZES = 512 * 1024, 32 * 1024


class _TooLarge(Exception):
    pass


class DeadLetterWriter:
    def __init__(
        self,
        admin: AdminClient,
        kafka: Settings,
        group: str,
        make_producer: Callable[..., Any],
        *,
        transactional: bool = False,
    ) -> None:
        self._admin = admin
        self._group = group
        self._transactional = transactional
        self._make_producer = make_producer
        self._settings = _SETTINGS | connection(kafka)
        self._producer: Any = None
        self._thread = ThreadPool(1, "guardian-dead-letters")
        self._topics: dict[str, asyncio.Task[str]] = {}  # By source topic.
        self._splitting = asyncio.Lock()  # Splitting copies a record, so it is done to one at a time.

    async def write(self, message: Any, error: str, attempts: int) -> None:
        if (headers := read_headers(message)) is None:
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
        source = origin.topic
        try:
            if source not in self._topics:
                self._topics[source] = asyncio.create_task(self._thread.call(self._find_or_create, source))
            topic = await asyncio.shield(self._topics[source])
            await self._store(topic, Content(message.key(), message.value(), headers), origin)
        except Exception:
            self._topics.pop(source, None)
            raise

    async def close(self) -> None:
        self._thread.close()
        if self._producer:
            await self._producer.close(0)

    async def _store(self, topic: str, content: Content, origin: dead_letter.Origin) -> None:
        """Whole if the topic takes it, and else in parts. Raising a topic's limit would need another ACL."""
        trace = dead_letter_trace.get(None)
        with contextlib.suppress(_TooLarge):
            headers = dead_letter.wrap(content.headers, origin, trace=trace)
            await self._send_letter(topic, content._replace(headers=headers))
            return
        async with self._splitting:
            packed = pack(content)
            sizes = [size for size in _PART_SIZES if size < len(packed)]
            if self._transactional and not sizes:  # The app's own `message.max.bytes` may have refused it.
                sizes = [len(packed)]
            for size in sizes:
                with contextlib.suppress(_TooLarge):
                    offsets = [
                        await self._send(topic, Content(None, packed[at : at + size], PART_HEADERS), 0)
                        for at in range(0, len(packed), size)
                    ]
                    headers = dead_letter.wrap([], origin, Parts(offsets, digest(packed)), trace)
                    await self._send_letter(topic, Content(None, None, headers), 0)
                    return
        raise GuardianError(f"a letter is too large for {topic}; raise that topic's max.message.bytes")

    async def _send_letter(self, topic: str, content: Content, partition: int = -1) -> None:
        """Only the letter itself is in a transaction. Parts that no letter names are never read."""
        if not self._transactional:
            await self._send(topic, content, partition)
            return
        try:
            await stage.get()(
                [Output(topic, content.value, content.key, content.headers, partition, "critical")]
            )
        except OutputError as error:
            raise _TooLarge if error.fault == "record" else error from None

    async def _send(self, topic: str, content: Content, partition: int = -1) -> int:
        """Return the offset at which it was stored."""
        producer = self._producer = self._producer or self._make_producer(self._settings, throttle="off")
        try:
            delivery = await producer.produce(
                topic, **content._asdict(), partition=partition, priority="critical", max_wait=math.inf
            )
            offset: int = (await delivery).offset()
        except KafkaException as failure:
            if failure.args[0].code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
                raise _TooLarge from None
            if failure.args[0].code() == KafkaError._MSG_TIMED_OUT and producer is self._producer:
                # If the topic was made again, librdkafka may ignore its leaders for their lower epochs, for ever.
                self._producer = None
                await producer.close(0)
            advice = "; `guardian doctor consumer` checks that topic's replicas and ACLs"
            raise GuardianError(f"cannot write to {topic}: {failure.args[0].str()}{advice}") from None
        return offset

    def _find_or_create(self, source: str) -> str:
        def create(name: str) -> str:
            ensure_topic(self._admin, name, partitions=1, config=dead_letter.TOPIC_CONFIG, serves=[source])
            return name

        names = dead_letter.topic_names(source, self._group)
        try:
            return next((name for name in names if topic_exists(self._admin, name)), None) or create(names[0])
        except NameCollision:
            return create(names[-1])
