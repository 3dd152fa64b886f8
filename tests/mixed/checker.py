"""Checks what a run recorded. It does no I/O. Times are seconds since the epoch.

Each `check_*` returns the violations that it finds, as sentences.
"""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.services.mixed import COPIES, EVENTS, KINDS, PARTITIONS

RECOVERY_LIMIT = 15
MAX_AGE = 30
WARNINGS = {"losing_data", "stalled", "falling_behind", "rewound", "no_members"}

_MAX_REPORT_AGE = 10  # the oldest that a report may be when it is served
_SAMPLE_DURATION = 1  # how long before a report's time its offsets may have been read
_SHORTEST_GAP = 1  # in the journal that can count as an outage; a record takes only milliseconds


class Fault(NamedTuple):
    name: str
    began: float
    recovered: float  # replicas are in sync or the election is over, and Java's admin client can read again


class Response(NamedTuple):
    """What the watcher served: the JSON of /api/v1/groups, or None and the reason."""

    time: float
    report: dict | None
    failure: str = ""


class Reference(NamedTuple):
    """{(group, topic, partition): Offsets}, read by Java's admin client between two times."""

    began: float
    ended: float
    offsets: dict


@dataclass
class Evidence:
    responses: list[Response] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    exit_status: int | None = None  # the watcher's, if it has ended


def check_alive(evidence):
    status = evidence.exit_status
    return [] if status is None else [f"the watcher exited with status {status}"]


def verdicts(responses):
    """{group: how often it had each verdict}"""
    seen = defaultdict(Counter)
    for _, group in _groups(responses):
        seen[group["group"]][group["verdict"]] += 1
    return seen


def check_verdicts(responses):
    """Without faults, the slow group is falling behind and nothing else is wrong."""
    violations, last = {}, {}
    for time, group in _groups(responses):
        name, verdict = group["group"], group["verdict"]
        last[name] = verdict
        if name in KINDS and verdict in WARNINGS and (name, verdict) != ("slow", "falling_behind"):
            message = f"{name} was {verdict} after {time - responses[0].time:.0f} s: {group['evidence']}"
            violations.setdefault((name, verdict), message)
    missing = [f"{name} was never reported" for name in KINDS if name not in last]
    if last.get("slow") != "falling_behind":
        missing.append(f"slow ended as {last.get('slow')}, not falling_behind")
    return [*violations.values(), *missing]


def why_wrong(response, references, since):
    """Why a response is not a correct reading taken after the time `since`, or None if it is."""
    if not (report := response.report):
        return response.failure
    if report["time"] < max(since, response.time - _MAX_REPORT_AGE):
        return f"the report is {response.time - report['time']:.1f} s old"
    if report["errors"]:
        return f"it has errors: {report['errors']}"
    before = next(
        (each for each in references[::-1] if each.ended <= report["time"] - _SAMPLE_DURATION), None
    )
    after = next((each for each in references if each.began >= response.time), None)
    if not before or not after:
        return "there is no independent reading to compare it with"
    partitions = _partitions(report)
    for key, low in before.offsets.items():
        if key not in partitions or partitions[key]["lag"] is None:
            return f"{key} has no lag"
        if not (high := after.offsets.get(key)):
            return f"{key} has no independent reading"
        # Guardian puts a share group at the log's end less its lag, which is past its start offset.
        ranges = {"committed": (low.committed, high.committed + high.finished), "end": (low.end, high.end)}
        for name, (least, most) in ranges.items():
            if (offset := partitions[key][name]) is None or not least <= offset <= most:
                return f"{key} has {name} {offset}, not {least} to {most}"
    return None


class Recovery(NamedTuple):
    fault: Fault
    seconds: float  # until the watcher was correct and stayed so; infinite if it never was
    last_wrong: str | None


def recoveries(evidence):
    found = []
    for fault, following in itertools.zip_longest(evidence.faults, evidence.faults[1:]):
        # The last responses of a run have no independent reading after them.
        end = following.began if following else max((each.began for each in evidence.references), default=0)
        correct_since, last_wrong = math.inf, "nothing was served"
        for response in evidence.responses:
            if fault.recovered <= response.time <= end:
                if reason := why_wrong(response, evidence.references, fault.recovered):
                    correct_since, last_wrong = math.inf, reason
                else:
                    correct_since = min(correct_since, response.time)
        found.append(Recovery(fault, correct_since - fault.recovered, last_wrong))
    return found


