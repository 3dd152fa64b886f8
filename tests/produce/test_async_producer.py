import asyncio
import math

import pytest
from confluent_kafka import KafkaError, KafkaException

from guardian.errors import ConfigError, GuardianError
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.throttle.throttle import Throttled
from tests.services.waiting import until, until_async


async def test_a_delivery_is_the_brokers_acknowledgement(kafka, budgets):
    topic = kafka.create_topic(2, {"retention.ms": -1})
    async with AsyncProducer(kafka.settings) as producer:
        delivery = await producer.produce(
            topic, "v", key="k", partition=1, timestamp=1234, headers={"h": "x"}
        )
        sent = await delivery
    assert (sent.partition(), sent.offset()) == (1, 0)
    [record] = kafka.read(topic)
    assert (record.key(), record.value(), record.headers()) == (b"k", b"v", [("h", b"x")])
    assert record.timestamp()[1] == 1234
    with pytest.raises(GuardianError, match="closed"):
        await producer.produce(topic, "late")
    await producer.close()


async def test_a_record_that_the_broker_rejects_fails_its_delivery(kafka):
    topic = kafka.create_topic(config={"max.message.bytes": 1000})
    async with AsyncProducer(kafka.settings, throttle="off") as producer:
        delivery = await producer.produce(topic, b"x" * 5000)
        with pytest.raises(KafkaException) as failure:
            await delivery
    assert failure.value.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE


async def test_a_missing_write_acl_is_reported_and_the_producer_recovers_once_it_is_granted(secured_kafka):
    topic = secured_kafka.create_topic()
    settings = secured_kafka.user([("Describe", "Topic", topic)])
    errors = []

    async def written():
        try:
            return await (await producer.produce(topic, b"x")) is not None
        except KafkaException as error:
            errors.append(error.args[0])
            return False

    async with AsyncProducer(settings, throttle="off") as producer:
        assert not await written()
        assert "authorization failed" in errors[0].str().lower()
        secured_kafka.allow(settings["sasl.username"], [("Write", "Topic", topic)])
        await until_async(written, message=lambda: errors[-1])
    assert len(secured_kafka.read(topic)) == 1


async def test_callers_wait_for_room_in_the_clients_queue_and_keep_their_order(kafka, topic):
    async with AsyncProducer(
        kafka.settings | {"queue.buffering.max.messages": 10}, throttle="off"
    ) as producer:
        calls = [producer.produce(topic, b"%d" % number, max_wait=0) for number in range(300)]
        sent = await asyncio.gather(*await asyncio.gather(*calls))
    assert [message.offset() for message in sent] == list(range(300))


async def test_a_record_that_can_never_fit_the_queue_is_refused(unreachable):
    async with AsyncProducer(unreachable | {"queue.buffering.max.kbytes": 1}, throttle="off") as producer:
        with pytest.raises(KafkaException, match=r"queue\.buffering\.max\.kbytes"):
            await producer.produce("topic", b"x" * 2000)


async def test_waiting_for_the_budget_leaves_the_loop_free_and_can_be_cancelled(kafka, budgets, topic):
    async with AsyncProducer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=0)
        with pytest.raises(Throttled):
            await producer.produce(topic, b"refused", max_wait=0)
        cancelled = asyncio.create_task(producer.produce(topic, b"cancelled", max_wait=math.inf))
        waiting = asyncio.create_task(producer.produce(topic, b"waited", max_wait=math.inf))
        await (await producer.produce(topic, b"critical", priority="critical"))
        assert not waiting.done()
        cancelled.cancel()
        budgets.set(topic)
        await waiting
    assert [record.value() for record in kafka.read(topic)] == [b"critical", b"waited"]


async def test_records_of_one_priority_keep_the_order_of_their_calls_under_a_budget(kafka, budgets, topic):
    async with AsyncProducer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=100)
        calls = []
        for number in range(600):
            calls.append(asyncio.create_task(producer.produce(topic, b"%d" % number, max_wait=math.inf)))
            await asyncio.sleep(0.001)
            if number == 400:
                budgets.set(topic)  # Lift the budget while some calls wait and more arrive.
        await asyncio.gather(*calls)
    assert [int(record.value()) for record in kafka.read(topic)] == list(range(600))


async def test_a_caller_that_never_has_to_wait_still_lets_the_loop_run(kafka, topic):
    async with AsyncProducer(kafka.settings, throttle="off") as producer:
        first = await producer.produce(topic, b"first")
        for _ in range(3000):
            await producer.produce(topic, b"more")
        until(lambda: not len(producer._poller.client))  # blocks the loop, as a caller's own work would
        await producer.produce(topic, b"last")
        assert first.done()


async def test_close_does_not_wait_for_linger_ms_and_tolerates_a_cancelled_delivery(kafka, topic):
    async with AsyncProducer(kafka.settings | {"linger.ms": 200_000}, throttle="off") as producer:
        (await producer.produce(topic, b"first")).cancel()
        delivery = await producer.produce(topic, b"second")
    assert delivery.result().offset() == 1


async def test_with_the_broker_down_close_fails_what_is_left_and_releases_waiters(unreachable):
    producer = AsyncProducer(unreachable | {"queue.buffering.max.messages": 1})
    delivery = await producer.produce("topic", b"queued")
    waiting = asyncio.create_task(producer.produce("topic", b"waiting"))
    assert await producer.flush(0.05) >= 1
    await producer.close(timeout=0.05)
    assert delivery.exception().args[0].code() == KafkaError._PURGE_QUEUE
    with pytest.raises(GuardianError, match="closed"):
        await waiting


async def test_transactions(kafka, topic):
    async with AsyncProducer(
        kafka.settings | {"transactional.id": kafka.unique()}, throttle="off"
    ) as producer:
        await producer.init_transactions(60)
        for value, end in (
            (b"aborted", producer.abort_transaction),
            (b"committed", producer.commit_transaction),
        ):
            await producer.begin_transaction()
            await (await producer.produce(topic, value))
            await end(60)
    until(lambda: [record.value() for record in kafka.read(topic)] == [b"committed"])


def test_it_can_be_created_without_a_loop_and_used_from_successive_loops(kafka, topic):
    producer = AsyncProducer(kafka.settings | {"acks": 1}, throttle="off")

    async def send():
        return (await (await producer.produce(topic, b"x"))).offset()

    assert [asyncio.run(send()), asyncio.run(send())] == [0, 1]
    asyncio.run(producer.close())


def test_the_error_names_a_misspelt_property_or_mode(unreachable):
    with pytest.raises(ConfigError, match="lingr"):
        AsyncProducer(unreachable | {"lingr.ms": 1})
    with pytest.raises(ConfigError, match="of'"):
        AsyncProducer(unreachable, throttle="of")
