"""Delivery reports, on their way from librdkafka's queue to futures on an event loop."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

log = logging.getLogger(__name__)

Delivery = asyncio.Future[Message]

_POLL = 0.1


class Poller:
    """A thread that runs a client's callbacks until stopped, then closes the client and calls `then`."""

    def __init__(self, client: Producer, then: Callable[[], object] | None) -> None:
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()  # a waiter that gives up must not cancel it
        self._stopped = self._hurried = False
        threading.Thread(target=self._run, args=(client, then), name="guardian-reports", daemon=True).start()

    def hurry(self) -> None:
        """Send what is queued without waiting for `linger.ms`."""
        self._hurried = True

    def stop(self) -> None:
        self._stopped = True

    def _run(self, client: Producer, then: Callable[[], object] | None) -> None:
        try:
            while not self._stopped:
                serve, self._hurried = client.flush if self._hurried else client.poll, False
                try:
                    serve(_POLL)
                except Exception:  # a fatal error or a user's callback; deliveries must still be reported
                    log.exception("error in a callback of the producer")
            client.close()
        finally:
            if then:
                then()
            self.done.set_result(None)


class Reports:
    """Carries reports to one loop, with one wake-up for as many as have gathered."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._gathered: deque[tuple[Delivery, KafkaError | None, Message]] = deque()
        self._announced = False

    def add(self, delivery: Delivery, error: KafkaError | None, message: Message) -> None:
        self._gathered.append((delivery, error, message))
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
