import asyncio
import base64
import gc
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest
from confluent_kafka import Consumer, TopicPartition

from guardian.errors import ConfigError
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.producer import Producer
from guardian.produce.throttle.throttle import Throttle, Throttled
from tests.produce.budgets import publishing
from tests.services import processes
from tests.services.waiting import until


def values(kafka, topic):
    return [record.value() for record in kafka.read(topic)]


@pytest.mark.parametrize("producer_class", [confluent_kafka.Producer, Producer])
def test_every_argument_form_does_what_the_plain_producer_does(producer_class, kafka, budgets):
    topic, seen = kafka.create_topic(2, {"retention.ms": -1}), []

    def report(name):
        return lambda error, message: seen.append((name, error, message.value()))

    with producer_class(kafka.settings, on_delivery=report("default")) as producer:
        assert isinstance(producer, confluent_kafka.Producer)
        assert producer and len(producer) == 0
        producer.produce(topic, "a", "key", 1, report("position"))
        producer.produce(topic=topic, value=b"b", partition=1, callback=report("callback"))
        producer.produce(topic, b"c", partition=1, on_delivery=report("alias"), headers={"h": "v"})
        producer.produce(topic, partition=1, timestamp=1234, headers=[("h", None)])
        batch = [{"value": b"e"}, {"value": b"f", "callback": report("own")}]
        assert producer.produce_batch(topic, batch, partition=1, on_delivery=report("batch")) == 2
        assert producer.produce_batch(topic, []) == 0
        assert producer.flush(60) == 0
        assert topic in producer.list_topics(topic, timeout=60).topics
        for wrong in (lambda: producer.produce(topic, 5)), (lambda: producer.produce_batch(topic, "text")):
            with pytest.raises(TypeError):
                wrong()
    with pytest.raises(RuntimeError, match="closed"):
        producer.produce(topic, b"late")

    names = ["position", "callback", "alias", "default", "batch", "own"]
    written = [b"a", b"b", b"c", None, b"e", b"f"]
    assert seen == [(name, None, value) for name, value in zip(names, written, strict=True)]
    records = kafka.read(topic)
    assert [(record.partition(), record.value()) for record in records] == [(1, value) for value in written]
    assert records[0].key() == b"key"
    assert (records[2].headers(), records[3].headers()) == ([("h", b"v")], [("h", None)])
    assert records[3].timestamp()[1] == 1234


def test_settings_come_from_keywords_or_the_environment_and_a_wrong_one_is_named(kafka, topic, monkeypatch):
    with Producer(**kafka.settings, throttle="off") as producer:
        producer.produce(topic, b"keywords")
    monkeypatch.setenv("GUARDIAN_BOOTSTRAP_SERVERS", kafka.bootstrap)
    with Producer(throttle="off") as producer:
        producer.produce(topic, b"environment")
    assert values(kafka, topic) == [b"keywords", b"environment"]
    with pytest.raises(ConfigError, match="lingr"):
        Producer({"lingr.ms": 1})


def test_over_the_budget_it_raises_a_buffer_error_and_writes_nothing(kafka, budgets, topic):
    with Producer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, low=0)
        with pytest.raises(BufferError) as refusal:
            producer.produce(topic, b"low", priority="low", max_wait=0)
        with pytest.raises(Throttled):
            producer.produce_batch(topic, [{"value": b"low"}] * 3, priority="low")
        producer.produce(topic, b"normal")
    assert refusal.value.retry_after > 0
    assert values(kafka, topic) == [b"normal"]


def test_by_default_it_waits_for_the_budget(kafka, budgets, topic):
    with Producer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=20)
        started = time.monotonic()
        for _ in range(32):
            producer.produce(topic, b"x")
        assert time.monotonic() - started > 0.5
    assert len(values(kafka, topic)) == 32


def test_a_batch_larger_than_the_budget_is_admitted_whole_and_delays_later_records(kafka, budgets, topic):
    with Producer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=2)
        assert producer.produce_batch(topic, [{"value": b"x"} for _ in range(1000)]) == 1000
        with pytest.raises(Throttled) as refusal:
            producer.produce(topic, b"x")
    assert refusal.value.retry_after > 200


async def test_on_a_running_loop_it_refuses_and_never_sleeps(kafka, budgets, topic):
    with Producer(kafka.settings) as producer:
        budgets.set(topic, producer.throttle, normal=1)
        producer.throttle.charge(topic, count=100)
        with pytest.raises(Throttled):
            producer.produce(topic, b"on the loop", max_wait=200)
        waiter = asyncio.create_task(asyncio.to_thread(producer.produce, topic, b"off it", max_wait=200))
        await asyncio.to_thread(budgets.set, topic, producer.throttle)
        await waiter
    assert values(kafka, topic) == [b"off it"]


