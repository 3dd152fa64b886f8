"""A consumer group, whose progress a watcher sees only through delayed, periodic commits."""

import math
from bisect import bisect_right
from collections import Counter, deque
from dataclasses import dataclass, field

from guardian.kafka.admin.members import Member
from guardian.watch.sample import Commit
from tests.throttle.simulation.distributions import value_at

SESSION_TIMEOUT = 10.0  # A killed member keeps its partitions for this long.
REBALANCE_TIME = 1.5  # Under the eager protocol no member handles records during it.


@dataclass
class Group:
    capacity: float | dict = 500  # Of all members together. A killed member's share is lost.
    name: str = "billing"
    members: int = 1
    joined: bool = True  # Otherwise they assign partitions by hand, and Kafka lists no members.
    commit_every: float = 1.0
    latency: float = 0.02  # From a handler's start to its end.
    partition_capacity: dict = field(default_factory=dict)
    by_fetch: bool = False  # Like a plain client, it handles a whole fetch, one partition at a time.
    max_poll: int = 0  # Like the Java client, it takes this many records a poll, and commits only in a poll.
    new: bool = False  # It has no offsets until its first commit.
    rewind: tuple = (math.inf, 0)  # When its offsets are moved back, and by how many records a partition.
    down: tuple = (0, 0)  # (start, end) of the time in which all members are stopped.
    killed_at: float = math.inf  # When one member is killed.
    retrying: tuple = (0, 0)  # (start, end) of the time in which a record in partition 0 is retried.
    works_past_retry: bool = True  # Like Guardian, it handles later records and lists them in its commits.


def stock(capacity, **options):
    """A Java consumer with default settings."""
    return Group(capacity, **{"max_poll": 500, "commit_every": 5, "latency": 0} | options)


class Partition:
    """A log that stores only each batch's first offset and write time."""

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


