"""A consumer group, as a watcher can see it: through commits that come late and in steps."""

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

from guardian.kafka.admin.members import Member
from guardian.watch.sample import Commit
from tests.throttle.simulation.chance import at

SESSION = 10.0  # A killed member keeps its partitions for this long.
REBALANCE = 1.5  # Under the eager protocol nobody works meanwhile.


@dataclass
class Group:
    capacity: float | dict = 500  # Of all members together. A killed member's part is gone.
    name: str = "billing"
    members: int = 1
    joined: bool = True  # Otherwise they assign partitions by hand, and Kafka lists no members.
    commit_every: float = 1.0
    latency: float = 0.02  # From a handler's start to its end.
    partition_capacity: dict = field(default_factory=dict)
    by_fetch: bool = False  # As a plain client does: all that one fetch brought, partition by partition.
    away: tuple = (0, 0)  # From, until.
    killed_at: float = math.inf  # One member.
    held: tuple = (0, 0)  # From, until: a record in partition 0 is being retried.
    passes_held: bool = True  # As Guardian does: it goes on, and commits what it has finished beyond the gap.


class Partition:
    """The log, as the time at which each batch was written."""

    def __init__(self):
        self.end, self.starts, self.times = 0, [], []

    def append(self, count, now):
        self.starts.append(self.end)
        self.times.append(now)
        self.end += count

    def batch(self, offset):
        """When `offset` was written, and where its batch ends."""
        index = bisect_right(self.starts, offset)
        return self.times[index - 1], self.starts[index] if index < len(self.starts) else self.end


class Consumers:
    def __init__(self, group, log, random):
        self.group, self.log, self.random = group, log, random
        self.position = [0] * len(log)
        self.commits = {partition: Commit(0) for partition in range(len(log))}
        self.history = deque([(0.0, self.position[:])])  # Positions, for as long as handlers run.
        self.fetched = [0] * len(log)
        self.credit = [0.0] * group.members
        self.partition_credit = dict.fromkeys(group.partition_capacity, 0.0)
        self.commit_at = [random.uniform(0, group.commit_every) for _ in range(group.members)]
        self.owned = self._assign(group.members)
        self.peak = 0.0  # The highest age at a handler's start.

    @property
    def handled(self):
        return sum(self.position)

    @property
    def drained(self):
        return all(position == log.end for position, log in zip(self.position, self.log, strict=True))

    def members(self, topic):
        if not self.group.joined:
            return []
        return [Member(f"m{n}", "client", "host", {topic: list(own)}) for n, own in enumerate(self.owned)]

    def step(self, now, step):
        group = self.group
        since_kill = now - group.killed_at
        if group.away[0] <= now < group.away[1] + REBALANCE * bool(group.away[1]):
            return
        if SESSION <= since_kill < SESSION + REBALANCE:
            if len(self.owned) == group.members:
                for partition in self.owned[-1]:  # What it had not committed is handled again.
                    self.position[partition] = sum(self.commits[partition])
                self.owned = self._assign(group.members - 1)
            return
        for partition, rate in group.partition_capacity.items():
            self.partition_credit[partition] = self.partition_credit[partition] % 1 + rate * step
        alive = range(group.members - (since_kill >= 0))
        for member in alive:
            self.credit[member] = self.credit[member] % 1 + at(group.capacity, now) / group.members * step
            self._work(member, now)
        self.history.append((now, self.position[:]))
        while len(self.history) > 1 and self.history[1][0] <= now - group.latency:
            self.history.popleft()
        for member in alive:
            if now >= self.commit_at[member]:
                self.commit_at[member] = now + group.commit_every * self.random.uniform(0.96, 1.04)
                self._commit(member, now)

    def _assign(self, members):
        return [range(member, len(self.log), members) for member in range(members)]

    def _holds(self, partition, now):
        return partition == 0 and self.group.held[0] <= now < self.group.held[1]

    def _work(self, member, now):
        position, log, by_fetch = self.position, self.log, self.group.by_fetch
        mine = [p for p in self.owned[member] if self.group.passes_held or not self._holds(p, now)]
        while self.credit[member] >= 1:
            ready = [p for p in mine if position[p] < log[p].end and self.partition_credit.get(p, 1) >= 1]
            if not ready:
                return
            if by_fetch:
                if not any(position[p] < self.fetched[p] for p in ready):
                    for p in ready:
                        self.fetched[p] = min(log[p].end, position[p] + 10_000)
                turns = [p for p in ready if position[p] < self.fetched[p]][:1]
            else:
                written = {p: log[p].batch(position[p])[0] for p in ready}
                oldest = min(written.values())
                turns = [p for p in ready if written[p] == oldest]
            for p in turns:
                written_at, end = log[p].batch(position[p])
                count = int(min(end - position[p], self.credit[member], self.partition_credit.get(p, end)))
                if count:
                    position[p] += count
                    self.credit[member] -= count
                    if p in self.partition_credit:
                        self.partition_credit[p] -= count
                    self.peak = max(self.peak, now - written_at)

    def _commit(self, member, now):
        for partition in self.owned[member]:
            done, before = self.history[0][1][partition], self.commits[partition]
            if self._holds(partition, now):
                self.commits[partition] = Commit(before.offset, max(done - before.offset - 1, 0))
            elif done > before.offset:
                self.commits[partition] = Commit(done)
