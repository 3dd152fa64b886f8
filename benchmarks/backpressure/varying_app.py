"""A consumer with a simulated downstream that queues calls for its slots. Each phase has its own slots and speed."""

import asyncio
import heapq
import random
import time

from benchmarks.backpressure.app_setup import create_app
from guardian import Record

app, setup, observations = create_app()
jitter = random.Random(1)
busy_until: list[float] = []  # a heap, with one time for each slot


@app.handler(setup["topic"], concurrency=setup["concurrency"])
async def handle(record: Record) -> None:
    now = time.monotonic()
    if not observations["began"]:
        observations["began"].append(now)
    phase = min(int((now - observations["began"][0]) / setup["phase"]), len(setup["phases"]) - 1)
    slots, service_time = setup["phases"][phase]
    free_at = now
    while len(busy_until) >= slots:
        free_at = max(now, heapq.heappop(busy_until))
    heapq.heappush(busy_until, answered_at := free_at + service_time * jitter.uniform(0.5, 1.5))
    await asyncio.sleep(answered_at - now)
    ended = time.monotonic()
    observations["calls"].append((ended - observations["began"][0], ended - now))
