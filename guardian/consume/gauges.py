"""The pools of an app, each read once a turn however many handlers share it."""

from collections.abc import Sequence

from guardian.consume.headroom import Headroom
from guardian.consume.log import Sparing, describe
from guardian.pools.adapters import Usage, meter, resolve


class Gauge(Headroom):
    def __init__(self, name: str, pool: object) -> None:
        super().__init__()
        self.name = name
        self._meter = meter(pool)
        self.usage = self._meter()  # so that a pool which cannot be read stops the start
        self._log = Sparing()

    def read(self, now: float) -> None:
        try:
            usage = self._meter()
        except Exception as error:
            self._log(f"pool {self.name} cannot be read, and limits nothing until it can: {describe(error)}")
            usage = Usage(0, None)
        self.measure(usage, now)


class Gauges:
    def __init__(self) -> None:
        self.all: list[Gauge] = []
        self._pools: list[object] = []

    def of(self, pools: Sequence[object]) -> list[Gauge]:
        for pool in pools:
            if (target := resolve(pool)) not in self._pools:
                name = _name(target)
                taken = any(gauge.name == name for gauge in self.all)
                self.all.append(Gauge(f"{name}-{len(self.all) + 1}" if taken else name, pool))
                self._pools.append(target)
        return [self.all[self._pools.index(resolve(pool))] for pool in pools]


def _name(pool: object) -> str:
    """Never its repr, which may hold a password."""
    name = getattr(pool, "__name__", None) or getattr(pool, "name", None)
    return name if isinstance(name, str) else type(pool).__module__.partition(".")[0]
