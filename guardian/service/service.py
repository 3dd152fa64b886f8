"""`guardian watch` as an object: the monitor, the throttle and the HTTP server."""

from contextlib import ExitStack
from typing import Self

from guardian.listen import address
from guardian.service import web
from guardian.service.config import Config
from guardian.service.monitor import Monitor
from guardian.service.throttling import ThrottleLoop
from guardian.watch.watcher import Watcher


class Service:
    """Runs on its own threads for the length of a `with` block. It is a `ReportSource`."""

    def __init__(self, config: Config, *, serve: bool = True) -> None:
        self.url: str | None = None
        self._config = config
        self._serve = serve
        self._running = ExitStack()
        self._throttle_loop = ThrottleLoop(
            config.kafka, config.protect, config.name, signal_prefix=config.signal_prefix
        )
        self.throttle = self._throttle_loop.state
        watcher = Watcher(
            config.kafka,
            config.scope,
            window=config.window,
            age_budget=config.age_budget,
            all_topics=not config.groups,
        )
        self._monitor = Monitor(watcher, config.interval)
        self.report = self._monitor.report

    def __enter__(self) -> Self:
        if self._serve:  # First, so that nothing has started if the address is taken.
            app = web.application(self._monitor, self._throttle_loop, self._config)
            self.url = self._running.enter_context(web.serving(app, *address(self._config.listen)))
        for part in self._monitor, self._throttle_loop:
            part.start()
            self._running.callback(part.stop)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
