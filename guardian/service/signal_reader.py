"""Reads the throttle's state from the signal topics, for `guardian throttle` and `top`. It writes nothing."""

import time
from typing import Any

from confluent_kafka import OFFSET_END

from guardian.control.demand import DemandReports
from guardian.control.overview import overview
from guardian.kafka.channel import Reader
from guardian.kafka.settings import Settings
from guardian.wire.signals import PARTITION, Budget, Demand, SignalTopics, UnreadableSignal

MAX_BUDGETS = 10_000
MAX_ERRORS = 10


class SignalReader:
    """Not thread-safe. Its state is complete about two seconds after it is `ready`."""

    def __init__(self, kafka: Settings, signal_prefix: str | None = None) -> None:
        self.topics = topics = SignalTopics.with_prefix(signal_prefix)
        self.errors: list[str] = []
        self._budgets: dict[tuple[str, str | None, str], tuple[Budget, float]] = {}  # With its expiry time.
        self._reports = DemandReports()
        starts = dict.fromkeys((topics.budgets, topics.demand), OFFSET_END)
        self._reader = Reader(kafka, starts, PARTITION, self._add_error)

    @property
    def ready(self) -> bool:
        return self.topics.budgets not in self._reader.catching_up or bool(self._budgets)

    def poll(self, timeout: float = 0) -> None:
        """Call at least once a second."""
        for message in self._reader.read(timeout, limit=20_000):
            now = time.monotonic()
            try:
                if message.topic() == self.topics.demand:
                    self._reports.add(Demand.decode(message.value()), now)
                    continue
                budget = Budget.decode(message.value())
            except UnreadableSignal as error:
                self._add_error(f"ignoring a record in {message.topic()}: {error}")
                continue
            key = budget.watcher, budget.group, budget.topic
            if key in self._budgets or len(self._budgets) < MAX_BUDGETS:
                self._budgets[key] = budget, now + budget.ttl

    def state(self) -> dict[str, Any]:
        """`topics` and `errors`, as in a watcher's own state."""
        now = time.monotonic()
        self._reports.expire(now)
        self._budgets = {key: entry for key, entry in self._budgets.items() if entry[1] > now}
        budgets = [budget for budget, _ in self._budgets.values()]
        return {"topics": overview(budgets, self._reports.demands), "errors": list(self.errors)}

    def close(self) -> None:
        self._reader.close()

    def _add_error(self, error: str) -> None:
        if error not in self.errors:
            self.errors = [*self.errors, error][-MAX_ERRORS:]
