"""The parts that the watcher runs for each cluster. Clusters share no thread, connection or lock."""

import threading
from contextlib import ExitStack

from guardian.errors import ConfigError
from guardian.history.history import History
from guardian.kafka.settings import normalized
from guardian.kafka.validation import check_properties
from guardian.notify.receivers import Receivers
from guardian.notify.settings import Notify
from guardian.service.config import ClusterConfig
from guardian.service.monitor import Monitor
from guardian.service.notifying import NoticeLoop
from guardian.service.throttling import ThrottleLoop
from guardian.watch.watcher import Watcher


class Cluster:
    """`name` is None without `clusters:`. Creating one does no network I/O."""

    def __init__(
        self,
        name: str | None,
        config: ClusterConfig,
        history: History,
        notify: Notify | None,
        receivers: Receivers | None,
    ) -> None:
        self.name = name
        self.report_lock = threading.Lock()  # A large cluster's report takes tens of megabytes to encode.
        try:
            self.config = config = config.model_copy(update={"kafka": normalized(config.kafka)})
            check_properties(config.kafka)
            self.throttle_loop = ThrottleLoop(
                config.kafka, config.protect, config.name, signal_prefix=config.signal_prefix, cluster=name
            )
            watcher = Watcher(
                config.kafka,
                config.scope,
                window=config.window,
                age_budget=config.age_budget,
                all_topics=not config.groups,
            )
        except ConfigError as error:
            raise ConfigError(f"clusters.{name}: {error}") if name else error from None
        recorder = history.cluster(name, config.kafka["bootstrap.servers"], self.throttle_loop.state)
        self.monitor = Monitor(watcher, config.interval, recorder, name)
        self.notice_loop = NoticeLoop(config, name, self.monitor, notify, receivers)
        self._running = ExitStack()

    def start(self, page: str) -> None:
        """`page` is the address that notices link to."""
        for part in self.monitor, self.throttle_loop:
            part.start()
            self._running.callback(part.stop)
        self.notice_loop.start(page)
        self._running.callback(self.notice_loop.stop)

    def stop(self) -> None:
        self._running.close()
