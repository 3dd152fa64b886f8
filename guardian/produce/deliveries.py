"""Polls librdkafka for delivery reports on a thread, and resolves their futures on an event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from guardian.text import printable
from guardian.threads import LoopQueue

log = logging.getLogger(__name__)

Delivery = asyncio.Future[Message]
_Report = tuple[Delivery, KafkaError | None, Message]

_POLL_TIMEOUT = 0.1
_MAX_PENDING_REPORTS = 1000


class DeliveryPoller:
    """A thread that runs a client's callbacks until stopped, then closes it and calls `on_close`."""

    def __init__(self, make_client: Callable[[], Producer]) -> None:
        self._make_client = make_client
        self.client = make_client()
        self.fatal_error: KafkaError | None = None  # Set when `client` accepts no more records.
        self.on_close: Callable[[], object] = lambda: None
        self.closed: Future[None] = Future()
        self.closed.set_running_or_notify_cancel()  # So that cancelling a `close()` does not cancel it.
        self._stopped = self._flush_requested = self._new_client_requested = False
        threading.Thread(target=self._run, name="guardian-reports", daemon=True).start()

    def request_flush(self) -> None:
        """Send what is queued without waiting for `linger.ms`."""
        self._flush_requested = True

    def request_new_client(self) -> None:
        """Replace a client that has had a fatal error. Its cause, such as a missing ACL, may be gone."""
        self._new_client_requested = True

    def stop(self) -> None:
        self._stopped = True

    def root_cause(self, error: KafkaError | None) -> KafkaError | None:
        """A fatal error purges the queue. Return that error in place of the resulting "purged" error."""
        purged = error and error.code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
        return self.fatal_error if purged and self.fatal_error else error

    def _run(self) -> None:
        try:
            while not self._stopped:
                try:
                    self._poll()
                except Exception as error:  # Keep polling, or the remaining deliveries would never resolve.
                    if isinstance(error, KafkaException) and error.args[0].fatal():
                        self.fatal_error = error.args[0]
                        log.error("the producer has failed: %s", printable(error.args[0].str()))
                    else:
                        log.exception("error in a callback of the producer")
            self.client.close()
        finally:
            self.on_close()
            self.closed.set_result(None)

    def _poll(self) -> None:
        poll, self._flush_requested = self.client.flush if self._flush_requested else self.client.poll, False
        if not poll(_POLL_TIMEOUT) and self._new_client_requested and not len(self.client):
            self._new_client_requested = False
            if self.fatal_error:
                self.client, self.fatal_error = self._make_client(), None


class DeliveryQueue(LoopQueue[_Report]):
    """Passes delivery reports from the poller's thread to one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, poller: DeliveryPoller) -> None:
        super().__init__(loop, _resolve)
        self._poller = poller

    @property
    def backlogged(self) -> bool:
        """Whether reports are piling up, as they do when a caller produces without yielding to the loop."""
        return len(self) > _MAX_PENDING_REPORTS

    def add(self, delivery: Delivery, error: KafkaError | None, message: Message) -> None:
        self.put((delivery, self._poller.root_cause(error), message))


def _resolve(report: _Report) -> None:
    delivery, error, message = report
    if delivery.cancelled():
        return
    if error is None:
        delivery.set_result(message)
    else:
        delivery.set_exception(KafkaException(error))
