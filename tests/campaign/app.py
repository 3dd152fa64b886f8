"""The consumer under test. It notes each call in a journal."""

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
note = journal.writer(path)
tries = Counter()
app = App(os.environ["CAMPAIGN_GROUP"])
kind = os.environ["CAMPAIGN_HANDLER"]


async def on_the_loop(record):
    with call(record) as seconds:
        if seconds:
            await asyncio.sleep(seconds)


def on_a_thread(record):
    with call(record) as seconds:
        if seconds:
            time.sleep(seconds)


app.handler(
    os.environ["CAMPAIGN_TOPIC"], concurrency=48, decode=bytes.decode, backoff=0.02, give_up_after=30
)(on_a_thread if kind == "quick-threads" else on_the_loop)


@contextlib.contextmanager
def call(record):
    """Yields how long the call waits."""
    number, nature = record.value.split()
    note(int(number), journal.STARTED)
    try:
        if nature == "slow":
            yield random.uniform(0.3, 1.2)
        else:
            yield random.uniform(0.001, 0.02) if kind == "waiting" else 0
        work(number, nature)
    except Exception:
        note(int(number), journal.FAILED)
        raise
    note(int(number), journal.HANDLED)


def work(number, nature):
    if outage.exists():
        raise ConnectionError(signed("the downstream is away"))
    if nature == "rejected":
        raise NeverRetry(signed("this record is invalid"))
    if nature == "poison":
        raise ValueError(signed("this record always fails"))
    if nature in ("flaky", "deferred"):
        tries[number] += 1
        if tries[number] == 1:
            if nature == "deferred":
                raise RetryAfter(0.2)
            raise TimeoutError(signed("this call failed by chance"))


def signed(text):
    """An error's text ends with this member's name, so that a dead letter names its writer."""
    return f"{text} in {path.stem}"
