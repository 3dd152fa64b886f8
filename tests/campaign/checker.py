"""Checks a campaign's guarantees, using only the topics, the handlers' journals, and the list of faults.

It imports nothing of Guardian, and reads neither its logs nor its commit metadata.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from tests.campaign.journal import HANDLED, STARTED

# Seconds after a fault in which a member may still handle records, before it learns that the group removed it.
_DETECTION_TIME = 5.0


class WrittenRecord(NamedTuple):
    number: int
    key: str
    position: str  # "[partition]@offset"
    always_fails: bool


class Fault(NamedTuple):
    kind: str
    target: str
    start: float
    end: float


class Finish(NamedTuple):
    """A call that succeeded, or one whose failure led to a dead letter."""

    ended: float
    started: float
    member: str


@dataclass
class Evidence:
    written: list[WrittenRecord]  # each partition's in offset order
    journals: dict  # a member's name -> (time, number, event) entries
    dead_letters: list[tuple[int, float, str]]  # a record's number, and its dead letter's time and writer
    faults: list[Fault]


@dataclass
class Result:
    violations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    handled: int = 0
    dead_lettered: int = 0
    failed_calls: int = 0
    repeats: Counter = field(default_factory=Counter)  # by the kind of fault that accounts for them


def check(evidence):
    result = Result()
    first_starts, finishes, failures = _calls(evidence.journals)
    result.handled, result.failed_calls = len(finishes), sum(map(len, failures.values()))
    dead_lettered = {number for number, *_ in evidence.dead_letters}
    result.dead_lettered = len(dead_lettered)
    for number, written, writer in evidence.dead_letters:
        # Kafka's timestamps are whole milliseconds, and from another clock.
        causes = [
            call for call in failures[number] if call.member == writer and call.ended <= written + 0.005
        ]
        finishes[number] += causes[-1:]

    previous = {}
    for record in evidence.written:
        calls = sorted(finishes[record.number])
        if not calls:
            result.violations["lost"].append(f"{record.position} is neither handled nor in dead letters")
        if record.number in dead_lettered and not record.always_fails:
            result.violations["wrongly dead-lettered"].append(
                f"{record.position} is healthy, but in dead letters"
            )
        before, finished = previous.get(record.key, (None, -math.inf))
        if first_starts.get(record.number, math.inf) < finished:
            result.violations["order"].append(f"{record.position} started before {before} had finished")
        previous[record.key] = record.position, calls[0].ended if calls else math.inf
        _check_repeats(record, calls, evidence.faults, result)
    return result


def _calls(journals):
    first_starts, finishes, failures = {}, defaultdict(list), defaultdict(list)
    for member, entries in journals.items():
        running = {}
        for at, number, event in entries:
            if event == STARTED:
                running[number] = at
                first_starts[number] = min(at, first_starts.get(number, math.inf))
            else:
                outcomes = finishes if event == HANDLED else failures
                outcomes[number].append(Finish(at, running[number], member))
    return first_starts, finishes, failures


def _check_repeats(record, finishes, faults, result):
    causes = {}
    for first, repeat in combinations(finishes, 2):
        causes[repeat] = next((fault.kind for fault in faults if _accounts_for(fault, first, repeat)), None)
        if not causes[repeat]:
            result.violations["repeated"].append(
                f"{record.position} was finished by {first.member} at {first.ended:.3f}, "
                f"and started by {repeat.member} at {repeat.started:.3f}"
            )
            return
    result.repeats.update(causes.values())


def _accounts_for(fault, first, repeat):
    """A repeat is allowed only if a fault kept a member from committing, or from learning that it was removed."""
    if repeat.ended < fault.start:
        return False
    detected_by = fault.end + _DETECTION_TIME
    match fault.kind:
        case "kill":
            return first.member == fault.target
        case "freeze":
            return any(call.member == fault.target and call.ended <= detected_by for call in (first, repeat))
        case "broker-kill":
            return first.ended <= detected_by
    return False
