"""Records that have been read, in runs as they came. Each leaves as a job, or finished by a sprint.

They count as in flight, but their ledgers have not yet reached them, so no commit passes them.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import compress, count, repeat
from typing import Any, NamedTuple

from confluent_kafka import Message

from guardian.consume.handler import Order
from guardian.consume.processing.scheduler import PartitionState, Scheduler
from guardian.consume.record import UNREADABLE_HEADERS


class Run(NamedTuple):
    """Records of one partition, by ascending offset."""

    claim: PartitionState
    taken: float
    messages: list[Any]
    offset_of: Callable[[Any], int]
    size: int  # of a record, roughly. Only a job is worth measuring.

    @property
    def end(self) -> int:
        return self.offset_of(self.messages[-1]) + 1


class Arrivals:
    def __init__(self, scheduler: Scheduler, order: Order) -> None:
        self.runs: deque[Run] = deque()
        self.count = 0
        self._scheduler = scheduler
        self._order = order

    def add(
        self, claim: PartitionState, messages: list[Any], offset_of: Callable[[Any], int], now: float
    ) -> int:
        """Returns about the size of the largest."""
        values, rest = list(map(len, messages)), _size(messages[0]) - len(messages[0])
        self.runs.append(run := Run(claim, now, messages, offset_of, sum(values) // len(values) + rest))
        claim.position = run.end
        self._count(run, 1)
        return max(values) + rest

    def free(self) -> list[Any]:
        """The oldest messages, up to one whose key is busy or that an earlier owner may have finished."""
        messages: list[Any] = []
        for run in self.runs:
            if run.claim.ledger.remembered:
                break
            if run.claim.keys:
                for busy in compress(count(), map(run.claim.keys.__contains__, self._keys(run))):
                    return messages + run.messages[:busy]
            messages += run.messages
        return messages

    def finish(self, count: int) -> None:
        """The oldest have been handled."""
        for run in self._take(count):
            run.claim.ledger.reach(run.end)

    def schedule(self, count: int) -> None:
        """Make jobs of the oldest."""
        for run in self._take(count):
            offsets, sizes = map(run.offset_of, run.messages), map(_size, run.messages)
            records = zip(offsets, self._keys(run), sizes, run.messages, strict=True)
            self._scheduler.add(run.claim, records, run.taken)

    def _take(self, count: int) -> Iterator[Run]:
        while self.runs and count > 0:
            run = self.runs.popleft()
            if count < len(run.messages):
                self.runs.appendleft(run._replace(messages=run.messages[count:]))
                run = run._replace(messages=run.messages[:count])
            count -= len(run.messages)
            self._count(run, -1)
            yield run

    def _count(self, run: Run, sign: int) -> None:
        records = sign * len(run.messages)
        self.count += records
        self._scheduler.count(run.claim, records, records * run.size)

    def _keys(self, run: Run) -> Iterable[Hashable]:
        if self._order == "key":
            return map(Message.key, run.messages)
        return repeat(self._order if self._order == "partition" else None, len(run.messages))


def _size(message: Any) -> int:
    size = len(message) + len(message.key() or b"")
    try:
        for name, value in message.headers() or ():
            size += len(name) + len(value or b"")
    except UNREADABLE_HEADERS:
        pass
    return size
