"""A consumer whose handler only takes time. For the key that is `stuck`, it never returns."""

import asyncio
import time
from collections import Counter

from benchmarks.backpressure.notes import open_app
from guardian import Record

app, setup, notes = open_app()
stuck = setup.get("stuck", "").encode()
handled: Counter[tuple[float, int]] = Counter()  # by the tenth of a second, so that it hardly grows


@app.handler(setup["topic"], **setup.get("options", {}))
async def handle(record: Record) -> None:
    if record.key == stuck:
        notes["stuck"].append(record.offset)
        await asyncio.Event().wait()
    await asyncio.sleep(setup["sleep"])
    handled[round(time.monotonic(), 1), record.partition] += 1


@app.on_shutdown
def report() -> None:
    notes["handled"] = [(*when_and_where, count) for when_and_where, count in handled.items()]
