"""The consumer under test. It records each call in a journal."""

import asyncio
import contextlib
import os
import random
import time
from collections import Counter
from pathlib import Path

from guardian import App, NeverRetry, RetryAfter
from tests.campaign import journal

path = Path(os.environ["CAMPAIGN_JOURNAL"])
outage = path.with_name("outage")
write_entry = journal.writer(path)
attempts = Counter()
app = App(os.environ["CAMPAIGN_GROUP"])
handler_kind = os.environ["CAMPAIGN_HANDLER"]


async def handle_async(record):
    with recorded_call(record) as seconds:
        if seconds:
            await asyncio.sleep(seconds)


def handle_in_thread(record):
    with recorded_call(record) as seconds:
        if seconds:
            time.sleep(seconds)


app.handler(
    os.environ["CAMPAIGN_TOPIC"], concurrency=48, decode=bytes.decode, backoff=0.02, give_up_after=30
)(handle_in_thread if handler_kind == "quick-threads" else handle_async)


@contextlib.contextmanager
def recorded_call(record):
    """Record a handler call in the journal. Yields the seconds that the handler should sleep."""
    number, behaviour = record.value.split()
    write_entry(int(number), journal.STARTED)
    try:
        if behaviour == "slow":
            yield random.uniform(0.3, 1.2)
        else:
            yield random.uniform(0.001, 0.02) if handler_kind == "waiting" else 0
        fail_as_planned(number, behaviour)
    except Exception:
        write_entry(int(number), journal.FAILED)
        raise
    write_entry(int(number), journal.HANDLED)


def fail_as_planned(number, behaviour):
    if outage.exists():
        raise ConnectionError(with_member_name("the downstream is unavailable"))
    if behaviour == "rejected":
        raise NeverRetry(with_member_name("this record is invalid"))
    if behaviour == "poison":
        raise ValueError(with_member_name("this record always fails"))
    if behaviour in ("flaky", "deferred"):
        attempts[number] += 1
        if attempts[number] == 1:
            if behaviour == "deferred":
                raise RetryAfter(0.2)
            raise TimeoutError(with_member_name("this call failed by chance"))


def with_member_name(text):
    """Append this member's name to an error's text, so that a dead letter shows who wrote it."""
    return f"{text} in {path.stem}"
