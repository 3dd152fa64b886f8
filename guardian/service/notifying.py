"""One cluster's silences and notices: a thread that follows the readings, and never delays them."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from confluent_kafka import KafkaException
from kio.schema.errors import ErrorCode

from guardian.errors import GuardianError
from guardian.kafka.admin.client import Admin
from guardian.notify import conditions
from guardian.notify.board import Board, create_topic
from guardian.notify.conditions import Condition
from guardian.notify.incidents import Incidents, Subject
from guardian.notify.receivers import Receivers
from guardian.notify.settings import Notify, Silenced
from guardian.notify.wording import compose
from guardian.patterns import is_pattern, matches, matches_any
from guardian.service.cluster_log import ClusterLog, RecentErrors
from guardian.service.config import ClusterConfig
from guardian.service.election import Election
from guardian.service.monitor import Monitor, NoReading
from guardian.watch.sampling.sampler import watcher_settings
from guardian.wire.signals import SignalTopics

PERIOD = 0.25
CHECK_INTERVAL = 3.0  # Between checks of the notices topic.
DENIED_INTERVAL = 300.0  # The same, if it is denied and only silences need it. Brokers log each denial.
RETRY_INTERVAL = 15.0  # After a failure to create the topic or to write to it.
SETTLE = 1.0  # A new sender waits this long for its predecessor's last records.
PATIENCE = 60.0  # A replica that cannot agree with the others for this long sends alone.


class NoticeLoop:
    """Without `receivers` it only reads silences, and writes nothing."""

    def __init__(
        self,
        config: ClusterConfig,
        cluster: str | None,
        monitor: Monitor,
        notify: Notify | None,
        receivers: Receivers | None,
    ) -> None:
        self.sending = False  # Whether this replica is the one that sends.
        self._config, self._cluster, self._monitor, self._receivers = config, cluster, monitor, receivers
        self._name = config.name_in(cluster)
        self._topics = SignalTopics.with_prefix(config.signal_prefix)
        self._log = ClusterLog("guardian.notify", cluster)
        self._errors = RecentErrors(self._log, "Notices" if receivers else "Silences", ttl=60)
        self._incidents = Incidents(notify.after if notify else 0)
        self._page = ""
        self._delivered: deque[list[Subject]] = deque()  # The receivers' threads add to these two.
        self._lost: deque[list[Subject]] = deque()
        self._unstored: set[Subject] = set()
        self._connected = ExitStack()
        self._board: Board | None = None
        self._election: Election | None = None
        self._topic_id: object = None
        self._check_at = self._store_at = self._observed_report = -math.inf
        self._observed_at = self._agreed_at = self._followed_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="guardian-notifying", daemon=True)

    def start(self, page: str) -> None:
        self._page = page
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(5 if self._board else 0)

    def marks(self) -> dict[str, Any]:
        """The groups that are batch jobs or silenced, JSON-ready. It never waits for Kafka."""
        silences = self._silences()
        groups = [each.group for each in silences if not is_pattern(each.group)]
        with suppress(NoReading):
            groups = [group.group for group in self._monitor.latest().report.groups] + groups
        return {
            "batch": sorted({group for group in groups if matches_any(group, self._config.batch)}),
            "silenced": {
                group: {"until": silence.until.timestamp(), "reason": silence.reason}
                for silence in sorted(silences, key=lambda each: each.until)  # The longest wins.
                for group in groups
                if matches(group, silence.group)
            },
            "errors": self._errors.listed(),
        }

    def _silences(self) -> list[Silenced]:
        board = self._board
        silences = [*self._config.silence, *(board.silences.values() if board else ())]
        return [each for each in silences if each.until.timestamp() > time.time()]

    def _run(self) -> None:
        with self._connected, Admin(watcher_settings(self._config.kafka), timeout=2) as admin:
            while not self._stopping.is_set():
                self._guarded(lambda: self._check_topic(admin))
                self._guarded(self._step)
                self._stopping.wait(PERIOD)
            # Store what is being delivered, or the next sender would repeat it.
            deadline = time.monotonic() + 2
            while self._receivers and self._receivers.sending and time.monotonic() < deadline:
                time.sleep(0.02)
            self._guarded(self._store)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except (GuardianError, KafkaException) as error:
            self._errors.add(str(error))
        except Exception as error:
            if (message := f"failed with {type(error).__name__}") not in self._errors.listed():
                self._log.exception("Notices failed.")
            self._errors.add(message)

    def _check_topic(self, admin: Admin) -> None:
        """Connect once the topic exists, and again if it is replaced."""
        if time.monotonic() < self._check_at:
            return
        self._check_at = time.monotonic() + CHECK_INTERVAL
        kafka, name = self._config.kafka, self._topics.notices
        try:
            [topic] = admin.metadata([name]).topics
        except GuardianError:  # The monitor reports an outage.
            return
        if not topic.error_code:
            if self._board is None or topic.topic_id != self._topic_id:
                self._connect()
                self._topic_id = topic.topic_id
        elif self._receivers:
            self._check_at = time.monotonic() + RETRY_INTERVAL
            create_topic(kafka, name)
            self._check_at = time.monotonic() + PERIOD
        elif topic.error_code == ErrorCode.topic_authorization_failed:
            self._check_at = time.monotonic() + DENIED_INTERVAL

    def _connect(self) -> None:
        kafka, name, on_error = self._config.kafka, self._topics.notices, self._errors.add
        self._board = self._election = None
        self._connected.close()
        board = Board(kafka, name, self._name, on_error)
        self._connected.callback(board.close)
        if self._receivers:
            group = self._topics.notices_group(self._name)
            self._election = Election(kafka, name, group, "send each notice once", on_error)
            self._connected.callback(self._election.close)
        self._board, self._store_at = board, -math.inf
        self._unstored |= self._incidents.announced.keys()

    def _step(self) -> None:
        if self._board:
            self._board.read(self._incidents.announced)
        if self._receivers is None:
            self._incidents.announced.clear()
            return
        now = time.time()
        self._observe(now)
        while self._lost:
            self._incidents.repeat(self._lost.popleft())
        expired = self._incidents.expire(now)
        if self._elect():
            self._unstored.update(expired)
            silenced = [each.group for each in self._silences()]
            if changes := self._incidents.due(lambda group: matches_any(group, silenced), now):
                notice = compose(changes, self._page, self._cluster)
                self._log.info("Notice: %s", notice.title)
                subjects = [change.subject for change in changes]
                self._receivers.send(
                    notice, lambda: self._delivered.append(subjects), lambda: self._lost.append(subjects)
                )
        self._store()

    def _observe(self, now: float) -> None:
        found: dict[Subject, Condition]
        try:
            report = self._monitor.latest().report
        except NoReading as error:
            found, absent = {None: conditions.unreadable(str(error))}, None
        else:
            if report.time == self._observed_report:
                return
            self._observed_report = report.time
            found, absent = conditions.of_report(report, self._config.batch)
        previous, self._observed_at = self._observed_at, time.monotonic()
        self._incidents.observe(found, absent, now, self._observed_at - previous)

    def _elect(self) -> bool:
        """Whether to send. Two notices are better than none, so a replica that cannot tell does."""
        now, board, election = time.monotonic(), self._board, self._election
        elected = election is not None and election.poll()
        if election and election.joined and board and (board.caught_up or not elected):
            self._agreed_at = now
            self._followed_at = self._followed_at if elected else now
        elif now - self._agreed_at <= PATIENCE:
            self._followed_at = now
        sending = now - self._followed_at > SETTLE
        if now - self._agreed_at > PATIENCE:
            self._errors.add("this replica cannot agree with any others through Kafka, so each of them sends")
        if sending != self.sending:
            self._log.info("This replica %s the notices.", "sends" if sending else "no longer sends")
        self.sending = sending
        return sending

    def _store(self) -> None:
        """An incident is stored once a receiver has it, so that the next sender makes up for a failed delivery."""
        while self._delivered:
            self._unstored.update(self._delivered.popleft())
        if self._board and self._unstored and time.monotonic() >= self._store_at:
            self._store_at = time.monotonic() + RETRY_INTERVAL
            self._board.store(self._unstored, self._incidents.announced)
            self._unstored, self._store_at = set(), -math.inf
