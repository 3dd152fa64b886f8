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

# How often each kind of fault comes.
FAULTS = {"kill": 4, "stop": 5, "freeze": 3, "join": 4, "outage": 2, "broker-restart": 1, "broker-kill": 1}
GRACEFUL = ("stop", "join", "outage")

# What a handler does with a record, and how many in 10,000 are of each nature.
NATURES = {"plain": 9930, "slow": 10, "flaky": 50, "deferred": 4, "rejected": 3, "poison": 3}
BAD = {"rejected", "poison"}
HANDLERS = ("waiting", "quick", "quick-threads")  # A quick one waits only for slow records.


@dataclass(frozen=True)
class Step:
    kind: str
    delay: float
    hasty: bool  # it does not wait for the group to be at work, and so tends to land in a rebalance
    choice: int  # picks the victim
    length: float  # of what lasts: an outage, or a joiner's stay


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    records: int = 1_000_000
    faults: int = 100
    protocol: str = "eager"
    handler: str = HANDLERS[0]
    kinds: tuple[str, ...] = tuple(FAULTS)
    backlog: float = 0.05  # the part of the records that is written before the consumers start

    def steps(self):
        """Every kind comes once before any comes again."""
        rng = random.Random(self.seed)
        kinds = rng.sample(self.kinds, len(self.kinds))
        while len(kinds) < self.faults:
            deck = [kind for kind in self.kinds for _ in range(FAULTS[kind])]
            kinds += rng.sample(deck, len(deck))
        return [
            Step(kind, rng.uniform(0.2, 2), rng.random() < 0.25, rng.randrange(60), rng.uniform(1, 4))
            for kind in kinds[: self.faults]
        ]

    def contents(self):
        """(key, value) pairs. Ten of the 1,000 keys are hot."""
        rng = random.Random(self.seed)
        natures = rng.choices(list(NATURES), list(NATURES.values()), k=self.records)
        for number, nature in enumerate(natures):
            # With no other traffic, a poison record looks like an outage, and is rightly held for long.
            if nature == "poison" and number > 0.8 * self.records:
                nature = "rejected"
            yield str(rng.randrange(10 if rng.random() < 0.03 else 1000)), f"{number} {nature}"
