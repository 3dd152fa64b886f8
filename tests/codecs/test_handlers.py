"""The three formats through a running app, on real Kafka."""

import asyncio
import json
import sys
from dataclasses import dataclass

import pytest
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from guardian import App, Avro, JSONSchema, Protobuf, Record, testing
from tests.codecs.protos import ORDER, Order, Refund
from tests.codecs.samples import ADA, BY_TOPIC, JSON_USER, USER, context, framed, record, serializer, varint
from tests.docs.pages import blocks
from tests.services import processes
from tests.services.cluster import unique
from tests.services.waiting import until_async


def collecting(kafka, topic, **options):
    app, received = App(kafka.unique(), kafka=kafka.settings), []

    @app.handler(topic, **options)
    async def collect(given):
        received.extend((each.key, each.value) for each in (given if "batch" in options else [given]))

    return app, received


def outcome(app, name):
    return sum(handler["outcomes"][name] for handler in app.status()["handlers"])


@pytest.mark.parametrize("options", [{}, {"batch": 50}], ids=str)
async def test_good_records_are_handled_and_a_run_of_bad_ones_goes_to_dead_letters(
    kafka, registry, client, options
):
    key, user = serializer(client, "string"), serializer(client, USER)
    nulls = serializer(client, record(nulls={"type": "array", "items": "null"}))({"nulls": []})
    kinds = [b"{}", user(ADA)[:-1], nulls[:5] + varint(2**60), framed(2**30)]
    bad = [*(kinds * 225), *(framed(2**29 + n) for n in range(100))]
    topic = kafka.create_topic()
    records = [
        (key("a"), user(ADA)),
        *((key(f"k{n}"), value) for n, value in enumerate(bad)),
        (key("a"), None),
    ]
    kafka.produce(topic, records)
    app, received = collecting(
        kafka, topic, decode=Avro(registry=registry), decode_key=Avro(registry=registry), **options
    )
    async with app.running():
        await until_async(lambda: outcome(app, "dead_lettered") == len(bad) and len(received) == 2)
    assert received == [("a", ADA), ("a", None)]
    assert sorted(letter.value() for letter in kafka.read(f"{topic}.{app.group}.dlq")) == sorted(bad)


async def test_records_wait_in_order_while_the_registry_refuses(kafka, client, proxy, caplog):
    topic, user = kafka.create_topic(2), serializer(client, USER)
    kafka.produce(topic, [(f"k{n % 10}", user(ADA | {"id": n})) for n in range(100)])
    proxy.respond = lambda _: (401, b"")
    avro = Avro(registry=proxy.url, auth=("ada", "hunter2"))
    app, received = collecting(kafka, topic, decode=avro, attempts=1, give_up_after=0)
    async with app.running():
        await until_async(lambda: len(proxy.requests) >= 2)
        proxy.respond = lambda _: None
        await until_async(lambda: len(received) == 100 and outcome(app, "handled") == 100)
        assert outcome(app, "dead_lettered") == outcome(app, "failed") == 0
    assert [value["id"] for key, value in received if key == b"k3"] == list(range(3, 100, 10))
    assert "refuses the credentials" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_stalled_lookup_blocks_no_other_record_and_does_not_count_toward_the_timeout(
    kafka, client, proxy
):
    topic, avro = kafka.create_topic(), Avro(registry=proxy.url)
    known, new = serializer(client, USER)(ADA), serializer(client, "string")("new")
    avro.decode(known, topic=topic)
    proxy.unblocked.clear()
    kafka.produce(topic, [("new", new)])
    app, received = collecting(kafka, topic, decode=avro, timeout="1s", attempts=1, give_up_after=0)
    async with app.running():
        await until_async(lambda: len(proxy.requests) == 2)
        await asyncio.to_thread(kafka.produce, topic, [("known", known)])
        await until_async(
            lambda: received and (app.status()["handlers"][0]["oldest"] or {"seconds": 9})["seconds"] > 2
        )
        proxy.unblocked.set()
        await until_async(lambda: len(received) == 2 or outcome(app, "dead_lettered"))
    assert received == [(b"known", ADA), (b"new", "new")]


@dataclass
class User:
    id: int
    name: str


