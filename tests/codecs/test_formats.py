"""What the three formats share, against Confluent's serializers and a real registry."""

import asyncio
import json
import sys
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from guardian import App, Avro, ConfigError, GuardianError, JSONSchema, Protobuf, Record, RetryAfter, testing
from guardian.codecs.framed import then
from tests.codecs.protos import ORDER, Line, Order, Refund
from tests.codecs.samples import ADA, BY_TOPIC, JSON_USER, NOT_FOUND, USER, framed, record, serializer
from tests.services import processes
from tests.services.cluster import unique
from tests.services.ports import free_port
from tests.services.waiting import until_async


class Format(NamedTuple):
    codec: type
    schema: Any
    value: Any

    def serializer(self, client, conf):
        if self.codec is Protobuf:
            return ProtobufSerializer(self.schema, client, BY_TOPIC | conf)
        if self.codec is Avro:
            return AvroSerializer(client, json.dumps(self.schema), conf=BY_TOPIC | conf)
        return JSONSerializer(json.dumps(self.schema), client, conf=BY_TOPIC | conf)

    def deserializer(self, client):
        if self.codec is Protobuf:
            return ProtobufDeserializer(self.schema, BY_TOPIC, client)
        if self.codec is Avro:
            return AvroDeserializer(client, conf=BY_TOPIC)
        return JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)


FORMATS = {
    "avro": Format(Avro, USER | {"doc": unique()}, ADA | {"id": 100}),  # Confluent refuses under six bytes.
    "json": Format(JSONSchema, JSON_USER, ADA),
    "protobuf": Format(Protobuf, Order, ORDER),
    "second-message": Format(Protobuf, Refund, Refund(id=3)),
    "nested-message": Format(Protobuf, Line, Line(sku="pen")),
    "empty-message": Format(Protobuf, Order, Order()),
}


@pytest.mark.parametrize("name", FORMATS)
def test_it_reads_and_writes_the_same_as_confluent_in_a_payload_and_in_a_header(proxy, name):
    case, proxy.guids = FORMATS[name], True
    client = SchemaRegistryClient({"url": proxy.url})
    codec = case.codec(case.schema, registry=proxy.url)
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    for id_in, part, conf in (
        ("payload", "value", {}),
        ("header", "value", in_header),
        ("header", "key", in_header),
    ):
        topic = unique()
        encode = codec.encoder(f"{topic}-{part}", id_in=id_in)
        ours = SerializationContext(topic, part, encode.headers(part))
        assert case.deserializer(client)(encode(case.value), ours) == case.value

        theirs = SerializationContext(unique(), part, [])
        data = case.serializer(client, conf)(case.value, theirs)
        assert codec.decode(data, topic=theirs.topic, headers=theirs.headers, part=part) == case.value
        assert [(key, value[0]) for key, value in ours.headers] == [(key, 1) for key, _ in theirs.headers]
        for _, guid in theirs.headers:  # Confluent's deserializers also take a GUID in the payload.
            assert codec.decode(guid + data) == case.value


@pytest.mark.parametrize("name", ["avro", "json", "second-message"])
def test_without_guids_a_header_holds_the_number_and_without_a_schema_the_latest_is_written(
    registry, client, name
):
    case, topic = FORMATS[name], unique()
    encode = case.codec(case.schema, registry=registry).encoder(f"{topic}-value", id_in="header")
    context = SerializationContext(topic, "value", encode.headers("value"))
    assert case.deserializer(client)(encode(case.value), context) == case.value
    latest = case.codec(registry=registry).encoder(f"{topic}-value")
    assert latest(case.value) == context.headers[0][1] + encode(case.value)


def test_a_guid_that_the_registry_cannot_know_is_a_bad_record_but_a_wrong_url_is_not(registry, client):
    avro, data = Avro(registry=registry), b"\1" + bytes(range(30))
    with pytest.raises(ValueError, match="has no schema 00010203-"):
        avro.decode(data)
    with pytest.raises(GuardianError, match="check the URL"):
        Avro(registry=f"{registry}/v1").decode(data)


@pytest.mark.parametrize(
    "header", [b"7", b"\0\0\0\1", framed(1, b"\0\0"), b"\1" + bytes(15), b"\2" + bytes(16)]
)
@pytest.mark.parametrize("codec", [Avro, JSONSchema, Protobuf])
def test_a_damaged_header_needs_no_lookup(codec, header):
    with pytest.raises(ValueError, match="schema id"):
        codec(registry=f"http://127.0.0.1:{free_port()}").decode(
            b"\2\6Ada", headers={"__value_schema_id": header}
        )


