"""A consumer that shares a PostgreSQL pool of 20 with a web API, or with something that takes all of it."""

import asyncio
import contextlib
import random
import time

from psycopg_pool import AsyncConnectionPool, PoolTimeout

from benchmarks.backpressure.app_setup import create_app
from guardian import Record

POOL_SIZE = 20

app, setup, observations = create_app()
pool = AsyncConnectionPool(
    setup["url"], min_size=POOL_SIZE, timeout=1, open=False, kwargs={"autocommit": True}
)
tasks: set["asyncio.Task[None]"] = set()


@app.handler(setup["topic"], concurrency=200, pools=[pool] if setup["pools"] else [])
async def handle(record: Record) -> None:
    observations["starts"].append(time.monotonic())
    if before := setup.get("before"):
        await asyncio.sleep(before)
    await query(setup["hold"])
    if after := setup.get("after"):
        await asyncio.sleep(after)
    observations["ends"].append(time.monotonic())


async def query(seconds: float) -> float:
    """Hold a connection for this long, and return how long it took to get."""
    requested_at = time.monotonic()
    try:
        async with pool.connection() as connection:
            waited = time.monotonic() - requested_at
            await connection.execute("SELECT pg_sleep(%s)", [seconds])
    except PoolTimeout:
        observations["timeouts"].append(requested_at)
        raise
    return waited


async def serve_api() -> None:
    async def request() -> None:
        with contextlib.suppress(PoolTimeout):
            observations["waits"].append((time.monotonic(), await query(0.002)))

    arrivals, due = random.Random(1), time.monotonic()
    while True:
        due += arrivals.expovariate(setup["requests"])
        await asyncio.sleep(due - time.monotonic())
        tasks.add(task := asyncio.create_task(request()))
        task.add_done_callback(tasks.discard)


async def exhaust_pool() -> None:
    while not observations["ends"]:
        await asyncio.sleep(0.05)
    for _ in range(setup["exhaustions"]):
        await asyncio.sleep(2)
        connections = await asyncio.gather(*(pool.getconn(timeout=30) for _ in range(POOL_SIZE)))
        await asyncio.sleep(setup["exhausted_for"])
        observations["paused"].append(sum(app.status()["handlers"][0]["paused"].values()))
        observations["releases"].append(time.monotonic())
        for connection in connections:
            await pool.putconn(connection)


@app.on_startup
async def start() -> None:
    await pool.open(wait=True)
    if setup.get("requests"):
        tasks.add(asyncio.create_task(serve_api()))
    if setup.get("exhaustions"):
        tasks.add(asyncio.create_task(exhaust_pool()))


@app.on_shutdown
async def stop() -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await pool.close()
