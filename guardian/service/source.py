"""Where `guardian top` gets its readings: a running watcher, or Kafka itself."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from guardian.history.history import History
from guardian.history.recorder import Recorder
from guardian.history.settings import HistorySettings
from guardian.kafka import clients
from guardian.kafka.settings import Settings
from guardian.service.monitor import Monitor
from guardian.service.signal_reader import SignalReader
from guardian.service.watcher_client import WatcherClient
from guardian.watch.readings import Report
from guardian.watch.scope import Names, Scope
from guardian.watch.watcher import Watcher


class ReportSource(Protocol):
    """Thread-safe. While there is no current data, these raise a GuardianError that says why."""

    def report(
        self, groups: Names = (), topics: Names = (), *, partitions: bool = True, history: int = 0
    ) -> Report:
        """The groups and topics that match, with up to `history` points of each group's last hour."""

    def throttle(self) -> dict[str, Any]:
        """The throttle's state: `topics`, in the format of `control.overview`, and `errors`."""


@contextlib.contextmanager
def open_source(kafka: Settings, watcher: str | None, scope: Scope) -> Iterator[ReportSource]:
    """Fails at once if the cluster cannot be used. `scope` narrows what is sampled from Kafka."""
    if watcher is not None:
        yield WatcherClient(watcher, scope.excluded_groups, scope.excluded_topics)
        return
    clients.reach(kafka)
    history = History(HistorySettings(enabled=False))
    recorder = history.cluster(None, str(kafka["bootstrap.servers"]))
    with history, contextlib.closing(_KafkaSource(kafka, scope, recorder)) as source:
        yield source


class _KafkaSource:
    """Samples the cluster, and reads the throttle's signal topics. It writes nothing."""

    def __init__(self, kafka: Settings, scope: Scope, recorder: Recorder) -> None:
        self._signal_reader = SignalReader(kafka)
        self._monitor = Monitor(Watcher(kafka, scope, window=30.0), 1.0, recorder)
        self.report = self._monitor.report
        self._throttle_state = self._signal_reader.state()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read_signals, name="guardian-signal-reader", daemon=True)
        self._monitor.start()
        self._thread.start()

    def throttle(self) -> dict[str, Any]:
        return self._throttle_state

    def close(self) -> None:
        self._closing.set()
        self._monitor.stop(1)
        self._thread.join(1)

    def _read_signals(self) -> None:
        try:
            while not self._closing.wait(0.25):
                self._signal_reader.poll(0)
                self._throttle_state = self._signal_reader.state()
        finally:
            self._throttle_state = {"topics": [], "errors": ["the throttle's signals are no longer read"]}
            self._signal_reader.close()
