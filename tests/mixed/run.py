"""The long run: no faults, then each fault on each broker in turn, then a lag check with the clients stopped."""

import contextlib
import functools
import itertools
import time
from dataclasses import dataclass

from guardian import Producer
from tests.mixed import checker, watcher
from tests.services import mixed

GROUP, TOPIC = "billing", "orders"
CAPACITY = 200
OFFERED = 3 * CAPACITY

# A broker that is silent for 9 s is replaced as a leader, or a little later if it was the active controller.
_DOWNTIME = 15
_BETWEEN_FAULTS = checker.RECOVERY_LIMIT + 5


@dataclass
class Outcome:
    violations: list[str]
    evidence: checker.Evidence
    journal: list[mixed.Handled]
    offered: int


def run(cluster, folder, *, calm_seconds, fault_seconds, log):
    """Logs and the journal go in `folder`."""
    add_protected_group(cluster, folder)
    rule = {"group": GROUP, "topic": TOPIC, "max_age": checker.MAX_AGE}
    with watcher.start(cluster, folder, protect=[rule]) as watch:
        evidence = watch.evidence

        def wait(seconds):
            deadline = time.time() + seconds
            while time.time() < deadline and evidence.exit_status is None:
                time.sleep(0.2)

        with overload(cluster.kafka) as load:
            log(f"no faults for {calm_seconds:.0f} s")
            wait(calm_seconds)
            violations = checker.check_verdicts(list(evidence.responses))
            deadline = time.time() + fault_seconds
            for name, inject in _faults(cluster.kafka):
                if time.time() >= deadline or evidence.exit_status is not None:
                    break
                log(name)
                began = time.time()
                inject()
                recovered = time.time()
                log("done")
                wait(checker.RECOVERY_LIMIT)
                # Coordinators move and load after their leaders are elected, and no client can read them then.
                recovered = max(recovered, watch.unreadable_at)
                evidence.faults.append(checker.Fault(name, began, recovered))
                wait(recovered + _BETWEEN_FAULTS - time.time())
            possible = CAPACITY * (time.time() - load.began)
        violations += checker.check_recoveries(evidence)

        # Let the backlog drain, so that those records' ages are checked too.
        wait(checker.MAX_AGE)
        offsets = evidence.references[-1].offsets
        if waiting := sum(each.end - each.committed for key, each in offsets.items() if key[0] == GROUP):
            violations.append(
                f"{waiting:,} protected records were still unhandled max_age after the last write"
            )
        if evidence.exit_status is None:
            log("stopping the clients")
            violations += watch.stop_clients_and_check_lag()
    journal = mixed.read_journal(folder / "journal.txt")
    violations += checker.check_freshness(journal, evidence.faults, offered=load.offered, possible=possible)
    return Outcome(checker.check_alive(evidence) + violations, evidence, journal, load.offered)


def add_protected_group(cluster, folder):
    cluster.kafka.create_topic(mixed.PARTITIONS, name=TOPIC)
    cluster.add_consumer(GROUP, TOPIC, CAPACITY, folder / "journal.txt")
    cluster.kafka.produce(TOPIC, [b"first"])
    cluster.clients.wait_until(lambda: GROUP in cluster.working())


def _faults(kafka):
    """Yield (name, function that returns on recovery) forever. Nine steps give every broker every fault."""

    def restart(index):
        kafka.stop_broker(index)
        kafka.start_broker(index)

    def kill(index):
        kafka.stop_broker(index, kill=True)
        time.sleep(_DOWNTIME)
        kafka.start_broker(index)

    def freeze(index):
        kafka.freeze_broker(index)
        time.sleep(_DOWNTIME)
        kafka.thaw_broker(index)

    for step in itertools.count():
        fault, index = (restart, kill, freeze)[step % 3], (step + step // 3) % 3
        yield f"{fault.__name__} broker {index}", functools.partial(fault, index)
        yield "elect leaders", kafka.elect_preferred_leaders


class _Load:
    """Offers records at a steady rate, and drops those that the throttle refuses."""

    def __init__(self, producer):
        self._producer = producer
        self.began = time.time()
        self.offered = 0

    def offer(self):
        while self.offered < OFFERED * (time.time() - self.began):
            self.offered += 1
            with contextlib.suppress(BufferError):
                self._producer.produce(TOPIC, b"x" * 100, key=str(self.offered), max_wait=0)
        self._producer.poll(0)


@contextlib.contextmanager
def overload(kafka):
    with Producer(kafka.settings | {"enable.idempotence": True, "linger.ms": 50, "log_level": 0}) as producer:
        load = _Load(producer)
        with watcher.repeating(load.offer, 0.05):
            yield load
        if producer.flush(120):
            raise TimeoutError("the protected records were not acknowledged")
