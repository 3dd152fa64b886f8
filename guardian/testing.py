"""Runs an app's handlers on records that a test makes, with no broker.

Order, middleware, decoding, batches, timeouts and hooks are the real ones. So that a test is fast and exact,
back-off, `RetryAfter`'s wait and `rate` are left out, and failures are judged as they are while other records succeed.
"""

import asyncio
import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from confluent_kafka import Message

from guardian.app import App
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import Output, as_bytes
from guardian.consume.record import Record, record_of
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError


class DeadLetter(NamedTuple):
    record: Record  # With its key and value as bytes.
    error: str
    attempts: int


@dataclass
class Result:
    handled: int = 0
    expired: int = 0
    produced: list[Output] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)


def record(
    topic: str,
    value: str | bytes | None = None,
    key: str | bytes | None = None,
    *,
    headers: Mapping[str, str | bytes | None] | None = None,
    partition: int = 0,
    timestamp: float | None = None,
) -> Record:
    """A record as it would come from Kafka. `timestamp` is in seconds, and is now unless given."""
    value, key = as_bytes(value, "value"), as_bytes(key, "key")
    fields: Any = [(name, as_bytes(content, "header")) for name, content in (headers or {}).items()]
    written = 1, int((time.time() if timestamp is None else timestamp) * 1000)
    return record_of(Message(topic, partition, 0, key, value, fields, timestamp=written))


def run(app: App, records: Iterable[Record], *, timeout: Duration = 10) -> Result:
    """Deliver the records, numbered from offset 0 in each partition, and wait until each is finished."""
    return asyncio.run(run_async(app, records, timeout=timeout))


async def run_async(app: App, records: Iterable[Record], *, timeout: Duration = 10) -> Result:
    """`run`, on the event loop of an async test."""
    result = Result()
    handlers = [
        dataclasses.replace(handler, backoff=0, max_backoff=0, max_retry_after=0, rate=None)
        for handler in app.handlers
    ]
    async with app.hooks():
        engine = Engine(handlers, _Writer(result), app.clock, strict=True)
        try:
            for each in records:
                _deliver(engine, each)
            deadline = time.monotonic() + seconds(timeout, "timeout")
            left = await engine.drain(engine.partitions, deadline)
            engine.check()
            failing = [
                retry for runner in engine.runners for retry in runner.failures.policy.failing.values()
            ]
        finally:
            await engine.close()
    if left:
        why = f"; one waits because of {failing[0].failure.text}" if failing else ""
        raise TimeoutError(f"{left} records were not finished within the timeout of {timeout}{why}")
    result.handled = sum(runner.stats.handled for runner in engine.runners)
    result.expired = sum(runner.stats.expired for runner in engine.runners)
    return result


def _deliver(engine: Engine, given: Record) -> None:
    tp = given.topic, given.partition
    if tp not in engine.assigned:
        engine.assign(tp, OffsetTracker(0))
    if tp not in engine.assigned:
        raise ConfigError(f"no handler of this app takes topic {given.topic}")
    runner, partition = engine.assigned[tp]
    offset, written = partition.offsets.position, given._message.timestamp()
    headers: Any = given.headers
    message = Message(*tp, offset, given.key, given.value, headers, timestamp=written)
    runner.accept(partition, [offset], [message])


class _Writer:
    def __init__(self, result: Result) -> None:
        self._result = result

    async def send(self, outputs: Sequence[Output]) -> None:
        self._result.produced += outputs

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        self._result.dead_letters.append(DeadLetter(record_of(message), error, attempts))
