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
from guardian.produce.deliveries import Delivery, DeliveryPoller, Report, resolve_delivery
from guardian.produce.ordering import CallOrder
from guardian.produce.throttle import reservations
from guardian.produce.throttle.throttle import Mode, Priority, Throttle
from guardian.threads import LoopQueue

if TYPE_CHECKING:
    from confluent_kafka._types import HeadersType

# Idempotence keeps order when a send is retried. It conflicts with some values of these properties.
_IDEMPOTENCE_CONFLICTS = {
    "acks",
    "request.required.acks",
    "retries",
    "message.send.max.retries",
    "max.in.flight",
    "max.in.flight.requests.per.connection",
    "queuing.strategy",
}
_QUEUE_CHECK_INTERVAL = 0.005
_MAX_PENDING_REPORTS = 1000  # Reports pile up when a caller produces without yielding to the loop.


class AsyncProducer:
    """Produces from coroutines, within the watcher's budgets. It may be created before the loop runs.

    `throttle` is either a shared `Throttle`, or the mode for a throttle that this producer creates and owns.
    """

    def __init__(
        self,
        kafka: Settings | None = None,
        *,
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
    ) -> None:
        settings = with_environment(kafka or {})
        defaults = {"enable.idempotence": True} if _IDEMPOTENCE_CONFLICTS.isdisjoint(settings) else {}
        settings = {**defaults, **settings, "delivery.report.only.error": False}
        self._transactional = "transactional.id" in settings
        self._poller = DeliveryPoller(partial(clients.producer, settings))
        weakref.finalize(self, self._poller.stop).atexit = False
        self._owns_throttle = not isinstance(throttle, Throttle)
        if not isinstance(throttle, Throttle):
            throttle = Throttle(kafka, mode=throttle, signal_prefix=signal_prefix)
            throttle.connect()
        self.throttle = throttle
        self._reports: LoopQueue[Report] | None = None
        self._call_order = CallOrder()
        self._closing = False
        forks.disable_after_fork(self, _ForkedAsyncProducer)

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

        If the budget is spent, wait up to `max_wait` seconds for it, or raise `Throttled`. The wait for room
        in librdkafka's queue has no limit. Records of the same topic and priority are queued in call order.
        If the call raises or is cancelled, the record is not sent.
        """
        loop = asyncio.get_running_loop()
        if self._reports is None or self._reports.loop is not loop:
            self._reports = LoopQueue(loop, resolve_delivery)
        delivery: Delivery = loop.create_future()
        on_delivery = partial(self._poller.on_delivery, self._reports, delivery)
        reservation = reservations.current.get()
        reserved = reservation is not None and reservation.spend(topic, 1)
        # Reserved records have their own queue, so they are not held up by calls that wait for the budget.
        queue_key = (loop, topic, priority, reserved)
        self._call_order.join(queue_key, delivery)
        try:
            if not reserved:
                await self.throttle.admit_async(topic, priority, max_wait)
            try:
                if len(self._reports) > _MAX_PENDING_REPORTS:
                    await asyncio.sleep(0)
                await self._call_order.wait(queue_key, delivery)
                record = (topic, value, key, partition, on_delivery, None, timestamp, headers)
                while not self._enqueue(record):
                    await asyncio.sleep(_QUEUE_CHECK_INTERVAL)
            except BaseException:
                reservations.refund(self.throttle, topic, priority, 1)
                raise
        finally:
            self._call_order.leave(queue_key, delivery)
        return delivery

    def _enqueue(self, record: tuple[Any, ...]) -> bool:
        """Return False if librdkafka's queue is full."""
        if self._closing:
            raise GuardianError("this producer is closed")
        if fatal_error := self._poller.fatal_error:
            if not self._transactional:  # A new client would fence the producer that fenced this one.
                self._poller.new_client_requested = True
            raise KafkaException(fatal_error)
        try:
            self._poller.client.produce(*record)
        except BufferError:
            if len(self._poller.client):
                return False
            try:  # The queue is empty. Either it drained just now, or the record can never fit.
                self._poller.client.produce(*record)
            except BufferError:
                reason = "the record exceeds queue.buffering.max.kbytes"
                raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE, reason)) from None
        return True

    async def flush(self, timeout: float = math.inf) -> int:
        """Wait up to `timeout` seconds for the queue to empty. Return the length of the queue."""
        deadline = time.monotonic() + timeout
        while len(self._poller.client) and time.monotonic() < deadline:
            self._poller.flush_requested = True
            await asyncio.sleep(_QUEUE_CHECK_INTERVAL)
        await asyncio.sleep(0)  # Let the loop resolve the last delivery futures.
        return len(self._poller.client)

    async def close(self, timeout: float = 30.0) -> None:
        """Deliver what is queued. After `timeout` seconds, or if cancelled, the remaining deliveries fail."""
        if not self._closing:
            self._closing = True
            if self._owns_throttle:
                self._poller.on_close = self.throttle.close
            try:
                await self.flush(timeout)
            finally:
                self._poller.client.purge()
                self._poller.stop()
        while not self._poller.closed:
            await asyncio.sleep(_QUEUE_CHECK_INTERVAL)
        await asyncio.sleep(0)  # Let the loop resolve the last delivery futures.

    async def init_transactions(self, timeout: float = -1) -> None:
        await self._run_in_thread(self._poller.client.init_transactions, timeout)

    async def begin_transaction(self) -> None:
        await self._run_in_thread(self._poller.client.begin_transaction)

    async def send_offsets_to_transaction(
        self, positions: list[TopicPartition], group_metadata: Any, timeout: float = -1
    ) -> None:
        send_offsets = self._poller.client.send_offsets_to_transaction
        await self._run_in_thread(send_offsets, positions, group_metadata, timeout)

    async def commit_transaction(self, timeout: float = -1) -> None:
        await self._run_in_thread(self._poller.client.commit_transaction, timeout)

    async def abort_transaction(self, timeout: float = -1) -> None:
        await self._run_in_thread(self._poller.client.abort_transaction, timeout)

    async def _run_in_thread(self, method: Callable[..., None], *arguments: Any) -> None:
        await asyncio.to_thread(method, *arguments)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _ForkedAsyncProducer(AsyncProducer):
    produce = flush = _run_in_thread = forks.raise_fork_error

    async def close(self, timeout: float = 30.0) -> None:
        """Do nothing: the client belongs to the parent process."""
