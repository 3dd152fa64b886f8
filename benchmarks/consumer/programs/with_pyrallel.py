import asyncio

import uvloop
from pyrallel_consumer.config import KafkaConfig
from pyrallel_consumer.consumer import PyrallelConsumer
from pyrallel_consumer.dto import WorkItem

from benchmarks.consumer.programs import http_call
from benchmarks.consumer.programs.probe import setup


async def call_server(item: WorkItem) -> None:
    await http_call.handle(item.payload)


async def main() -> None:
    config = KafkaConfig(BOOTSTRAP_SERVERS=[setup.bootstrap], CONSUMER_GROUP=setup.group, dlq_enabled=False)
    config.metrics.enabled = False
    config.parallel_consumer.execution.max_in_flight = setup.concurrency
    config.parallel_consumer.poll_batch_size = 100  # faster than its default
    await http_call.connect()
    await PyrallelConsumer(config=config, worker=call_server, topic=setup.topic).start()
    await asyncio.Event().wait()


uvloop.run(main())
