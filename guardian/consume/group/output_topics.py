"""With `exactly_once`: finds outputs that Kafka would refuse, before they can make a transaction fail."""

import contextlib
import math
import re
import time
from collections.abc import Collection, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient  # type: ignore[attr-defined]

from guardian.consume.group.writer import too_large
from guardian.consume.processing.outputs import Output, OutputError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection
from guardian.threads import ThreadPool
from guardian.wire import dead_letter

_TIMEOUT = 1.0
_MAX_AGE = 1.0
_CREATE_INTERVAL = 5.0
_MAX_CREATED = 10
_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
_MISSING = "it does not exist"
_DENIED = "grant this client Write on it"


class OutputTopics:
    def __init__(self, admin: AdminClient, settings: Settings) -> None:
        self._admin = admin
        self._settings = settings
        self._thread = ThreadPool(1, "guardian-output-topics")
        # Why each takes no record, or its number of partitions: inf if unknown, and -inf for an invalid name.
        self._topics: dict[str, float | str] = {}
        self._expires = self._next_creation = -math.inf
        self._auto_create = str(settings.get("allow.auto.create.topics")).lower() not in ("false", "f", "0")

    async def look_up(self, names: Collection[str]) -> None:
        if time.monotonic() >= self._expires:
            self._topics = {}
        if unknown := [name for name in names if name not in self._topics]:
            found = await self._thread.call(self._describe, unknown)
            self._expires = self._expires if self._topics else time.monotonic() + _MAX_AGE
            self._topics |= found

    def know(self, names: frozenset[str]) -> bool:
        return self._topics.keys() >= names

    def refusal(self, outputs: Sequence[Output]) -> OutputError | None:
        for output in outputs:
            if isinstance(found := self._topics[output.topic], str):
                return OutputError(f"cannot write to {output.topic}: {found}", "downstream", outputs)
            if output.partition >= found:
                why = f"it has no partition {output.partition}" if found > 0 else "that is no topic's name"
                return OutputError(f"cannot write to {output.topic}: {why}", "record", outputs)
        return too_large(outputs, self._settings)

    def close(self) -> None:
        self._thread.close()

    def _describe(self, names: list[str]) -> dict[str, float | str]:
        found: dict[str, float | str] = dict.fromkeys(names, -math.inf)
        if valid := list(filter(_NAME.fullmatch, names)):
            options = {"include_authorized_operations": True, "request_timeout": _TIMEOUT}
            for name, answer in self._admin.describe_topics(TopicCollection(valid), **options).items():
                found[name] = _read(answer)
        # A dead-letter topic must not get the broker's retention.
        missing = [
            name for name in names if found[name] == _MISSING and not name.endswith(dead_letter.SUFFIX)
        ]
        if missing and self._auto_create and time.monotonic() >= self._next_creation:
            self._next_creation = time.monotonic() + _CREATE_INTERVAL
            # A broker that creates topics by itself does so when a producer asks for them.
            with (
                clients.producer(connection(self._settings)) as producer,
                contextlib.suppress(KafkaException),
            ):
                for name in missing[:_MAX_CREATED]:
                    producer.list_topics(name, timeout=_TIMEOUT)
        return found


def _read(answer: Any) -> float | str:
    try:
        topic = answer.result()
    except KafkaException as failure:
        if (error := failure.args[0]).code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return _MISSING
        # After any other error, only the transaction can tell.
        return _DENIED if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED else math.inf
    # A broker that reports the rights at all reports Describe.
    if topic.authorized_operations and AclOperation.WRITE not in topic.authorized_operations:
        return _DENIED
    if any(partition.leader is None or partition.leader.id < 0 for partition in topic.partitions):
        return "one of its partitions has no leader"
    return len(topic.partitions)
