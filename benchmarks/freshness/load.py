"""A producer process: offers one load of a scenario, and records how much was admitted and refused."""

import math
import os
import random
import sys
import time
from pathlib import Path

import confluent_kafka

import guardian
from benchmarks.freshness.scenarios import PARTITIONS, Scenario, records_until
from benchmarks.freshness.series import Journal, read_journals

TICK = 0.05


class OnOffSwitch:
    """The usual alternative: stop when records are half of `max_age` old, and start again at a quarter.

    It gets the true age straight from the consumer, a second late. A real switch could not do much better.
    """

    def __init__(self, folder: Path, max_age: float) -> None:
        self._folder, self._max_age = folder, max_age
        self.off = False

    def update(self, second: int) -> None:
        ages = [
            line["age"] for line in read_journals(self._folder, "consumer-*") if line["second"] >= second - 2
        ]
        self.off = max(ages[-1:], default=0) > self._max_age / (4 if self.off else 2)


def main(bootstrap: str, mode: str, index: int) -> None:
    topic, folder = os.environ["FRESHNESS_NAME"], Path(os.environ["FRESHNESS_FOLDER"])
    scenario = Scenario.read(folder)
    load = scenario.loads[index]
    throttled = mode == "guardian" and load.producer == "guardian"
    # Few requests, to reduce load on the broker that the runs share.
    settings = {"bootstrap.servers": bootstrap, "linger.ms": 100, "max.in.flight": PARTITIONS}
    producer = (guardian.Producer if throttled else confluent_kafka.Producer)(settings)
    options = {"priority": load.priority, "max_wait": 0} if throttled else {}
    producer.list_topics(topic, timeout=30)
    switch, rng = OnOffSwitch(folder, scenario.max_age), random.Random(index)

    journal = Journal(folder, f"load-{index}")  # creating the file signals that this process is ready
    while journal.now() < 0:
        time.sleep(TICK)
    offered, delays = 0, []

    def acknowledged(error: object, record: confluent_kafka.Message) -> None:
        delays.append(time.time() - float(record.value()))

    for second in range(scenario.seconds):
        admitted, before = 0, offered
        for tick in range(1, round(1 / TICK) + 1):
            at = second + tick * TICK
            time.sleep(max(at - journal.now(), 0))
            delays.append(journal.now() - at)
            value = b"%100.6f" % time.time()
            due = int(records_until(load.rate, at) + 1e-6)
            for number in () if switch.off else range(offered, due):
                partition = -1
                if load.hot_share:
                    partition = 0 if rng.random() < load.hot_share else rng.randrange(1, PARTITIONS)
                # One record a second samples the broker's delay.
                on_delivery = None if admitted else acknowledged
                try:
                    producer.produce(
                        topic, value, b"%d-%d" % (index, number), partition, on_delivery, **options
                    )
                    admitted += 1
                except guardian.Throttled:
                    pass
            offered = due
            producer.poll(0)
        status = producer.throttle.status(topic) if throttled else None
        limit = status.limits[load.priority] if status and not status.lost else math.inf
        journal.write(
            offered=offered - before,
            admitted=admitted,
            refused=offered - before - admitted,
            limit=limit if limit < math.inf else None,
            has_signal=bool(status and not status.lost),
            max_delay=max(delays),
        )
        delays.clear()
        if mode == "switch":
            switch.update(second)
    sys.exit("records were not acknowledged" if producer.flush(30) else 0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
