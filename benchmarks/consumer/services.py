"""Kafka, PostgreSQL, the HTTP server and the backlogs. Each is made when it is first needed."""

import contextlib
import functools
import pickle
import sys
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.consumer.backlogs import Backlog
from benchmarks.consumer.contestants import ROOT
from tests.services import jvm, kafka, ports, postgres, processes

# Full batches of the Java producer's size, however many partitions there are.
_PRODUCER = {"batch.size": 16384, "linger.ms": 10_000, "queue.buffering.max.messages": 1_000_000}
_BROKER = {"log.retention.check.interval.ms": 300_000, "log.cleaner.backoff.ms": 15_000}  # Kafka's defaults
# Autovacuum is off, or it would run during some contestants' runs and not others'.
_ORDERS_TABLE = """
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer_id bigint NOT NULL, status text NOT NULL, currency text NOT NULL,
        placed_at timestamptz NOT NULL, items integer NOT NULL, total_cents bigint NOT NULL
    ) WITH (autovacuum_enabled = false)
"""


class Services(contextlib.ExitStack):
    def __init__(self, brokers: int) -> None:
        super().__init__()
        self._brokers = brokers
        self._topics: dict[Backlog, str] = {}
        self._files: dict[Backlog, Path] = {}

    @functools.cached_property
    def cluster(self) -> Any:
        java_options = ("-Xmx2g",) if self._brokers == 1 else jvm.LIGHT
        return self.enter_context(kafka.start(self._brokers, _BROKER, java_options=java_options))

    @functools.cached_property
    def database_url(self) -> str:
        return self.enter_context(postgres.start())

    @functools.cached_property
    def http_port(self) -> int:
        port = ports.free_port()
        command = [sys.executable, "-m", f"{__package__}.http_server", port]
        self.enter_context(processes.spawn(command, cwd=ROOT)).wait_until(lambda: ports.listening(port))
        return port

    def topic(self, backlog: Backlog) -> str:
        """A topic that holds the backlog. Runs share it, each with a group of its own."""
        if backlog not in self._topics:
            self._topics[backlog] = topic = self.cluster.create_topic(backlog.partitions)
            self.cluster.produce(topic, backlog.contents(), _PRODUCER)
        return self._topics[backlog]

    def values_file(self, backlog: Backlog) -> Path:
        """A pickled list of the backlog's values."""
        if backlog not in self._files:
            self._files[backlog] = path = self.enter_context(processes.scratch()) / "values"
            path.write_bytes(pickle.dumps([record["value"] for record in backlog.contents()]))
        return self._files[backlog]

    def reset_orders(self) -> None:
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            for statement in "DROP TABLE IF EXISTS orders", _ORDERS_TABLE, "CHECKPOINT":
                connection.execute(statement)

    def count_orders(self) -> int:
        with psycopg.connect(self.database_url) as connection:
            return connection.execute("SELECT count(*) FROM orders").fetchone()[0]
