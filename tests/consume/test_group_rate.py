"""`group_rate`: each member's share follows the partitions that it owns."""

import asyncio

import pytest
from confluent_kafka import Message
from confluent_kafka.admin import NewPartitions

from guardian import App
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from tests.consume.status import shows, status
from tests.failures.simulation import SimulatedLoop
from tests.services.waiting import until_async


def test_calls_follow_the_share_of_the_handlers_own_partitions():
    app, calls = App("billing"), []

    @app.handler("orders.*", group_rate=80, rate=50)
    async def bill(record):
        calls.append(record)

    app.handler("other")(print)

    async def rates():
        engine = Engine(app.handlers, None, asyncio.get_running_loop().time)

        async def rate(own, total):
            engine.share_rates({"orders.eu": total - 2, "orders.us": 2, "other": 100})
            engine.revoke(engine.assigned)
            for number in range(own):
                engine.assign(("orders.eu", number), OffsetTracker(0))
            runner, partition = engine.assigned["orders.eu", 0]
            runner.accept(partition, range(500), [Message("orders.eu", 0, n) for n in range(500)])
            calls.clear()
            await asyncio.sleep(5)
            return len(calls) / 5

        found = [await rate(*share) for share in [(2, 8), (4, 8), (4, 16), (1, 8000), (2, 8), (6, 8)]]
        await engine.close()
        return found

    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        assert runner.run(rates()) == pytest.approx([20, 40, 20, 0, 20, 50], abs=0.5)


async def test_members_share_it_through_rebalances_and_added_partitions(kafka, group):
    topic = kafka.create_topic(2)
    first, second = (group.app({"topic.metadata.refresh.interval.ms": 500}) for _ in range(2))
    for app in first, second:
        app.handler(topic, group_rate=60)(print)

    async with first.running():
        await shows(first, rate_limit=60)
        async with second.running():
            await shows(first, rate_limit=30)
            await shows(second, rate_limit=30)
            kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
            await until_async(lambda: {status(app)["rate_limit"] for app in (first, second)} == {20, 40})
