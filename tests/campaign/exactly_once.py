"""Checks a campaign with `exactly_once`: a `read_committed` reader sees one result for each record, in key order.

A result is an output or a dead letter. Handlers may run again, so the journals only tell which calls failed.
"""

from collections import Counter

from tests.campaign.checker import Result, read_calls


def check(evidence):
    _, finishes, failures = read_calls(evidence.journals, set(evidence.outputs))
    result = Result(written=len(evidence.written), outputs=len(evidence.outputs))
    result.failed_calls = sum(map(len, failures.values()))
    result.repeats["calls"] = sum(len(calls) - 1 for calls in finishes.values())
    violations = result.violations
    records = {record.number: record for record in evidence.written}
    outputs = Counter(number for number, _ in evidence.outputs)
    letters = Counter(number for number, _, _ in evidence.dead_letters)

    latest = {}
    for number, started in evidence.outputs:
        record = records[number]
        if not any(call.started == started for call in finishes.get(number, ())):
            violations["stray output"].append(
                f"{record.position} has the output of a call that did not succeed"
            )
        before = latest.get((record.topic, record.key), record)
        if before.number > number:
            violations["output order"].append(
                f"that of {record.position} comes after that of {before.position}"
            )
        latest[record.topic, record.key] = record

    last_result = {
        (r.topic, r.key): r.number for r in evidence.written if outputs[r.number] or letters[r.number]
    }
    for number, record in records.items():
        result.handled += bool(outputs[number])
        result.dead_lettered += bool(letters[number])
        if letters[number] and not record.always_fails:
            violations["wrongly dead-lettered"].append(f"{record.position} is healthy, but in dead letters")
        if (count := outputs[number] + letters[number]) > 1:
            violations["repeated output"].append(f"{record.position} has {count} outputs and dead letters")
        elif not count and record.deleted and number > last_result.get((record.topic, record.key), -1):
            result.deleted += 1
        elif not count:
            violations["missing output"].append(f"{record.position} has no output and no dead letter")
    return result
