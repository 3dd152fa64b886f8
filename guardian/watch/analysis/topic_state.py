"""What is known of a topic, and from that a group's lag and age on each partition."""

from collections.abc import Mapping
from typing import NamedTuple

from guardian.watch.analysis.arrivals import Arrivals
from guardian.watch.readings import PartitionReading
from guardian.watch.sample import Commit, Retention, Sample, TopicSample

CLOCK_TOLERANCE = 10.0  # Seconds by which a producer's clock may differ from ours.
# A last offset that stays unconsumed this long, and that we have not read, is likely a marker, which has no age.
_MARKER_AFTER = 30.0
_YEAR = 365 * 86400.0
_REREAD_AFTER = 300.0  # Compaction may remove a record that was read.


class FirstRecord(NamedTuple):
    """The first record that a consumer would get from some offset on. Its contents are never kept."""

    offset: int  # If there is no record, the offset that the search reached.
    read_at: float
    size: int | None = None  # None if there is no record.
    timestamp: float | None = None
    broker_time: bool = False  # The timestamp is the broker's LogAppendTime.


class TopicState:
    """One for each topic, shared by all the groups that read it."""

    def __init__(self) -> None:
        self.topic = TopicSample(0)
        self.arrivals: dict[int, Arrivals] = {}
        self.first_records: dict[tuple[int, int], FirstRecord] = {}  # By partition and offset.
        self.retention: Retention | None = None
        self.record_size: float | None = None  # Of the records that were read, uncompressed.
        self.record_sizes: dict[int, float] = {}  # Bytes on disk for each offset, by partition.
        # Each log's number, offsets, produce rate and arrivals: looked up once for all of its groups.
        self._logs: list[tuple[int, int, int, int, float | None, Arrivals]] = []
        self._id: str | None = None
        self._previous_starts: dict[int, int] = {}
        self._used: dict[tuple[int, int], FirstRecord] = {}  # Only these are kept for the next sample.
        self._now = self._wall = 0.0

    def continues(self, topic: TopicSample) -> bool:
        """False if the topic was recreated or truncated, which makes all that is known of it wrong."""
        if topic.id and self._id and topic.id != self._id:
            return False
        return all(log.end >= self.arrivals[n].end for n, log in topic.logs.items() if n in self.arrivals)

    def observe(self, topic: TopicSample, sample: Sample, window: float) -> None:
        self._previous_starts = {number: log.start for number, log in self.topic.logs.items()}
        self.topic, self._id = topic, topic.id or self._id
        self._now, self._wall = sample.at, sample.wall
        self.first_records, self._used = self._used, {}
        self._logs = []
        for number, (start, stable, end) in sorted(topic.logs.items()):
            arrivals = self.arrivals.get(number) or self.arrivals.setdefault(number, Arrivals())
            arrivals.observe(sample.at, end)
            self._logs.append((number, start, stable, end, arrivals.rate(window), arrivals))

    def unread(self, commits: dict[int, Commit]) -> list[tuple[int, int]]:
        """The partitions and offsets at which a record must be read to know this group's age."""
        wanted = []
        for number, commit in commits.items():
            log = self.topic.logs.get(number)
            if log and (offset := max(commit.offset, log.start)) < log.stable:
                record = self.first_records.get((number, offset))
                if (
                    record is None
                    or (record.size is None and record.offset < log.stable)
                    or self._now - record.read_at > _REREAD_AFTER
                ):
                    wanted.append((number, offset))
        return wanted

    def add_first_record(self, partition: int, offset: int, record: FirstRecord) -> None:
        self.first_records[partition, offset] = record
        if record.size is not None:
            known = self.record_size or record.size
            self.record_size = known + (record.size - known) / 16

    def measure(self, commits: dict[int, Commit]) -> list[PartitionReading]:
        """A reading for every partition of the topic, whether or not the group has committed there."""
        first_records, now, can_estimate = self.first_records, self._now, bool(self._previous_starts)
        readings = []
        for number, start, stable, end, rate, arrivals in self._logs:
            commit = commits.get(number)
            if commit is None:  # With nothing in the log there is nothing to commit, and no lag either.
                zero = 0 if start == end else None
                readings.append(PartitionReading(number, None, end, zero, zero, False, rate))
                continue
            offset, finished = commit.offset, commit.finished
            if offset >= end:
                zero = 0 if offset == end else None
                readings.append(PartitionReading(number, offset, end, zero, zero, False, rate))
                continue
            committed, lost, held = offset, 0, 0
            if offset < start:
                # A consumer may commit and then delete what it has read, both between our two requests.
                lost = max(0, min(start, self._previous_starts.get(number, start)) - offset - finished)
                offset, finished = start, 0
            record = first_records.get((number, offset)) if first_records else None
            if record:
                self._used[number, offset] = record
                if record.offset >= stable:  # Only transaction markers or aborted records lie between.
                    offset, finished, record = max(offset, stable), 0, None
            lag, age, estimated = end - offset - finished, None, False
            if lag <= 0:
                lag, age = 0, 0.0
            elif record and record.size is not None:
                age, estimated = self._age_of(record, arrivals)
            elif (can_estimate or arrivals.backdated) and (arrived := arrivals.estimate(offset)) is not None:
                estimated = lag > 1 or record is not None or now - arrived <= _MARKER_AFTER
                age = now - arrived if estimated else None
            if offset <= stable < end:  # A consumer that is further on does not wait for transactions.
                held = min(lag, end - stable)
            reading = PartitionReading(number, committed, end, lag, age, estimated, rate)
            if finished or held or lost:
                reading.finished, reading.held, reading.lost = finished, held, lost
            readings.append(reading)
        if len(readings) < self.topic.partitions or not commits.keys() <= self.topic.logs.keys():
            unread = {*range(self.topic.partitions), *commits} - self.topic.logs.keys()
            readings += [PartitionReading(n, commits[n].offset if n in commits else None) for n in unread]
            readings.sort(key=lambda reading: reading.partition)
        return readings

    def _age_of(self, record: FirstRecord, arrivals: Arrivals) -> tuple[float | None, bool]:
        """The age of a record that was read, and whether it is an estimate."""
        age = None if record.timestamp is None else self._wall - record.timestamp
        if age is not None and self._is_write_time(record, age, arrivals):
            return max(0.0, age), False
        arrived = arrivals.interpolate(record.offset)
        return (None, False) if arrived is None else (self._now - arrived, True)

    def _is_write_time(self, record: FirstRecord, age: float, arrivals: Arrivals) -> bool:
        """Whether a timestamp can be the time of writing, and not an event's time or a wrong clock's."""
        written = self._now - age
        earliest, latest = arrivals.bounds(record.offset)
        if written > latest + CLOCK_TOLERANCE:
            return False
        if earliest is not None:
            return written >= earliest - CLOCK_TOLERANCE
        if record.broker_time:
            return True
        if self.retention and self.retention.seconds is not None:
            return age <= min(_YEAR, self.retention.seconds + self.retention.segment_seconds + 3600)
        return age <= _YEAR


TopicStates = Mapping[str, TopicState]  # By topic.
