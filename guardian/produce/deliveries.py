"""Delivery reports, on their way from librdkafka's queue to futures on an event loop."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from guardian.text import printable

log = logging.getLogger(__name__)

Delivery = asyncio.Future[Message]

_POLL = 0.1
_MAX_GATHERED = 1000


class Poller:
    """A thread that runs a client's callbacks until stopped, then closes the client and calls `then`."""

    def __init__(self, make_client: Callable[[], Producer]) -> None:
        self._make_client = make_client
        self.client = make_client()
        self.fatal: KafkaError | None = None  # why `client` takes no more records
        self.then: Callable[[], object] = lambda: None
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()  # a waiter that gives up must not cancel it
        self._stopped = self._hurried = self._renewing = False
        threading.Thread(target=self._run, name="guardian-reports", daemon=True).start()

    def hurry(self) -> None:
        """Send what is queued without waiting for `linger.ms`."""
        self._hurried = True

    def renew(self) -> None:
        """Replace a client that has had a fatal error. Its cause, such as a missing ACL, may be gone."""
        self._renewing = True

    def stop(self) -> None:
        self._stopped = True

    def explain(self, error: KafkaError | None) -> KafkaError | None:
        """A fatal error purges the queue, and the reports would tell only of the purge."""
        purged = error and error.code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)
        return self.fatal if purged and self.fatal else error

    def _run(self) -> None:
        try:
            while not self._stopped:
                try:
                    self._serve()
                except Exception as error:  # deliveries must still be reported
                    if isinstance(error, KafkaException) and error.args[0].fatal():
                        self.fatal = error.args[0]
                        log.error("the producer has failed: %s", printable(error.args[0].str()))
                    else:
                        log.exception("error in a callback of the producer")
            self.client.close()
        finally:
            self.then()
            self.done.set_result(None)

    def _serve(self) -> None:
        serve, self._hurried = self.client.flush if self._hurried else self.client.poll, False
        if not serve(_POLL) and self._renewing and not len(self.client):
            self._renewing = False
            if self.fatal:
                self.client, self.fatal = self._make_client(), None


class Reports:
    """Carries reports to one loop, with one wake-up for as many as have gathered."""

    def __init__(self, loop: asyncio.AbstractEventLoop, poller: Poller) -> None:
        self.loop = loop
        self._poller = poller
        self._gathered: deque[tuple[Delivery, KafkaError | None, Message]] = deque()
        self._announced = False

    @property
    def overdue(self) -> bool:
        """The loop needs a turn. A caller that never waits would hold it, while reports pile up."""
        return len(self._gathered) > _MAX_GATHERED

    def add(self, delivery: Delivery, error: KafkaError | None, message: Message) -> None:
        self._gathered.append((delivery, self._poller.explain(error), message))
        if not self._announced:
            self._announced = True
            with suppress(RuntimeError):  # the loop is closed, so nobody waits
                self.loop.call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._announced = False
        while self._gathered:
            delivery, error, message = self._gathered.popleft()
            if delivery.cancelled():
                continue
            if error is None:
                delivery.set_result(message)
            else:
                delivery.set_exception(KafkaException(error))
