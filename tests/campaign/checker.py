"""Judges a campaign from outside: from the topics, the handlers' journals, and the list of faults.

It imports nothing of Guardian, and reads neither its logs nor its commit metadata.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from tests.campaign.journal import HANDLED, STARTED

# How long a member may go on with what it holds, once it runs again, before it must know that it was dropped.
_UNAWARE = 5.0


class Written(NamedTuple):
    number: int
    key: str
    place: str
    bad: bool  # no handler ever accepts it


class Fault(NamedTuple):
    kind: str
    victim: str
    start: float
    end: float


class Finish(NamedTuple):
    """A call that succeeded, or one whose failure led to a dead letter."""

    ended: float
    started: float
    member: str


@dataclass
class Evidence:
    written: list[Written]  # each partition's in offset order
    journals: dict  # a member's name -> (time, number, event) entries
    letters: list[tuple[int, float, str]]  # a record's number, and its dead letter's time and writer
    faults: list[Fault]


@dataclass
class Verdict:
    violations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    handled: int = 0
    dead: int = 0
    failed_calls: int = 0
    repeats: Counter = field(default_factory=Counter)  # by the kind of fault that accounts for them


def check(evidence):
    verdict = Verdict()
    first_starts, finishes, failures = _calls(evidence.journals)
    verdict.handled, verdict.failed_calls = len(finishes), sum(map(len, failures.values()))
    dead = {number for number, *_ in evidence.letters}
    verdict.dead = len(dead)
    for number, written, writer in evidence.letters:
        # Kafka's timestamps are whole milliseconds, and from another clock.
        causes = [
            call for call in failures[number] if call.member == writer and call.ended <= written + 0.005
        ]
        finishes[number] += causes[-1:]

    previous = {}
    for record in evidence.written:
        own = sorted(finishes[record.number])
        if not own:
            verdict.violations["lost"].append(f"{record.place} is neither handled nor in dead letters")
        if record.number in dead and not record.bad:
            verdict.violations["wrongly dead"].append(f"{record.place} is healthy, but in dead letters")
        before, finished = previous.get(record.key, (None, -math.inf))
        if first_starts.get(record.number, math.inf) < finished:
            verdict.violations["order"].append(f"{record.place} started before {before} had finished")
        previous[record.key] = record.place, own[0].ended if own else math.inf
        _judge_repeats(record, own, evidence.faults, verdict)
    return verdict


def _calls(journals):
    first_starts, finishes, failures = {}, defaultdict(list), defaultdict(list)
    for member, entries in journals.items():
        running = {}
        for moment, number, event in entries:
            if event == STARTED:
                running[number] = moment
                first_starts[number] = min(moment, first_starts.get(number, math.inf))
            else:
                outcomes = finishes if event == HANDLED else failures
                outcomes[number].append(Finish(moment, running[number], member))
    return first_starts, finishes, failures


def _judge_repeats(record, finishes, faults, verdict):
    causes = {}
    for first, again in combinations(finishes, 2):
        causes[again] = next((fault.kind for fault in faults if _accounts_for(fault, first, again)), None)
        if not causes[again]:
            verdict.violations["repeated"].append(
                f"{record.place} was finished by {first.member} at {first.ended:.3f}, "
                f"and started by {again.member} at {again.started:.3f}"
            )
            return
    verdict.repeats.update(causes.values())


def _accounts_for(fault, first, again):
    """Only a fault that keeps a member from committing, or from knowing that it was dropped, excuses a repeat."""
    if again.ended < fault.start:
        return False
    unaware = fault.end + _UNAWARE
    match fault.kind:
        case "kill":
            return first.member == fault.victim
        case "freeze":
            return any(call.member == fault.victim and call.ended <= unaware for call in (first, again))
        case "broker-kill":
            return first.ended <= unaware
    return False