async def test_typed_records_are_read_and_written_through_an_outage(kafka, client, proxy):
    source, target, app = (
        kafka.create_topic(),
        kafka.create_topic(),
        App(kafka.unique(), kafka=kafka.settings),
    )
    key = JSONSerializer(json.dumps(JSON_USER), client, conf=BY_TOPIC)(ADA, context())
    order = ProtobufSerializer(Order, client, BY_TOPIC)(ORDER, context())
    refund = ProtobufSerializer(Refund, client, BY_TOPIC)(Refund(id=3), context())
    bad = {
        "total.currency": (key, order.replace(b"EUR", b"E\xffR")),
        "name": (key.replace(b'"Ada"', b"1"), order),
    }
    kafka.produce(source, [(key, order), *bad.values(), (key, refund)])

    proxy.respond = lambda request: request.command == "POST" and (503, b"")
    encode = Protobuf(Refund, registry=proxy.url).encoder(f"{target}-value", id_in="header")
    encode_key = JSONSchema(JSON_USER, registry=proxy.url).encoder(f"{target}-key")
    decoders = {"decode": Protobuf(registry=proxy.url), "decode_key": JSONSchema(registry=proxy.url)}

    @app.handler(source, **decoders, attempts=1, give_up_after=0)
    async def cancel(given: Record[Order | Refund, User]):
        if given.attempt > 1:
            proxy.respond = lambda _: None
        app.produce(target, Refund(id=given.value.id), given.key, encode=encode, encode_key=encode_key)

    async with app.running():
        await until_async(lambda: outcome(app, "handled") + outcome(app, "dead_lettered") == 4)
    read, read_key = (
        ProtobufDeserializer(Refund, BY_TOPIC, client),
        JSONDeserializer(json.dumps(JSON_USER), conf=BY_TOPIC),
    )
    assert [
        (
            read_key(each.key(), context()),
            read(each.value(), SerializationContext(target, "value", each.headers())).id,
        )
        for each in kafka.read(target)
    ] == [(ADA, 7), (ADA, 3)]
    errors = {
        (each.key(), each.value()): str(each.headers()) for each in kafka.read(f"{source}.{app.group}.dlq")
    }
    assert all(f"field {field}: " in errors[original] for field, original in bad.items())


@pytest.mark.parametrize(("codec", "schema"), [(Avro, USER), (JSONSchema, JSON_USER)])
def test_a_typed_record_is_written_anew_with_the_headers_of_its_input(registry, codec, schema):
    app, encoders = App("billing"), []
    app.on_startup(lambda: encoders.append(codec(schema, registry=registry).encoder(unique())))

    @app.handler("users", decode=codec(registry=registry), attempts=1)
    async def rename(given: Record[User]):
        app.produce("renamed", User(given.value.id, "Bo"), encode=encoders[0], headers=given.headers)

    in_header = codec(schema, registry=registry).encoder(unique(), id_in="header")
    [output] = testing.run(app, [testing.record("users", ADA, encode=in_header)], timeout=60).produced
    written = codec(registry=registry).decode(output.value, headers=output.headers)
    assert (written["id"], written["name"]) == (ADA["id"], "Bo")


def example(text, registry, topic, **replacements):
    [code] = [block for block in blocks("docs/schemas.md", "python") if text in block]
    for old, new in {"http://localhost:8081": registry, "orders": topic, **replacements}.items():
        code = code.replace(old, new)
    return code


def test_the_avro_examples_in_the_docs_run(kafka, registry, guardian, tmp_path):
    topic = kafka.create_topic()
    (tmp_path / "billing.py").write_text(example("decode=Avro", registry, topic, billing=kafka.unique()))
    producer = example("Producer", registry, topic, **{"localhost:9092": kafka.bootstrap})
    processes.run([sys.executable, "-c", producer])
    running = guardian.spawn(
        "run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path, env={"PYTHONUNBUFFERED": 1}
    )
    running.wait_for_output("{'id': 7, 'total': 9.5}")


def test_the_protobuf_and_json_schema_example_in_the_docs_runs(registry, client):
    topic, output = unique(), unique()
    code = example(
        "shop_pb2", registry, topic, shop_pb2="tests.codecs.protos", invoices=output.replace("-", "_")
    )
    exec(code, names := {})
    data = ProtobufSerializer(Order, client, BY_TOPIC)(ORDER, context())
    [invoice] = testing.run(names["app"], [testing.record(topic, data)], timeout=60).produced
    assert JSONSchema(registry=registry).decode(invoice.value) == {"order": 7, "cents": 950}
