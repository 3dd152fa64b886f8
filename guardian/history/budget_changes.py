"""Finds the events in a run of the throttle's states: budgets and overrides that start, end or change by much."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from guardian.history.events import Event
from guardian.watch import formatting

_LARGE_CHANGE = 2.0  # As a factor of the rate that was last reported.
_MIN_INTERVAL = 30.0  # Between two events about the size of one budget.


class _Known(NamedTuple):
    time: float
    rate: float | None
    note: str  # The operator's reason for an override.


class BudgetChanges:
    def __init__(self) -> None:
        self._known: dict[
            tuple[str | None, str], _Known
        ] = {}  # By group and topic. An override has no group.

    def find(self, now: float, topics: Iterable[Mapping[str, Any]]) -> Iterator[Event]:
        """`topics` is in the format of `control.overview`."""
        budgets = {(each["group"], topic["topic"]): each for topic in topics for each in topic["budgets"]}
        for group, topic in self._known.keys() - budgets.keys():
            old = self._known.pop((group, topic)).rate
            if group is None:
                yield Event(now, "override", None, topic, old, None, f"The override of {topic} has ended.")
            else:
                yield Event(
                    now, "budget", group, topic, old, None, f"The budget of {topic} is no longer published."
                )
        for (group, topic), budget in budgets.items():
            last = self._known.get((group, topic))
            rate, old, reason = budget["rate"], last and last.rate, budget["reason"]
            current = _Known(now, rate, reason.partition(": ")[2] if group is None else "")
            if not (_is_news(last, current) if group else last is None or last[1:] != current[1:]):
                continue
            if group and rate is None:
                del self._known[group, topic]
            else:
                self._known[group, topic] = current
            verb = "is" if budget["mode"] == "enforce" else "would be"
            limit = f"{verb} limited to {formatting.rate(rate)}/s" if rate is not None else "has no limit"
            if group and rate is None and (None, topic) in budgets:
                limit = "has no automatic budget"
            text = f"Topic {topic} {limit}, as {reason}."
            yield Event(now, "budget" if group else "override", group, topic, old, rate, text)


def far_apart(one: float, other: float) -> bool:
    return one != other and max(one, other) >= _LARGE_CHANGE * min(one, other)


def in_force(event: Event) -> bool:
    """Whether it is of a limit, or of an override that has not ended. One that lifts the limit has no rate."""
    if event.kind == "override":
        return event.text.startswith("Topic ")
    return event.kind == "budget" and event.new is not None


def repeats(last: Event, event: Event) -> bool:
    """Whether `event` says nothing new after `last`, which is in force."""
    if event.kind == "override":
        return (last.new, last.text.partition(": ")[2]) == (event.new, event.text.partition(": ")[2])
    same_mode = last.text.partition(" limited ")[0] == event.text.partition(" limited ")[0]
    return same_mode and not far_apart(float(last.new or 0), float(event.new or 0))


def _is_news(last: _Known | None, current: _Known) -> bool:
    old, new = last and last.rate, current.rate
    if last is None or old is None or new is None:
        return old != new
    return far_apart(old, new) and current.time - last.time >= _MIN_INTERVAL
