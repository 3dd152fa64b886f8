"""A simulated topic and group, whose samples go to the real tracker."""

from bisect import bisect_right
from collections import deque
from dataclasses import replace

from guardian.kafka.admin.members import Member
from guardian.watch.analysis.topic_state import FirstRecord
from guardian.watch.analysis.tracker import Tracker
from guardian.watch.sample import Commit, GroupSample, LogOffsets, Problem, Sample, TopicSample
from guardian.watch.scope import Scope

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
        turn_seconds=None,
        fetch=None,
        tick=TICK,
    ):
        self.produce, self.drain, self.members, self.commit = produce, drain, members, commit
        self.interval, self.phase = interval, phase
        # If set, the consumer takes its partitions in turn, for this long each.
        self.turn_seconds = turn_seconds
        self.fetch = fetch  # If set, each member finishes up to so many records of one partition at a time.
        self.tick = tick
        self.now = 0.0
        self.kind = "classic"
        self.unreadable = set()  # "group", "topic", "cluster" or partitions' numbers.
        self.controller, self.budgets = None, []
        # For each member: the partitions that it has fetched, and the offset that each fetch reached.
        self._fetched = [deque() for _ in range(members)]
        self.ends = [0.0] * partitions
        self.positions = [0.0] * partitions
        self.commits = {number: Commit(0) for number in range(partitions)}
        self.starts = [0] * partitions
        self.stuck = set()
        self.stable = {}
        self.topic_id = "first"
        self.retention = None
        self.readable = True
        self.timestamp_of = lambda written: written
        self.joined = True
        self.subscribed = "t"
        self.readings = []
        self.tracker = Tracker(Scope(max_age={"*": max_age} if max_age else {}), window)
        self._written = [(0.0, 0.0)]  # The first partition's end, and when. The others are the same.

    def run(self, seconds, *, watched=True):
        """Return the last reading."""
        for _ in range(round(seconds / self.interval)):
            for _ in range(round(self.interval / self.tick)):
                self._tick()
            if watched and (reading := self.read()):
                self.readings.append(reading)
        return self.readings[-1] if watched else None

    def verdicts(self, seconds):
        """The verdicts of the next `seconds`, without consecutive repeats."""
        before = len(self.readings)
        self.run(seconds)
        labels = [reading.verdict.value for reading in self.readings[before:]]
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
            share = (
                1 / count
                if self.turn_seconds is None
                else number == int(self.now / self.turn_seconds) % count
            )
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
            number: LogOffsets(self.starts[number], int(self.stable.get(number, end)), int(end))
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
        if topic_state := self.tracker.topic_states.get("t"):
            topic_state.retention = self.retention
            for number, offset in topic_state.unread(self.commits) if self.readable else ():
                timestamp = self.timestamp_of(EPOCH + self.written(offset))
                topic_state.add_first_record(number, offset, FirstRecord(offset, self.now, 100, timestamp))
        return next(iter(self.tracker.report(sample).groups), None)


def erratic_samples(random, count):
    """Two groups on two topics, among transactions, deletions, resets, recreations and gaps."""
    odds, step = random.choice([0.003, 0.02, 0.1]), random.choice([0.25, 1, 2])
    traffic, commit_odds = random.choice([1, 3, 100]), random.choice([0.1, 0.5, 1])
    stride = traffic * random.choice([0.3, 1, 3]) / commit_odds

    def rarely(times=1.0):
        return random.random() < odds * times

    def grow(log):
        end = log.end + random.randint(0, traffic)
        stable = log.stable if rarely(5) else end
        start = random.choice([stable, random.randint(log.start, stable)]) if rarely() else log.start
        return LogOffsets(start, stable, end)

    def commit(known, logs):
        for number, log in enumerate(logs):
            if random.random() < 0.8:
                offset = min(log.end, known.get(number, Commit(0)).offset + round(random.random() * stride))
                known[number] = Commit(offset, random.randint(0, log.end - offset) if rarely(3) else 0)
            if rarely(0.3):
                known[number] = Commit(random.randint(0, log.end + 3))
            if rarely(0.3):
                known.pop(number, None)

    now, topics, ids, sizes = 0.0, {}, {}, {"g": 1, "h": 1}
    commits = {group: {"a": {}, "b": {}} for group in sizes}
    for _ in range(count):
        now += random.choice([0, 1e-4, 30, 100]) if rarely() else step
        sample = Sample(now, EPOCH + now)
        for name in "ab":
            if name not in topics or rarely(0.3):
                topics[name], ids[name] = [LogOffsets(0, 0, 0)] * random.randint(1, 4), random.choice("xy")
            logs = topics[name] = [*map(grow, topics[name]), *[LogOffsets(0, 0, 0)] * rarely(0.3)]
            if rarely():
                sample.problems.append(Problem("no leader", topic=name))
            else:
                read = {number: log for number, log in enumerate(logs) if not rarely()}
                sample.topics[name] = TopicSample(len(logs), read, None if rarely() else ids[name])
        for group, known in commits.items():
            for name in topics if random.random() < commit_odds else ():
                commit(known[name], topics[name])
            size = sizes[group] = random.randint(0, 2) if rarely() else sizes[group]
            members = [
                Member(f"m{n}", "client", "host", {t: [*range(n, len(topics[t]), size)] for t in topics})
                for n in range(size)
            ]
            if rarely():
                sample.problems.append(Problem("no coordinator", group=group))
            else:
                read = {name: dict(each) for name, each in known.items() if not rarely()}
                sample.groups[group] = GroupSample(read, None if rarely() else members)
        yield sample
