"""The offset tracker, the scheduler and the pause policy together, under random completions, pauses and rebalances."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from guardian.consume.backpressure.pause import HandlerLoad, PausePolicy
from guardian.consume.failures.policy import RetryState
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import Scheduler

PARTITIONS = range(3)
SIZE = 10


class Consumer(RuleBasedStateMachine):
    @initialize(
        logs=st.tuples(*[st.lists(st.sampled_from(["a", "b", "c", None]), max_size=30) for _ in PARTITIONS]),
        max_records=st.integers(1, 40),
        max_bytes=st.integers(1, 40).map(lambda count: count * SIZE),
        workers=st.integers(1, 6),
    )
    def start(self, logs, max_records, max_bytes, workers):
        self.logs, self.workers, self.limit = logs, workers, min(max_records, max_bytes // SIZE)
        self.scheduler = Scheduler()
        self.policy = PausePolicy(self.scheduler, max_records, max_bytes)
        self.policy.record_size = SIZE
        self.now = 0.0
        self.out = []
        self.done = defaultdict(set)
        self.partitions = {
            number: self.scheduler.assign(("t", number), OffsetTracker(0)) for number in PARTITIONS
        }

    @rule(
        first=st.sampled_from(PARTITIONS),
        pause_for=st.sampled_from([None, None, None, "pool"]),
        failing=st.booleans(),
    )
    def read(self, first, pause_for, failing=False):
        idle_workers = len(self.out) + len(self.scheduler.ready) < self.workers
        room = self.policy.decide(self.now, HandlerLoad(idle_workers, pause_for, failing=failing))
        paused = self.policy.paused()
        assert (room is None) == (len(paused) == len(self.partitions))
        assert not pause_for or room is None
        for number in [*PARTITIONS[first:], *PARTITIONS[:first]]:
            partition, log = self.partitions[number], self.logs[number]
            while room and partition not in paused and (offset := partition.offsets.position) < len(log):
                new = partition.offsets.add([offset], self.now)
                self.scheduler.add(partition, [(each, log[each], SIZE, None) for each in new], self.now)
                room -= 1

    @precondition(lambda self: self.scheduler.ready and len(self.out) < self.workers)
    @rule(size=st.integers(1, 5), expired=st.frozensets(st.integers(0, 29), max_size=8))
    def begin(self, size, expired=()):
        def shed(job):
            if job.offset in expired:
                self.done[job.partition.number].add(job.offset)
                self.scheduler.release_key(job)
                self.scheduler.finish([job])
            return job.offset in expired

        if not (jobs := self.scheduler.take(size, shed)):
            assert not self.scheduler.ready
            return
        assert len(jobs) <= size
        running = {(job.partition.number, job.key) for batch in self.out for job in batch}
        for index, job in enumerate(jobs):
            number = job.partition.number
            assert job.partition.active
            if job.key is not None:
                assert (number, job.key) not in running
                earlier = {o for o in range(job.offset) if self.logs[number][o] == job.key}
                assert earlier <= self.done[number] | {
                    j.offset for j in jobs[:index] if j.partition is job.partition
                }
        self.out.append(jobs)

    @precondition(lambda self: self.out)
    @rule(index=st.integers(0, 5), outcome=st.sampled_from(["done", "done", "retry", "split"]))
    def end(self, index, outcome):
        jobs = self.out.pop(index % len(self.out))
        if outcome == "done":
            for job in jobs:
                self.done[job.partition.number].add(job.offset)
            self.scheduler.finish(jobs)
        elif outcome == "retry":
            jobs[0].retry = RetryState(None, None, self.now, self.now)
            self.scheduler.put_back(jobs, self.now + 0.5)
        else:
            self.scheduler.split(jobs)

    @rule(seconds=st.sampled_from([0.01, 0.1, 1.5]))
    def wait(self, seconds):
        self.now += seconds
        self.scheduler.release_due(self.now, lambda _: seconds < 1)
        if self.scheduler.held:
            self.scheduler.release_held()
        self.scheduler.prefer_due(2)

    @rule(number=st.sampled_from(PARTITIONS))
    def rebalance(self, number):
        """The partition leaves and comes back, while its handlers may still run."""
        self.scheduler.revoke([old := self.partitions[number]])
        self.partitions[number] = self.scheduler.assign(
            ("t", number), OffsetTracker(*old.offsets.checkpoint())
        )

    @invariant()
    def only_finished_records_are_committed(self):
        for number, partition in self.partitions.items():
            offset, beyond = partition.offsets.checkpoint()[:2]
            assert {*range(offset), *(o for run in beyond for o in run)} <= self.done[number]

    @invariant()
    def the_limits_hold(self):
        assert 0 <= self.scheduler.records <= self.limit
        assert self.scheduler.bytes == self.scheduler.records * SIZE
        assert all(0 <= partition.waiting <= partition.records for partition in self.partitions.values())

    def teardown(self):
        """Whatever has happened, everything is handled in the end and nothing stays paused or counted."""
        if not hasattr(self, "logs"):
            return
        for _ in range(200):
            self.wait(1)
            self.read(0, None)
            while self.out or self.scheduler.ready:
                self.end(0, "done") if self.out else self.begin(1)
        for number, partition in self.partitions.items():
            assert partition.offsets.checkpoint()[:2] == (len(self.logs[number]), [])
            assert self.done[number] == set(range(len(self.logs[number])))
            assert (partition.records, partition.waiting, partition.keys) == (0, 0, {})
        assert (self.scheduler.records, self.policy.paused()) == (0, {})


TestConsumer = Consumer.TestCase
TestConsumer.settings = settings(stateful_step_count=80)


def test_a_keys_next_record_goes_before_those_that_came_after_it():
    scheduler = Scheduler()
    partition = scheduler.assign(("t", 0), OffsetTracker(0))
    for offset, key in enumerate("abacbd"):
        partition.offsets.add([offset], now=offset)
        scheduler.add(partition, [(offset, key, SIZE, None)], now=offset)
    order = []
    while scheduler.ready:
        scheduler.finish(jobs := scheduler.take(1))
        order.append(jobs[0].offset)
    assert order == [0, 1, 2, 3, 4, 5]


def test_a_hot_key_starts_early_and_so_sets_the_pace_alone():
    """Four workers, and calls of equal length. The hot key's 100 records are read after 200 others."""
    scheduler = Scheduler()
    scheduler.workers = 4
    for number, keys in enumerate([range(200), ["hot"] * 100]):
        partition = scheduler.assign(("t", number), OffsetTracker(0))
        offsets = partition.offsets.add(range(len(keys)), now=number)
        scheduler.add(partition, [(offset, keys[offset], SIZE, None) for offset in offsets], now=number)
    rounds = 0
    while scheduler.ready:
        scheduler.finish([job for _ in range(4) for job in scheduler.take(1)])
        rounds += 1
    assert rounds == 100