def test_an_id_is_looked_up_in_the_context_of_its_subject(proxy):
    """Answers as Confluent's registry does where id 1 is in two contexts. The real one here has no contexts."""
    reference = {"name": "User", "subject": "user", "version": 1}
    answers = {
        ("/schemas/ids/1", None): {"schema": '"int"'},
        ("/schemas/ids/1", "eu-key"): {"schema": '"string"'},
        ("/schemas/ids/1", "eu-value"): {
            "schema": json.dumps(record(by="User")),
            "subject": ":.eu:eu-value",
            "references": [reference],
        },
        ("/subjects/:.eu:user/versions/1", None): {"schema": json.dumps(USER)},
    }

    def respond(request):
        url = urlsplit(request.path)
        answer = answers.get((unquote(url.path), parse_qs(url.query).get("subject", [None])[0]))
        return (200, answer) if answer else NOT_FOUND

    proxy.respond, avro = respond, Avro(registry=proxy.url)
    assert avro.decode(framed(1, b"\2\6Ada"), topic="eu") == {"by": ADA}
    assert avro.decode(framed(1, b"\2a"), topic="eu", part="key") == "a"
    assert avro.decode(framed(1, b"\2"), topic="named-otherwise") == 1


async def test_an_encoder_never_blocks_the_loop_and_outlasts_an_outage(proxy):
    def attempt():
        try:
            return encode(ADA)
        except RetryAfter as error:
            return str(error)

    proxy.unblocked.clear()
    proxy.respond = lambda _: (503, b"")
    codec, subject = JSONSchema(JSON_USER, registry=proxy.url), unique()
    encode = codec.encoder(subject)
    assert "being looked up" in attempt()
    proxy.unblocked.set()
    await until_async(lambda: "unavailable" in attempt())
    proxy.respond = lambda _: None
    await until_async(lambda: isinstance(attempt(), bytes))
    requests = len(proxy.requests)
    assert codec.encoder(subject)(ADA) == encode(ADA)
    assert len(proxy.requests) == requests
    on_thread = await asyncio.to_thread(codec.encoder(unique()), ADA)
    assert on_thread[5:] == b'{"id":1,"name":"Ada"}'


def test_a_handler_that_asks_for_an_encoder_during_an_outage_spends_no_attempt(proxy):
    app, avro, written = App("billing"), Avro(USER, registry=proxy.url), []
    proxy.respond = lambda _: (503, b"") if len(proxy.requests) <= 3 else None

    @app.handler("users", attempts=1)
    async def write(given):
        written.append((await avro.encoder_async(unique()))(ADA)[5:])

    assert not testing.run(app, [testing.record("users", b"")]).dead_letters
    assert written == [b"\2\6Ada"]


async def test_an_app_starts_during_an_outage_wherever_it_makes_its_encoders(kafka, proxy):
    source, target = kafka.create_topic(), kafka.create_topic()
    app, avro = App(kafka.unique(), kafka=kafka.settings), Avro(USER, registry=proxy.url)
    kafka.produce(source, [("a", "")])
    proxy.respond = lambda _: (503, b"")
    encoders = [await asyncio.to_thread(avro.encoder, unique())]  # As at import.
    with pytest.raises(GuardianError, match="unavailable"):  # As in a script.
        await asyncio.to_thread(encoders[0], ADA)

    @app.on_startup
    async def make():
        encoders.extend([avro.encoder(unique()), await avro.encoder_async(unique())])

    @app.handler(source, attempts=1, give_up_after=0)
    async def write(given):
        try:
            for encode in encoders:
                app.produce(target, ADA, encode=encode)
        finally:
            proxy.respond = lambda _: None

    async with app.running():
        await until_async(lambda: any(each["outcomes"]["handled"] for each in app.status()["handlers"]))
    assert [each.value()[5:] for each in kafka.read(target)] == [b"\2\6Ada"] * 3


def test_a_step_after_a_codec_still_sees_the_headers(registry, client):
    data, app, names = serializer(client, USER)(ADA), App("billing"), []

    @app.handler("users", decode=then(Avro(registry=registry), lambda user: user["name"]))
    async def collect(given: Record):
        names.append(given.value)

    testing.run(app, [testing.record("users", data[5:], headers={"__value_schema_id": data[:5]})])
    assert names == ["Ada"]


def test_wrong_options_of_an_encoder_are_named():
    with pytest.raises(ConfigError, match='id_in is "payload" or "header"'):
        Avro(USER, registry="http://127.0.0.1:1").encoder("users-value", id_in="headers")


def test_a_missing_extra_is_named_and_a_format_that_is_not_used_is_not_imported():
    program = """
import sys, guardian
guardian.App("group"), guardian.Avro("int")
assert not {"google.protobuf", "jsonschema_rs"} & sys.modules.keys()
sys.modules["google.protobuf"] = sys.modules["jsonschema_rs"] = None
from guardian import JSONSchema, Protobuf
for codec in Protobuf, JSONSchema:
    try:
        codec(registry="http://127.0.0.1:1")
    except guardian.ConfigError as error:
        print(error)
"""
    output = processes.run([sys.executable, "-c", program]).stdout
    assert "protobuf extra: `pip install protobuf`" in output
    assert "jsonschema extra: `pip install jsonschema-rs`" in output
