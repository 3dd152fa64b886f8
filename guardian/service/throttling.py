"""The watcher's half of the throttle: one thread that samples, decides and publishes."""

import re
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, Message

from guardian.control.controller import PERIOD, Controller
from guardian.control.overview import overview
from guardian.control.rules import Rule
from guardian.errors import ConfigError, GuardianError
from guardian.kafka import clients
from guardian.kafka.channel import Reader, Writer
from guardian.kafka.settings import Settings
from guardian.kafka.topics import ensure_topic
from guardian.service.budget_log import BudgetLog
from guardian.service.capacity_memory import CapacityMemory
from guardian.service.cluster_log import ClusterLog, RecentErrors
from guardian.service.election import Election
from guardian.service.protected_sampler import ProtectedSampler
from guardian.service.throttle_metrics import ThrottleCollector
from guardian.watch.sampling.sampler import watcher_settings
from guardian.wire import signals
from guardian.wire.signals import PARTITION, TTL, Budget, Demand, Override, SignalTopics, UnreadableSignal

RESTART_DELAY = 2.0
UPKEEP_INTERVAL = 3.0  # Between checks of the signal topics, and stores of the known capacities.

_TopicIds = dict[str, str | None] | None


class ThrottleLoop:
    """Replicas with one `name` elect a publisher. Without rules it does nothing at all."""

    def __init__(
        self,
        kafka: Settings,
        rules: Sequence[Rule],
        name: str = "guardian",
        *,
        signal_prefix: str | None = None,
        ttl: float = TTL,
        cluster: str | None = None,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", name):
            allowed = "up to 100 letters, digits, dots, dashes and underscores"
            raise ConfigError(f"name: {name!r} must be {allowed}")
        self.topics = SignalTopics.with_prefix(signal_prefix)
        self.collector = ThrottleCollector(self.state)
        self._kafka, self._rules, self._name, self._ttl = kafka, rules, name, ttl
        self._controller = Controller(rules, name, ttl)
        self._log = ClusterLog("guardian.throttle", cluster)
        self._errors = RecentErrors(self._log, "Throttle")
        self._add_error = self._errors.add
        self._budget_log = BudgetLog(cluster)
        self._memory: CapacityMemory | None = None  # None until it has been read.
        self._published_at: float | None = None
        self._publishing = False
        self._overview: tuple[float, list[dict[str, Any]]] = 0.0, []  # Other threads read it: never mutate.
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guardian-throttling", daemon=True)

    def start(self) -> None:
        if self._rules:
            self._thread.start()

    def stop(self) -> None:
        """Budgets are left to expire, so that producers stay throttled during a restart."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(5)

    def state(self) -> dict[str, Any]:
        """JSON-ready. It never waits for Kafka."""
        now = time.monotonic()
        at, topics = self._overview
        return {
            "watcher": self._name,
            "publishing": self._publishing,
            "signal_age": None if self._published_at is None else round(now - self._published_at, 3),
            "topics": topics if now - at < self._ttl else [],
            "errors": self._errors.listed(),
        }

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._serve()
            except (GuardianError, KafkaException) as error:
                self._add_error(str(error))
            except Exception:
                self._log.exception("The throttle failed, and is restarting.")
                self._add_error("the throttle failed; see the watcher's log")
            self._publishing = False
            self._stopping.wait(RESTART_DELAY)

    def _serve(self) -> None:
        kafka, topics = self._kafka, self.topics
        protected = [rule.topic for rule in self._rules]
        with clients.admin(watcher_settings(kafka)) as admin:
            for topic, config in zip(topics, signals.TOPIC_CONFIGS, strict=True):
                ensure_topic(admin, topic, partitions=1, config=config, serves=protected)
        with ExitStack() as stack:
            sampler = stack.enter_context(closing(ProtectedSampler(kafka, self._rules)))
            starts = {topics.demand: OFFSET_END, topics.overrides: OFFSET_BEGINNING}
            reader = stack.enter_context(closing(Reader(kafka, starts, PARTITION, self._add_error)))
            writer = stack.enter_context(closing(Writer(kafka, PARTITION, self._add_error)))
            group = topics.election_group(self._name)
            election = Election(kafka, topics.overrides, group, "publish budgets", self._add_error)
            stack.callback(election.close)
            connected_at = upkeep_at = time.monotonic()
            topic_ids = None
            while True:
                started, cpu = time.monotonic(), time.thread_time()
                sample = sampler.sample(self._controller.overridden)
                for message in reader.read(0, limit=20_000):
                    self._receive(message)
                budgets = self._controller.step(sample)
                for error in [problem.message for problem in sample.problems] + self._controller.errors:
                    self._add_error(error)
                self._set_publishing(election.poll())
                # Publish only once the stored overrides have been read, but wait at most 5 s for them.
                if self._publishing and (
                    topics.overrides not in reader.catching_up or started - connected_at > 5
                ):
                    for budget in budgets:
                        writer.write(topics.budgets, budget.topic, budget.encode())
                writer.poll()
                self._published_at = writer.delivered_at or self._published_at
                self._update_overview(budgets, sample.at)
                if started >= upkeep_at and sample.brokers:
                    upkeep_at = started + UPKEEP_INTERVAL
                    topic_ids = self._check_topics(topic_ids, sampler.topic_ids(topics))
                    self._keep_capacities(election)
                # Sleep at least as long as the CPU time used, which leaves half a core to the other threads.
                if self._stopping.wait(max(started + PERIOD - time.monotonic(), time.thread_time() - cpu)):
                    return

    def _check_topics(self, before: _TopicIds, found: _TopicIds) -> _TopicIds:
        """Raise if a signal topic is gone or was replaced. The loop then starts again, and creates it."""
        if found is None:
            return before
        for name in self.topics:
            if name not in found or (before and before[name] != found[name]):
                raise GuardianError(
                    f"topic {name} was deleted or cannot be seen, so the throttle starts again"
                )
        return found

    def _keep_capacities(self, election: Election) -> None:
        """Read the stored capacities once. From then on the publisher stores its own."""
        if self._memory is None and (note := election.read_note()) is not None:
            self._memory = CapacityMemory(note)
            self._controller.recall(self._memory.get)
        if self._memory is not None:
            self._memory.update(self._controller.capacities())
            if self._publishing and (note := self._memory.encode()):
                election.write_note(note)

    def _receive(self, message: Message) -> None:
        now, value = time.monotonic(), message.value()
        try:
            if message.topic() == self.topics.demand:
                self._controller.reports.add(Demand.decode(value), now)
            elif value is None:
                self._controller.override((message.key() or b"").decode(errors="replace"), None, now)
            else:
                override = Override.decode(value)
                remaining = override.seconds - max(time.time() - message.timestamp()[1] / 1000, 0)
                active = override if remaining > 0 else None
                self._controller.override(override.topic, active, now + remaining)
        except UnreadableSignal as error:
            self._add_error(f"ignoring a record in {message.topic()}: {error}")

    def _set_publishing(self, publishing: bool) -> None:
        if publishing != self._publishing:
            self._log.info(
                "This replica %s the budgets.", "publishes" if publishing else "no longer publishes"
            )
        self._publishing = publishing

    def _update_overview(self, new_budgets: list[Budget], now: float) -> None:
        budgets = self._controller.budgets
        if new_budgets or not budgets:
            self._overview = now, overview(budgets.values(), self._controller.demands)
        self._budget_log.update(budgets, now)
