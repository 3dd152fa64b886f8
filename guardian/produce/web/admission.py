"""Which requests get in. The ASGI and WSGI middleware differ only in how they wait and answer."""

import math
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass

from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.pools.adapters import meter
from guardian.produce.throttle.reservation import Reservation
from guardian.produce.throttle.throttle import Throttle, Throttled
from guardian.produce.web.client_rates import ClientRates
from guardian.produce.web.refusal import REQUESTS, Refusal
from guardian.produce.web.request_queue import Place, RequestQueue
from guardian.produce.web.routes import Request, Route, Router, router

HEALTH = ("/health", "/healthz", "/livez", "/readyz", "/metrics")

_NO_ROUTE = Route()


@dataclass
class AdmittedRequest:
    """A request that has paid for its records, and is running or queued."""

    line: RequestQueue
    place: Place
    ticket: Reservation | None

    @property
    def queued(self) -> bool:
        return self.place.state == "queued"

    def start(self) -> None:
        if self.place.state != "running":
            raise Refusal("queue")
        REQUESTS.labels("admitted").inc()

    def end(self, status: int | None) -> None:
        """A request that failed before it wrote gives its share of the budget back."""
        self.line.leave(self.place)
        if self.ticket:
            self.ticket.end(refund=status is None or status >= 300)


class Admission:
    """The limits of one web process. Each is optional.

    `routes` says which requests spend the budget of which topics, as `throttle` knows it.
    `concurrency` requests run at once. The queue holds as many more as can start within `latency`, if each
    takes `work`. While one of `pools` is full, nothing gets in. Each value of `client(request)` may send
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
        health: Iterable[str] = HEALTH,
    ) -> None:
        if throttle is not None and not isinstance(throttle, Throttle):
            raise ConfigError("throttle must be a Throttle; for a producer, pass producer.throttle")
        if throttle and not routes:
            raise ConfigError("a throttle needs routes, such as {'POST /orders': Route('orders')}")
        self._throttle = throttle
        self._route = routes if callable(routes) else router(routes or {})
        if routes and not callable(routes) and any(route.topics for route in routes.values()):
            self._need_throttle()

        work, self.latency = seconds(work, "work"), seconds(latency, "latency")
        if not work or not (concurrency is None or (isinstance(concurrency, int) and concurrency > 0)):
            raise ConfigError("concurrency must be a whole number above 0, and work a time above 0")
        self.queue_length = math.floor(round((concurrency or 0) * self.latency / work, 6))
        self._line = RequestQueue(concurrency or sys.maxsize, self.queue_length)
        self._pools = [meter(pool) for pool in pools]

        self._clients = None
        if client or client_rate is not None or client_burst is not None:
            burst = max(client_rate or 0, 1) if client_burst is None else client_burst
            if not (callable(client) and client_rate and client_rate > 0 and burst >= 1):
                raise ConfigError(
                    "a rate for each client needs client (a function of the request), client_rate above 0, "
                    "and client_burst, if given, of at least 1"
                )
            self._clients = client, ClientRates(client_rate, burst)

        self._health = {path.strip("/") for path in ([health] if isinstance(health, str) else health)}

    def is_health(self, path: str) -> bool:
        return path.strip("/") in self._health

    def enter(self, request: Request, wake: Callable[[], object]) -> AdmittedRequest:
        """Decide at once, or raise a `Refusal`. If the visit is queued, `wake` is called when that ends."""
        if self._clients:
            client, rates = self._clients
            if wait := rates.take(client(request), time.monotonic()):
                raise Refusal("client_rate", wait)
        if any(usage().full for usage in self._pools):
            raise Refusal("pool")
        route = self._route(request) or _NO_ROUTE
        place = Place(route.priority(request), wake)
        visit = AdmittedRequest(self._line, place, self._pay(route, place) if route.topics else None)
        self._line.enter(place)
        return visit

    def _pay(self, route: Route, place: Place) -> Reservation:
        throttle = self._need_throttle()
        for paid, topic in enumerate(route.topics):
            try:
                throttle.admit(topic, place.priority, 0)
            except Throttled as refusal:
                Reservation(throttle, place.priority, route.topics[:paid]).end(refund=True)
                raise Refusal.of(refusal) from None
        return Reservation(throttle, place.priority, route.topics)

    def _need_throttle(self) -> Throttle:
        if self._throttle is None:
            raise ConfigError("a Route with topics needs a throttle, such as producer.throttle")
        return self._throttle