def check_recoveries(evidence):
    return [
        f"after {fault.name}, the watcher was wrong for {seconds:.1f} s: {last_wrong}"
        for fault, seconds, last_wrong in recoveries(evidence)
        if seconds > RECOVERY_LIMIT
    ]


class Freshness(NamedTuple):
    """Peak record ages. Only the time that a record spent waiting in an outage is excluded from its age."""

    outages: list[tuple[float, float]]
    peak_undelayed: float  # among records that waited through no outage
    peak_delayed: float  # among those that did
    peak_excluding_outages: float  # among all


def freshness(journal, faults):
    """An outage is a gap in the journal that a fault accounts for, and during which a record waited."""
    oldest_unhandled = list(itertools.accumulate((each.written for each in reversed(journal)), min))[::-1]
    outages = [
        (start, following.time)
        for (previous, following), oldest in zip(
            itertools.pairwise(journal), oldest_unhandled[1:], strict=True
        )
        if following.time - (start := max(previous.time, oldest)) >= _SHORTEST_GAP
        and any(
            fault.began <= following.time and start <= fault.recovered + RECOVERY_LIMIT for fault in faults
        )
    ]
    undelayed = delayed = excluding_outages = 0
    for time, written, _ in journal:
        in_outages = sum(
            min(end, time) - max(start, written) for start, end in outages if start < time and written < end
        )
        if in_outages:
            delayed = max(delayed, time - written)
        else:
            undelayed = max(undelayed, time - written)
        excluding_outages = max(excluding_outages, time - written - in_outages)
    return Freshness(outages, undelayed, delayed, excluding_outages)


def check_freshness(journal, faults, *, offered, possible):
    """`offered` counts what producers tried to write, and `possible` what the consumer could take without faults."""
    violations = []
    if (peak := freshness(journal, faults).peak_excluding_outages) > MAX_AGE:
        violations.append(
            f"a protected record waited {peak:.1f} s outside outages, and max_age is {MAX_AGE} s"
        )
    if offered < 2 * possible:
        violations.append(f"there was no overload: {offered:,} offered, and {possible:,.0f} could be handled")
    if len(journal) < possible / 2:  # refusing everything would keep any topic fresh
        violations.append(
            f"only {len(journal):,} protected records were handled, of a possible {possible:,.0f}"
        )
    return violations


def check_final_lag(report, tool_lag, only_markers):
    """Compare a report with the {(group, topic, partition): lag} of Kafka's tools.

    `only_markers` has the keys whose lag is nothing but transaction markers and aborted records.
    """
    violations = [f"an error: {error}" for error in report["errors"]]
    reported = {key: each["lag"] for key, each in _partitions(report).items() if key[0] in KINDS}
    expected_lag = {
        key: 0 if key in only_markers else lag for key, lag in tool_lag.items() if key[0] in KINDS
    }
    violations += [
        f"{key} has lag {reported.get(key)}, and Kafka's tools say {expected_lag.get(key)}"
        for key in sorted(reported.keys() | expected_lag.keys())
        if reported.get(key) != expected_lag.get(key)
    ]
    groups = {group["group"]: group for group in report["groups"]}
    for name, kind in KINDS.items():
        group = groups.get(name, {})
        total = sum(lag for key, lag in expected_lag.items() if key[0] == name)
        if not total:
            violations.append(f"{name} was left with no lag to compare")
        expected = {"kind": kind, "lag": total, "members": _assignments(name)}
        members = group.get("members")
        found = {
            "kind": group.get("kind"),
            "lag": group.get("lag"),
            "members": members and [member["assignment"] for member in members],
        }
        if found != expected:
            violations.append(f"{name} is {found}, not {expected}")
    return violations


def _assignments(group):
    topics = [COPIES if group == "read-committed" else EVENTS]
    if group.startswith("streams"):
        topics.append(f"{group}-counts-repartition")
    return [] if group == "manual" else [{topic: list(range(PARTITIONS)) for topic in topics}]


def _groups(responses):
    return ((each.time, group) for each in responses if each.report for group in each.report["groups"])


def _partitions(report):
    return {
        (group["group"], topic["topic"], partition["partition"]): partition
        for group in report["groups"]
        for topic in group["topics"]
        for partition in topic["partitions"]
    }
