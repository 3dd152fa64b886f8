"""A running app's status. The event loop takes a snapshot, and other threads may then read it."""

import math
import time
from collections import Counter
from typing import Any

from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.monitoring.stats import AGE_BUCKETS
from guardian.consume.processing.runner import HandlerRunner

Status = dict[str, Any]

OUTCOMES = ("handled", "failed", "deferred", "dead_lettered", "expired", "lost")
_DISCONNECTED_AFTER = 15.0  # Without an answer from Kafka.
_STUCK_AFTER = 60.0


def snapshot(group: str, consumer: GroupConsumer) -> Status:
    handlers = [_handler(runner, consumer.engine.clock()) for runner in consumer.engine.runners]
    pools = dict.fromkeys(pool for runner in consumer.engine.runners for pool in runner.pools)
    states = {handler["state"] for handler in handlers}
    state = next((state for state in ("stuck", "paused", "busy") if state in states), "idle")
    return {
        "group": group,
        "state": "stopped" if consumer.ended else "stopping" if consumer.stopping else state,
        "connected": time.monotonic() - consumer.topics.answered_at < _DISCONNECTED_AFTER,
        "problem": consumer.problem,
        "handlers": handlers,
        "pools": [{"name": pool.name, **pool.usage._asdict()} for pool in pools],
    }


class StatusSnapshot:
    """Holds the latest status. If that is not renewed, it means that the event loop is blocked."""

    def __init__(self, group: str) -> None:
        self._blank: Status = {
            "group": group,
            "connected": False,
            "problem": None,
            "handlers": [],
            "pools": [],
        }
        self.clear("stopped")

    def clear(self, state: str) -> None:
        self._latest: tuple[Status, float | None] = self._blank | {"state": state}, None

    def publish(self, status: Status, now: float) -> None:
        self._latest = status, now

    def read(self, now: float) -> Status:
        status, published_at = self._latest
        blocked = published_at is not None and now - published_at > _STUCK_AFTER
        state = "stuck" if blocked else status["state"]
        # A restart ends a blocked loop and hung calls, but not an error that every record has.
        live = not (blocked or state == "stopped" or any(handler["hung"] for handler in status["handlers"]))
        ready = live and status["connected"] and not status["problem"] and state not in ("stuck", "stopping")
        return status | {"state": state, "live": live, "ready": ready}


def _handler(runner: HandlerRunner, now: float) -> Status:
    scheduler, stats = runner.scheduler, runner.stats
    stats.flush()
    paused = Counter(runner.policy.paused().values())
    # Calls that are long past their timeout and cannot be cancelled end only with a restart.
    hung = len(runner.workers.overdue(now - _STUCK_AFTER)) >= runner.concurrency
    hold = runner.holds.hold
    stuck = hung or (hold and hold.stuck)
    return {
        "name": runner.handler.name,
        "state": "stuck" if stuck else "paused" if paused else "busy" if scheduler.records else "idle",
        "partitions": len(scheduler.partitions),
        "topics": dict(Counter(partition.topic for partition in scheduler.partitions)),
        "paused": dict(paused),
        "pauses": stats.pauses,
        "limiting_pool": runner.limiting_pool.name if runner.limiting_pool else None,
        "breaker_open": runner.failures.breaker.open,
        "failing": len(runner.failures.policy.failing),
        "holding": hold._asdict() | {"since": hold.since} if hold else None,
        "hung": hung,
        "in_flight": scheduler.records,
        "in_flight_bytes": scheduler.bytes,
        "running": runner.running,
        "concurrency": runner.concurrency,
        "rate_limit": runner.rate.limit if scheduler.partitions and runner.rate.limit < math.inf else None,
        "oldest": _oldest(runner, now),
        "outcomes": {outcome: getattr(stats, outcome) for outcome in OUTCOMES},
        "waited": stats.waited,
        "worked": stats.worked,
        "ages": dict(zip([*map(str, AGE_BUCKETS), "+Inf"], stats.ages, strict=True)),
        "age_sum": stats.age_sum,
    }


def _oldest(runner: HandlerRunner, now: float) -> Status | None:
    firsts = [
        (first[1], partition.topic, partition.number, first[0])
        for partition in runner.scheduler.partitions
        if (first := next(iter(partition.offsets.unfinished.items()), None))
    ]
    if not firsts:
        return None
    read_at, topic, number, offset = min(firsts)
    return {"topic": topic, "partition": number, "offset": offset, "seconds": now - read_at}
