"""A consumer whose downstream serves so many calls at once and queues the rest, and changes by the phase."""

import asyncio
import heapq
import random
import time

from benchmarks.backpressure.notes import open_app
from guardian import Record

app, setup, notes = open_app()
jitter = random.Random(1)
busy_until: list[float] = []  # a heap, with one time for each slot


@app.handler(setup["topic"], concurrency=setup["concurrency"])
async def handle(record: Record) -> None:
    now = time.monotonic()
    if not notes["began"]:
        notes["began"].append(now)
    phase = min(int((now - notes["began"][0]) / setup["phase"]), len(setup["phases"]) - 1)
    slots, service = setup["phases"][phase]
    free = now
    while len(busy_until) >= slots:
        free = max(now, heapq.heappop(busy_until))
    heapq.heappush(busy_until, answered := free + service * jitter.uniform(0.5, 1.5))
    await asyncio.sleep(answered - now)
    ended = time.monotonic()
    notes["calls"].append((ended - notes["began"][0], ended - now))
