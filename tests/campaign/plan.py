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

OUTAGES = ("refused", "refused-wrapped", "refused-in-group", "503", "hang-up", "own-class", "missing-topic")
# The relative frequency of each kind of fault. "stop+recreate" makes a topic again in the middle of a stop.
FAULTS = (
    {"kill": 5, "stop": 4, "freeze": 2, "join": 3, "broker-restart": 1, "broker-kill": 1, "burst": 2}
    | {f"outage-{name}": 1 for name in OUTAGES}
    | {"recreate": 1, "stop+recreate": 1, "join+recreate": 1, "freeze+recreate": 1}
)
GRACEFUL = ("stop", "join", "outage-503")

# What a handler does with a record, and for how many records in 10,000.
BEHAVIOURS = {"plain": 9928, "slow": 10, "flaky": 50, "deferred": 4, "rejected": 3, "poison": 3, "odd": 2}
ALWAYS_FAILING = {"rejected", "poison", "odd"}
IGNORED_PERCENT = 20  # Of the plain records. It is higher in some outages.
HANDLERS = ("waiting", "quick", "quick-threads")  # A quick one waits only for slow records.
KEYS, HOT_KEYS = 1000, 10


@dataclass(frozen=True)
class Step:
    kind: str
    delay: float
    immediate: bool  # it does not wait until the group is handling records, so it often hits a rebalance
    choice: int  # picks the target, or the variant
    size: float  # from 0.25 to 1: scales an outage, a burst, or the stay of a joining member


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    records: int = 1_000_000  # Bursts and recreated topics add theirs.
    faults: int = 100
    protocol: str = "eager"
    handler: str = HANDLERS[0]
    exactly_once: bool = False  # what the checker expects
    kinds: tuple[str, ...] = tuple(FAULTS)
    backlog: float = 0.05  # the fraction of the records that is written before the consumers start
    longest_delay: float = 2.0  # seconds between the starts of two faults
    longest_outage: float = 12.0  # A record uses up its attempts in about 3 s.

    def steps(self):
        """Every kind comes once before any comes again."""
        rng = random.Random(self.seed)
        kinds = rng.sample(self.kinds, len(self.kinds))
        while len(kinds) < self.faults:
            weighted = [kind for kind in self.kinds for _ in range(FAULTS[kind])]
            kinds += rng.sample(weighted, len(weighted))
        return [
            Step(
                kind,
                delay=rng.uniform(0.1, 1) * self.longest_delay,
                immediate=rng.random() < 0.25,
                choice=rng.randrange(60),
                size=rng.uniform(0.25, 1),
            )
            for kind in kinds[: self.faults]
        ]

    def contents(self):
        """(key, behaviour) pairs. A quarter have a key of their own, which no failed record can block."""
        rng = random.Random(self.seed)
        behaviours = rng.choices(list(BEHAVIOURS), list(BEHAVIOURS.values()), k=self.records)
        for index, behaviour in enumerate(behaviours):
            draw = rng.random()
            key = KEYS + index if draw < 0.25 else rng.randrange(HOT_KEYS if draw > 0.97 else KEYS)
            yield str(key), behaviour
