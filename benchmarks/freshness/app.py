"""The consumer, for `guardian run`. A record's age is measured when it gets a token from `Capacity`."""

import asyncio
import atexit
import functools
from collections import defaultdict, deque

from benchmarks.freshness.capacity import FETCH_SETTINGS, TICK, Capacity
from guardian import App, Record

capacity = Capacity()
scenario = capacity.scenario
app = App(group=capacity.name, kafka=FETCH_SETTINGS)
waiting: dict[int, deque[tuple[asyncio.Future[None], bytes]]] = defaultdict(deque)
failing_key: list[bytes | None] = []
atexit.register(capacity.flush)


@app.on_startup
async def delay_rejoin() -> None:
    if capacity.journal.now() > 0:
        await asyncio.sleep(scenario.rejoin_at - capacity.journal.now())


@app.handler(
    capacity.name,
    concurrency=64,
    order="partition" if scenario.by_partition else "key",
    attempts=1000,  # the failing record is retried for as long as it fails
)
async def handle(record: Record) -> None:
    start_ticker()
    if scenario.failing and scenario.failing[0] <= capacity.journal.now() < scenario.failing[1]:
        failing_key[:] = failing_key or [record.key]
        if record.key in failing_key:
            raise RuntimeError("this record fails for a while")
    bucket = capacity.bucket(record.partition)
    if waiting[bucket] or not capacity.take(bucket, record.value):
        waiter = asyncio.get_running_loop().create_future()
        waiting[bucket].append((waiter, record.value))
        await waiter


@functools.cache
def start_ticker() -> asyncio.Task[None]:
    """One timer for all records, so that many runs fit on a small machine."""

    async def refill() -> None:
        while True:
            capacity.tick()
            for bucket, queue in waiting.items():
                while queue and (queue[0][0].cancelled() or capacity.take(bucket, queue[0][1])):
                    waiter, _ = queue.popleft()
                    if not waiter.cancelled():
                        waiter.set_result(None)
            await asyncio.sleep(TICK)

    return asyncio.create_task(refill())
