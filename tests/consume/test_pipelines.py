import asyncio

from tests.consume.status import shows, status
from tests.produce.budgets import publishing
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


async def test_a_throttled_output_holds_the_input_back_and_spends_no_attempt(kafka, group, monkeypatch):
    source, target = kafka.create_topic(), kafka.create_topic()
    app = group.app()

    @app.handler(source, attempts=1, timeout="500ms", max_in_flight=50)
    async def forward(record):
        app.produce(target, record.value)

    with publishing(kafka) as budgets:
        monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", budgets.prefix)
        budgets.set(target, normal=0)
        async with app.running():
            written = 0
            while not (app.status()["handlers"] and status(app)["paused"]):  # a producer starts open
                await asyncio.to_thread(kafka.produce, source, ["x"] * 60)
                written += 60
                await asyncio.sleep(0.5)
            await shows(app, paused={"records": 1})
            budgets.set(target)
            await group.commits(source, written)
            assert status(app)["outcomes"]["failed"] == 0
    assert len(kafka.read(target)) == written
