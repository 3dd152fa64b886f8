"""Decides when trouble has lasted, and when it has ended. It does no I/O, and is given the time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from guardian.notify.conditions import Condition

Subject = str | None  # A group, or None for the watcher's reading of the cluster.

BURST = 5  # Notices that may follow each other at once.
PACE = 60.0  # After those, the seconds between two notices.
RELAPSE = 3600.0  # Trouble that returns within this time doubles the calm that ends it, up to this time.


class Incident(NamedTuple):
    """What has been announced. Times are seconds since the epoch."""

    since: float
    calm: float  # How long all must be well before the end is announced.
    loss: bool = False
    ended: float | None = None


class Change(NamedTuple):
    subject: Subject
    condition: Condition
    since: float
    until: float | None = None  # When the trouble was last seen, once it has ended.


@dataclass
class _Course:
    since: float
    condition: Condition
    last_trouble: float
    lasted: float = 0.0
    calm: float = 0.0
    unheard: bool = False  # Its notice reached no receiver.


class Incidents:
    """Every replica observes, so that any can take over. Only the sender calls `due`."""

    def __init__(self, after: float) -> None:
        self.announced: dict[Subject, Incident] = {}
        self._after = after
        self._courses: dict[Subject, _Course] = {}  # Of those in trouble, or not yet well for long enough.
        self._allowance: float = BURST

    def observe(
        self, conditions: Mapping[Subject, Condition], absent: Condition | None, now: float, elapsed: float
    ) -> None:
        """`absent` is the condition of a subject that is not among `conditions`, if that is known."""
        self._allowance = min(BURST, self._allowance + elapsed / PACE)
        troubled = [subject for subject, condition in conditions.items() if condition.trouble]
        ongoing = [subject for subject in self.announced if self._ongoing(subject)]
        for subject in dict.fromkeys([*troubled, *self._courses, *ongoing]):
            if (condition := conditions.get(subject, absent)) is None:
                continue
            if (course := self._courses.pop(subject, None)) is None:
                course = _Course(now, condition, now)
            elif condition.trouble:
                course.lasted, course.calm = min(course.lasted + elapsed, self._after), 0
                course.last_trouble = now
            elif condition.trouble is False:
                # Short breaks only set the count back, so that trouble that comes and goes is announced too.
                course.lasted, course.calm = max(course.lasted - elapsed / 2, 0), course.calm + elapsed
            course.condition = condition
            if self._ongoing(subject) or condition.trouble is not False or course.calm < self._after:
                self._courses[subject] = course  # Last, which keeps the worst first.

    def due(self, silenced: Callable[[str], bool], now: float) -> list[Change]:
        """The contents of one notice, which then count as announced: all that has started, or else ended."""
        if self._allowance < 1:
            return []
        cluster: dict[Subject, _Course] = {
            subject: course for subject, course in self._courses.items() if subject is None
        }
        groups: dict[Subject, _Course] = {
            subject: course for subject, course in self._courses.items() if subject is not None
        }
        for courses in cluster, groups:  # No notice is of both.
            if changes := self._start(courses, silenced) or self._end(courses, now):
                self._allowance -= 1
                return changes
        return []

    def repeat(self, subjects: Iterable[Subject]) -> None:
        """Their notice reached no receiver, so it is due again for those that are still in trouble."""
        for subject in subjects:
            if self._ongoing(subject) and (course := self._courses.get(subject)):
                course.unheard = True

    def expire(self, now: float) -> list[Subject]:
        """Forget the incidents that ended long ago, and return their subjects."""
        old = [subject for subject, each in self.announced.items() if now - (each.ended or now) > RELAPSE]
        for subject in old:
            del self.announced[subject]
        return old

    def _ongoing(self, subject: Subject) -> Incident | None:
        incident = self.announced.get(subject)
        return incident if incident and incident.ended is None else None

    def _start(self, courses: Mapping[Subject, _Course], silenced: Callable[[str], bool]) -> list[Change]:
        changes = []
        for subject, course in courses.items():
            condition, ongoing = course.condition, self._ongoing(subject)
            if course.unheard:
                news = bool(condition.trouble)
            elif condition.loss:  # It cannot be undone, so it does not wait, and is news even in an incident.
                confirmed = course.last_trouble > course.since  # One sample may race with a deletion.
                news = confirmed and not (ongoing and ongoing.loss)
            else:
                news = bool(condition.trouble) and course.lasted >= self._after and not ongoing
            if news and (subject is None or not silenced(subject)):
                previous = self.announced.get(subject)
                calm = max(self._after, min(2 * previous.calm, RELAPSE)) if previous else self._after
                incident = (ongoing or Incident(course.since, calm))._replace(loss=condition.loss)
                self.announced[subject], course.unheard = incident, False
                changes.append(Change(subject, condition, incident.since))
        return changes

    def _end(self, courses: Mapping[Subject, _Course], now: float) -> list[Change]:
        changes = []
        for subject, course in courses.items():
            ongoing = self._ongoing(subject)
            if ongoing and course.condition.trouble is False and course.calm >= ongoing.calm:
                self.announced[subject] = ongoing._replace(ended=now)
                del self._courses[subject]
                changes.append(Change(subject, course.condition, ongoing.since, course.last_trouble))
        return changes
