"""A simulated topic and group, sampled into the tracker that production uses."""

from bisect import bisect_right
from collections import deque
from dataclasses import replace

from guardian.kafka.admin.members import Member
from guardian.watch.backlog import Head
from guardian.watch.sample import Commit, GroupSample, Log, Problem, Sample, TopicSample
from guardian.watch.scope import Scope
from guardian.watch.tracker import Tracker

EPOCH = 1_800_000_000.0
TICK = 0.05


class World:
    """Rates are totals, spread evenly. Each of `members` commits every `commit` seconds, out of step."""

    def __init__(
        self,
        produce=1000,
        drain=500,
        *,
        partitions=4,
        members=1,
        commit=1.0,
        interval=1.0,
        window=60.0,
        max_age=None,
        phase=0.3,
        turn=None,
        fetch=None,
        tick=TICK,
    ):
        self.produce, self.drain, self.members, self.commit = produce, drain, members, commit
        self.interval, self.phase = interval, phase
        self.turn = turn  # If set, the consumer gives all its time to one partition for so many seconds.
        self.fetch = fetch  # If set, each member finishes up to so many records of one partition at a time.
        self.tick = tick
        self.now = 0.0
        self.kind = "classic"
        self.unreadable = set()  # "group", "topic", "cluster" or partitions' numbers.
        self.controller, self.budgets = None, []
        self._fetched = [
            deque() for _ in range(members)
        ]  # Partitions, and the offset that each fetch reached.
        self.ends = [0.0] * partitions
        self.positions = [0.0] * partitions
        self.commits = {number: Commit(0) for number in range(partitions)}
        self.starts = [0] * partitions
        self.stuck = set()
        self.stable = {}
        self.topic_id = "first"
        self.retention = None
        self.readable = True
        self.stamp = lambda written: written
        self.joined = True
        self.subscribed = "t"
        self.seen = []
        self.tracker = Tracker(Scope(max_age={"*": max_age} if max_age else {}), window)
        self._written = [(0.0, 0.0)]  # The first partition's end, and when. The others are the same.

    def run(self, seconds, *, watched=True):
        """Return the last reading."""
        for _ in range(round(seconds / self.interval)):
            for _ in range(round(self.interval / self.tick)):
                self._tick()
            if watched and (reading := self.read()):
                self.seen.append(reading)
        return self.seen[-1] if watched else None

    def verdicts(self, seconds):
        """The verdicts of the next stretch, without repeats."""
        before = len(self.seen)
        self.run(seconds)
        labels = [reading.verdict.value for reading in self.seen[before:]]
        return [label for label, last in zip(labels, [None, *labels], strict=False) if label != last]

    def until(self, condition, longest=3000):
        """Seconds until the condition holds of a reading."""
        began = self.now
        while not condition(self.run(self.interval)):
            assert self.now - began < longest
        return self.now - began

    def written(self, offset):
        after = bisect_right(self._written, offset, key=lambda point: point[0])
        return self._written[min(after, len(self._written) - 1)][1]

    def _tick(self):
        tick, count = self.tick, len(self.ends)
        self.now += tick
        for member in range(self.members if self.fetch else 0):
            self._work_through_fetches(member)
        for number in range(count):
            self.ends[number] += self.produce * tick / count
            share = 1 / count if self.turn is None else number == int(self.now / self.turn) % count
            if number not in self.stuck and not self.fetch:
                readable = self.stable.get(number, self.ends[number])
                self.positions[number] = min(readable, self.positions[number] + self.drain * tick * share)
            since = self.now + self.commit * (self.phase + number % self.members / self.members)
            if self.drain and since % self.commit < tick:
                self.commits[number] = Commit(int(self.positions[number]))
        self._written.append((self.ends[0], self.now))

    def _work_through_fetches(self, member):
        fetched, work = self._fetched[member], self.drain * self.tick / self.members
        if not fetched:
            for number in set(range(member, len(self.ends), self.members)) - self.stuck:
                fetched.append((number, min(self.ends[number], self.positions[number] + self.fetch)))
        while fetched and work > 0:
            number, until = fetched[0]
            left = until - self.positions[number]
            self.positions[number] += min(work, left)
            if left <= work:
                fetched.popleft()
            work -= left

    def read(self):
        logs = {
            number: Log(self.starts[number], int(self.stable.get(number, end)), int(end))
            for number, end in enumerate(self.ends)
        }
        members = [
            Member(f"m{index}", "client", "host", {self.subscribed: list(logs)[index :: self.members]})
            for index in range(self.members if self.joined else 0)
        ]
        if self.kind == "share":
            members = [replace(member, assignment={"t": list(logs)}) for member in members]
        group = GroupSample({"t": dict(self.commits)}, members, kind=self.kind)
        topic = TopicSample(len(logs), {n: logs[n] for n in logs.keys() - self.unreadable}, self.topic_id)
        sample = Sample(self.now, EPOCH + self.now, {"g": group}, {"t": topic})
        if self.unreadable & {"group", "cluster"}:
            sample.groups, sample.problems = {}, [Problem("no coordinator", group="g")]
        elif self.unreadable:
            sample.problems = [Problem("no leader", topic="t")]
        if self.unreadable & {"topic", "cluster"}:
            sample.topics = {}
        if self.controller:
            self.budgets += self.controller.step(sample)
        if "cluster" in self.unreadable:
            return self.tracker.interrupt()
        self.tracker.observe(sample)
        if backlog := self.tracker.backlogs.get("t"):
            backlog.retention = self.retention
            for number, offset in backlog.unread(self.commits) if self.readable else ():
                stamp = self.stamp(EPOCH + self.written(offset))
                backlog.learn(number, offset, Head(offset, self.now, 100, stamp))
        return next(iter(self.tracker.report(sample).groups), None)
