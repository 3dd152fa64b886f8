"""Runs the workload's handler over a list of values, for the limit and for peers that only deliver batches."""

import asyncio

from benchmarks.consumer.programs.probe import setup

if setup.handler == "postgres":
    from benchmarks.consumer.programs.orders import connect, handle
else:
    from benchmarks.consumer.programs.http_call import connect, handle

__all__ = ["connect", "handle", "handle_concurrently"]


async def handle_concurrently(values: list[bytes]) -> None:
    """With the workload's batch size and concurrency, and in no order."""
    if setup.batch:
        arguments = (values[start : start + setup.batch] for start in range(0, len(values), setup.batch))
    else:
        arguments = iter(values)

    async def worker() -> None:
        for argument in arguments:
            await handle(argument)

    await asyncio.gather(*(worker() for _ in range(setup.concurrency)))
