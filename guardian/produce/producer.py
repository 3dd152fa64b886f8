"""A subclass of confluent-kafka's Producer that asks the throttle before each write."""

import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import confluent_kafka

from guardian.kafka import clients, rotation
from guardian.kafka.logs import TokenCallback
from guardian.kafka.settings import Settings, with_environment
from guardian.produce import forks, native
from guardian.produce.throttle import reservations
from guardian.produce.throttle.throttle import Mode, Priority, Throttle

if TYPE_CHECKING:
    from confluent_kafka._types import DeliveryCallback, HeadersType

# Looked up once: `produce` runs for every record.
_enqueue = confluent_kafka.Producer.produce
_poll = confluent_kafka.Producer.poll
_current_reservation = reservations.current.get

# Under gevent, a wait inside librdkafka stops every greenlet. So it is cut into slices, with pauses between.
# So is a flush whose password comes from a file: it may be waiting for a login that needs the new one.
_SLICE = 0.002
_MAX_PAUSE = 0.05


class Producer(confluent_kafka.Producer):
    """A `confluent_kafka.Producer` that obeys the watcher's budgets. Thread-safe.

    `throttle` is either a shared `Throttle`, or the mode for a throttle that this producer creates and owns.
    """

    def __init__(
        self,
        config: Settings | None = None,
        /,
        *,
        throttle: Throttle | Mode | None = None,
        signal_prefix: str | None = None,
        **keyword_config: Any,
    ) -> None:
        settings = {**(config or {}), **keyword_config}
        prepared = clients.prepared(with_environment(settings))
        if prepared.get("oauth_cb") and not settings.get("oauth_cb"):  # Guardian's own: log why it fails.
            prepared["oauth_cb"] = TokenCallback(prepared).fetch
        super().__init__(prepared)
        self._updater = rotation.CredentialUpdater(prepared) if rotation.rotates(prepared) else None
        self._owns_throttle = not isinstance(throttle, Throttle)
        if not isinstance(throttle, Throttle):
            throttle = Throttle(settings, mode=throttle, signal_prefix=signal_prefix)
            throttle.connect()
        self.throttle = throttle
        self._admit = throttle.admit
        forks.disable_after_fork(self, _ForkedProducer)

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
        """Queue one record. If the budget is spent, wait up to `max_wait` seconds, or raise `Throttled`.

        On a running event loop it never waits.
        """
        reservation = _current_reservation()
        if reservation is None or not reservation.spend(topic, 1):
            self._admit(topic, priority, max_wait)
        if callback is None:  # Given both by position, confluent-kafka would use `callback` even if None.
            callback = on_delivery
        try:
            _enqueue(self, topic, value, key, partition, callback, None, timestamp, headers)
        except Exception:
            reservations.refund(self.throttle, topic, priority, 1)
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
        reservation = _current_reservation()
        if count and (reservation is None or not reservation.spend(topic, count)):
            self._admit(topic, priority, max_wait, count)
        callback = on_delivery if callback is None else callback
        queued = 0
        try:
            queued = super().produce_batch(topic, messages, partition, callback)
        finally:
            if queued < count:
                reservations.refund(self.throttle, topic, priority, count - queued)
        return queued

    def poll(self, timeout: float = -1) -> int:
        if timeout and native.under_gevent():
            served = next((count for _ in _slices(timeout) if (count := _poll(self, 0))), 0)
        else:
            served = _poll(self, timeout)
        if self._updater:
            self._updater.update(super())
        return served

    def flush(self, timeout: float = -1) -> int:
        if not timeout or not (self._updater or native.under_gevent()):
            return super().flush(timeout)
        for _ in _slices(timeout):
            left = super().flush(_SLICE)  # With a timeout of 0, records would wait for `linger.ms`.
            if self._updater:
                self._updater.update(super())
            if not left:
                break
        return left

    def set_sasl_credentials(self, username: str, password: str) -> None:
        """Use these from the next login on, here and in the throttle, unless that is shared."""
        super().set_sasl_credentials(username, password)
        self._updater = None
        if self._owns_throttle:
            self.throttle.set_sasl_credentials(username, password)

    def close(self) -> bool:
        """Deliver what is queued, then close the client and the throttle. A shared throttle stays open."""
        closed = super().close()
        if self._owns_throttle:
            self.throttle.close()
        return closed

    def __exit__(self, exc_type: Any, exc_value: Any, exc_traceback: Any) -> None:
        self.close()  # The base class's __exit__ does not call an overridden `close`.


class _ForkedProducer(Producer):
    """In a forked child, the client would accept records that it never sends, and hang in `flush`."""

    produce = produce_batch = poll = flush = purge = list_topics = cluster_id = forks.raise_fork_error
    init_transactions = begin_transaction = send_offsets_to_transaction = forks.raise_fork_error
    commit_transaction = abort_transaction = set_sasl_credentials = forks.raise_fork_error

    def close(self) -> bool:
        return True


def _slices(timeout: float) -> Iterator[None]:
    """Yield until `timeout` has passed, and let other greenlets run in between. A negative one never passes."""
    deadline = math.inf if timeout < 0 else time.monotonic() + timeout
    pause = _SLICE
    yield
    while (remaining := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, remaining))
        pause = min(2 * pause, _MAX_PAUSE)
        yield
