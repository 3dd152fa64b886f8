"""Properties of staging and of a transaction's offsets, with no broker."""

import random
from collections import defaultdict
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.consume.group.transaction_offsets import Commit, TransactionOffsets
from guardian.consume.handler import Handler
from guardian.consume.monitoring.stats import HandlerStats
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.scheduler import Scheduler
from guardian.consume.processing.staging import Staging
from guardian.wire import commit_metadata


class Member:
    """It starts from a stored commit, as after a crash, and has a broker that allows 60 characters of metadata."""

    def __init__(self, offset, metadata, batch=None):
        self.scheduler, self.offsets, self.running = Scheduler(), TransactionOffsets(), []
        self.batch = batch
        failures = SimpleNamespace(needs_successes=False)
        self.staging = Staging(
            Handler(print, ("t",), "h", batch=batch), self.scheduler, failures, HandlerStats(), lambda: 0
        )
        tracker = OffsetTracker(offset, commit_metadata.decode(offset, metadata))
        self.partition = self.scheduler.assign(("t", 0), tracker)
        self.offsets.add(self.partition)
        self.offsets.shrink({self.partition: Commit(tracker.checkpoint(), "x" * 80, 0)})

    def read(self, keys, count):
        offsets = [offset for offset in keys if offset >= self.partition.offsets.position][:count]
        new = self.partition.offsets.add(offsets, 0)
        self.scheduler.add(self.partition, [(offset, keys[offset], 1, None) for offset in new], 0)

    def work(self, rng, share):
        while jobs := self.scheduler.take(self.batch or 1):
            self.running.append(jobs)
        for jobs in rng.sample(self.running, round(len(self.running) * share)):
            self.running.remove(jobs)
            self.staging.handled(jobs, (), 0, 0)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    key_count=st.sampled_from([1, 8, 40, 1000]),
    batch=st.sampled_from([None, 7, 30]),
    density=st.sampled_from([1, 0.3]),
    steps=st.lists(st.sampled_from(["read", "work", "work", "commit", "abort", "crash"]), max_size=60),
)
def test_each_record_is_committed_once_and_in_key_order(seed, key_count, batch, density, steps):
    rng = random.Random(seed)
    keys = {offset: rng.randrange(key_count) for offset in range(400) if rng.random() < density}
    stored, committed = (0, ""), defaultdict(list)
    member = Member(*stored, batch)
    for step in [*steps, *["read", "finish", "commit"] * 400]:
        if sum(map(len, committed.values())) == len(keys):
            break
        if step == "read":
            member.read(keys, 120)
        elif step in ("work", "finish"):
            member.work(rng, 0.4 if step == "work" else 1)
        elif step == "crash":
            member = Member(*stored, batch)
        else:
            entries, commits = member.offsets.fit(member.staging.ready(), [member.partition])
            if step == "commit" and commits:
                (commit,) = commits.values()
                stored = commit.checkpoint.offset, commit.metadata
                assert len(commit.metadata) < 80
                member.offsets.stored(commits)
                for entry in entries:
                    for job in entry.jobs:
                        committed[keys[job.offset]].append(job.offset)
                    member.staging.committed(entry)
    assert sorted(offset for offsets in committed.values() for offset in offsets) == list(keys)
    assert all(offsets == sorted(offsets) for offsets in committed.values())
    assert (member.scheduler.records, member.partition.staged) == (0, 0)


def test_the_gaps_of_a_compacted_topic_take_no_room_in_the_metadata():
    rng, member = random.Random(1), Member(0, "")
    keys = {offset: offset for offset in range(9000) if rng.random() < 0.3}
    member.read(keys, len(keys))
    member.scheduler.take(1)
    member.staging.handled(member.scheduler.take(1), (), 0, 0)
    entries, commits = member.offsets.fit(member.staging.ready(), [member.partition])
    assert (len(entries), len(commits[member.partition].checkpoint.finished)) == (1, 1)


def test_batches_that_keep_the_gaps_open_and_do_not_fit_are_split():
    rng, member = random.Random(1), Member(0, "", batch=30)
    member.read({offset: rng.choice(["hot", rng.randrange(100)]) for offset in range(600)}, 600)
    for _ in range(600):
        member.work(rng, 1)
        entries, commits = member.offsets.fit(member.staging.ready(), [member.partition])
        member.offsets.stored(commits)
        for entry in entries:
            member.staging.committed(entry)
    assert (member.scheduler.records, member.partition.offsets.checkpoint().offset) == (0, 600)


def test_metadata_of_a_length_that_the_broker_refused_is_not_offered_again():
    inherited = commit_metadata.encode(0, [range(n * n + 2, n * n + n + 2) for n in range(40)])
    member = Member(0, inherited)
    member.read({0: "a"}, 1)
    member.work(random.Random(1), 1)
    assert len(inherited) > 80
    assert member.offsets.fit(member.staging.ready(), [member.partition]) == ([], {})
