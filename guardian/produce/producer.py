"""confluent-kafka's Producer, behind the throttle."""

from typing import TYPE_CHECKING, Any

import confluent_kafka

from guardian.kafka import clients
from guardian.kafka.settings import Settings, with_environment
from guardian.produce import forks
from guardian.produce.throttle import reservation
from guardian.produce.throttle.throttle import Mode, Priority, Throttle

if TYPE_CHECKING:
    from confluent_kafka._types import DeliveryCallback, HeadersType

# Looked up once: `produce` runs for every record.
_enqueue = confluent_kafka.Producer.produce
_current_ticket = reservation.current.get


class Producer(confluent_kafka.Producer):
    """A `confluent_kafka.Producer` that obeys the watcher's budgets. Safe across threads.

    `throttle` is a `Throttle` to share, or the mode of the one that this producer makes for itself.
    """

    def __init__(
        self,
        config: Settings | None = None,
        /,
        *,
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
        **more: Any,
    ) -> None:
        settings = {**(config or {}), **more}
        super().__init__(clients.prepared(with_environment(settings)))
        self._owns_throttle = not isinstance(throttle, Throttle)
        if not isinstance(throttle, Throttle):
            throttle = Throttle(settings, mode=throttle, signal_prefix=signal_prefix)
            throttle.connect()
        self.throttle = throttle
        self._admit = throttle.admit
        forks.guard(self, _Inherited)

    def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        partition: int = -1,
        callback: "DeliveryCallback | None" = None,
        on_delivery: "DeliveryCallback | None" = None,
        timestamp: int = 0,
        headers: "HeadersType | None" = None,
        priority: Priority = "normal",
        max_wait: float = 1.0,
    ) -> None:
        """Queue one record. Over the budget, wait up to `max_wait` seconds, or raise `Throttled`.

        On a running event loop it never waits.
        """
        paid = _current_ticket()
        if paid is None or not paid.cover(topic, 1):
            self._admit(topic, priority, max_wait)
        if callback is None:  # given both by position, the client would take None for the answer
            callback = on_delivery
        try:
            _enqueue(self, topic, value, key, partition, callback, None, timestamp, headers)
        except Exception:
            reservation.refund(self.throttle, topic, priority, 1)
            raise

    def produce_batch(
        self,
        topic: str,
        messages: list[dict[str, Any]],
        partition: int = -1,
        callback: "DeliveryCallback | None" = None,
        on_delivery: "DeliveryCallback | None" = None,
        priority: Priority = "normal",
        max_wait: float = 1.0,
    ) -> int:
        """Queue a batch. The throttle admits all of it, or raises `Throttled` and none is queued."""
        count = len(messages) if isinstance(messages, list) else 0
        paid = _current_ticket()
        if count and (paid is None or not paid.cover(topic, count)):
            self._admit(topic, priority, max_wait, count)
        queued = 0
        try:
            queued = super().produce_batch(
                topic, messages, partition, on_delivery if callback is None else callback
            )
        finally:
            if queued < count:
                reservation.refund(self.throttle, topic, priority, count - queued)
        return queued

    def close(self) -> bool:
        """Deliver what is queued, then close the client and the throttle, unless that is shared."""
        closed = super().close()
        if self._owns_throttle:
            self.throttle.close()
        return closed

    def __exit__(self, exc_type: Any, exc_value: Any, exc_traceback: Any) -> None:
        self.close()  # the client's own __exit__ would not call this override


class _Inherited(Producer):
    """In a forked child, the client would take records that it never sends, and hang in `flush`."""

    produce = produce_batch = poll = flush = purge = list_topics = cluster_id = forks.refuse
    init_transactions = begin_transaction = send_offsets_to_transaction = forks.refuse
    commit_transaction = abort_transaction = set_sasl_credentials = forks.refuse

    def close(self) -> bool:
        return True
