"""A thread for each broker, so that one that hangs delays no request to the others."""

import queue
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from kio.schema.errors import ErrorCode

from guardian.errors import GuardianError
from guardian.kafka.admin.connection import Address, Connection, Options, log
from guardian.kafka.admin.errors import RequestError
from guardian.text import printable

T = TypeVar("T")
_Job = tuple[Callable[[Connection], Any], Future[Any]]
# After a timeout, requests wait this long for a new connection: only that one request may have been slow.
_RECONNECT_GRACE = 0.5


class Broker:
    """Once the broker has not responded for the timeout, requests fail immediately until it responds again.

    So a frozen broker costs its callers one timeout, and not one for each request. Callers wait for what
    they submit, so the queue holds no more than their current calls.
    """

    def __init__(self, address: Address, options: Options) -> None:
        self._address = address
        self._options = options
        self._connection: Connection | None = None
        self._waiting_since: float | None = None
        self._closed = False
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        threading.Thread(target=self._run, name="guardian-broker", daemon=True).start()

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._time_left() > 0

    def submit(self, job: Callable[[Connection], T]) -> Future[T]:
        """Run `job` on the broker's thread. Get its outcome with `result`."""
        future: Future[T] = Future()
        if self._time_left() > 0:
            self._jobs.put((job, future))
        else:
            future.set_exception(RequestError.of(ErrorCode.request_timed_out))
        return future

    def result(self, future: Future[T]) -> T | RequestError:
        # The socket's own timeout is not enough: a DNS lookup or a token request may hang too.
        while not wait([future], max(0, self._time_left())).done:
            if self._time_left() <= 0:
                future.cancel()
                return RequestError.of(ErrorCode.request_timed_out)
        error = future.exception()
        return error if isinstance(error, RequestError) else future.result()

    def close(self) -> None:
        self._closed = True
        self._jobs.put(None)

    def _time_left(self) -> float:
        if self._closed:
            return 0
        now, since, connection = time.monotonic(), self._waiting_since, self._connection
        silence = (
            0 if since is None else now - max(since, connection.last_response_at if connection else since)
        )
        return self._options.timeout + _RECONNECT_GRACE - silence

    def _run(self) -> None:
        while queued := self._jobs.get():
            if queued[1].set_running_or_notify_cancel():
                self._waiting_since = time.monotonic()
                self._run_job(*queued)
                self._waiting_since = None
            del queued  # Free the response, which may be large.
        self._disconnect()

    def _run_job(self, job: Callable[[Connection], Any], future: Future[Any]) -> None:
        try:
            future.set_result(self._attempt(job))
        except RequestError as error:
            future.set_exception(error.with_traceback(None))
        except (OSError, UnicodeError, GuardianError) as error:
            # New requests now wait only for _RECONNECT_GRACE, not for another whole timeout.
            self._waiting_since = time.monotonic() - self._options.timeout
            self._disconnect()
            failure = self._explain(error)
            log.debug("%s", failure)
            self._fail_queued(failure)
            future.set_exception(failure)
            if isinstance(error, TimeoutError):
                self._reconnect()
        except Exception as error:  # A bug, which the caller should see.
            future.set_exception(error)

    def _attempt(self, job: Callable[[Connection], T]) -> T:
        if self._connection and self._connection.usable:
            with suppress(ConnectionError, ssl.SSLError):  # Brokers close idle connections.
                return job(self._connection)
        self._disconnect()
        self._connection = Connection(self._address, self._options)
        return job(self._connection)

    def _fail_queued(self, failure: RequestError) -> None:
        while not self._jobs.empty():
            if (queued := self._jobs.get()) is None:
                self._jobs.put(None)
                return
            if queued[1].set_running_or_notify_cancel():
                queued[1].set_exception(failure)

    def _reconnect(self) -> None:
        """Retry after each timeout, until the broker accepts or refuses the connection."""
        with suppress(OSError, GuardianError):
            while not (self._closed or self._connection):
                with suppress(TimeoutError):
                    self._connection = Connection(self._address, self._options)

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _explain(self, error: Exception) -> RequestError:
        if isinstance(error, TimeoutError):
            return RequestError.of(ErrorCode.request_timed_out)
        if isinstance(error, GuardianError):
            return RequestError(str(error), ErrorCode.sasl_authentication_failed)
        reason = getattr(error, "strerror", None) or error
        message = printable(f"cannot reach the broker at {self._address[0]}:{self._address[1]}: {reason}")
        untrusted = isinstance(error, ssl.SSLCertVerificationError)
        return RequestError(message, ErrorCode.network_exception, retriable=not untrusted)
