"""Logs when pausing begins and ends, not each pause. A consumer at its limit pauses every few seconds, for hours."""

from collections.abc import Mapping, Sequence

from guardian.consume import log
from guardian.consume.backpressure.pause import Reason
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState

_OVER_AFTER = 30.0  # Seconds without a pause.
_WHY: dict[Reason, str] = {
    "records": "max_in_flight is reached",
    "bytes": "max_in_flight_bytes is reached",
    "blocked": "records are piling up behind slow ones of their key",
    "pool": "a pool is at its high mark",
    "breaker": "the downstream is away, and is probed until a record succeeds",
}


class PauseLog:
    def __init__(self, runners: Sequence[HandlerRunner]) -> None:
        self._runners = runners
        self._paused: Mapping[PartitionState, Reason] = {}
        self._periods: dict[tuple[HandlerRunner, Reason], tuple[float, float]] = {}  # First and latest pause.

    def update(self, paused: Mapping[PartitionState, Reason], now: float) -> None:
        for runner in self._runners if paused else ():
            own = [partition for partition in runner.scheduler.partitions if partition in paused]
            runner.stats.pauses += sum(partition not in self._paused for partition in own)
            for reason in {paused[partition] for partition in own}:
                if (runner, reason) not in self._periods:
                    pool = f" (waiting for {runner.limiting_pool.name})" if runner.limiting_pool else ""
                    log.warning("%s: pausing partitions: %s%s", runner.handler.name, _WHY[reason], pool)
                self._periods[runner, reason] = self._periods.get((runner, reason), (now,))[0], now
        self._paused = paused
        for (runner, reason), (began, latest) in list(self._periods.items()):
            if now - latest > _OVER_AFTER:
                del self._periods[runner, reason]
                name = runner.handler.name
                log.info("%s: no longer pausing (%s), after %.0f s", name, reason, latest - began)
