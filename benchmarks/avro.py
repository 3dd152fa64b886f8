"""Decoding Avro with a registry, compared with confluent-kafka's AvroDeserializer and bare fastavro.

Run it as `python -m benchmarks.avro`. The decoders alternate, so each ratio compares runs made close in time.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from io import BytesIO

import click
import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from guardian import Avro
from tests.services import registry

TARGET = 4


def record(name: str, /, **fields: object) -> dict:
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


SMALL = record("Small", id="long", name="string"), {"id": 123456, "name": "Ada Lovelace"}
ORDER = (
    record(
        "Order",
        id="long",
        customer="string",
        note=["null", "string"],
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        tags={"type": "map", "values": "string"},
        lines={"type": "array", "items": record("Line", sku="string", count="int", price="double")},
    ),
    {
        "id": 123456,
        "customer": "Ada Lovelace",
        "note": None,
        "state": "PAID",
        "tags": {"channel": "web", "region": "north"},
        "lines": [{"sku": f"sku-{n}", "count": n, "price": 9.5} for n in range(5)],
    },
)


def decoders(url: str, schema: dict, value: dict) -> list[Callable[[], object]]:
    """Four calls that decode one record with warm caches: Confluent's default and tuned, Guardian, fastavro."""
    client = SchemaRegistryClient({"url": url})
    context = SerializationContext(schema["name"], MessageField.VALUE)
    # The default strategy makes more requests to the registry.
    by_topic = {"subject.name.strategy": topic_subject_name_strategy}
    data = AvroSerializer(client, json.dumps(schema), conf=by_topic)(value, context)
    tuned = AvroDeserializer(client, conf=by_topic)
    ours = Avro(registry=url)
    parsed = fastavro.parse_schema(schema)
    by_default = AvroDeserializer(client)
    ours.decode(data)
    calls = [
        lambda: by_default(data, context),
        lambda: tuned(data, context),
        lambda: ours(data),
        lambda: fastavro.schemaless_reader(BytesIO(data[5:]), parsed),
    ]
    if any(call() != value for call in calls):
        raise RuntimeError("the decoders disagree")
    return calls


def microseconds(call: Callable[[], object], records: int) -> float:
    started = time.thread_time()
    for _ in range(records):
        call()
    return (time.thread_time() - started) / records * 1e6


@click.command(help=__doc__)
@click.option("--rounds", default=15, type=click.IntRange(2), show_default=True)
@click.option("--records", default=5000, type=click.IntRange(100), show_default=True)
def main(rounds: int, records: int) -> None:
    with registry.start() as url:
        cases = {"Two fields": decoders(url, *SMALL), "An order of five lines": decoders(url, *ORDER)}
        click.echo(
            "| CPU µs a record, median | AvroDeserializer | Tuned | Guardian | Bare fastavro | Against tuned |"
        )
        click.echo("|---|---|---|---|---|---|")
        ratios = []
        for name, calls in cases.items():
            timings = [[microseconds(call, records) for call in calls] for _ in range(rounds)]
            times = " | ".join(f"{statistics.median(column):.1f}" for column in zip(*timings, strict=True))
            low, ratio, high = statistics.quantiles(tuned / ours for _, tuned, ours, _ in timings)
            click.echo(f"| {name} | {times} | {ratio:.1f}x ({low:.1f} to {high:.1f}) |")
            ratios.append(ratio)
    click.echo(f"\nThe target is {TARGET}x on two fields: {'met' if ratios[0] >= TARGET else 'MISSED'}")
    sys.exit(ratios[0] < TARGET)


if __name__ == "__main__":
    main()
