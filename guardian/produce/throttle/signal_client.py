"""A throttle's thread: it brings budgets from Kafka to the gate, and takes the gate's demand to Kafka."""

import ctypes
import logging
import threading
import time

from confluent_kafka import OFFSET_END, KafkaException

from guardian.errors import GuardianError
from guardian.kafka.channel import Reader, Writer
from guardian.kafka.settings import Settings
from guardian.produce.throttle import metrics
from guardian.produce.throttle.budgets import BudgetTable
from guardian.text import printable
from guardian.wire.signals import PARTITION, Budget, SignalTopics, UnreadableSignal

log = logging.getLogger("guardian.throttle")

TICK = 1.0
POLL = 0.1
RETRY = 5.0
MAX_COMPLAINTS = 32


class SignalClient:
    """Whatever goes wrong here, producing goes on: the gate's budgets expire, and a log line says why."""

    def __init__(
        self, kafka: Settings, topics: SignalTopics, gate: BudgetTable, lock: threading.Lock
    ) -> None:
        self._kafka, self._topics, self._gate, self._lock = kafka, topics, gate, lock
        self._reader: Reader | None = None
        self._writer: Writer | None = None
        self._said: set[str] = set()
        self._lost: dict[str, bool] = {}  # By topic in use.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guardian-throttle", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(1.0)

    def abandon(self) -> None:
        """After a fork. Freeing the parent's clients would wait for threads that the child does not have."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _run(self) -> None:
        ticked = time.monotonic()
        retry = 0.0
        while not self._stopping.is_set():
            try:
                if time.monotonic() - ticked >= TICK:
                    ticked = time.monotonic()
                    self._tick()
                if time.monotonic() >= retry:
                    self._listen(min(POLL, max(ticked + TICK - time.monotonic(), 0)))
                else:
                    self._stopping.wait(POLL)
            except (GuardianError, KafkaException) as error:
                self._complain(f"cannot use the signal topics: {error}")
                retry = time.monotonic() + RETRY
            except Exception as error:  # The user's OAuth callback runs here. Budgets must still expire.
                self._complain(f"cannot use the signal topics: {type(error).__name__}")
                retry = time.monotonic() + RETRY
        with self._lock:
            demand = self._gate.tick(time.monotonic())
            self._gate.open(time.monotonic())
        for report in demand:
            metrics.record(report, None)
        for client in self._writer, self._reader:
            if client:
                client.close()
        self._reader = self._writer = None

    def _listen(self, timeout: float) -> None:
        if self._reader is None:
            self._reader = Reader(self._kafka, {self._topics.budgets: OFFSET_END}, PARTITION, self._complain)
        for message in self._reader.read(timeout):
            try:
                budget = Budget.decode(message.value())
            except UnreadableSignal as error:
                self._complain(f"ignoring a record in {self._topics.budgets}: {error}")
                continue
            with self._lock:
                self._gate.receive(budget, time.monotonic())

    def _tick(self) -> None:
        with self._lock:
            now = time.monotonic()
            reports = [(demand, self._gate.status(demand.topic, now)) for demand in self._gate.tick(now)]
        was_lost, self._lost = self._lost, {}
        for demand, status in reports:
            metrics.record(demand, status)
            topic = demand.topic
            lost = self._lost[topic] = bool(status and status.lost)
            if status and lost and not was_lost.get(topic):
                log.warning(
                    "No budget for %s has come in %.0f s, so it returns to full speed. Is the watcher up?",
                    printable(topic),
                    status.age,
                )
            elif status and was_lost.get(topic) and not lost:
                self._said.clear()  # The next outage is news again.
                log.info("Budgets for %s are coming again.", printable(topic))
        for topic in was_lost.keys() - self._lost.keys():
            metrics.forget(topic)
        for demand, status in reports:
            if status and not status.lost:  # Nobody reads the demand for other topics.
                self._writer = self._writer or Writer(self._kafka, PARTITION, self._complain)
                self._writer.write(self._topics.demand, demand.topic, demand.encode())
        if self._writer:
            self._writer.serve()

    def _complain(self, trouble: str) -> None:
        if trouble not in self._said and len(self._said) < MAX_COMPLAINTS:
            self._said.add(trouble)
            log.warning("Throttle: %s. Producing goes on.", printable(trouble))
