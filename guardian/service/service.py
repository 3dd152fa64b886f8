"""`guardian watch` as an object: each cluster's monitor, throttle and notices, the history, and the HTTP server."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from guardian.history.history import History
from guardian.listen import address
from guardian.notify.receivers import Receivers
from guardian.service import web
from guardian.service.access import Certificate, Password
from guardian.service.cluster import Cluster
from guardian.service.config import Config


class Service:
    """Runs on its own threads for the length of a `with` block. It is a `ReportSource` for its first cluster."""

    def __init__(self, config: Config, *, serve: bool = True) -> None:
        self.url: str | None = None
        self._config = config
        self._serve = serve
        self._running = ExitStack()
        self._receivers = Receivers(config.notify.to) if config.notify and config.notify.to else None
        self.history = History(config.history, name=config.name, port=address(config.listen)[1])
        self.clusters = [
            Cluster(name, each, self.history, config.notify, self._receivers)
            for name, each in config.by_cluster().items()
        ]
        self.report = self.clusters[0].monitor.report
        self.throttle = self.clusters[0].throttle_loop.state

    def __enter__(self) -> Self:
        config = self._config
        if self._serve:  # First, so that nothing has started if the address is taken.
            app = web.application(self.clusters, self.history, self._receivers, Password(config.password))
            tls = Certificate(config.tls).context if config.tls else None
            self.url = self._running.enter_context(web.serving(app, *address(config.listen), tls=tls))
        self._running.enter_context(self.history)
        if self._receivers:
            self._receivers.start()
            self._running.callback(self._receivers.stop)
        for cluster in self.clusters:
            cluster.start(self._page())
        self._running.callback(self._stop_clusters)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _page(self) -> str:
        if self._config.notify and self._config.notify.link:
            return self._config.notify.link
        return re.sub(r"(?<=//)(0\.0\.0\.0|\[::\])(?=:)", socket.gethostname(), self.url or "")

    def _stop_clusters(self) -> None:
        """Together, since each that is down takes seconds."""
        with ThreadPoolExecutor(len(self.clusters)) as threads:
            list(threads.map(Cluster.stop, self.clusters))
