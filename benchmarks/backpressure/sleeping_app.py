"""A consumer whose handler only takes time. For the key that is `stuck`, it never returns."""

import asyncio
import time
from collections import Counter

from benchmarks.backpressure.app_setup import create_app
from guardian import Record

app, setup, observations = create_app()
stuck = setup.get("stuck", "").encode()
handled: Counter[tuple[float, int]] = Counter()  # by the tenth of a second, so that it hardly grows


@app.handler(setup["topic"], **setup.get("options", {}))
async def handle(record: Record) -> None:
    if record.key == stuck:
        observations["stuck"].append(record.offset)
        await asyncio.Event().wait()
    await asyncio.sleep(setup["sleep"])
    handled[round(time.monotonic(), 1), record.partition] += 1


@app.on_shutdown
def report() -> None:
    observations["handled"] = [(*time_and_partition, count) for time_and_partition, count in handled.items()]
