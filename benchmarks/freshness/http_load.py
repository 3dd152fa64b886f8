"""A process that offers one load as HTTP requests on schedule, and records the answers. It repeats none."""

import asyncio
import os
import sys
import time
from collections import Counter
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.freshness.scenarios import Scenario, records_until
from benchmarks.freshness.series import Journal

TICK = 0.05


async def main(port: int, index: int) -> None:
    folder = Path(os.environ["FRESHNESS_FOLDER"])
    scenario = Scenario.read(folder)
    load = scenario.loads[index]
    url = f"http://127.0.0.1:{port}/{load.priority}"
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=16)) as session:

        async def post() -> str:
            async with session.post(url, data=b"%100.6f" % time.time()) as response:
                await response.read()
            if response.status == 429 and response.headers.get("Retry-After", "").isdigit():
                return "refused"
            return "admitted" if response.status == 200 else "failed"

        journal = Journal(folder, f"load-{index}")  # creating the file signals that this process is ready
        while journal.now() < 0:
            await asyncio.sleep(TICK)
        offered = 0
        for second in range(scenario.seconds):
            answers, delay = Counter(admitted=0, refused=0), 0.0
            for tick in range(1, round(1 / TICK) + 1):
                at = second + tick * TICK
                await asyncio.sleep(max(at - journal.now(), 0))
                due = int(records_until(load.rate, at) + 1e-6)
                answers.update(await asyncio.gather(*(post() for _ in range(offered, due))))
                offered, delay = due, max(delay, journal.now() - at)
            journal.write(**answers, offered=answers.total(), max_delay=delay)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), int(sys.argv[2])))
