"""nginx and the gate, in front of a Java service that writes a record for each request."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from benchmarks.freshness import java
from guardian.wire.signals import PRIORITIES
from tests.gate.running import send, start_gate
from tests.services import nginx, processes
from tests.services.cluster import Cluster
from tests.services.ports import free_port, listening


@contextlib.contextmanager
def start(cluster: Cluster, name: str, classes: Path, *, ask: bool) -> Iterator[int]:
    """Yield nginx's port. `POST /PRIORITY` writes to the topic `name`, which is also the signal prefix."""
    routes = [{"match": f"POST /{each}", "topics": name, "priority": each} for each in PRIORITIES]
    service_port = free_port()
    with (
        processes.spawn(
            java.command(classes, "HttpService", cluster.bootstrap, name, service_port)
        ) as service,
        start_gate({"kafka": cluster.settings, "signal_prefix": name, "routes": routes}) as gate,
        nginx.start(gate.port, service_port, ask=ask) as port,
    ):
        service.wait_until(lambda: listening(service_port))
        gate.wait_until(lambda: send(gate.port, "GET", "/readyz").status == 200)
        yield port
