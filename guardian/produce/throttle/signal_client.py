"""A throttle's background thread: it reads budgets from Kafka, and writes demand reports to Kafka."""

import ctypes
import logging
import math
import threading
import time

from confluent_kafka import OFFSET_END, KafkaException

from guardian.errors import GuardianError
from guardian.kafka.channel import Reader, Writer
from guardian.kafka.settings import Settings
from guardian.logs import RateLimitedLog
from guardian.produce import native
from guardian.produce.throttle import metrics
from guardian.produce.throttle.budgets import BudgetTable
from guardian.text import printable
from guardian.wire.signals import PARTITION, Budget, SignalTopics, UnreadableSignal

log = logging.getLogger("guardian.throttle")

TICK_INTERVAL = 1.0
POLL_TIMEOUT = 0.1
RETRY_DELAY = 5.0


class SignalClient:
    """No failure here stops producing: the budgets expire, and a log line gives the reason."""

    def __init__(
        self, kafka: Settings, topics: SignalTopics, budgets: BudgetTable, lock: threading.Lock
    ) -> None:
        self._kafka, self._topics, self._budgets, self._lock = kafka, topics, budgets, lock
        self._reader: Reader | None = None
        self._writer: Writer | None = None
        self._log_once = RateLimitedLog(log, interval=math.inf)
        self._lost: dict[str, bool] = {}  # For each topic in use: whether all its budgets have expired.
        self._stopping = threading.Event()
        self._thread = native.Thread(self._run, "guardian-throttle")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(1.0)

    def leak(self) -> None:
        """Call in a forked child, where freeing the clients would join threads that do not exist."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _run(self) -> None:
        last_tick = time.monotonic()
        retry_at = 0.0
        while not self._stopping.is_set():
            try:
                if time.monotonic() - last_tick >= TICK_INTERVAL:
                    last_tick = time.monotonic()
                    self._tick()
                if time.monotonic() >= retry_at:
                    until_tick = max(last_tick + TICK_INTERVAL - time.monotonic(), 0)
                    self._read_budgets(min(POLL_TIMEOUT, until_tick))
                else:
                    self._stopping.wait(POLL_TIMEOUT)
            except Exception as error:  # The user's OAuth callback runs here. Budgets must still expire.
                cause = error if isinstance(error, GuardianError | KafkaException) else type(error).__name__
                self._warn(f"cannot use the signal topics: {cause}")
                retry_at = time.monotonic() + RETRY_DELAY
        with self._lock:
            demand = self._budgets.tick(time.monotonic())
            self._budgets.clear(time.monotonic())
        for report in demand:
            metrics.record(report, None)
        for client in self._writer, self._reader:
            if client:
                client.close()
        self._reader = self._writer = None

    def _read_budgets(self, timeout: float) -> None:
        if self._reader is None:
            self._reader = Reader(self._kafka, {self._topics.budgets: OFFSET_END}, PARTITION, self._warn)
        for message in self._reader.read(timeout):
            try:
                budget = Budget.decode(message.value())
            except UnreadableSignal as error:
                self._warn(f"ignoring a record in {self._topics.budgets}: {error}")
                continue
            with self._lock:
                self._budgets.receive(budget, time.monotonic())

    def _tick(self) -> None:
        with self._lock:
            now = time.monotonic()
            demands = self._budgets.tick(now)
            reports = [(demand, self._budgets.status(demand.topic, now)) for demand in demands]
        was_lost, self._lost = self._lost, {}
        for demand, status in reports:
            metrics.record(demand, status)
            topic = demand.topic
            lost = self._lost[topic] = bool(status and status.lost)
            if status and lost and not was_lost.get(topic):
                log.warning(
                    "No budget for %s has arrived in %.0f s, so it returns to full speed. Is the watcher running?",
                    printable(topic),
                    status.age,
                )
            elif status and was_lost.get(topic) and not lost:
                # Log the same problems again in the next outage.
                self._log_once = RateLimitedLog(log, interval=math.inf)
                log.info("Budgets for %s are arriving again.", printable(topic))
        for topic in was_lost.keys() - self._lost.keys():
            metrics.remove_gauges(topic)
        for demand, status in reports:
            if status and not status.lost:  # Watchers read demand only for topics that they protect.
                self._writer = self._writer or Writer(self._kafka, PARTITION, self._warn)
                self._writer.write(self._topics.demand, demand.topic, demand.encode())
        if self._writer:
            self._writer.poll()

    def _warn(self, problem: str) -> None:
        self._log_once(f"Throttle: {problem}. Producing continues.", kind=problem)
