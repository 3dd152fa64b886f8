"""The application in the demo: orders come in, and each is billed with one query to a database.

It uses Guardian as any application would. Only the customers and the database are simulated.
"""

import asyncio
import json
import random
import time

from confluent_kafka import KafkaError, KafkaException, Message

from guardian import App, Pool, Producer, Record, Throttled
from guardian.cli.demo.cluster import DemoCluster

CALM_RATE = 300
CALM_SECONDS = 6.0
OVERLOAD_RATE = 1000
CAPACITY = 500
POOL_SIZE = 100
MAX_AGE = 20.0

_QUERY_SECONDS = 0.08
# The database catches up on this much idle time, so that a busy machine costs it no capacity.
_CATCH_UP_SECONDS = 0.2
# Draining half of these takes two seconds, which is longer than the consumer waits before it pauses.
_MAX_IN_FLIGHT = 4 * CAPACITY
_TICK = 0.01


class Database:
    """Answers CAPACITY queries a second. Beyond that they queue, each holding its connection."""

    def __init__(self) -> None:
        self.pool = Pool(POOL_SIZE, name="database")
        self.answered = 0
        self._busy_until = 0.0
        self._peak = 0

    def take_peak(self) -> int:
        """The most connections in use since the last call."""
        peak, self._peak = self._peak, self.pool.used
        return peak

    async def query(self) -> None:
        async with self.pool:
            self._peak = max(self._peak, self.pool.used)
            now = time.monotonic()
            self._busy_until = max(self._busy_until + 1 / CAPACITY, now - _CATCH_UP_SECONDS)
            await asyncio.sleep(max(_QUERY_SECONDS, self._busy_until - now))
        self.answered += 1


def billing(cluster: DemoCluster, database: Database) -> App:
    # The whole backlog fits in one default fetch, so the consumer would drain one partition at a time.
    app = App(cluster.group, kafka=cluster.kafka | {"max.partition.fetch.bytes": 2048}, grace=5)

    @app.handler(
        cluster.topic, concurrency=200, pools=[database.pool], max_in_flight=_MAX_IN_FLIGHT, decode=json.loads
    )
    async def bill(record: Record) -> None:
        await database.query()

    return app


class Checkout:
    """Produces orders at a fixed rate, and drops those that the throttle refuses."""

    def __init__(self, cluster: DemoCluster) -> None:
        self.offered = self.written = self.refused = 0
        self.failure: str | None = None  # Of the latest delivery.
        self._topic = cluster.topic
        settings = cluster.kafka | {
            "allow.auto.create.topics": False,  # A topic that the demo has removed must not come back.
            # The embedded cluster returns one batch for each fetch, so tiny batches would starve the consumer.
            "linger.ms": 100,
            "log_level": 0,
        }
        self._producer = Producer(settings, signal_prefix=cluster.prefix)

    async def run(self) -> None:
        started = last = time.monotonic()
        due = 0.0
        while True:
            await asyncio.sleep(_TICK)
            now = time.monotonic()
            rate = CALM_RATE if now - started < CALM_SECONDS else OVERLOAD_RATE
            due += rate * min(now - last, 1.0)  # A suspended process does not catch up afterwards.
            last = now
            for _ in range(int(due)):
                self._order()
            due %= 1
            self._producer.poll(0)

    def close(self) -> None:
        self._producer.purge(blocking=False)  # Otherwise closing would wait for a cluster that is down.
        self._producer.close()

    def _order(self) -> None:
        order, customer = json.dumps({"cents": random.randrange(10_000)}), str(random.randrange(10_000))
        self.offered += 1
        try:
            self._producer.produce(self._topic, order, customer, on_delivery=self._delivered, max_wait=0)
        except Throttled:
            self.refused += 1
        except (BufferError, KafkaException) as error:
            self.failure = f"cannot write to {self._topic}: {error}"

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        self.written += error is None
        self.failure = None if error is None else f"cannot write to {self._topic}: {error.str()}"
