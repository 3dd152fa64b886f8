"""Reads a user's pool, and keeps its headroom up to date."""

from collections.abc import Collection

from guardian.consume import log
from guardian.consume.backpressure.headroom import Headroom
from guardian.logs import RateLimitedLog, describe
from guardian.pools.adapters import PoolUsage, resolve, usage_reader


class PoolLimiter(Headroom):
    def __init__(self, pool: object, taken_names: Collection[str]) -> None:
        super().__init__()
        self.pool = resolve(pool)
        # Never its repr, which may hold a password.
        name = getattr(self.pool, "__name__", None) or getattr(self.pool, "name", None)
        name = name if isinstance(name, str) else type(self.pool).__module__.partition(".")[0]
        self.name = f"{name}-{len(taken_names) + 1}" if name in taken_names else name
        self._read_usage = usage_reader(pool)
        self.usage = self._read_usage()  # So that a pool which cannot be read fails at the start.
        self._log = RateLimitedLog(log)

    def read(self, now: float) -> None:
        try:
            usage = self._read_usage()
        except Exception as error:
            self._log(f"pool {self.name} cannot be read, and limits nothing until it can: {describe(error)}")
            usage = PoolUsage(0, None)
        self.measure(usage, now)
