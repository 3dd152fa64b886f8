"""Runs an app's handlers on records that a test makes, with no broker.

Order, middleware, decoding, batches, timeouts and hooks are the real ones. So that a test is fast and exact,
back-off, `RetryAfter`'s wait and rates are left out, and failures are judged as they are while other records succeed.
"""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Message
from typing_extensions import TypeForm

from guardian.app import App
from guardian.codecs.plain import Encoder, encoded
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import Output, as_bytes, stage
from guardian.consume.record import Record, record_of
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError

Value = TypeVar("Value")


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

    def values(self, topic: str, kind: TypeForm[Value]) -> list[Value]:
        """The values that were produced to a topic, as a handler of `Record[kind]` would get them."""
        from guardian.codecs import typed

        decode = typed.decoder(kind)
        sent = [output.value for output in self.produced if output.topic == topic]
        values: list[Any] = [None if value is None else decode(value) for value in sent]
        return values


def record(
    topic: str,
    value: object = None,
    key: object = None,
    *,
    encode: Encoder | None = None,
    encode_key: Encoder | None = None,
    headers: Mapping[str, str | bytes | None] | None = None,
    partition: int = 0,
    timestamp: float | None = None,
) -> Record:
    """A record as it would come from Kafka, encoded as by `app.produce`.

    `timestamp` is in seconds, and is now unless given.
    """
    fields: Any = [(name, as_bytes(content, "header")) for name, content in (headers or {}).items()]
    value, key = encoded(value, encode, "value", fields), encoded(key, encode_key, "key", fields)
    written = 1, int((time.time() if timestamp is None else timestamp) * 1000)
    return record_of(Message(topic, partition, 0, key, value, fields, timestamp=written))


def run(app: App, records: Iterable[Record], *, timeout: Duration = 10, hooks: bool = True) -> Result:
    """Deliver the records, numbered from offset 0 in each partition, and wait until each is finished.

    `hooks=False` leaves out the start-up and shutdown hooks, and the handlers' `pools`, which those would open.
    """
    return asyncio.run(run_async(app, records, timeout=timeout, hooks=hooks))


async def run_async(
    app: App, records: Iterable[Record], *, timeout: Duration = 10, hooks: bool = True
) -> Result:
    """`run`, on the event loop of an async test."""
    app.check()
    result = Result()
    left_out: dict[str, Any] = {
        "backoff": 0,
        "max_backoff": 0,
        "max_retry_after": 0,
        "rate": None,
        "group_rate": None,
    }
    if not hooks:
        left_out["pools"] = ()
    async with app.hooks() if hooks else contextlib.nullcontext():
        handlers = [dataclasses.replace(handler, **left_out) for handler in app.handlers]
        once = app.exactly_once
        engine = Engine(
            handlers, _Writer(result, once), app.clock, strict=True, group=app.group, exactly_once=once
        )
        committing = asyncio.create_task(_commit_always(engine, result))
        try:
            for each in records:
                _deliver(engine, each)
            deadline = time.monotonic() + seconds(timeout, "timeout")
            left = await engine.drain(engine.partitions, deadline)
            _commit(engine, result)
            engine.check()
            failing = [
                retry for runner in engine.runners for retry in runner.failures.policy.failing.values()
            ]
        finally:
            committing.cancel()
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


def _commit(engine: Engine, result: Result) -> None:
    """What a transaction does, with `exactly_once`."""
    for staging in (runner.staging for runner in engine.runners if runner.staging):
        for entry in staging.ready():
            result.produced += entry.outputs
            staging.committed(entry)
            engine.request_dispatch()


async def _commit_always(engine: Engine, result: Result) -> None:
    while True:
        _commit(engine, result)
        await asyncio.sleep(0.001)


class _Writer:
    def __init__(self, result: Result, exactly_once: bool) -> None:
        self._result = result
        self._exactly_once = exactly_once

    async def send(self, outputs: Sequence[Output]) -> None:
        if self._exactly_once:
            await stage.get()(outputs)
        else:
            self._result.produced += outputs

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        self._result.dead_letters.append(DeadLetter(record_of(message), error, attempts))
