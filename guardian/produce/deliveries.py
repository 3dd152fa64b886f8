"""Polls librdkafka for delivery reports on a thread, and resolves their futures on an event loop."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from guardian.produce import native
from guardian.produce.exits import ExitHook
from guardian.text import printable
from guardian.threads import LoopQueue

log = logging.getLogger(__name__)

Delivery = asyncio.Future[Message]
Report = tuple[Delivery, KafkaError | None, Message]

_POLL_TIMEOUT = 0.1
_EXIT_TIMEOUT = 10.0
_PURGE_TIMEOUT = 1.0


class DeliveryPoller:
    """A thread that runs a client's callbacks until stopped, then closes it and calls `on_close`.

    If the process ends first, it delivers what is queued, and logs how many records it could not.
    """

    def __init__(self, make_client: Callable[[], Producer]) -> None:
        self._make_client = make_client
        self.client = make_client()
        self.fatal_error: KafkaError | None = None  # Set when `client` accepts no more records.
        self.on_close: Callable[[], object] = lambda: None
        self.flush_requested = False  # Set it to send what is queued without waiting for `linger.ms`.
        # Set it to replace a client that has had a fatal error. Its cause, such as a missing ACL, may be gone.
        self.new_client_requested = False
        self._stopped = False
        self._exit_deadline: float | None = None  # Set while the process waits to exit.
        self._unseen_failures = 0  # Failed deliveries that no running loop is left to await.
        self._last_failure = ""
        self._exit_hook = ExitHook(self._wait_at_exit)
        self._thread = native.Thread(self._run, "guardian-reports")
        self._thread.start()

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def stop(self) -> None:
        self._stopped = True

    def on_delivery(
        self, reports: LoopQueue[Report], delivery: Delivery, error: KafkaError | None, message: Message
    ) -> None:
        """Pass a delivery report from this thread to an event loop."""
        if error and error.code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            error = self.fatal_error or error  # A fatal error purges the queue, so it is the real cause.
        if error and (self._exit_deadline or not reports.loop.is_running()):
            self._unseen_failures += 1
            self._last_failure = error.str()
            if not self._exit_deadline:
                with suppress(RuntimeError):  # The loop has closed. One that has only stopped may run again.
                    reports.loop.call_soon_threadsafe(self._mark_failure_seen)
        reports.put((delivery, error, message))

    def _mark_failure_seen(self) -> None:
        self._unseen_failures = max(self._unseen_failures - 1, 0)

    def _run(self) -> None:
        try:
            while not self._stopped or len(self.client):
                try:
                    self._poll()
                except Exception as error:  # Keep polling, or the remaining deliveries would never resolve.
                    # A delivery callback that follows a fatal error turns it into a SystemError.
                    cause: BaseException | None = error
                    while isinstance(cause, SystemError):
                        cause = cause.__cause__
                    if isinstance(cause, KafkaException) and cause.args[0].fatal():
                        self.fatal_error = cause.args[0]
                        log.error("the producer has failed: %s", printable(cause.args[0].str()))
                    else:
                        log.exception("error in a callback of the producer")
            self._log_unseen_failures()
            self.client.close()
        finally:
            self._exit_hook.cancel()
            self.on_close()

    def _poll(self) -> None:
        if self._exit_deadline:
            self._flush_at_exit(self._exit_deadline)
        poll, self.flush_requested = self.client.flush if self.flush_requested else self.client.poll, False
        if not poll(_POLL_TIMEOUT) and self.new_client_requested and not len(self.client):
            self.new_client_requested = False
            if self.fatal_error:
                self.client, self.fatal_error = self._make_client(), None

    def _wait_at_exit(self) -> None:
        """The thread does the work, since it may close the client at any moment."""
        deadline = self._exit_deadline = time.monotonic() + _EXIT_TIMEOUT
        give_up_at = deadline + 2 * _PURGE_TIMEOUT
        while self._exit_deadline and not self.closed and time.monotonic() < give_up_at:
            time.sleep(0.01)
        time.sleep(0.001)  # Under gevent, this lets the thread's last log line be written.

    def _flush_at_exit(self, deadline: float) -> None:
        if self.client.flush(max(deadline - time.monotonic(), 0)):
            self.client.purge()
            self.client.flush(_PURGE_TIMEOUT)
        self._log_unseen_failures()
        self._exit_deadline = None

    def _log_unseen_failures(self) -> None:
        if count := self._unseen_failures:
            self._unseen_failures = 0
            log.error(
                "a producer was not closed, and %d of its records were not acknowledged: %s",
                count,
                printable(self._last_failure),
            )


def resolve_delivery(report: Report) -> None:
    delivery, error, message = report
    if delivery.cancelled():
        return
    if error is None:
        delivery.set_result(message)
    else:
        delivery.set_exception(KafkaException(error))
