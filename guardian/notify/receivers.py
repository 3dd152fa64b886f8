"""Delivers notices through Apprise. Each receiver has a thread and a queue, so none delays another.

A URL holds a token, so it is never quoted, and neither is anything that Apprise or a receiver says.
"""

import itertools
import logging
import re
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from guardian.errors import ConfigError
from guardian.kafka.secrets import current, resolve
from guardian.notify.wording import Notice

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger("guardian.notify")

MAX_WAITING = 50
RETRY_DELAYS = (2, 5, 15, 30, 60, 60, 120, 300, 300)
OUTCOMES = "sent", "failed", "dropped"


class Receivers:
    def __init__(self, urls: Sequence[str]) -> None:
        """Raises ConfigError for a URL that Apprise cannot use. It sends nothing."""
        self._receivers = [_Receiver(f"notify[{index}]", url) for index, url in enumerate(urls)]

    def start(self) -> None:
        for receiver in self._receivers:
            threading.Thread(target=receiver.run, name="guardian-receiver", daemon=True).start()

    def stop(self) -> None:
        for receiver in self._receivers:
            receiver.stop()

    def send(self, notice: Notice, on_sent: Callable[[], None], on_lost: Callable[[], None]) -> None:
        """Returns at once. Any thread calls `on_sent` for each receiver that takes it, or `on_lost` if none does."""
        drops = itertools.count(1)

        def on_dropped() -> None:
            if next(drops) == len(self._receivers):
                on_lost()

        for receiver in self._receivers:
            receiver.put(_Delivery(notice, on_sent, on_dropped))

    @property
    def sending(self) -> bool:
        """Whether a request to a receiver is under way."""
        return any(receiver.sending for receiver in self._receivers)

    def counts(self) -> dict[str, int]:
        return {outcome: sum(each.counts[outcome] for each in self._receivers) for outcome in OUTCOMES}


class _Delivery(NamedTuple):
    notice: Notice
    on_sent: Callable[[], None]
    on_dropped: Callable[[], None]


class _Receiver:
    def __init__(self, key: str, url: str) -> None:
        self.counts = dict.fromkeys(OUTCOMES, 0)
        self.sending = False
        self._key, self._url = key, resolve(key, url)
        self._name = f"{key} ({self._connect()[0].service_name})"
        self._waiting: deque[_Delivery] = deque()
        self._changed = threading.Condition()
        self._stopped = False

    def put(self, delivery: _Delivery) -> None:
        with self._changed:
            if len(self._waiting) == MAX_WAITING:
                self._drop(self._waiting.popleft())
            self._waiting.append(delivery)
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopped)
                if self._stopped:
                    return
                delivery = self._waiting.popleft()
            self._deliver(delivery)

    def _deliver(self, delivery: _Delivery) -> None:
        for delay in (*RETRY_DELAYS, 0):
            self.sending = True
            if (failure := self._attempt(delivery.notice)) is None:
                delivery.on_sent()
            self.sending = False
            self.counts["failed" if failure else "sent"] += 1
            if failure is None:
                return
            log.warning("%s did not take a notice: %s", self._name, failure)
            with self._changed:
                if self._changed.wait_for(lambda: self._stopped, delay):
                    return
        with self._changed:
            self._drop(delivery)

    def _attempt(self, notice: Notice) -> str | None:
        """Returns why it failed, if it did."""
        try:
            result = self._connect().notify(
                notice.body,
                notice.title,
                notify_type="success" if notice.good else "failure",
                body_format="text",
            )
        except ConfigError:  # A file that holds the URL has changed.
            return "its URL is not one that Apprise can use"
        except Exception as error:
            return type(error).__name__
        if result:
            return None
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        return f"it answered HTTP {status[1]}" if status else "it cannot be reached, or did not accept it"

    def _connect(self) -> "Apprise":
        try:
            import apprise
        except ImportError:
            raise ConfigError("`notify` needs Guardian's notify extra: `pip install apprise`") from None
        for library in "apprise", "urllib3":  # Both log URLs.
            logging.getLogger(library).propagate = False
        # With a timeout of its own, Apprise sends on a thread that delays the exit. Each socket has one anyway.
        asset = apprise.AppriseAsset(app_id="Guardian", app_desc="Guardian", service_timeout=0)
        client = apprise.Apprise(asset=asset)
        if not client.add([current(self._url).strip()]):
            raise ConfigError(
                f"{self._key} is not a URL that Apprise can use; write one like slack://TOKEN_A/TOKEN_B/TOKEN_C "
                "or json://HOST/PATH"
            )
        return client

    def _drop(self, delivery: _Delivery) -> None:
        self.counts["dropped"] += 1
        log.error("%s will not get this notice: %s", self._name, delivery.notice.title)
        delivery.on_dropped()
