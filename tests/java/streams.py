"""Runs apps/StreamsApp.java under a budget that it cannot keep to."""

import contextlib
import subprocess

from tests.java import clients
from tests.services import jvm, processes

_TROUBLE = [
    "poll timeout has expired",
    "TaskMigrated",
    "ProducerFenced",
    "InvalidProducerEpoch",
    "Throttle:",
    "state ERROR",
]


@contextlib.contextmanager
def running(budgets, source, output, copies, settings, libraries=()):
    """Yield the app's process. At the end it must close, and never have lost its tasks or a transaction."""
    name = budgets.cluster.unique("app")
    for internal in "by-value-repartition", "counts-changelog":
        budgets.set(f"{name}-{internal}", normal=0)
    with processes.scratch() as folder:
        own = {"application.id": name, "state.dir": folder, "producer.guardian.max.wait.ms": 3_600_000}
        own |= {f"producer.{key}": value for key, value in clients.INTERCEPTOR.items()}
        arguments = [source, output, copies, *clients.pairs(clients.throttled(budgets) | own | settings)]
        command = [*jvm.java(), "-cp", clients.classpath(*libraries), clients.HERE / "apps/StreamsApp.java"]
        with processes.spawn([*command, *arguments], stdin=subprocess.PIPE) as app:
            yield app
            app.stdin.close()
            assert app.wait(60) == 0
            trouble = [line for line in app.output.splitlines() if any(text in line for text in _TROUBLE)]
            assert not trouble, trouble
    assert not any(report for topic in budgets.limits if topic != output for report in budgets.demand(topic))


def check_it_is_never_stalled(budgets, settings, libraries=()):
    """At a limit of 0, with an hour's wait allowed for each record, it still finishes."""
    cluster = budgets.cluster
    source, output = cluster.create_topic(), cluster.create_topic()
    cluster.produce(source, ["a", "b"])
    budgets.set(output, normal=0)
    with running(budgets, source, output, 200, settings, libraries) as app:
        app.wait_until(lambda: len(cluster.read(output)) == 400)  # It reads only what is committed.
    assert (
        sum(counts.waited for report in budgets.demand(output) for counts in report.priorities.values()) > 1
    )
