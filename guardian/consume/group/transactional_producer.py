"""Makes one Kafka transaction at a time. Its methods block, and run on one thread, except `abandon`.

Each process has a transactional id of its own. What fences a former member is its group metadata (KIP-447).
"""

import contextlib
import copy
import logging
import threading
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from guardian.consume.group.settings import milliseconds
from guardian.consume.group.writer import OUTPUT_AT_FAULT
from guardian.consume.processing.outputs import Output
from guardian.kafka import clients
from guardian.kafka.logs import ClientLogger
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings
from guardian.logs import describe

_DEFAULTS: Settings = {
    # A broker looks for expired transactions every 10 s, so a crashed member's holds readers back for under 15 s.
    "transaction.timeout.ms": 4500,
    "retry.backoff.ms": 20,  # A new transaction is refused until the markers of the last are written.
}
_FIXED: Settings = {"delivery.report.only.error": True, "allow.auto.create.topics": False}
_CONNECT_TIMEOUT = 2.0
_FAULTS: dict[Literal["downstream", "record"], set[int]] = {
    "record": OUTPUT_AT_FAULT,
    "downstream": {
        KafkaError.TOPIC_AUTHORIZATION_FAILED,
        KafkaError.UNKNOWN_TOPIC_OR_PART,
        KafkaError._UNKNOWN_TOPIC,
        KafkaError.NOT_ENOUGH_REPLICAS,
        KafkaError._MSG_TIMED_OUT,
    },
}
NO_COORDINATOR = (
    "no transaction coordinator answers. If the cluster has fewer than three brokers, lower their "
    "transaction.state.log.replication.factor and transaction.state.log.min.isr"
)


def id_prefix(group: str) -> str:
    return f"{group}.guardian."


class Aborted(Exception):
    """Nothing was committed."""

    def __init__(self, error: KafkaError, text: str) -> None:
        super().__init__(text)
        self.error = error


class OutputsRefused(Exception):
    """Nothing was committed, because of the outputs at `indexes`. Those are empty if Kafka does not say which."""

    def __init__(self, text: str, fault: Literal["downstream", "record"], indexes: Sequence[int]) -> None:
        super().__init__(text)
        self.fault = fault
        self.indexes = indexes


class OutcomeUnknown(Exception):
    """The commit was asked for, and did not report success."""


class _Logger(ClientLogger):
    def log(self, level: int, template: str, *values: str) -> None:
        """librdkafka logs every abort as an error. A rebalance causes some, and Guardian reports the others."""
        super().log(logging.DEBUG if "TXNERR" in values else level, template, *values)


@contextlib.contextmanager
def _fatal_errors() -> Iterator[None]:
    """confluent-kafka runs delivery callbacks with a fatal error already raised, which Python reports as its own."""
    try:
        yield
    except SystemError as error:
        raise KafkaException(
            KafkaError(KafkaError._FATAL, "the producer has been fenced, or has failed")
        ) from error


def _destroy(client: Producer) -> None:
    with contextlib.suppress(KafkaException), _fatal_errors():
        client.purge()
        client.close()


