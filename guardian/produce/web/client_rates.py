"""A rate limit for each HTTP client, in bounded memory."""

import threading
from collections import OrderedDict
from collections.abc import Hashable

MAX_CLIENTS = 100_000


class ClientRates:
    """A token bucket for each key, kept as the time at which it will be full again."""

    def __init__(self, rate: float, burst: float, max_clients: int = MAX_CLIENTS) -> None:
        self._interval = 1 / rate
        self._burst_seconds = (burst - 1) / rate
        self._max_clients = max_clients
        self._full_at: OrderedDict[int, float] = OrderedDict()
        self._lock = threading.Lock()

    def take(self, key: Hashable, now: float) -> float:
        """Take a token and return 0, or return the seconds until the client has one."""
        client = hash(key)  # Do not store the key: it may be a secret, or very long.
        with self._lock:
            full_at = max(self._full_at.pop(client, now), now)
            wait = full_at - now - self._burst_seconds
            allowed = wait < 1e-6
            self._full_at[client] = full_at + self._interval if allowed else full_at
            if len(self._full_at) > self._max_clients:
                self._full_at.popitem(last=False)  # Evict the least recently seen client.
        return 0.0 if allowed else wait
