"""The consumer, for `guardian run`. A record's age is taken when the modelled capacity gets to it."""

import asyncio
import atexit
import functools
from collections import defaultdict, deque

from benchmarks.freshness.capacity import FEW_FETCHES, TICK, Capacity
from guardian import App, Record

capacity = Capacity()
scenario = capacity.scenario
app = App(group=capacity.name, kafka=FEW_FETCHES)
waiting: dict[int, deque[tuple[asyncio.Future[None], bytes]]] = defaultdict(deque)
failing: list[bytes | None] = []
atexit.register(capacity.flush)


@app.on_startup
async def stay_away() -> None:
    if capacity.journal.now() > 0:
        await asyncio.sleep(scenario.back_at - capacity.journal.now())


@app.handler(
    capacity.name,
    concurrency=64,
    order="partition" if scenario.by_partition else "key",
    attempts=1000,  # the failing record is retried for as long as it fails
)
async def handle(record: Record) -> None:
    ticker()
    if scenario.failing and scenario.failing[0] <= capacity.journal.now() < scenario.failing[1]:
        failing[:] = failing or [record.key]
        if record.key in failing:
            raise RuntimeError("this record fails for a while")
    lane = capacity.lane(record.partition)
    if waiting[lane] or not capacity.take(lane, record.value):
        turn = asyncio.get_running_loop().create_future()
        waiting[lane].append((turn, record.value))
        await turn


@functools.cache
def ticker() -> asyncio.Task[None]:
    """One timer for all records, so that many runs fit on a small machine."""

    async def serve() -> None:
        while True:
            capacity.tick()
            for lane, line in waiting.items():
                while line and (line[0][0].cancelled() or capacity.take(lane, line[0][1])):
                    turn, _ = line.popleft()
                    if not turn.cancelled():
                        turn.set_result(None)
            await asyncio.sleep(TICK)

    return asyncio.create_task(serve())
