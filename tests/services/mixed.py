"""Three brokers, and Kafka's own JVM clients of every kind. java/MixedClients.java runs them.

Kafka's ProducerPerformance writes 200 records a second to `events`. Settings are the defaults unless named.

| Group           | Is                                                                               |
|-----------------|----------------------------------------------------------------------------------|
| slow            | A consumer that starts behind and handles 100 a second, one partition at a time  |
| kip-848         | A consumer with `group.protocol=consumer`                                        |
| streams-classic | A Streams app with a repartition topic. It commits every 30 s.                   |
| streams         | The same with `group.protocol=streams`                                           |
| share           | A share consumer                                                                 |
| transactional   | A pipeline from `events` to `copies`, which aborts every tenth transaction       |
| read-committed  | A consumer of `copies`                                                           |
| manual          | A job that assigns partitions by hand, so is no member, and commits every minute |
"""

import contextlib
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.services import jvm, kafka, processes
from tests.services.waiting import until

EVENTS, COPIES = "events", "copies"
PARTITIONS = 6
RATE = 200
KINDS = {
    "slow": "classic",
    "kip-848": "consumer",
    "streams-classic": "classic",
    "streams": "streams",
    "share": "share",
    "transactional": "classic",
    "read-committed": "classic",
    "manual": "classic",
}

_SOURCE = Path(__file__).with_name("java") / "MixedClients.java"
_TOOLS = [
    "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
    "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
    "org.apache.kafka.tools.streams.StreamsGroupCommand",
]


class Offsets(NamedTuple):
    committed: int  # of a share group, the start offset
    end: int
    finished: int = 0  # what a share group has acknowledged beyond it, plus any written during the reading


class Handled(NamedTuple):
    """A line of a journal. Times are seconds since the epoch."""

    time: float
    written: float
    partition: int


@contextlib.contextmanager
def start():
    """Yield a `MixedCluster` once every group has handled a record."""
    with kafka.start(3) as cluster, processes.scratch() as folder:
        for topic in EVENTS, COPIES:
            cluster.create_topic(PARTITIONS, name=topic)
        cluster.produce(EVENTS, ({"value": b"x" * 100, "partition": n % PARTITIONS} for n in range(6000)))
        command = jvm.kafka_command(_SOURCE, cluster.bootstrap, folder)
        with processes.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as clients:
            mixed = MixedCluster(cluster, clients)
            clients.wait_until(lambda: mixed.working() >= set(KINDS), 240)
            yield mixed


class MixedCluster:
    def __init__(self, cluster, clients):
        self.kafka = cluster  # an `OwnCluster`, whose brokers may be stopped
        self.clients = clients  # the JVM; `.output` is its log
        self._command_lock = threading.Lock()

    def working(self):
        """The groups that have handled a record."""
        return set(self._command("working"))

    def add_consumer(self, group, topic, rate, journal):
        """Start a stock consumer of `rate` records a second, which records each in a file for `read_journal`."""
        self._command("journal", group, topic, rate, journal)

    def offsets(self):
        """{(group, topic, partition): Offsets} from Java's admin client, or None if it could not read all."""
        rows = self._command("offsets")
        return rows and {tuple(row[:3]): Offsets(*row[3:]) for row in rows}

    def stop_clients(self):
        """Stop the clients permanently, leaving each group some lag. They stay in their groups for five minutes."""
        until(self._all_have_committed, 120, interval=1, message=self.offsets)
        self._command("stop")
        readings = []

        def unchanged():
            readings.append(self.offsets())
            return readings[-1] and readings[-3:] == [readings[-1]] * 3

        until(unchanged, 120, interval=1.5, message="the offsets are still changing")

    def lag_from_kafka_tools(self):
        """{(group, topic, partition): lag} as the command for each kind of group prints it."""
        with ThreadPoolExecutor() as threads:
            tables = threads.map(lambda tool: self.kafka.tool(tool, "--describe", "--all-groups"), _TOOLS)
        return {
            (row["GROUP"], row["TOPIC"], int(row["PARTITION"])): int(lag)
            for table in tables
            for row in _rows(table)
            if (lag := row.get("LAG") or row["OFFSET-LAG"]) != "-"
        }

    def _all_have_committed(self):
        committed = {(group, topic) for group, topic, _ in self.offsets() or ()}
        return len(committed) >= len(self.working()) + 2  # and each Streams app on its repartition topic

    def _command(self, *arguments):
        with self._command_lock:
            with contextlib.suppress(BrokenPipeError):
                print(*arguments, sep="\t", file=self.clients.stdin, flush=True)
            if not (response := self.clients.stdout.readline()):
                raise RuntimeError(f"the Java clients ended:\n{self.clients.output[-4000:]}")
        return json.loads(response)


def read_journal(path):
    lines = path.read_text().split("\n")[:-1]  # the last may be unfinished
    return [Handled(int(a) / 1000, int(b) / 1000, int(c)) for a, b, c in map(str.split, lines)]


def _rows(table):
    """The tools print a heading for each group, and sentences between the tables."""
    heading = []
    for cells in map(str.split, table.splitlines()):
        if cells[:1] == ["GROUP"]:
            heading = cells
        elif len(cells) == len(heading) > 0 and cells[heading.index("PARTITION")].isdigit():
            yield dict(zip(heading, cells, strict=True))
