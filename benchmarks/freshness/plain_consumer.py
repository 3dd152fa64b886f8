"""A consumer without Guardian: confluent-kafka, with its default of a commit every 5 s."""

import sys
import time

from confluent_kafka import Consumer

from benchmarks.freshness.capacity import FETCH_SETTINGS, TICK, Capacity


def main(bootstrap: str) -> None:
    capacity = Capacity()
    settings = {"bootstrap.servers": bootstrap, "group.id": capacity.name, "auto.offset.reset": "earliest"}
    consumer = Consumer(settings | FETCH_SETTINGS)
    consumer.subscribe([capacity.name])
    while True:
        record = consumer.poll(0)
        while record is None or record.error() or not capacity.take(0, record.value()):
            time.sleep(TICK)
            capacity.tick()
            if record is None or record.error():
                break


if __name__ == "__main__":
    main(sys.argv[1])