class TransactionalProducer:
    def __init__(self, settings: Settings, group: str) -> None:
        self._prefix = id_prefix(group)
        self._settings = _DEFAULTS | settings | _FIXED | {"transactional.id": self._prefix + uuid.uuid4().hex}
        self._settings.setdefault("logger", _Logger(clients.prepared(self._settings)))
        self.timeout = milliseconds(self._settings, "transaction.timeout.ms") / 1000
        self._client: Producer | None = clients.producer(self._settings)  # A wrong property fails the start.
        self._connected = False
        self._lock = threading.Lock()
        self._abandoned = self._committing = False

    def abandon(self) -> tuple["TransactionalProducer", bool]:
        """For a call that hangs: return a successor with the same id, and whether that call may have committed."""
        with self._lock:
            successor = copy.copy(self)
            successor._client, successor._connected, successor._committing = None, False, False
            self._abandoned = True
            return successor, self._committing

    def connect(self) -> Producer:
        """A new client ends what the one before it left open, and fences that one."""
        client = self._client = self._client if self._client is not None else clients.producer(self._settings)
        self.poll()
        if not self._connected:
            try:
                client.init_transactions(_CONNECT_TIMEOUT)
            except KafkaException as failure:
                if not (error := failure.args[0]).retriable():
                    self.close()
                raise Aborted(error, f"cannot start transactions: {self._explain(error)}") from None
            self._connected = True
        return client

    def commit(
        self, outputs: Sequence[Sequence[Output]], offsets: list[TopicPartition], membership: bytes
    ) -> None:
        self._committing = False
        client = self.connect()
        try:
            client.begin_transaction()
            # The offsets come first, so that a fenced member writes nothing.
            client.send_offsets_to_transaction(offsets, membership, self.timeout)
            try:
                with _fatal_errors():
                    self._produce(client, outputs)
            except Exception:
                # librdkafka would go on in the same epoch, and the gap in its sequence numbers would fail the
                # next transaction. If a topic was made again, it may also ignore its leaders.
                self._abort(client)
                self.close()
                raise
        except KafkaException as failure:
            self._abort(client)
            raise Aborted(error := failure.args[0], f"a transaction failed: {self._explain(error)}") from None
        with self._lock:
            if self._abandoned:
                return
            self._committing = True
        try:
            with _fatal_errors():
                client.commit_transaction(self.timeout)
        except KafkaException as failure:
            self.close()
            if not self._abandoned:  # Otherwise readers would wait for the transaction's timeout.
                with contextlib.suppress(Aborted):
                    self.connect()
            raise OutcomeUnknown(self._explain(failure.args[0])) from None

    def poll(self) -> None:
        """Pass on the client's logs, and renew its credentials. A fatal error fails the next transaction too."""
        if self._client is not None:
            with contextlib.suppress(KafkaException), _fatal_errors():
                self._client.poll(0)

    def close(self) -> None:
        client, self._client, self._connected = self._client, None, False
        if client is not None:
            # That can block while a broker is down. Left to itself, it might happen on the event loop.
            threading.Thread(target=_destroy, args=[client], name="guardian-close", daemon=True).start()

    def _produce(self, client: Producer, outputs: Sequence[Sequence[Output]]) -> None:
        """Return once every output is acknowledged."""
        errors: list[tuple[int, KafkaError]] = []

        def on_failure(index: int, error: KafkaError, _: object) -> None:
            errors.append((index, error))

        for index, of_entry in enumerate(outputs):
            on_delivery = partial(on_failure, index)
            try:
                for topic, value, key, headers, partition, _ in of_entry:
                    record: Any = topic, value, key, partition, on_delivery, None, 0, headers
                    try:
                        client.produce(*record)
                    except BufferError:
                        self._flush(client)
                        client.produce(*record)
            except KafkaException as failure:
                errors.append((index, failure.args[0]))
                break
            except (OutputsRefused, SystemError):
                raise
            except Exception as error:
                raise OutputsRefused(describe(error), "record", [index]) from None
        self._flush(client)
        if not errors:
            return
        # The first failure purges the other outputs. If all were purged, the transaction has the cause.
        for fault, codes in _FAULTS.items():
            if found := {index: error for index, error in errors if error.code() in codes}:
                raise OutputsRefused(found[min(found)].str(), fault, sorted(found))
        try:
            client.begin_transaction()  # It is refused, with the error that the open transaction has met.
        except KafkaException as failure:
            if (cause := failure.args[0]).code() in _FAULTS["downstream"]:
                raise OutputsRefused(cause.str(), "downstream", []) from None
            if cause.code() != KafkaError._STATE:
                raise
        raise KafkaException(errors[0][1])

    def _flush(self, client: Producer) -> None:
        if client.flush(self.timeout):
            self.close()  # An abort would wait for those brokers too.
            raise OutputsRefused("the brokers did not acknowledge it in time", "downstream", [])

    def _abort(self, client: Producer) -> None:
        if client is self._client:
            try:
                with _fatal_errors():
                    client.abort_transaction(self.timeout)
            except KafkaException:
                self.close()

    def _explain(self, error: KafkaError) -> str:
        text = redact(error.str(), self._settings)
        if error.code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
            return f"{text}; grant this client Write on the transactional ids with the prefix {self._prefix}"
        if error.code() == KafkaError._UNSUPPORTED_FEATURE:
            return f"{text}; exactly_once needs brokers with transactions, from Kafka 2.5"
        return f"{NO_COORDINATOR} ({text})" if error.retriable() and not self._connected else text
