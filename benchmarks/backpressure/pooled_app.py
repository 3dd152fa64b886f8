"""A consumer that shares a PostgreSQL pool of 20 with a web API, or with something that takes all of it."""

import asyncio
import contextlib
import random
import time

from psycopg_pool import AsyncConnectionPool, PoolTimeout

from benchmarks.backpressure.notes import open_app
from guardian import Record

SIZE = 20

app, setup, notes = open_app()
pool = AsyncConnectionPool(setup["url"], min_size=SIZE, timeout=1, open=False, kwargs={"autocommit": True})
tasks: set["asyncio.Task[None]"] = set()


@app.handler(setup["topic"], concurrency=200, pools=[pool] if setup["pools"] else [])
async def handle(record: Record) -> None:
    notes["starts"].append(time.monotonic())
    if before := setup.get("before"):
        await asyncio.sleep(before)
    await query(setup["hold"])
    if after := setup.get("after"):
        await asyncio.sleep(after)
    notes["ends"].append(time.monotonic())


async def query(seconds: float) -> float:
    """Hold a connection for this long, and return how long it took to get."""
    asked = time.monotonic()
    try:
        async with pool.connection() as connection:
            waited = time.monotonic() - asked
            await connection.execute("SELECT pg_sleep(%s)", [seconds])
    except PoolTimeout:
        notes["timeouts"].append(asked)
        raise
    return waited


async def serve_api() -> None:
    async def request() -> None:
        with contextlib.suppress(PoolTimeout):
            notes["waits"].append((time.monotonic(), await query(0.002)))

    arrivals, due = random.Random(1), time.monotonic()
    while True:
        due += arrivals.expovariate(setup["requests"])
        await asyncio.sleep(due - time.monotonic())
        tasks.add(task := asyncio.create_task(request()))
        task.add_done_callback(tasks.discard)


async def seize_pool() -> None:
    while not notes["ends"]:
        await asyncio.sleep(0.05)
    for _ in range(setup["seizures"]):
        await asyncio.sleep(2)
        connections = await asyncio.gather(*(pool.getconn(timeout=30) for _ in range(SIZE)))
        await asyncio.sleep(setup["seized_for"])
        notes["paused"].append(sum(app.status()["handlers"][0]["paused"].values()))
        notes["releases"].append(time.monotonic())
        for connection in connections:
            await pool.putconn(connection)


@app.on_startup
async def start() -> None:
    await pool.open(wait=True)
    if setup.get("requests"):
        tasks.add(asyncio.create_task(serve_api()))
    if setup.get("seizures"):
        tasks.add(asyncio.create_task(seize_pool()))


@app.on_shutdown
async def stop() -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await pool.close()
