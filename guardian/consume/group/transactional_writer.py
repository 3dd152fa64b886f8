"""With `exactly_once`: admits outputs and prepares dead letters, and stages both for a transaction."""

import asyncio
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Message
from confluent_kafka.admin import AdminClient

from guardian.consume.group.dead_letter_writer import DeadLetterWriter
from guardian.consume.group.output_topics import OutputTopics
from guardian.consume.group.transactional_producer import TransactionalProducer
from guardian.consume.group.writer import output_error, producer_settings
from guardian.consume.processing.outputs import Output, stage
from guardian.kafka.settings import Settings, with_environment


class TransactionalWriter:
    """`make_producer` and `make_throttle` are `guardian.AsyncProducer` and `guardian.Throttle`."""

    def __init__(
        self,
        admin: AdminClient,
        kafka: Settings,
        producer: Settings,
        group: str,
        make_producer: Callable[..., Any],
        make_throttle: Callable[..., Any],
    ) -> None:
        self._settings = with_environment(producer_settings(kafka, producer))
        self._make_throttle = make_throttle
        self._throttle: Any = None
        self.producer = TransactionalProducer(self._settings, group)
        self.topics = OutputTopics(admin, self._settings)
        self._dead_letters = DeadLetterWriter(admin, kafka, group, make_producer, transactional=True)

    async def send(self, outputs: Sequence[Output]) -> None:
        if not self._throttle:
            self._throttle = self._make_throttle(self._settings)
            self._throttle.connect()
        try:
            for output in outputs:
                operator.index(output.partition)  # Raises unless it is a whole number.
                await self._throttle.admit_async(output.topic, output.priority, math.inf)
        except Exception as error:
            raise output_error(error, list(outputs)) from error
        await stage.get()(outputs)

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        await self._dead_letters.write(message, error, attempts)

    async def close(self) -> None:
        self.topics.close()
        await self._dead_letters.close()
        if self._throttle:
            await asyncio.to_thread(self._throttle.close)
