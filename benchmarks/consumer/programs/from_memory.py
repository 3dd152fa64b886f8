"""The limit: the workload's handler with no Kafka and no framework. Its memory includes all the values."""

import asyncio
import pickle
from pathlib import Path

import uvloop

from benchmarks.consumer.programs import work
from benchmarks.consumer.programs.probe import setup


async def main() -> None:
    values = pickle.loads(Path(setup.values_file).read_bytes())
    await work.connect()
    await work.handle_concurrently(values)
    await asyncio.Event().wait()


uvloop.run(main())
