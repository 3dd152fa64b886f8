"""Logs back-pressure by the episode. A consumer at its limit pauses every few seconds, for hours."""

from collections.abc import Mapping, Sequence

from guardian.consume.backpressure.pause import Reason
from guardian.consume.log import log
from guardian.consume.processing.runner import HandlerRunner
from guardian.consume.processing.scheduler import PartitionState

_OVER_AFTER = 30.0
_WHY: dict[Reason, str] = {
    "records": "max_in_flight is reached",
    "bytes": "max_in_flight_bytes is reached",
    "blocked": "records are piling up behind slow ones of their key",
    "pool": "a pool is at its high mark",
    "breaker": "every record fails, so the downstream is probed until one succeeds",
}


class PauseLog:
    def __init__(self, lanes: Sequence[HandlerRunner]) -> None:
        self._lanes = lanes
        self._paused: Mapping[PartitionState, Reason] = {}
        self._episodes: dict[
            tuple[HandlerRunner, Reason], tuple[float, float]
        ] = {}  # -> first and latest pause

    def note(self, paused: Mapping[PartitionState, Reason], now: float) -> None:
        for lane in self._lanes if paused else ():
            own = [claim for claim in lane.scheduler.claims if claim in paused]
            lane.tally.pauses += sum(claim not in self._paused for claim in own)
            for reason in {paused[claim] for claim in own}:
                if (lane, reason) not in self._episodes:
                    pool = f" (waiting for {lane.limiting.name})" if lane.limiting else ""
                    log.warning("%s: pausing partitions: %s%s", lane.handler.name, _WHY[reason], pool)
                self._episodes[lane, reason] = self._episodes.get((lane, reason), (now,))[0], now
        self._paused = paused
        for (lane, reason), (began, latest) in list(self._episodes.items()):
            if now - latest > _OVER_AFTER:
                del self._episodes[lane, reason]
                log.info(
                    "%s: no longer pausing (%s), after %.0f s", lane.handler.name, reason, latest - began
                )
