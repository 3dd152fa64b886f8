"""Checks a campaign's guarantees, using only Kafka's records, the handlers' journals, and the list of faults.

It imports nothing of Guardian, and reads neither its logs nor its commit metadata.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from tests.campaign.journal import FAILED, HANDLED, IGNORED, STARTED

# Seconds after a fault in which a member may still handle records, before it learns what has happened.
_DETECTION_TIME = 5.0
# Seconds after a fault in which the group may still rebalance: a session ends, and a replacement starts and joins.
_REBALANCE_TIME = 15.0
_REBALANCING = {"kill", "stop", "freeze", "join", "recreate", "broker-restart", "broker-kill"}


class WrittenRecord(NamedTuple):
    number: int
    topic: str  # "main", or a name for each life of the topic that is made again
    key: bytes
    position: str  # "topic[partition]@offset"
    always_fails: bool
    deleted: bool = False  # with its topic


class Fault(NamedTuple):
    kind: str
    target: str
    start: float
    end: float


class Call(NamedTuple):
    ended: float
    started: float
    member: str
    lacks_output: bool  # it was handled, but its output is not in Kafka


@dataclass
class Evidence:
    written: list[WrittenRecord]  # each partition's in offset order
    journals: dict  # a member's name -> (time, number, event) entries
    dead_letters: list[tuple[int, float, str | None]]  # a record's number, and its letter's time and writer
    outputs: list[tuple[int, float]]  # a record's number and its call's start; each key's in Kafka's order
    faults: list[Fault]


@dataclass
class Result:
    violations: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    written: int = 0
    handled: int = 0
    dead_lettered: int = 0
    deleted: int = 0  # with their topic, before they were finished
    outputs: int = 0
    failed_calls: int = 0
    repeats: Counter = field(default_factory=Counter)  # by the kind of fault that accounts for them


def check(evidence):
    first_starts, finishes, failures = read_calls(evidence.journals, set(evidence.outputs))
    result = Result(written=len(evidence.written), outputs=len(evidence.outputs))
    result.failed_calls = sum(map(len, failures.values()))
    _check_outputs(evidence, failures, result)
    dead_lettered = set()
    for number, written, writer in evidence.dead_letters:
        dead_lettered.add(number)
        # Kafka's timestamps are whole milliseconds, and from another clock.
        earlier = [call for call in failures.get(number, ()) if call.ended <= written + 0.005]
        finishes[number] += sorted(call for call in earlier if writer in (call.member, None))[-1:]

    # A deletion excuses a record only if the consumer had not gone on to a later one with its key.
    last_started = {
        (r.topic, r.key): r.number for r in evidence.written if r.deleted and r.number in first_starts
    }
    previous = {}
    for record in evidence.written:
        key, calls = (record.topic, record.key), sorted(finishes.get(record.number, ()))
        finished = next((call for call in calls if not call.lacks_output), None)
        if record.number in dead_lettered:
            result.dead_lettered += 1
            if not record.always_fails:
                result.violations["wrongly dead-lettered"].append(
                    f"{record.position} is healthy, but in dead letters"
                )
        elif finished:
            result.handled += 1
        elif record.deleted and record.number >= last_started.get(key, -1):
            result.deleted += 1
        elif calls:
            result.violations["missing output"].append(f"{record.position} was handled, but has no output")
        elif record.always_fails and record.number in failures:
            result.violations["no dead letter"].append(f"{record.position} is bad, but not in dead letters")
        else:
            result.violations["lost"].append(f"{record.position} is neither handled nor in dead letters")

        before, free_at = previous.get(key, (None, -math.inf))
        if first_starts.get(record.number, math.inf) < free_at:
            result.violations["order"].append(f"{record.position} started before {before} had finished")
        previous[key] = record.position, (finished or calls[0]).ended if calls else math.inf
        _check_repeats(record, calls, evidence.faults, result)
    return result


def read_calls(journals, outputs):
    """When each record first started, the calls that succeeded, and those that failed."""
    first_starts, finishes, failures = {}, defaultdict(list), defaultdict(list)
    for member, entries in journals.items():
        running = {}
        for at, number, event in entries:
            if event == STARTED:
                running[number] = at
                first_starts[number] = min(at, first_starts.get(number, math.inf))
            else:
                started = running[number]
                call = Call(at, started, member, event == HANDLED and (number, started) not in outputs)
                (failures if event == FAILED else finishes)[number].append(call)
    return first_starts, finishes, failures


def _check_outputs(evidence, failures, result):
    """A call that succeeds has one output at most. So an output repeats only if its input does."""
    records = {record.number: record for record in evidence.written}
    # The share that is ignored changes. So a repeat can give a record its first output, after its key has gone on.
    ignored = {
        number for entries in evidence.journals.values() for _, number, event in entries if event == IGNORED
    }
    seen, latest = {}, {}
    for number, started in evidence.outputs:
        record = records[number]
        if any(call.started == started for call in failures.get(number, ())):
            result.violations["stray output"].append(
                f"{record.position} has the output of a call that failed"
            )
        if started in seen.get(number, ()):
            result.violations["repeated output"].append(f"one call for {record.position} has two outputs")
        elif number not in seen and number not in ignored:
            before = latest.get((record.topic, record.key), record)
            if before.number > number:
                result.violations["output order"].append(
                    f"the output of {record.position} comes after that of {before.position}"
                )
            latest[record.topic, record.key] = record
        seen[number] = (*seen.get(number, ()), started)


def _check_repeats(record, finishes, faults, result):
    causes = {}
    for first, repeat in combinations(finishes, 2):
        accounting = (fault.kind for fault in faults if _accounts_for(fault, record, first, repeat, faults))
        causes[repeat] = next(accounting, None)
        if not causes[repeat]:
            result.violations["repeated"].append(
                f"{record.position} was finished by {first.member} at {first.ended:.3f}, "
                f"and started by {repeat.member} at {repeat.started:.3f}"
            )
            return
    result.repeats.update(causes.values())


def _accounts_for(fault, record, first, repeat, faults):
    """A repeat is allowed only if a fault kept a member from committing, or from learning what had happened."""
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
        case "recreate":
            return record.topic != "main" and fault.start <= first.ended <= detected_by
        case "outage-missing-topic":
            # The output is sent again without another call, unless the partition was taken away meanwhile.
            held = first.lacks_output and fault.start <= first.ended <= detected_by
            return held and any(_may_rebalance(other, first.ended, repeat.started) for other in faults)
    return False


def _may_rebalance(fault, start, end):
    return fault.kind in _REBALANCING and fault.start <= end and start <= fault.end + _REBALANCE_TIME
