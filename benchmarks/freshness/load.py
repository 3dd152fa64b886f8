"""A producer process: offers one load of a scenario, and notes what became of it."""

import math
import os
import random
import sys
import time
from pathlib import Path

import confluent_kafka

import guardian
from benchmarks.freshness.scenarios import BY_NAME, MAX_AGE, PARTITIONS, SECONDS, total
from benchmarks.freshness.series import Journal, lines

TICK = 0.05


class Gate:
    """The usual alternative: stop when records are half of `max_age` old, and start again at a quarter.

    It gets the true age straight from the consumer, a second late, which no real gate can better by much.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.closed = False

    def update(self, second: int) -> None:
        ages = [line["age"] for line in lines(self._folder, "consumer-*") if line["second"] >= second - 2]
        self.closed = max(ages[-1:], default=0) > MAX_AGE / (4 if self.closed else 2)


def main(bootstrap: str, mode: str, index: int) -> None:
    load = BY_NAME[os.environ["FRESHNESS_SCENARIO"]].loads[index]
    topic, folder = os.environ["FRESHNESS_NAME"], Path(os.environ["FRESHNESS_FOLDER"])
    throttled = mode == "guardian" and load.takes_part
    # Few requests, for the sake of the broker that the runs share.
    settings = {"bootstrap.servers": bootstrap, "linger.ms": 100, "max.in.flight": PARTITIONS}
    producer = (guardian.Producer if throttled else confluent_kafka.Producer)(settings)
    options = {"priority": load.priority, "max_wait": 0} if throttled else {}
    producer.list_topics(topic, timeout=30)
    gate, chance = Gate(folder), random.Random(index)

    journal = Journal(folder, f"load-{index}")  # its file says that this process is ready
    while journal.now() < 0:
        time.sleep(TICK)
    offered, delays = 0, []

    def acknowledged(error: object, record: confluent_kafka.Message) -> None:
        delays.append(time.time() - float(record.value()))

    for second in range(SECONDS):
        admitted, before = 0, offered
        for tick in range(1, round(1 / TICK) + 1):
            at = second + tick * TICK
            time.sleep(max(at - journal.now(), 0))
            delays.append(journal.now() - at)
            value = b"%100.6f" % time.time()
            due = int(total(load.rate, at) + 1e-6)
            for number in () if gate.closed else range(offered, due):
                partition = -1
                if load.hot:
                    partition = 0 if chance.random() < load.hot else chance.randrange(1, PARTITIONS)
                report = None if admitted else acknowledged  # one record a second tells the broker's delay
                try:
                    producer.produce(topic, value, b"%d-%d" % (index, number), partition, report, **options)
                    admitted += 1
                except guardian.Throttled:
                    pass
            offered = due
            producer.poll(0)
        status = producer.throttle.status(topic) if throttled else None
        limit = status.limits[load.priority] if status and not status.lost else math.inf
        journal.write(
            admitted=admitted,
            refused=offered - before - admitted,
            limit=limit if limit < math.inf else None,
            heard=bool(status and not status.lost),
            late=max(delays),
        )
        delays.clear()
        if mode == "gate":
            gate.update(second)
    sys.exit("records were not acknowledged" if producer.flush(30) else 0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
