"""Records that are still queued when a process ends."""

import sys

import pytest

from tests.services import processes

SCRIPT = """
import asyncio, multiprocessing, sys
from guardian import AsyncProducer, Buffer

KAFKA, TOPIC = {kafka}, {topic!r}
if __name__ == "__mp_main__":  # Under forkserver, this runs before the child forgets its finalizers.
    early = Buffer(KAFKA, TOPIC, when_full="block", throttle="off")

async def produce(name):
    global kept
    kept = AsyncProducer(KAFKA, throttle="off")
    await kept.produce(TOPIC, name + " kept")
    await AsyncProducer(KAFKA, throttle="off").produce(TOPIC, name + " collected")

def work(name):
    buffer = globals().get("early") or Buffer(KAFKA, TOPIC, when_full="block", throttle="off")
    buffer.put(name + " buffer")
    asyncio.run(produce(name))

if __name__ == "__main__":
    for method in "fork", "forkserver":
        child = multiprocessing.get_context(method).Process(target=work, args=[method])
        child.start()
        child.join()
    work("main")
"""


def test_they_are_sent_from_a_script_and_from_its_children(kafka, topic, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT.format(kafka=kafka.settings | {"linger.ms": 60_000}, topic=topic))
    assert processes.run([sys.executable, script]).stderr == ""
    assert sorted(record.value().decode() for record in kafka.read(topic)) == [
        f"{process} {kind}"
        for process in ("fork", "forkserver", "main")
        for kind in ("buffer", "collected", "kept")
    ]


def test_those_that_cannot_be_sent_are_counted_in_the_log(unreachable):
    script = f"""
import asyncio
from guardian.produce import async_producer, deliveries
deliveries._EXIT_TIMEOUT = 0.1
producer = async_producer.AsyncProducer({unreachable}, throttle="off")
for _ in range(3):
    asyncio.run(producer.produce("orders", b"lost"))
"""
    assert "3 of its records were not acknowledged" in processes.run([sys.executable, "-c", script]).stderr


@pytest.mark.parametrize("awaited", [False, True])
def test_a_failure_while_the_loop_stands_still_is_logged_unless_it_runs_again(unreachable, awaited):
    script = f"""
import asyncio, time
from guardian import AsyncProducer
producer = AsyncProducer({unreachable} | {{"message.timeout.ms": 500}}, throttle="off")
loop = asyncio.new_event_loop()
delivery = loop.run_until_complete(producer.produce("orders", b"lost"))
while not delivery.done() and not len(producer._reports):
    time.sleep(0.01)
if {awaited}:
    loop.run_until_complete(asyncio.gather(delivery, return_exceptions=True))
"""
    logged = "1 of its records were not acknowledged" in processes.run([sys.executable, "-c", script]).stderr
    assert logged != awaited
