"""Decoding Avro, Protobuf and JSON Schema with a registry, compared with confluent-kafka's deserializers.

Run it as `python -m benchmarks.schemas`. The decoders alternate, so each ratio compares runs made close in time.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from io import BytesIO
from typing import Any

import click
import fastavro
from confluent_kafka import Message
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer

from guardian import Avro, JSONSchema, Protobuf
from tests.codecs import protos
from tests.codecs.samples import BY_TOPIC, DRAFT_7, context, record
from tests.services import registry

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


def document(**properties: dict) -> dict:
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
JSON_SMALL = document(id=INTEGER, name=TEXT)
JSON_ORDER = document(
    id=INTEGER,
    customer=TEXT,
    note={"type": ["null", "string"]},
    state={"enum": ["NEW", "PAID"]},
    tags={"type": "object", "additionalProperties": TEXT},
    lines={"type": "array", "items": document(sku=TEXT, count=INTEGER, price={"type": "number"})},
)
PROTOBUF_ORDER = protos.Order(
    message="Ada Lovelace", **{f: ORDER[1][f] for f in ("id", "state", "tags", "lines")}
)

Calls = list[Callable[[], object]]


def calls(value: object, write: Any, deserializer: Callable[[dict], Any], ours: Any, bare: Any) -> Calls:
    """Four calls that decode one record with warm caches: Confluent's default and tuned, Guardian, the bare parser."""
    topic = context()
    data = write(value, topic)
    message = Message(topic=topic.topic, value=data)
    by_default, tuned = deserializer({}), deserializer(BY_TOPIC)
    ours.decode(data, topic=topic.topic)
    result = [
        lambda: by_default(data, topic),
        lambda: tuned(data, topic),
        lambda: ours.read(
            data, message, "value"
        ),  # As for a handler: it also looks for an id in the headers.
        lambda: bare(data),
    ]
    if any(call() != value for call in result):
        raise RuntimeError("the decoders disagree")
    return result


def avro(url: str, schema: dict, value: dict) -> Calls:
    client, parsed = SchemaRegistryClient({"url": url}), fastavro.parse_schema(schema)
    return calls(
        value,
        AvroSerializer(client, json.dumps(schema), conf=BY_TOPIC),
        lambda conf: AvroDeserializer(client, conf=conf),
        Avro(registry=url),
        lambda data: fastavro.schemaless_reader(BytesIO(data[5:]), parsed),
    )


def protobuf(url: str, value: Any) -> Calls:
    client, kind = SchemaRegistryClient({"url": url}), type(value)
    return calls(
        value,
        ProtobufSerializer(kind, client, BY_TOPIC),
        # With no client it is fastest, and does not check which message a record holds. Guardian does check.
        lambda conf: ProtobufDeserializer(kind, conf, None if conf else client),
        Protobuf(kind, registry=url),
        lambda data: kind.FromString(data[6:]),
    )


def json_schema(url: str, schema: dict, value: dict) -> Calls:
    client = SchemaRegistryClient({"url": url})
    return calls(
        value,
        JSONSerializer(json.dumps(DRAFT_7 | schema), client, conf=BY_TOPIC),
        lambda conf: JSONDeserializer(None, schema_registry_client=client, conf=conf),
        JSONSchema(registry=url),
        lambda data: json.loads(data[5:]),
    )


def microseconds(call: Callable[[], object], records: int) -> float:
    started = time.thread_time()
    for _ in range(records):
        call()
    return (time.thread_time() - started) / records * 1e6


@click.command(help=__doc__)
@click.option("--rounds", default=15, type=click.IntRange(2), show_default=True)
@click.option("--records", default=2000, type=click.IntRange(100), show_default=True)
def main(rounds: int, records: int) -> None:
    with registry.start() as url:
        cases = {  # With the ratio that each must reach.
            "Avro, two fields": (avro(url, *SMALL), 4),
            "Avro, an order of five lines": (avro(url, *ORDER), 1),
            "Protobuf, two fields": (protobuf(url, protos.Money(currency="EUR", cents=123456)), 1),
            "Protobuf, an order of five lines": (protobuf(url, PROTOBUF_ORDER), 1),
            "JSON Schema, two fields": (json_schema(url, JSON_SMALL, SMALL[1]), 1),
            "JSON Schema, an order of five lines": (json_schema(url, JSON_ORDER, ORDER[1]), 1),
        }
    click.echo(
        "| CPU µs a record, median | Confluent | Tuned | Guardian | Bare parser | Against tuned | Target |"
    )
    click.echo("|---|---|---|---|---|---|---|")
    missed = False
    for name, (decoders, target) in cases.items():
        timings = [[microseconds(call, records) for call in decoders] for _ in range(rounds)]
        times = " | ".join(f"{statistics.median(column):.1f}" for column in zip(*timings, strict=True))
        low, ratio, high = statistics.quantiles(tuned / ours for _, tuned, ours, _ in timings)
        verdict = f"{target}x: {'met' if ratio >= target else 'MISSED'}"
        click.echo(f"| {name} | {times} | {ratio:.1f}x ({low:.1f} to {high:.1f}) | {verdict} |")
        missed |= ratio < target
    sys.exit(missed)


if __name__ == "__main__":
    main()
