"""The ledger, the scheduler and the pause policy together, under random completions, pauses and rebalances."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from guardian.consume.backpressure.pause import PausePolicy, Pressure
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
        self.claims = {number: self.scheduler.open("t", number, OffsetTracker(0)) for number in PARTITIONS}

    @rule(first=st.sampled_from(PARTITIONS), held=st.sampled_from([None, None, None, "pool"]))
    def read(self, first, held):
        starving = len(self.out) + len(self.scheduler.ready) < self.workers
        room = self.policy.decide(self.now, Pressure(starving, held))
        paused = self.policy.paused()
        assert (room is None) == (len(paused) == len(self.claims))
        assert not held or room is None
        for number in [*PARTITIONS[first:], *PARTITIONS[:first]]:
            claim, log = self.claims[number], self.logs[number]
            while room and claim not in paused and (offset := claim.ledger.position) < len(log):
                self.scheduler.add(claim, [(offset, log[offset], SIZE, None)], self.now)
                room -= 1

    @precondition(lambda self: self.scheduler.ready and len(self.out) < self.workers)
    @rule(size=st.integers(1, 5))
    def begin(self, size):
        jobs = self.scheduler.take(size)
        assert 1 <= len(jobs) <= size
        running = {(job.claim.partition, job.key) for batch in self.out for job in batch}
        for index, job in enumerate(jobs):
            number = job.claim.partition
            assert job.claim.open
            if job.key is not None:
                assert (number, job.key) not in running
                earlier = {o for o in range(job.offset) if self.logs[number][o] == job.key}
                assert earlier <= self.done[number] | {j.offset for j in jobs[:index] if j.claim is job.claim}
        self.out.append(jobs)

    @precondition(lambda self: self.out)
    @rule(index=st.integers(0, 5), outcome=st.sampled_from(["done", "done", "retry", "split"]))
    def end(self, index, outcome):
        jobs = self.out.pop(index % len(self.out))
        if outcome == "done":
            for job in jobs:
                self.done[job.claim.partition].add(job.offset)
            self.scheduler.finish(jobs)
        elif outcome == "retry":
            self.scheduler.put_back(jobs, self.now + 0.5)
        else:
            self.scheduler.split(jobs)

    @rule(seconds=st.sampled_from([0.01, 0.1, 1.5]))
    def wait(self, seconds):
        self.now += seconds
        self.scheduler.put_back(self.scheduler.take_due(self.now))

    @rule(number=st.sampled_from(PARTITIONS))
    def rebalance(self, number):
        """The partition leaves and comes back, while its handlers may still run."""
        self.scheduler.close([old := self.claims[number]])
        self.claims[number] = self.scheduler.open("t", number, OffsetTracker(*old.ledger.checkpoint()))

    @invariant()
    def only_finished_records_are_committed(self):
        for number, claim in self.claims.items():
            offset, beyond = claim.ledger.checkpoint()
            assert {*range(offset), *(o for run in beyond for o in run)} <= self.done[number]

    @invariant()
    def the_limits_hold(self):
        assert 0 <= self.scheduler.records <= self.limit
        assert self.scheduler.bytes == self.scheduler.records * SIZE
        assert all(0 <= claim.waiting <= claim.records for claim in self.claims.values())

    def teardown(self):
        """Whatever has happened, everything is handled in the end and nothing stays paused or counted."""
        if not hasattr(self, "logs"):
            return
        for _ in range(200):
            self.wait(1)
            self.read(0, None)
            while self.out or self.scheduler.ready:
                self.end(0, "done") if self.out else self.begin(1)
        for number, claim in self.claims.items():
            assert claim.ledger.checkpoint() == (len(self.logs[number]), [])
            assert self.done[number] == set(range(len(self.logs[number])))
            assert (claim.records, claim.waiting, claim.keys) == (0, 0, {})
        assert (self.scheduler.records, self.policy.paused()) == (0, {})


TestConsumer = Consumer.TestCase
TestConsumer.settings = settings(stateful_step_count=80)


def test_a_keys_next_record_goes_before_those_that_came_after_it():
    scheduler = Scheduler()
    claim = scheduler.open("t", 0, OffsetTracker(0))
    for offset, key in enumerate("abacbd"):
        scheduler.add(claim, [(offset, key, SIZE, None)], taken=offset)
    order = []
    while scheduler.ready:
        scheduler.finish(jobs := scheduler.take(1))
        order.append(jobs[0].offset)
    assert order == [0, 1, 2, 3, 4, 5]
