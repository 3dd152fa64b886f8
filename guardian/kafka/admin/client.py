"""Knows a cluster's brokers, sends each request to the right one, and asks again when that has changed."""

import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from kio.schema.errors import ErrorCode

from guardian.kafka import clients
from guardian.kafka.admin.broker import Broker
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection, Options
from guardian.kafka.admin.errors import CodecError, RequestError
from guardian.kafka.settings import Settings

Key = TypeVar("Key")
T = TypeVar("T")

_METADATA = Api("metadata", 3, 4, 12)  # Before version 4, asking about a topic could create it.
_LONGEST_BACKOFF = 0.5


class Admin:
    """Making one does no network I/O. `timeout` bounds the wait for one answer, and a call's retries."""

    def __init__(self, settings: Settings, timeout: float = 5.0) -> None:
        settings = clients.prepared(settings)
        self.timeout = timeout
        self.retry_until: float | None = None  # A monotonic time, for several calls that share one limit.
        self.brokers: dict[int, Address] = {}  # By id, as of the last metadata.
        self.coordinators: dict[str, Address] = {}  # By group. Each listing of the groups replaces it.
        self._options = Options(settings, timeout)
        self._open: dict[Address, Broker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """It does not wait. Calls on other threads fail within the timeout."""
        self._closed = True
        self._disconnect_all_but(())

    def metadata(self, topics: Collection[str] | None) -> Any:
        """Kafka's MetadataResponse for these topics, or for all. Raises RequestError if no broker answers."""
        request = {
            "topics": None if topics is None else [{"name": name, "topic_id": None} for name in topics],
            "allow_auto_topic_creation": False,
            "include_cluster_authorized_operations": False,
            "include_topic_authorized_operations": False,
        }

        def ask(connection: Connection) -> Any:
            if not (answer := connection.ask(_METADATA, request)).brokers:
                raise RequestError(
                    "the broker is still starting", ErrorCode.broker_not_available, retriable=True
                )
            return answer

        answer = self.ask_any(ask)
        brokers = {broker.node_id: (broker.host, broker.port) for broker in answer.brokers}
        if brokers != self.brokers:
            self.brokers, live = brokers, set(brokers.values())
            self.coordinators = {group: at for group, at in self.coordinators.items() if at in live}
        self._disconnect_all_but({*brokers.values(), *self._options.bootstrap})
        return answer

    def ask_any(self, job: Callable[[Connection], T]) -> T:
        """Run `job` on whichever broker answers. Raises RequestError if none does."""
        errors: list[RequestError] = []
        for _ in self._attempts():
            # At random, so that a broker with stale metadata is not asked every time.
            connected = [broker for broker in list(self._open.values()) if broker.connected]
            if connected:
                broker = random.choice(connected)
                if not isinstance(answer := broker.result(broker.submit(job)), RequestError):
                    return answer
            # All at once, or each one that hangs would cost a timeout.
            brokers = map(self._broker, {*self._options.bootstrap, *self.brokers.values()})
            asked = {broker.submit(job): broker for broker in brokers}
            errors = []
            with suppress(TimeoutError):
                for future in as_completed(asked, self.timeout):
                    if not isinstance(answer := asked[future].result(future), RequestError):
                        return answer
                    errors.append(answer)
            if any(not error.retriable for error in errors):
                break
        timed_out = RequestError.of(ErrorCode.request_timed_out)
        cause = min(errors, key=lambda error: (error.retriable, str(error)), default=timed_out)
        if not cause.retriable:
            raise cause
        raise RequestError(f"Kafka does not answer: {cause}", cause.code, retriable=True)

    def ask_each(
        self,
        keys: Iterable[Key],
        locate: Callable[[list[Key], bool], Mapping[Key, Address | RequestError]],
        job: Callable[[Connection, list[Key]], Mapping[Key, T | RequestError]],
        batch: int,
    ) -> dict[Key, T | RequestError]:
        """Ask about each key where it lives, in batches, and again after an error that may pass.

        `locate` is told whether this is a retry, and so whether what it knew may be out of date.
        After a timeout, a key is asked about again only if it has moved.
        """
        answers: dict[Key, T | RequestError] = {}
        tried: dict[Key, Address] = {}
        pending = list(dict.fromkeys(keys))
        for attempt in self._attempts() if pending else ():
            places: defaultdict[Address, list[Key]] = defaultdict(list)
            for key, place in locate(pending, attempt > 0).items():
                if isinstance(place, RequestError):
                    answers[key] = place
                elif tried.get(key) != place or not _timed_out(answers[key]):
                    places[place].append(key)
                    tried[key] = place
            batches = [
                (self._broker(address), own[start : start + batch])
                for address, own in places.items()
                for start in range(0, len(own), batch)
            ]
            answers.update(_run(batches, job))
            pending = [
                k for k in pending if isinstance(error := answers[k], RequestError) and error.retriable
            ]
            if not pending:
                break
        return answers

    def _attempts(self) -> Iterator[int]:
        """Two at once, since the first may have gone by stale metadata. Then more, while time allows."""
        deadline = time.monotonic() + self.timeout if self.retry_until is None else self.retry_until
        yield from (0, 1)
        attempt, backoff = 2, 0.05
        while time.monotonic() + backoff < deadline:
            time.sleep(backoff)
            yield attempt
            attempt, backoff = attempt + 1, min(2 * backoff, _LONGEST_BACKOFF)

    def _broker(self, address: Address) -> Broker:
        with self._lock:
            if self._closed:
                raise RequestError("the client is closed", ErrorCode.network_exception)
            if address not in self._open:
                self._open[address] = Broker(address, self._options)
            return self._open[address]

    def _disconnect_all_but(self, kept: Collection[Address]) -> None:
        with self._lock:
            for address in [address for address in self._open if address not in kept]:
                self._open.pop(address).close()


def _timed_out(answer: object) -> bool:
    return isinstance(answer, RequestError) and answer.code is ErrorCode.request_timed_out


def _run(
    batches: list[tuple[Broker, list[Key]]],
    job: Callable[[Connection, list[Key]], Mapping[Key, T | RequestError]],
) -> Iterator[tuple[Key, T | RequestError]]:
    """A batch that cannot be decoded is halved, until the key at fault is alone."""

    def ask(keys: list[Key], connection: Connection) -> Mapping[Key, T | RequestError]:
        return job(connection, keys)

    left_out = RequestError("the broker left it out of its answer", ErrorCode.unknown_server_error)
    running = deque((broker, keys, broker.submit(partial(ask, keys))) for broker, keys in batches)
    while running:
        broker, keys, future = running.popleft()
        answer = broker.result(future)
        if isinstance(answer, CodecError) and len(keys) > 1:
            running.extend(
                (broker, half, broker.submit(partial(ask, half))) for half in (keys[::2], keys[1::2])
            )
        else:
            for key in keys:
                yield key, answer if isinstance(answer, RequestError) else answer.get(key, left_out)
