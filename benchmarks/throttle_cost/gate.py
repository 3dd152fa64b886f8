"""Requests to an nginx that asks the gate, and to one that does not, in turn."""

import contextlib
import time
from http.client import HTTPConnection

from tests.gate.running import send, start_gate
from tests.produce.budgets import BudgetPublisher
from tests.services import nginx
from tests.services.waiting import until

PAUSE = 0.001  # before each request, so that it finds the servers asleep, as most real ones do


def measure(budgets: BudgetPublisher, budget: float, seconds: float) -> list[tuple[float, float]]:
    """Seconds for each pair of requests: (without the gate, with it)."""
    topic = budgets.cluster.create_topic()
    routes = [{"match": "POST /orders", "topics": topic}]
    with (
        start_gate(
            {"kafka": budgets.cluster.settings, "signal_prefix": budgets.prefix, "routes": routes}
        ) as gate,
        nginx.start(gate.port, ask=False) as plain_port,
        nginx.start(gate.port) as gated_port,
        contextlib.closing(HTTPConnection("127.0.0.1", plain_port, timeout=10)) as plain,
        contextlib.closing(HTTPConnection("127.0.0.1", gated_port, timeout=10)) as gated,
    ):
        for limit, status in (0, 429), (budget, 200):
            budgets.set(topic, normal=limit)
            until(lambda status=status: send(gated_port, "POST", "/orders").status == status)
        pairs, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            pairs.append((_time(plain), _time(gated)))
        # Requests also pass if the gate is down.
        until(lambda: budgets.admitted(topic) >= len(pairs), 10, message="the gate did not see every request")
    return pairs


def _time(connection: HTTPConnection) -> float:
    time.sleep(PAUSE)
    started = time.perf_counter()
    connection.request("POST", "/orders", b"x" * 100)
    response = connection.getresponse()
    response.read()
    if response.status != 200:
        raise RuntimeError(f"nginx answered {response.status}")
    return time.perf_counter() - started
