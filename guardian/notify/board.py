"""The notices topic, through which replicas and operators share silences and what has been announced."""

import time
import uuid
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, Message

from guardian.kafka import clients
from guardian.kafka.channel import Reader, write_now
from guardian.kafka.settings import Settings, connection
from guardian.kafka.topics import ensure_topic
from guardian.notify.incidents import Incident, Subject
from guardian.notify.settings import Silenced
from guardian.wire.signals import NOTICES_CONFIG, PARTITION, Announced, Silence, UnreadableSignal

MAX_SILENCES = 1000
MAX_INCIDENTS = 100_000
_SILENCE, _ANNOUNCED = "silence ", "announced "  # The start of each kind's keys.
_WRITE_TIMEOUT = 5.0


class Board:
    """For one thread, except that any may read `silences`."""

    def __init__(self, kafka: Settings, topic: str, watcher: str, on_error: Callable[[str], None]) -> None:
        self.silences: dict[str, Silenced] = {}  # By name or pattern. Replaced, never mutated.
        self._kafka, self._topic, self._watcher, self._on_error = kafka, topic, watcher, on_error
        self._replica = uuid.uuid4().hex
        self._reader = Reader(kafka, {topic: OFFSET_BEGINNING}, PARTITION, on_error)

    @property
    def caught_up(self) -> bool:
        return not self._reader.catching_up

    def read(self, announced: dict[Subject, Incident], timeout: float = 0) -> None:
        """Update `silences`, and put what other replicas have announced into `announced`."""
        for message in self._reader.read(timeout, limit=20_000):
            key = (message.key() or b"").decode(errors="replace")
            try:
                if key.startswith(_SILENCE):
                    self._receive_silence(key.removeprefix(_SILENCE), message)
                # Each replica forgets an incident by itself, so a tombstone only frees the disk.
                elif key.startswith(f"{_ANNOUNCED}{self._watcher} ") and message.value() is not None:
                    record = Announced.decode(message.value())
                    if known := announced.get(record.group):
                        # A watcher that starts in an outage announces that before it can read older records.
                        wanted = message.timestamp()[1] / 1000 >= known.since
                    else:
                        wanted = len(announced) < MAX_INCIDENTS
                    if wanted and record.replica != self._replica:
                        announced[record.group] = Incident(
                            record.since, record.calm, record.loss, record.ended
                        )
            except UnreadableSignal as error:
                self._on_error(f"ignoring a record in {self._topic}: {error}")

    def store(self, subjects: Collection[Subject], announced: Mapping[Subject, Incident]) -> None:
        """Write the incidents of these subjects. Raises GuardianError unless Kafka has them all."""
        records: dict[str, bytes | None] = {}
        for subject in subjects:
            key = f"{_ANNOUNCED}{self._watcher} {'cluster' if subject is None else f'group {subject}'}"
            records[key] = None
            if incident := announced.get(subject):
                records[key] = Announced(
                    version=1,
                    watcher=self._watcher,
                    replica=self._replica,
                    group=subject,
                    **incident._asdict(),
                ).encode()
        write_now(self._kafka, self._topic, PARTITION, records, _WRITE_TIMEOUT)

    def close(self) -> None:
        self._reader.close()

    def _receive_silence(self, group: str, message: Message) -> None:
        now = datetime.now(UTC)
        silences = {name: each for name, each in self.silences.items() if name != group and each.until > now}
        if message.value() is not None:
            silence = Silence.decode(message.value())
            until = datetime.fromtimestamp(
                min(message.timestamp()[1] / 1000, time.time()) + silence.seconds, UTC
            )
            if len(silences) >= MAX_SILENCES:
                raise UnreadableSignal(f"there are {MAX_SILENCES:,} silences already")
            silences[group] = Silenced(group=silence.group, until=until, reason=silence.reason)
        self.silences = silences


def create_topic(kafka: Settings, topic: str) -> None:
    with clients.admin(connection(kafka)) as admin:
        ensure_topic(admin, topic, partitions=1, config=NOTICES_CONFIG)


def silence_key(group: str) -> str:
    return _SILENCE + group
