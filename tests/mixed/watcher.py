"""Runs `guardian watch` on the mixed cluster, and records its responses beside those of Java's admin client."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.mixed import checker
from tests.services import processes
from tests.services.command import PROGRAM, Guardian
from tests.services.mixed import COPIES
from tests.services.ports import free_port


@contextlib.contextmanager
def start(cluster, folder, **config):
    """Yield a `Watcher` that is ready. `config` adds to its YAML file. Its log and history go in `folder`."""
    file, history = folder / "guardian.yaml", {"path": str(folder / "history.db")}
    config = {
        "kafka": cluster.kafka.settings,
        "listen": f"127.0.0.1:{free_port()}",
        "history": history,
    } | config
    file.write_text(json.dumps(config))
    with (
        (folder / "watcher.log").open("a") as log,
        processes.spawn([PROGRAM, "watch", "-c", file], stdout=log, stderr=log) as process,
        httpx.Client(base_url=f"http://{config['listen']}", timeout=5) as http,
    ):
        process.log = folder / "watcher.log"
        watcher = Watcher(cluster, process, http)
        process.wait_until(lambda: watcher.get_groups().report)
        with repeating(watcher.record_response, 0.5), repeating(watcher.record_reference, 1):
            yield watcher


@contextlib.contextmanager
def repeating(action, interval):
    """Call `action` repeatedly on a thread while the block runs. Any exception is raised when the block ends."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(interval):
            action()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


class Watcher:
    def __init__(self, cluster, process, http):
        self.process = process
        self.http = http
        self.evidence = checker.Evidence()
        self.unreadable_at = 0  # the start time of the latest failed reading by Java's admin client
        self._cluster = cluster

    def get_groups(self):
        try:
            response = self.http.get("/api/v1/groups")
        except httpx.TransportError as error:
            return checker.Response(time.time(), None, repr(error))
        if response.is_error:
            return checker.Response(time.time(), None, f"{response.status_code} {response.text.strip()}")
        return checker.Response(time.time(), response.json())

    def record_response(self):
        self.evidence.responses.append(self.get_groups())
        self.evidence.exit_status = self.process.poll()

    def record_reference(self):
        began = time.time()
        offsets, references = self._cluster.offsets(), self.evidence.references
        # While a share coordinator moves, Java's client leaves its partitions out.
        if offsets and (not references or offsets.keys() >= references[-1].offsets.keys()):
            references.append(checker.Reference(began, time.time(), offsets))
        else:
            self.unreadable_at = began

    def stop_clients_and_check_lag(self):
        """Stop the clients, and compare both the watcher and `guardian lag` with Kafka's tools."""
        cluster = self._cluster
        cluster.stop_clients()
        stopped_at = time.time()
        lag, only_markers = cluster.lag_from_kafka_tools(), self._only_markers()
        served = self.process.wait_until(
            lambda: (now := self.get_groups().report) and now["time"] > stopped_at and now
        )
        printed = Guardian()("lag", "-b", cluster.kafka.bootstrap, "--json", "--window", "0", check=True)
        return [
            f"with the clients stopped, in {source}: {violation}"
            for source, report in [("the API", served), ("guardian lag", json.loads(printed.stdout))]
            for violation in checker.check_final_lag(report, lag, only_markers)
        ]

    def _only_markers(self):
        last = {record.partition(): record.offset() for record in self._cluster.kafka.read(COPIES)}
        return {
            (group, topic, partition)
            for (group, topic, partition), offsets in self.evidence.references[-1].offsets.items()
            if topic == COPIES and offsets.committed > last.get(partition, -1)
        }
