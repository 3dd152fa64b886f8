"""The consumer under test, with default failure settings. It records each call in a journal."""

import asyncio
import contextlib
import logging
import os
import random
import time
from collections import Counter
from pathlib import Path

from guardian import App, NeverRetry, RetryAfter
from tests.campaign import conditions, downstream, journal
from tests.campaign.plan import ALWAYS_FAILING

path = Path(os.environ["CAMPAIGN_JOURNAL"])
conditions_path = path.with_name("conditions")
ports = [int(port) for port in os.environ["CAMPAIGN_PORTS"].split()]
handler_kind = os.environ["CAMPAIGN_HANDLER"]
all_produce = "CAMPAIGN_ALL_PRODUCE" in os.environ  # Ignored records too.
write_entry = journal.writer(path)
attempts = Counter()
logging.getLogger("httpx").setLevel(logging.WARNING)
# By default the client waits 30 s for a missing topic, so an outage would end before any output had failed.
app = App(os.environ["CAMPAIGN_GROUP"], producer={"topic.metadata.propagation.max.ms": 500})


@app.on_startup
def note_start():
    path.with_suffix(".started").touch()


async def handle_async(record):
    with recorded_call(record) as (seconds, outage):
        if seconds:
            await asyncio.sleep(seconds)
        if outage:
            await downstream.call(outage, *ports)


def handle_in_thread(record):
    with recorded_call(record) as (seconds, outage):
        if seconds:
            time.sleep(seconds)
        if outage:
            asyncio.run(downstream.call(outage, *ports))


app.handler(*os.environ["CAMPAIGN_TOPICS"].split(), concurrency=48, decode=bytes.decode)(
    handle_in_thread if handler_kind == "quick-threads" else handle_async
)


@contextlib.contextmanager
def recorded_call(record):
    """Record a handler call in the journal. Yields the seconds to sleep, and the outage to run into."""
    number, behaviour = record.value.split()
    number = int(number)
    started = write_entry(number, journal.STARTED)
    now = conditions.read(conditions_path)
    if behaviour == "plain" and percentile(number) < now.ignored_percent:
        if all_produce:
            app.produce(now.output_topic, f"{number} {started!r}", key=record.key)
        yield 0, None
        write_entry(number, journal.IGNORED)
        return
    try:
        # Before any failure, because a call that fails must send nothing.
        app.produce(now.output_topic, f"{number} {started!r}", key=record.key)
        yield duration(behaviour), None if behaviour in ALWAYS_FAILING else now.outage
        fail_as_planned(number, behaviour)
    except Exception:
        write_entry(number, journal.FAILED)
        raise
    write_entry(number, journal.HANDLED)


def percentile(number):
    """From 0 to 99, with no pattern, and the same in every process."""
    return hash((number, 0)) % 100


def duration(behaviour):
    if behaviour == "lingering":
        return 3
    if behaviour == "slow":
        return random.uniform(0.3, 1.2)
    return random.uniform(0.001, 0.02) if handler_kind == "waiting" else 0


def fail_as_planned(number, behaviour):
    if behaviour == "rejected":
        raise NeverRetry(with_member_name("this record is invalid"))
    if behaviour == "poison":
        raise (KeyError, ValueError, TypeError)[number % 3](with_member_name("this record always fails"))
    if behaviour == "odd":
        raise downstream.BillingError(with_member_name("this record always fails"))
    if behaviour in ("flaky", "deferred"):
        attempts[number] += 1
        if attempts[number] == 1:
            if behaviour == "deferred":
                raise RetryAfter(0.2)
            raise TimeoutError(with_member_name("this call failed by chance"))


def with_member_name(text):
    """Append this member's name to an error's text, so that a dead letter shows who wrote it."""
    return f"{text} in {path.stem}"
