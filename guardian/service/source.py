"""Where a live view gets its readings: a running watcher, or Kafka itself."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from guardian.kafka import clients
from guardian.kafka.settings import Settings
from guardian.service.listener import Listener
from guardian.service.monitor import Monitor
from guardian.service.remote import Remote
from guardian.watch.readings import Report
from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher

_INTERVAL = 1.0
_WINDOW = 30.0


class Source(Protocol):
    """Any thread may call these. While there is no current answer they raise a GuardianError that says why."""

    def report(
        self,
        groups: Sequence[str] = (),
        topics: Sequence[str] = (),
        *,
        partitions: bool = True,
        history: int = 0,
    ) -> Report:
        """The groups and topics that match, with up to `history` points of each group's last hour."""

    def throttle(self) -> dict[str, Any]:
        """`topics`, as `control.overview` makes them, and `errors`."""


@contextlib.contextmanager
def open_source(kafka: Settings, watcher: str | None, scope: Scope) -> Iterator[Source]:
    """Fails at once if the cluster cannot be used. `scope` narrows what is sampled from Kafka."""
    if watcher is not None:
        yield Remote(watcher, scope.excluded_groups, scope.excluded_topics)
        return
    clients.reach(kafka)
    with contextlib.closing(_Direct(kafka, scope)) as direct:
        yield direct


class _Direct:
    """Samples the cluster, and overhears the throttle's signals. It writes nothing."""

    def __init__(self, kafka: Settings, scope: Scope) -> None:
        self._listener = Listener(kafka)
        self._monitor = Monitor(Watcher(kafka, scope, window=_WINDOW), _INTERVAL)
        self._signals = self._listener.state()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="guardian-listener", daemon=True)
        self._monitor.start()
        self._thread.start()

    def report(
        self,
        groups: Sequence[str] = (),
        topics: Sequence[str] = (),
        *,
        partitions: bool = True,
        history: int = 0,
    ) -> Report:
        return self._monitor.report(groups, topics, partitions=partitions, history=history)

    def throttle(self) -> dict[str, Any]:
        return self._signals

    def close(self) -> None:
        self._closing.set()
        self._monitor.stop(1)
        self._thread.join(1)

    def _listen(self) -> None:
        try:
            while not self._closing.wait(0.25):
                self._listener.poll(0)
                self._signals = self._listener.state()
        finally:
            self._signals = {"topics": [], "errors": ["the throttle's signals are no longer read"]}
            self._listener.close()
