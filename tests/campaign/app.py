"""The consumer under trial. It uses the public API alone, and writes down each call."""

import asyncio
import os
import random
from collections import Counter
from pathlib import Path

from guardian import App, NeverRetry, RetryAfter
from tests.campaign import journal

path = Path(os.environ["CAMPAIGN_JOURNAL"])
outage = path.with_name("outage")
note = journal.writer(path)
tries = Counter()
app = App(os.environ["CAMPAIGN_GROUP"])


@app.handler(
    os.environ["CAMPAIGN_TOPIC"], concurrency=48, decode=bytes.decode, backoff=0.02, give_up_after=30
)
async def handle(record):
    number, nature = record.value.split()
    note(int(number), journal.STARTED)
    try:
        await work(number, nature)
    except Exception:
        note(int(number), journal.FAILED)
        raise
    note(int(number), journal.HANDLED)


async def work(number, nature):
    await asyncio.sleep(random.uniform(0.3, 1.2) if nature == "slow" else random.uniform(0.001, 0.02))
    if outage.exists():
        raise ConnectionError("the downstream is away")
    if nature == "rejected":
        raise NeverRetry("this record is invalid")
    if nature == "poison":
        raise ValueError("this record always fails")
    if nature in ("flaky", "deferred"):
        tries[number] += 1
        if tries[number] == 1:
            raise RetryAfter(0.2) if nature == "deferred" else TimeoutError("this call failed by chance")
