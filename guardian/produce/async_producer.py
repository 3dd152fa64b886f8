"""The producer for asyncio: it waits without blocking the loop, and a delivery is a future."""

import asyncio
import math
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, with_environment
from guardian.produce import forks
from guardian.produce.deliveries import Delivery, Poller, Reports
from guardian.produce.ordering import Turns
from guardian.produce.throttle import reservation
from guardian.produce.throttle.throttle import Mode, Priority, Throttle

if TYPE_CHECKING:
    from confluent_kafka._types import HeadersType

# Idempotence keeps order when a send is retried. It conflicts with some values of these properties.
_RELIABILITY = {
    "acks",
    "request.required.acks",
    "retries",
    "message.send.max.retries",
    "max.in.flight",
    "max.in.flight.requests.per.connection",
    "queuing.strategy",
}
_RECHECK = 0.005


class AsyncProducer:
    """Produces from coroutines, within the watcher's budgets. It may be created before the loop runs.

    `throttle` is a `Throttle` to share, or the mode of the one that this producer makes for itself.
    """

    def __init__(
        self,
        kafka: Settings | None = None,
        *,
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
    ) -> None:
        settings = with_environment(kafka or {})
        defaults = {"enable.idempotence": True} if _RELIABILITY.isdisjoint(settings) else {}
        settings = {**defaults, **settings, "delivery.report.only.error": False}
        self._transactional = "transactional.id" in settings
        self._poller = Poller(partial(clients.producer, settings))
        weakref.finalize(self, self._poller.stop).atexit = False
        self._owns_throttle = not isinstance(throttle, Throttle)
        if not isinstance(throttle, Throttle):
            throttle = Throttle(kafka, mode=throttle, signal_prefix=signal_prefix)
            throttle.connect()
        self.throttle = throttle
        self._reports: Reports | None = None
        self._turns = Turns()
        self._closing = False
        forks.guard(self, _Inherited)

    async def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        *,
        partition: int = -1,
        timestamp: int = 0,
        headers: "HeadersType | None" = None,
        priority: Priority = "normal",
        max_wait: float = 1.0,
    ) -> Delivery:
        """Return once the record is admitted and queued. Await the result for the broker's acknowledgement.

        Over the budget, it waits up to `max_wait` seconds, or raises `Throttled`. For room in the client's
        queue it waits as long as that takes. Records of one topic and priority are queued in the order of
        their calls. If it raises or is cancelled, the record is not sent.
        """
        loop = asyncio.get_running_loop()
        if self._reports is None or self._reports.loop is not loop:
            self._reports = Reports(loop, self._poller)
        delivery: Delivery = loop.create_future()
        report = partial(self._reports.add, delivery)
        request = reservation.current.get()
        paid = request is not None and request.cover(topic, 1)
        lane = (loop, topic, priority, paid)  # an admitted request does not queue behind those who wait
        self._turns.join(lane, delivery)
        try:
            if not paid:
                await self.throttle.admit_async(topic, priority, max_wait)
            try:
                if self._reports.overdue:
                    await asyncio.sleep(0)
                await self._turns.wait(lane, delivery)
                while not self._enqueue((topic, value, key, partition, report, None, timestamp, headers)):
                    await asyncio.sleep(_RECHECK)
            except BaseException:
                reservation.refund(self.throttle, topic, priority, 1)
                raise
        finally:
            self._turns.leave(lane, delivery)
        return delivery

    def _enqueue(self, record: tuple[Any, ...]) -> bool:
        if self._closing:
            raise GuardianError("this producer is closed")
        if fatal := self._poller.fatal:
            if not self._transactional:  # a fenced producer must not take its id back
                self._poller.renew()
            raise KafkaException(fatal)
        try:
            self._poller.client.produce(*record)
        except BufferError:
            if len(self._poller.client):
                return False
        else:
            return True
        try:  # the queue is empty, though perhaps only since the first try
            self._poller.client.produce(*record)
        except BufferError:
            raise KafkaException(
                KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, "the record exceeds queue.buffering.max.kbytes")
            ) from None
        return True

    async def flush(self, timeout: float = math.inf) -> int:
        """Wait until nothing is queued, or for `timeout` seconds. Returns how much still is."""
        deadline = time.monotonic() + timeout
        while len(self._poller.client) and time.monotonic() < deadline:
            self._poller.hurry()
            await asyncio.sleep(_RECHECK)
        await asyncio.sleep(0)  # lets the last reports settle their deliveries
        return len(self._poller.client)

    async def close(self, timeout: float = 30.0) -> None:
        """Deliver what is queued. After `timeout` seconds, or if cancelled, the remaining deliveries fail."""
        if not self._closing:
            self._closing = True
            if self._owns_throttle:
                self._poller.then = self.throttle.close
            try:
                await self.flush(timeout)
            finally:
                self._poller.client.purge()
                self._poller.stop()
        await asyncio.wrap_future(self._poller.done)

    async def init_transactions(self, timeout: float = -1) -> None:
        await self._call(self._poller.client.init_transactions, timeout)

    async def begin_transaction(self) -> None:
        await self._call(self._poller.client.begin_transaction)

    async def send_offsets_to_transaction(
        self, positions: list[TopicPartition], group_metadata: Any, timeout: float = -1
    ) -> None:
        await self._call(self._poller.client.send_offsets_to_transaction, positions, group_metadata, timeout)

    async def commit_transaction(self, timeout: float = -1) -> None:
        await self._call(self._poller.client.commit_transaction, timeout)

    async def abort_transaction(self, timeout: float = -1) -> None:
        await self._call(self._poller.client.abort_transaction, timeout)

    async def _call(self, method: Callable[..., None], *arguments: Any) -> None:
        await asyncio.to_thread(method, *arguments)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Inherited(AsyncProducer):
    produce = flush = _call = forks.refuse

    async def close(self, timeout: float = 30.0) -> None:
        """The parent closes it."""
