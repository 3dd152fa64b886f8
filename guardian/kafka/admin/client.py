"""Tracks a cluster's brokers, routes each request, and retries when a leader or coordinator has moved."""

import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, as_completed
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from kio.schema.errors import ErrorCode

from guardian.kafka import clients, placement
from guardian.kafka.admin.broker import Broker
from guardian.kafka.admin.codec import Api
from guardian.kafka.admin.connection import Address, Connection, Options
from guardian.kafka.admin.errors import CodecError, RequestError
from guardian.kafka.settings import Settings, normalized

Key = TypeVar("Key")
T = TypeVar("T")

_METADATA = Api("metadata", 3, 4, 12)  # Before version 4, asking about a topic could create it.
_MAX_BACKOFF = 0.5


class Admin(AbstractContextManager["Admin"]):
    """Creating one does no network I/O. `timeout` limits the wait for one response, and a call's retries."""

    def __init__(self, settings: Settings, timeout: float = 5.0) -> None:
        settings = clients.prepared(placement.without_untranslated(normalized(settings)))
        self.timeout = timeout
        self.retry_until: float | None = None  # A monotonic deadline for retries, shared by several calls.
        self.brokers: dict[int, Address] = {}  # By id, as of the last metadata.
        self.coordinators: dict[str, Address] = {}  # By group. Each listing of the groups replaces it.
        self._options = Options(settings, timeout)
        self._by_address: dict[Address, Broker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Returns immediately. Calls on other threads fail within the timeout."""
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

        def send(connection: Connection) -> Any:
            if not (response := connection.request(_METADATA, request)).brokers:
                raise RequestError(
                    "the broker is still starting", ErrorCode.broker_not_available, retriable=True
                )
            return response

        response = self.request_any_broker(send)
        brokers = {broker.node_id: (broker.host, broker.port) for broker in response.brokers}
        if brokers != self.brokers:
            self.brokers, live = brokers, set(brokers.values())
            self.coordinators = {group: at for group, at in self.coordinators.items() if at in live}
        self._disconnect_all_but({*brokers.values(), *self._options.bootstrap})
        return response

    def request_any_broker(self, job: Callable[[Connection], T]) -> T:
        """Run `job` on whichever broker answers. Raises RequestError if none does."""
        errors: list[RequestError] = []
        for _ in self._attempts():
            # At random, so that a broker with stale metadata is not asked every time.
            connected = [broker for broker in list(self._by_address.values()) if broker.connected]
            if connected:
                broker = random.choice(connected)
                if not isinstance(result := broker.result(broker.submit(job)), RequestError):
                    return result
            # All at once, or each one that hangs would cost a timeout.
            brokers = map(self._broker, {*self._options.bootstrap, *self.brokers.values()})
            futures = {broker.submit(job): broker for broker in brokers}
            errors = []
            with suppress(TimeoutError):
                for future in as_completed(futures, self.timeout):
                    if not isinstance(result := futures[future].result(future), RequestError):
                        return result
                    errors.append(result)
            if any(not error.retriable for error in errors):
                break
        timed_out = RequestError.of(ErrorCode.request_timed_out)
        cause = min(errors, key=lambda error: (error.retriable, str(error)), default=timed_out)
        if not cause.retriable:
            raise cause
        raise RequestError(f"Kafka does not answer: {cause}", cause.code, retriable=True)

    def request_in_batches(
        self,
        keys: Iterable[Key],
        locate: Callable[[list[Key], bool], Mapping[Key, Address | RequestError]],
        job: Callable[[Connection, list[Key]], Mapping[Key, T | RequestError]],
        batch_size: int,
    ) -> dict[Key, T | RequestError]:
        """Run `job` on batches of keys, each on the broker that `locate` gives. Retry after retriable errors.

        The second argument of `locate` is True on a retry, when its cached addresses may be stale.
        After a timeout, a key is retried only if it has moved to another broker.
        """
        results: dict[Key, T | RequestError] = {}
        tried: dict[Key, Address] = {}
        pending = list(dict.fromkeys(keys))
        for attempt in self._attempts() if pending else ():
            by_broker: defaultdict[Address, list[Key]] = defaultdict(list)
            for key, location in locate(pending, attempt > 0).items():
                if isinstance(location, RequestError):
                    results[key] = location
                elif tried.get(key) != location or not _timed_out(results[key]):
                    by_broker[location].append(key)
                    tried[key] = location
            batches = [
                (self._broker(address), broker_keys[start : start + batch_size])
                for address, broker_keys in by_broker.items()
                for start in range(0, len(broker_keys), batch_size)
            ]
            results.update(_run_batches(batches, job))
            pending = [
                k for k in pending if isinstance(error := results[k], RequestError) and error.retriable
            ]
            if not pending:
                break
        return results

    def _attempts(self) -> Iterator[int]:
        """Always two attempts, since the first may use stale metadata. Then more, with backoff, until the deadline."""
        deadline = time.monotonic() + self.timeout if self.retry_until is None else self.retry_until
        yield from (0, 1)
        attempt, backoff = 2, 0.05
        while time.monotonic() + backoff < deadline:
            time.sleep(backoff)
            yield attempt
            attempt, backoff = attempt + 1, min(2 * backoff, _MAX_BACKOFF)

    def _broker(self, address: Address) -> Broker:
        with self._lock:
            if self._closed:
                raise RequestError("the client is closed", ErrorCode.network_exception)
            if address not in self._by_address:
                self._by_address[address] = Broker(address, self._options)
            return self._by_address[address]

    def _disconnect_all_but(self, kept: Collection[Address]) -> None:
        with self._lock:
            for address in [address for address in self._by_address if address not in kept]:
                self._by_address.pop(address).close()


def _timed_out(result: object) -> bool:
    return isinstance(result, RequestError) and result.code is ErrorCode.request_timed_out


def _run_batches(
    batches: list[tuple[Broker, list[Key]]],
    job: Callable[[Connection, list[Key]], Mapping[Key, T | RequestError]],
) -> Iterator[tuple[Key, T | RequestError]]:
    """Halve a batch that cannot be encoded or decoded, until the key that causes it is alone.

    Each half is a new job, because an oversized response closes the connection.
    """

    def start(broker: Broker, keys: list[Key]) -> tuple[Broker, list[Key], Future[Any]]:
        return broker, keys, broker.submit(lambda connection: job(connection, keys))

    omitted = RequestError("the broker's response omits it", ErrorCode.unknown_server_error)
    running = deque(start(broker, keys) for broker, keys in batches)
    while running:
        broker, keys, future = running.popleft()
        result = broker.result(future)
        if isinstance(result, CodecError) and len(keys) > 1:
            running.extend([start(broker, keys[::2]), start(broker, keys[1::2])])
        else:
            for key in keys:
                yield key, result if isinstance(result, RequestError) else result.get(key, omitted)
