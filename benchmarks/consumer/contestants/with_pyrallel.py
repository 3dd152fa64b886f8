import asyncio

import uvloop
from pyrallel_consumer.config import KafkaConfig
from pyrallel_consumer.consumer import PyrallelConsumer
from pyrallel_consumer.dto import WorkItem

from benchmarks.consumer.contestants.probe import note, setup


async def handle(item: WorkItem) -> None:
    if setup.work:
        await asyncio.sleep(setup.work)
    note(item.payload[:4])


async def main() -> None:
    config = KafkaConfig(BOOTSTRAP_SERVERS=[setup.bootstrap], CONSUMER_GROUP=setup.group, dlq_enabled=False)
    config.metrics.enabled = False
    if setup.work:
        config.parallel_consumer.execution.max_in_flight = setup.concurrency
    # Smaller polls make it faster, unless a poll passes its in-flight limit and so makes it pause.
    if config.parallel_consumer.execution.max_in_flight > 100:
        config.parallel_consumer.poll_batch_size = 100
    await PyrallelConsumer(config=config, worker=handle, topic=setup.topic).start()
    await asyncio.Event().wait()


uvloop.run(main())
