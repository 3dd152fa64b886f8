"""A typed handler, compared with one that takes bytes and calls pydantic by hand.

Run it as `python -m benchmarks.typed`. Records come from memory and the handlers do nothing else, so that
Kafka's cost does not hide a difference. The two alternate, so each ratio compares runs made close in time.
"""

import asyncio
import gc
import statistics
import sys
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import click
from confluent_kafka import Message
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from guardian import App, Record
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker

TARGET = 1.10


class Small(BaseModel):
    kind: Literal["small"] = "small"
    id: int
    name: str


@dataclass
class Line:
    sku: str
    count: int
    price: float


class Order(BaseModel):
    kind: Literal["order"] = "order"
    id: int
    customer: str
    tags: dict[str, str]
    lines: list[Line]


class Payment(BaseModel):
    id: int
    name: str
    total: Decimal


Event = Annotated[Small | Order, Field(discriminator="kind")]
SMALL = to_json(Small(id=123456, name="Ada Lovelace"))
LINES = [Line(f"sku-{n}", n, 9.5) for n in range(5)]
ORDER = to_json(Order(id=123456, customer="Ada", tags={"channel": "web"}, lines=LINES))
PAYMENT = b'{"id":123456,"name":"Ada Lovelace","total":%b}'
# The type, what a user would call by hand, a record's value, and the size of a batch.
CASES = {
    "Three fields": (Small, Small.model_validate_json, SMALL, None),
    "An order of five lines": (Order, Order.model_validate_json, ORDER, None),
    "A discriminated union": (Event, TypeAdapter(Event).validate_json, SMALL, None),
    "Three fields, in batches of 500": (Small, Small.model_validate_json, SMALL, 500),
    'A Decimal as a string, "9.50"': (Payment, Payment.model_validate_json, PAYMENT % b'"9.50"', None),
    "A Decimal as a number, 9.50": (Payment, Payment.model_validate_json, PAYMENT % b"9.50", None),
}


def apps(kind: Any, parse: Any, batch: int | None, last: list[object]) -> tuple[App, App]:
    """By hand, and typed. Each puts what it decoded last in `last`."""

    async def by_hand(record: Record) -> None:
        last[0] = parse(record.value)

    async def typed(record: Record[kind]) -> None:
        last[0] = record.value

    async def batch_by_hand(records: list[Record]) -> None:
        last[0] = [parse(record.value) for record in records].pop()

    async def typed_batch(records: list[Record[kind]]) -> None:
        last[0] = [record.value for record in records].pop()

    pair = App("by-hand"), App("typed")
    for app, handler in zip(pair, (batch_by_hand, typed_batch) if batch else (by_hand, typed), strict=True):
        app.handler("t", batch=batch, linger=0)(handler)
    return pair


async def microseconds(app: App, messages: list[Message]) -> float:
    engine = Engine(app.handlers, None)
    engine.assign(("t", 0), OffsetTracker(0))
    runner, partition = engine.assigned["t", 0]
    gc.collect()
    started = time.thread_time()
    runner.accept(partition, range(len(messages)), messages)
    await engine.drain(engine.partitions, time.monotonic() + 60)
    took = time.thread_time() - started
    await engine.close()
    if runner.stats.handled != len(messages):
        raise RuntimeError("not every record was handled")
    return took / len(messages) * 1e6


async def compare(name: str, rounds: int, records: int) -> float:
    kind, parse, data, batch = CASES[name]
    value, last, timings = parse(data), [None], []
    messages = [Message("t", 0, offset, b"%d" % offset, data) for offset in range(records)]
    pair = apps(kind, parse, batch, last)
    for _ in range(rounds):
        timings.append([])
        for app in pair:
            last[0] = None
            timings[-1].append(await microseconds(app, messages))
            if last != [value]:
                raise RuntimeError("a handler got another value")
    times = " | ".join(f"{statistics.median(column):.2f}" for column in zip(*timings, strict=True))
    low, ratio, high = statistics.quantiles(typed / by_hand for by_hand, typed in timings)
    verdict = "met" if ratio <= TARGET else "MISSED"
    click.echo(f"| {name} | {times} | {ratio:.2f}x ({low:.2f} to {high:.2f}) | {verdict} |")
    return ratio


@click.command(help=__doc__)
@click.option("--rounds", default=41, type=click.IntRange(2), show_default=True)
@click.option("--records", default=5000, type=click.IntRange(100), show_default=True)
def main(rounds: int, records: int) -> None:
    click.echo(
        "| CPU µs a record, median | By hand | Typed | Ratio (quartiles) | Target |\n|---|---|---|---|---|"
    )
    worst = max(asyncio.run(compare(name, rounds, records)) for name in CASES)
    click.echo(f"\nThe target is at most {TARGET:.2f}x: {'met' if worst <= TARGET else 'MISSED'}")
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
