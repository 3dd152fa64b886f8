import asyncio

from tests.services.waiting import until_async


async def test_an_input_is_finished_only_when_its_output_is_acknowledged(kafka, group, caplog):
    source, target = kafka.create_topic(), kafka.unique("missing")
    kafka.produce(source, [("k", str(n)) for n in range(20)])
    app = group.app(
        producer={"topic.metadata.propagation.max.ms": 500, "topic.metadata.refresh.interval.ms": 500}
    )
    app.handler(source, max_backoff="1s")(lambda record: app.produce(target, record.value, record.key))
    async with app.running():
        await until_async(lambda: f"cannot write to {target}" in caplog.text)
        assert await group.committed(source) in ({}, {0: 0})
        await asyncio.to_thread(kafka.create_topic, name=target)
        await group.commits(source, 20)
    assert [int(message.value()) for message in kafka.read(target)] == list(range(20))
