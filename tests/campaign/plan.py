"""What a campaign will write and do. The seed fixes both, though not the timing of the processes."""

import random
from dataclasses import dataclass

PARTITIONS = 12
MEMBERS = 3
SESSION_TIMEOUT = 4

_SESSION = {"session.timeout.ms": SESSION_TIMEOUT * 1000}
PROTOCOLS = {
    "eager": _SESSION,
    "cooperative": _SESSION | {"partition.assignment.strategy": "cooperative-sticky"},
    "kip-848": {"group.protocol": "consumer"},
}
BROKER = {
    "group.consumer.min.session.timeout.ms": SESSION_TIMEOUT * 1000,
    "group.consumer.session.timeout.ms": SESSION_TIMEOUT * 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 5000,
}

# The relative frequency of each kind of fault.
FAULTS = {"kill": 4, "stop": 5, "freeze": 3, "join": 4, "outage": 2, "broker-restart": 1, "broker-kill": 1}
GRACEFUL = ("stop", "join", "outage")

# What a handler does with a record, and for how many records in 10,000.
BEHAVIOURS = {"plain": 9930, "slow": 10, "flaky": 50, "deferred": 4, "rejected": 3, "poison": 3}
ALWAYS_FAILING = {"rejected", "poison"}
HANDLERS = ("waiting", "quick", "quick-threads")  # A quick one waits only for slow records.


@dataclass(frozen=True)
class Step:
    kind: str
    delay: float
    immediate: bool  # it does not wait until the group is handling records, so it often hits a rebalance
    choice: int  # picks the target
    duration: float  # seconds that a joining member stays; an outage lasts half as long


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    records: int = 1_000_000
    faults: int = 100
    protocol: str = "eager"
    handler: str = HANDLERS[0]
    kinds: tuple[str, ...] = tuple(FAULTS)
    backlog: float = 0.05  # the fraction of the records that is written before the consumers start

    def steps(self):
        """Every kind comes once before any comes again."""
        rng = random.Random(self.seed)
        kinds = rng.sample(self.kinds, len(self.kinds))
        while len(kinds) < self.faults:
            weighted = [kind for kind in self.kinds for _ in range(FAULTS[kind])]
            kinds += rng.sample(weighted, len(weighted))
        return [
            Step(kind, rng.uniform(0.2, 2), rng.random() < 0.25, rng.randrange(60), rng.uniform(1, 4))
            for kind in kinds[: self.faults]
        ]

    def contents(self):
        """(key, value) pairs. Ten of the 1,000 keys are hot."""
        rng = random.Random(self.seed)
        behaviours = rng.choices(list(BEHAVIOURS), list(BEHAVIOURS.values()), k=self.records)
        for number, behaviour in enumerate(behaviours):
            # With no other traffic, a poison record looks like an outage, so it is retried for a long time.
            if behaviour == "poison" and number > 0.8 * self.records:
                behaviour = "rejected"
            yield str(rng.randrange(10 if rng.random() < 0.03 else 1000)), f"{number} {behaviour}"
