"""A Java producer with the jar, and the same without it, in two JVMs that take turns."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from tests.java import clients
from tests.produce.budgets import BudgetPublisher
from tests.services import jvm, processes
from tests.services.waiting import until

RECORDS = 100_000  # in each turn
WARM_UP = 1 / 3  # of the time, and left out


def measure(budgets: BudgetPublisher, budget: float, seconds: float) -> list[tuple[float, float]]:
    """Records a second in each round: (without the jar, with it)."""
    cluster, libraries = budgets.cluster, jvm.clients_classpath()
    topic = cluster.create_topic(8, {"retention.bytes": 2**25, "segment.bytes": 2**25})
    budgets.set(topic, normal=budget)
    with (
        _start(libraries, topic, cluster.settings) as plain,
        _start(
            clients.classpath(libraries), topic, clients.throttled(budgets) | clients.INTERCEPTOR
        ) as throttled,
    ):
        rounds, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            order = (plain, throttled) if len(rounds) % 2 else (throttled, plain)
            rates = {program: RECORDS / program(RECORDS) for program in order}
            rounds.append((time.monotonic(), rates[plain], rates[throttled]))
        # A producer reports its records only while it has a budget.
        until(lambda: budgets.admitted(topic) >= RECORDS * (len(rounds) - 1), 10, message="it had no budget")
    return [(without, with_jar) for at, without, with_jar in rounds if at > end - seconds * (1 - WARM_UP)]


@contextlib.contextmanager
def _start(libraries: str, topic: str, settings: dict) -> Iterator[clients.Program]:
    source = Path(__file__).with_name("TimedProducer.java")
    command = [*jvm.java(("-Xms512m", "-Xmx512m")), "-cp", libraries, source, topic, *clients.pairs(settings)]
    with processes.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield clients.Program(process)