class SimulatedGroup:
    def __init__(self, group, log, random):
        self.group, self.log, self.random = group, log, random
        self.position = [partition.end for partition in log]
        self.commits = {partition: Commit(end) for partition, end in enumerate(self.position)}
        if group.new:
            self.commits = {}
        self.history = deque([(0.0, self.position[:])])  # (time, positions) over the last `latency` seconds.
        self.fetched = [0] * len(log)
        self.buffered = [
            deque() for _ in range(group.members)
        ]  # Fetched [partition, records], not yet polled.
        self.fetch_order = list(range(len(log)))
        self.polled = [deque() for _ in range(group.members)]
        self.tokens = [0.0] * group.members
        self.partition_tokens = dict.fromkeys(group.partition_capacity, 0.0)
        self.commit_at = [random.uniform(0, group.commit_every) for _ in range(group.members)]
        self.owned = self._assign(group.members)
        self.ages = Counter()  # The highest age at a handler's start, by second.

    @property
    def peak(self):
        return max(self.ages.values(), default=0.0)

    @property
    def handled(self):
        return sum(self.position)

    @property
    def drained(self):
        return all(position == log.end for position, log in zip(self.position, self.log, strict=True))

    def members(self, topic, now):
        """They leave the group when they stop, and come back with new ids."""
        stop, start = self.group.down
        if not self.group.joined or stop <= now < start:
            return []
        prefix = "old" if now < stop else "new"
        return [
            Member(f"{prefix}{n}", "client", "host", {topic: list(own)}) for n, own in enumerate(self.owned)
        ]

    def step(self, now, step):
        group = self.group
        since_kill = now - group.killed_at
        if abs(now - group.rewind[0]) < step / 2:
            self.position = [position - group.rewind[1] for position in self.position]
            self.commits = {partition: Commit(position) for partition, position in enumerate(self.position)}
            self.history = deque([(now, self.position[:])])
        if group.down[0] <= now < group.down[1] + REBALANCE_TIME * bool(group.down[1]):
            if group.max_poll:  # A Java consumer commits as it closes.
                self.commits |= {
                    partition: Commit(position) for partition, position in enumerate(self.position)
                }
            for records in *self.buffered, *self.polled:
                records.clear()
            self.commit_at = [now + group.commit_every] * group.members if group.max_poll else self.commit_at
            return
        if SESSION_TIMEOUT <= since_kill < SESSION_TIMEOUT + REBALANCE_TIME:
            if len(self.owned) == group.members:
                for partition in self.owned[-1]:  # What it had not committed is handled again.
                    self.position[partition] = sum(self.commits[partition])
                self.owned = self._assign(group.members - 1)
            return
        for partition, rate in group.partition_capacity.items():
            self.partition_tokens[partition] = self.partition_tokens[partition] % 1 + rate * step
        alive = range(group.members - (since_kill >= 0))
        for member in alive:
            self.tokens[member] = (
                self.tokens[member] % 1 + value_at(group.capacity, now) / group.members * step
            )
            (self._work_by_poll if group.max_poll else self._work)(member, now)
        self.history.append((now, self.position[:]))
        while len(self.history) > 1 and self.history[1][0] <= now - group.latency:
            self.history.popleft()
        for member in alive:
            if now >= self.commit_at[member] and not group.max_poll:
                self.commit_at[member] = now + group.commit_every * self.random.uniform(0.96, 1.04)
                self._commit(member, now)

    def _assign(self, members):
        return [range(member, len(self.log), members) for member in range(members)]

    def _is_retrying(self, partition, now):
        return partition == 0 and self.group.retrying[0] <= now < self.group.retrying[1]

    def _work(self, member, now):
        position, log, by_fetch = self.position, self.log, self.group.by_fetch
        active = [
            p for p in self.owned[member] if self.group.works_past_retry or not self._is_retrying(p, now)
        ]
        while self.tokens[member] >= 1:
            ready = [p for p in active if position[p] < log[p].end and self.partition_tokens.get(p, 1) >= 1]
            if not ready:
                return
            if by_fetch:
                if not any(position[p] < self.fetched[p] for p in ready):
                    for p in ready:
                        self.fetched[p] = min(log[p].end, position[p] + 10_000)
                selected = [p for p in ready if position[p] < self.fetched[p]][:1]
            else:
                written = {p: log[p].batch(position[p])[0] for p in ready}
                oldest = min(written.values())
                selected = [p for p in ready if written[p] == oldest]
            for p in selected:
                written_at, end = log[p].batch(position[p])
                count = int(min(end - position[p], self.tokens[member], self.partition_tokens.get(p, end)))
                if count:
                    position[p] += count
                    self.tokens[member] -= count
                    if p in self.partition_tokens:
                        self.partition_tokens[p] -= count
                    self.ages[int(now)] = max(self.ages[int(now)], now - written_at)

    def _work_by_poll(self, member, now):
        polled = self.polled[member]
        while (polled or self._poll(member, now)) and self.tokens[member] >= 1:
            partition, records = polled.popleft()
            count = min(records, int(self.tokens[member]))
            age = now - self.log[partition].batch(self.position[partition])[0]
            self.ages[int(now)] = max(self.ages[int(now)], age)
            self.position[partition] += count
            self.tokens[member] -= count
            if count < records:
                polled.appendleft((partition, records - count))

    def _poll(self, member, now):
        """Commit if that is due, take records from the last fetch, and fetch again once it is used up."""
        if now >= self.commit_at[member]:
            self.commit_at[member] = now + self.group.commit_every
            self.commits |= {partition: Commit(self.position[partition]) for partition in self.owned[member]}
        buffered, polled, room = self.buffered[member], self.polled[member], self.group.max_poll
        if not buffered:
            self._fetch(member)
        while buffered and room:
            partition, records = buffered.popleft()
            polled.append((partition, min(records, room)))
            if records > room:
                buffered.appendleft((partition, records - room))
            room -= polled[-1][1]
        if not buffered:
            self._fetch(member)
        return bool(polled)

    def _fetch(self, member):
        polled = dict(self.polled[member])
        if self.random.random() < 0.3:  # The Java client keeps one order for a few fetches.
            self.random.shuffle(self.fetch_order)
        for p in (p for p in self.fetch_order if p in self.owned[member]):
            if records := min(self.log[p].end - self.position[p] - polled.get(p, 0), 10_000):
                self.buffered[member].append((p, records))

    def _commit(self, member, now):
        for partition in self.owned[member]:
            done, before = self.history[0][1][partition], self.commits[partition]
            if self._is_retrying(partition, now):
                self.commits[partition] = Commit(before.offset, max(done - before.offset - 1, 0))
            elif done > before.offset:
                self.commits[partition] = Commit(done)
