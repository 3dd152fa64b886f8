"""Joins the events after a start to the stored ones, so that a restart which changes nothing adds none."""

from collections.abc import Iterable, Iterator

from guardian.history import budget_changes, measures
from guardian.history.database import Batch
from guardian.history.events import Event
from guardian.watch.readings import Verdict

KINDS = "verdict", "loss", "budget", "override"  # Those that describe a state.
SETTLE = 120.0  # Seconds of samples in which a watcher finds again what the last one knew.

_SLOW_TO_FIND = Verdict.STALLED, Verdict.NO_MEMBERS
_MEANWHILE = Verdict.HEALTHY, Verdict.CATCHING_UP, Verdict.FALLING_BEHIND, Verdict.UNKNOWN


class Restart:
    """`stored` holds the last event of each subject. `events.add` compares the other verdicts."""

    def __init__(self, stored: Iterable[Event], now: float) -> None:
        self._started_at, self._watched = now, 0.0
        # What has not been found again, with the verdicts that are held back until it is.
        self._expected: dict[object, tuple[Event, list[Event]]] = {
            event.subject: (event, []) for event in stored if _lasts(event)
        }

    def news(self, batch: Batch) -> Iterator[Event]:
        for event in batch.events:
            last, held = self._expected.pop(event.subject, (None, []))
            if last is None:
                yield event
            elif event.new in _MEANWHILE:
                self._expected[event.subject] = last, [*held, event]
            elif budget_changes.in_force(last):
                if not budget_changes.repeats(last, event):
                    yield event._replace(old=last.new)
            elif event.new != last.new:
                yield from (*held, event)
        self._watched += sum(f.time - f.since for f in batch.frames if f.measure is measures.GROUPS)
        while self._expected and self._watched >= SETTLE:
            _, (last, held) = self._expected.popitem()
            yield from held
            if budget_changes.in_force(last):
                text = f"The {last.kind} of {last.topic} has ended."
                yield last._replace(time=self._started_at, old=last.new, new=None, text=text)


def _lasts(event: Event) -> bool:
    return event.kind == "loss" or event.new in _SLOW_TO_FIND or budget_changes.in_force(event)
