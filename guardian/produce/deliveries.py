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
Report = tuple[Delivery, KafkaError | None, Message]

_POLL_TIMEOUT = 0.1


class DeliveryPoller:
    """A thread that runs a client's callbacks until stopped, then closes it and calls `on_close`."""

    def __init__(self, make_client: Callable[[], Producer]) -> None:
        self._make_client = make_client
        self.client = make_client()
        self.fatal_error: KafkaError | None = None  # Set when `client` accepts no more records.
        self.on_close: Callable[[], object] = lambda: None
        self.closed: Future[None] = Future()
        self.closed.set_running_or_notify_cancel()  # So that cancelling a `close()` does not cancel it.
        self.flush_requested = False  # Set it to send what is queued without waiting for `linger.ms`.
        # Set it to replace a client that has had a fatal error. Its cause, such as a missing ACL, may be gone.
        self.new_client_requested = False
        self._stopped = False
        threading.Thread(target=self._run, name="guardian-reports", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def on_delivery(
        self, reports: LoopQueue[Report], delivery: Delivery, error: KafkaError | None, message: Message
    ) -> None:
        """Pass a delivery report from this thread to an event loop."""
        if error and error.code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            error = self.fatal_error or error  # A fatal error purges the queue, so it is the real cause.
        reports.put((delivery, error, message))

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
        poll, self.flush_requested = self.client.flush if self.flush_requested else self.client.poll, False
        if not poll(_POLL_TIMEOUT) and self.new_client_requested and not len(self.client):
            self.new_client_requested = False
            if self.fatal_error:
                self.client, self.fatal_error = self._make_client(), None


def resolve_delivery(report: Report) -> None:
    delivery, error, message = report
    if delivery.cancelled():
        return
    if error is None:
        delivery.set_result(message)
    else:
        delivery.set_exception(KafkaException(error))
