"""Decides which requests to admit. The ASGI and WSGI middleware differ only in how they wait and respond."""

import math
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass

from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.pools.adapters import usage_reader
from guardian.produce.throttle.reservations import Reservation
from guardian.produce.throttle.throttle import Priority, Throttle, Throttled
from guardian.produce.web.client_rates import ClientRates
from guardian.produce.web.refusal import REQUESTS, Refusal
from guardian.produce.web.request_queue import QueueEntry, RequestQueue
from guardian.produce.web.routes import Request, Route, Router, build_router

HEALTH_PATHS = ("/health", "/healthz", "/livez", "/readyz", "/metrics")

_NO_ROUTE = Route()


@dataclass
class AdmittedRequest:
    """A request that has passed the rate, pool and budget checks, and has been offered to the queue."""

    queue: RequestQueue
    entry: QueueEntry
    reservation: Reservation | None

    @property
    def queued(self) -> bool:
        return self.entry.state == "queued"

    def start(self) -> None:
        """Raise a `Refusal` if the queue was full, or the request was displaced or waited too long."""
        if self.entry.state != "running":
            raise Refusal("queue")
        REQUESTS.labels("admitted").inc()

    def end(self, status: int | None) -> None:
        """Leave the queue. If the request failed before it produced, refund its reservation."""
        self.queue.leave(self.entry)
        if self.reservation:
            self.reservation.end(refund=status is None or status >= 300)


class Admission:
    """The limits of one web process. Each is optional.

    `routes` maps requests to the topics that they write to, and `throttle` has those topics' budgets.
    `concurrency` requests run at once. The queue holds as many more as can start within `latency`, if each
    takes `work`. While one of `pools` is full, requests are refused. Each value of `client(request)` may send
    `client_rate` requests a second. The paths in `health` are never refused.
    """

    def __init__(
        self,
        throttle: Throttle | None = None,
        routes: Mapping[str, Route] | Router | None = None,
        *,
        concurrency: int | None = None,
        work: Duration = 0.1,
        latency: Duration = 1.0,
        pools: Iterable[object] = (),
        client: Callable[[Request], Hashable] | None = None,
        client_rate: float | None = None,
        client_burst: float | None = None,
        health: Iterable[str] = HEALTH_PATHS,
    ) -> None:
        if throttle is not None and not isinstance(throttle, Throttle):
            raise ConfigError("throttle must be a Throttle; for a producer, pass producer.throttle")
        if throttle and not routes:
            raise ConfigError("a throttle needs routes, such as {'POST /orders': Route('orders')}")
        self._throttle = throttle
        self._find_route = routes if callable(routes) else build_router(routes or {})
        if routes and not callable(routes) and any(route.topics for route in routes.values()):
            self._require_throttle()

        work, self.latency = seconds(work, "work"), seconds(latency, "latency")
        if not work or not (concurrency is None or (isinstance(concurrency, int) and concurrency > 0)):
            raise ConfigError("concurrency must be a whole number above 0, and work a time above 0")
        self.queue_length = math.floor(round((concurrency or 0) * self.latency / work, 6))
        self._queue = RequestQueue(concurrency or sys.maxsize, self.queue_length)
        self._pools = [usage_reader(pool) for pool in pools]

        self._clients = None
        if client or client_rate is not None or client_burst is not None:
            burst = max(client_rate or 0, 1) if client_burst is None else client_burst
            if not (callable(client) and client_rate and client_rate > 0 and burst >= 1):
                raise ConfigError(
                    "a rate for each client needs client (a function of the request), client_rate above 0, "
                    "and client_burst, if given, of at least 1"
                )
            self._clients = client, ClientRates(client_rate, burst)

        self._health_paths = {path.strip("/") for path in ([health] if isinstance(health, str) else health)}

    def is_health_check(self, path: str) -> bool:
        return path.strip("/") in self._health_paths

    def enter(self, request: Request, wake: Callable[[], object]) -> AdmittedRequest:
        """Never waits. May raise a `Refusal`. `wake` is called when a queued request starts or is displaced."""
        if self._clients:
            client, rates = self._clients
            if wait := rates.take(client(request), time.monotonic()):
                raise Refusal("client_rate", wait)
        if any(usage().full for usage in self._pools):
            raise Refusal("pool")
        route = self._find_route(request) or _NO_ROUTE
        entry = QueueEntry(route.priority(request), wake)
        reservation = self._reserve(route, entry.priority) if route.topics else None
        self._queue.enter(entry)
        return AdmittedRequest(self._queue, entry, reservation)

    def _reserve(self, route: Route, priority: Priority) -> Reservation:
        throttle = self._require_throttle()
        take_budget(throttle, dict.fromkeys(route.topics, 1), priority)
        return Reservation(throttle, priority, route.topics)

    def _require_throttle(self) -> Throttle:
        if self._throttle is None:
            raise ConfigError("a Route with topics needs a throttle, such as producer.throttle")
        return self._throttle


def take_budget(throttle: Throttle, records: Mapping[str, int], priority: Priority) -> None:
    """Take the budget for this many records on each topic, or take none and raise a `Refusal`. Never waits."""
    for index, (topic, count) in enumerate(records.items()):
        try:
            throttle.admit(topic, priority, 0, count)
        except Throttled as error:
            for taken in list(records)[:index]:
                throttle.charge(taken, priority, -records[taken])
            raise Refusal.from_error(error) from None