def test_threads_share_one_producer_and_every_record_is_counted_once(kafka, budgets, topic, admitted):
    def send(thread):
        for number in range(2000):
            producer.produce(topic, b"%d" % number, b"%d" % thread, max_wait=60)
            producer.poll(0)

    with Producer(kafka.settings | {"enable.idempotence": True}) as producer, ThreadPoolExecutor(8) as pool:
        budgets.set(topic, producer.throttle, normal=8000)
        list(pool.map(send, range(8)))
    records = kafka.read(topic)
    for thread in range(8):
        assert [int(each.value()) for each in records if int(each.key()) == thread] == list(range(2000))
    until(lambda: admitted() == 16_000, message=admitted)


def test_records_that_librdkafka_rejects_are_refunded(unreachable, topic, admitted):
    with Producer(unreachable | {"queue.buffering.max.messages": 2}) as producer:
        assert producer.produce_batch(topic, [{"value": b"x"} for _ in range(5)]) == 2
        with pytest.raises(BufferError, match="Queue full"):
            producer.produce(topic, b"x")
        producer.purge()
    until(lambda: admitted() == 2, message=admitted)


def test_transactions_work_and_the_throttles_clients_stay_out_of_them(kafka, budgets, topic):
    source, group, reports = kafka.create_topic(), kafka.unique(), []
    settings = {
        "transactional.id": kafka.unique(),
        "on_delivery": lambda _, sent: reports.append(sent.topic()),
    }
    with (
        Producer(kafka.settings | settings) as producer,
        Consumer(kafka.settings | {"group.id": group}) as reader,
    ):
        producer.init_transactions(60)
        budgets.set(topic, producer.throttle, normal=1000)
        producer.begin_transaction()
        producer.produce(topic, b"aborted")
        until(lambda: budgets.admitted(topic) == 1)  # readable while the transaction is open
        producer.abort_transaction(60)
        producer.begin_transaction()
        producer.produce(topic, b"committed")
        producer.send_offsets_to_transaction(
            [TopicPartition(source, 0, 7)], reader.consumer_group_metadata(), 60
        )
        producer.commit_transaction(60)
    until(lambda: values(kafka, topic) == [b"committed"])
    assert kafka.committed(group, source) == {0: 7}
    assert reports == [topic, topic]


def test_the_throttle_authenticates_with_the_producers_oauth_callback(secured_kafka):
    def token(_):
        now = time.time()
        parts = [{"alg": "none"}, {"sub": "admin", "iat": int(now) - 5, "exp": int(now) + 600}]
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
        return ".".join([*encoded, ""]), now + 600

    topic = secured_kafka.create_topic()
    settings = {
        "bootstrap.servers": secured_kafka.address("SASL"),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "OAUTHBEARER",
        "oauth_cb": token,
    }
    with publishing(secured_kafka) as budgets, Producer(settings, signal_prefix=budgets.prefix) as producer:
        budgets.set(topic, producer.throttle, low=0)
        producer.produce(topic, b"x")
        until(lambda: budgets.admitted(topic) == 1)
    assert values(secured_kafka, topic) == [b"x"]


def test_closing_or_garbage_collecting_it_stops_its_own_throttle_but_not_a_shared_one(kafka, budgets, topic):
    before = set(threading.enumerate())
    with Producer(kafka.settings) as closed:
        assert closed.throttle.status(topic) is None
    Producer(kafka.settings)
    gc.collect()
    until(lambda: set(threading.enumerate()) <= before)

    with Throttle(kafka.settings) as shared:
        Producer(kafka.settings, throttle=shared).close()
        budgets.set(topic, shared, normal=0)


@pytest.mark.parametrize("producer_class", [Producer, AsyncProducer])
def test_a_throttle_that_is_still_in_use_outlives_a_collected_producer(producer_class, kafka, budgets, topic):
    before = set(threading.enumerate())
    with producer_class(kafka.settings).throttle as throttle:
        gc.collect()
        until(lambda: "guardian-reports" not in {each.name for each in set(threading.enumerate()) - before})
        budgets.set(topic, throttle, normal=0)
        with pytest.raises(Throttled):
            throttle.admit(topic)


FORKING = """
import asyncio, os, sys
from guardian.errors import GuardianError
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.buffer import Buffer
from guardian.produce.producer import Producer

settings, topic = {"bootstrap.servers": sys.argv[1], "linger.ms": 60_000}, sys.argv[2]
producer, async_producer = Producer(settings), AsyncProducer(settings)
buffer = Buffer(settings, topic, when_full="refuse")
producer.produce(topic, b"parent")
if os.fork() == 0:
    for use in producer.produce, producer.flush, async_producer.produce, buffer.put:
        try:
            use(topic)
        except GuardianError as error:
            print(error)
    producer.close()
    del producer, async_producer, buffer, use
    with Producer(settings) as producer:
        producer.produce(topic, b"child")
    sys.exit(0)
assert os.wait()[1] == 0
producer.close()
asyncio.run(async_producer.close())
"""


def test_after_a_fork_it_says_to_create_it_in_the_worker_and_the_child_can_exit(kafka, budgets, topic):
    result = processes.run([sys.executable, "-c", FORKING, kafka.bootstrap, topic])
    assert result.stdout.count("create it in the worker") == 4
    assert "Traceback" not in result.stderr
    assert sorted(values(kafka, topic)) == [b"child", b"parent"]
