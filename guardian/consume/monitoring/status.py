"""A picture of a running app. The event loop takes it, and other threads may then read it."""

import time
from collections import Counter
from typing import Any

from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.monitoring.stats import AGE_BUCKETS
from guardian.consume.processing.runner import HandlerRunner

Status = dict[str, Any]

OUTCOMES = ("handled", "failed", "deferred", "dead_lettered", "expired", "lost")
_KAFKA_SILENCE = 15.0
_STUCK_AFTER = 60.0


def take(group: str, member: GroupConsumer) -> Status:
    now = time.monotonic()
    handlers = [_handler(lane, now) for lane in member.engine.lanes]
    gauges = dict.fromkeys(gauge for lane in member.engine.lanes for gauge in lane.gauges)
    states = {handler["state"] for handler in handlers}
    state = next((state for state in ("stuck", "paused", "busy") if state in states), "idle")
    return {
        "group": group,
        "state": "stopped" if member.ended else "stopping" if member.stopping else state,
        "connected": now - member.topics.answered < _KAFKA_SILENCE,
        "handlers": handlers,
        "pools": [{"name": gauge.name, **gauge.usage._asdict()} for gauge in gauges],
    }


class StatusSnapshot:
    """Holds the latest picture. One that is not renewed means that the event loop is blocked."""

    def __init__(self, group: str) -> None:
        self._blank: Status = {"group": group, "connected": False, "handlers": [], "pools": []}
        self.clear("stopped")

    def clear(self, state: str) -> None:
        self._posted: tuple[Status, float | None] = self._blank | {"state": state}, None

    def post(self, status: Status, now: float) -> None:
        self._posted = status, now

    def read(self, now: float) -> Status:
        status, posted = self._posted
        state = "stuck" if posted is not None and now - posted > _STUCK_AFTER else status["state"]
        live = state not in ("stuck", "stopped")
        return status | {
            "state": state,
            "live": live,
            "ready": live and status["connected"] and state != "stopping",
        }


def _handler(lane: HandlerRunner, now: float) -> Status:
    scheduler, tally = lane.scheduler, lane.tally
    tally.settle()
    paused = Counter(lane.policy.paused().values())
    # Past their timeout and beyond interrupting, these workers come back only with a restart.
    stuck = len(lane.crew.overdue(now - _STUCK_AFTER)) >= lane.limit
    return {
        "name": lane.handler.name,
        "state": "stuck" if stuck else "paused" if paused else "busy" if scheduler.records else "idle",
        "partitions": len(scheduler.claims),
        "topics": dict(Counter(claim.topic for claim in scheduler.claims)),
        "paused": dict(paused),
        "pauses": tally.pauses,
        "limiting_pool": lane.limiting.name if lane.limiting else None,
        "breaker_open": lane.breaker.open,
        "in_flight": scheduler.records,
        "in_flight_bytes": scheduler.bytes,
        "running": lane.crew.running,
        "concurrency": lane.limit,
        "oldest": _oldest(lane, now),
        "outcomes": {outcome: getattr(tally, outcome) for outcome in OUTCOMES},
        "waited": tally.waited,
        "worked": tally.worked,
        "ages": dict(zip([*map(str, AGE_BUCKETS), "+Inf"], tally.ages, strict=True)),
        "age_sum": tally.age_sum,
    }


def _oldest(lane: HandlerRunner, now: float) -> Status | None:
    firsts = [
        (first[1], claim.topic, claim.partition, first[0])
        for claim in lane.scheduler.claims
        if (first := next(iter(claim.ledger.unfinished.items()), None))
    ]
    if not firsts:
        return None
    taken, topic, partition, offset = min(firsts)
    return {"topic": topic, "partition": partition, "offset": offset, "seconds": now - taken}
