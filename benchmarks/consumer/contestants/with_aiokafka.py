import uvloop
from aiokafka import AIOKafkaConsumer

from benchmarks.consumer.contestants.probe import note, setup


async def main() -> None:
    async with AIOKafkaConsumer(
        setup.topic, bootstrap_servers=setup.bootstrap, group_id=setup.group, auto_offset_reset="earliest"
    ) as consumer:
        while True:
            for messages in (await consumer.getmany(timeout_ms=1000)).values():
                for message in messages:
                    note(message.value[:4])


uvloop.run(main())
