import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import REGISTRY

from guardian.errors import ConfigError, GuardianError
from guardian.produce.buffer import Buffer
from guardian.produce.throttle.throttle import Throttle
from tests.services import processes
from tests.services.waiting import until

NO_DROPS = {"refused": 0, "displaced": 0, "undelivered": 0}


@pytest.fixture
def stalled_buffer(kafka, budgets, topic):
    """Makes a buffer on a topic with a zero budget. Its sender has taken record 0, and waits for the budget."""
    with Throttle(kafka.settings) as throttle:
        budgets.set(topic, throttle, normal=0)

        def make(when_full, **limits):
            buffer = Buffer(kafka.settings, topic, when_full=when_full, throttle=throttle, **limits)
            buffer.put("0")
            until(lambda: not len(buffer))
            return buffer

        yield make


def numbers(kafka, topic):
    return [int(record.value()) for record in kafka.read(topic)]


def lift_budget_and_close(buffer, budgets, topic):
    budgets.set(topic)
    buffer.close(60)


def test_refuse_keeps_the_oldest(kafka, budgets, topic, stalled_buffer):
    buffer = stalled_buffer("refuse", max_records=2)
    buffer.put("1")
    buffer.put("2")
    with pytest.raises(BufferError, match="full"):
        buffer.put("3")
    assert REGISTRY.get_sample_value("guardian_buffer_records", {"topic": topic}) == 2
    lift_budget_and_close(buffer, budgets, topic)
    assert numbers(kafka, topic) == [0, 1, 2]
    assert buffer.dropped == NO_DROPS | {"refused": 1}


def test_a_record_is_dated_when_it_is_put(kafka, budgets, topic, stalled_buffer):
    buffer = stalled_buffer("block")
    before = int(time.time() * 1000)
    buffer.put("1")
    buffer.put("2", timestamp=before - 5000)
    after = time.time() * 1000
    lift_budget_and_close(buffer, budgets, topic)
    _, dated, given = (record.timestamp()[1] for record in kafka.read(topic))
    assert before <= dated <= after
    assert given == before - 5000


def test_drop_oldest_keeps_the_newest_within_the_byte_limit(kafka, budgets, topic, stalled_buffer, caplog):
    buffer = stalled_buffer("drop_oldest", max_bytes=6)
    for number in range(1, 100):
        buffer.put(str(number))
    with pytest.raises(ValueError, match="max_bytes"):
        buffer.put("1", headers={"long": "header"})
    lift_budget_and_close(buffer, budgets, topic)
    assert numbers(kafka, topic) == [0, 97, 98, 99]
    assert buffer.dropped == NO_DROPS | {"displaced": 96, "refused": 1}
    labels = {"topic": topic, "reason": "displaced"}
    assert REGISTRY.get_sample_value("guardian_buffer_dropped_total", labels) == 96
    assert caplog.text.count("displaced") == 1


def test_block_waits_for_room_or_its_deadline(kafka, budgets, topic, stalled_buffer):
    buffer = stalled_buffer("block", max_records=1)
    buffer.put("1")
    with pytest.raises(BufferError):
        buffer.put("-1", max_wait=0.05)
    budgets.set(topic)
    for number in range(2, 20):
        buffer.put(str(number))
    buffer.close(60)
    assert numbers(kafka, topic) == list(range(20))
    assert buffer.dropped == NO_DROPS | {"refused": 1}


async def test_on_a_loop_only_put_async_waits(kafka, budgets, topic, stalled_buffer):
    buffer = stalled_buffer("block", max_records=1)
    buffer.put("1")
    with pytest.raises(BufferError):
        buffer.put("-1")
    waiting = asyncio.create_task(buffer.put_async("2"))
    with pytest.raises(BufferError):
        await buffer.put_async("-1", max_wait=0.05)
    assert not waiting.done()
    budgets.set(topic)
    await waiting
    buffer.close(60)
    assert numbers(kafka, topic) == [0, 1, 2]


def test_close_counts_unsent_records_and_raises_in_a_blocked_caller(kafka, topic, stalled_buffer):
    buffer = stalled_buffer("block", max_records=1)
    buffer.put("1")
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(buffer.put, "2")
        buffer.close(0.05)
    assert isinstance(blocked.exception(), GuardianError)
    assert buffer.dropped == NO_DROPS | {"undelivered": 2}
    assert numbers(kafka, topic) == []


def test_with_the_broker_down_it_stays_bounded_and_every_record_is_counted(unreachable):
    buffer = Buffer(unreachable, "topic", when_full="drop_oldest", max_records=10, throttle="off")
    for _ in range(1000):
        buffer.put(b"x")
    buffer.close(0.1)
    assert sum(buffer.dropped.values()) == 1000
    assert buffer.dropped["undelivered"] <= 21


def test_from_many_threads_each_record_is_written_or_counted(kafka, topic):
    buffer = Buffer(kafka.settings, topic, when_full="drop_oldest", max_records=500, throttle="off")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [buffer.put("1") for _ in range(3000)], range(4)))
    buffer.close(60)
    assert len(numbers(kafka, topic)) + buffer.dropped["displaced"] == 12_000


def test_a_script_that_never_closes_it_loses_nothing(kafka, topic):
    script = f"""
from guardian.produce.buffer import Buffer
buffer = Buffer({kafka.settings}, {topic!r}, when_full="block", throttle="off")
for number in range(100):
    buffer.put(str(number))
"""
    assert processes.run([sys.executable, "-c", script]).stderr == ""
    assert numbers(kafka, topic) == list(range(100))


@pytest.mark.parametrize("wrong", [{"when_full": "drop"}, {"priority": "high"}, {"max_records": 0}])
def test_the_error_names_a_wrong_setting(unreachable, wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Buffer(unreachable, "topic", **{"when_full": "block"} | wrong)
