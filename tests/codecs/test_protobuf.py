import contextlib
import importlib.util

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from guardian import ConfigError, GuardianError, Protobuf
from tests.codecs.protos import MONEY_FILE, ORDER, SOURCES, Legacy, Line, Money, Order, Refund
from tests.codecs.samples import BY_TOPIC, context, framed
from tests.services.cluster import unique

NOWHERE = "http://127.0.0.1:1"


def confluent(client, message):
    return ProtobufSerializer(type(message), client, BY_TOPIC)(message, context())


def answering(proxy, text):
    proxy.respond = lambda _: (200, {"schema": text, "schemaType": "PROTOBUF"})
    return Protobuf(registry=proxy.url)


def test_each_record_is_read_as_its_own_message(registry, client):
    messages = [ORDER, Refund(id=3), Line(sku="pen"), Money(cents=1)]
    records = [confluent(client, each) for each in messages]
    dynamic = Protobuf(registry=registry)
    assert [MessageToDict(dynamic.decode(data)) for data in records] == list(map(MessageToDict, messages))
    assert list(map(dynamic.with_types([Money, Line, Refund, Order]).decode, records)) == messages
    with pytest.raises(ValueError, match=r"its message is shop\.Refund, not shop\.Order"):
        Protobuf(Order, registry=registry).decode(records[1])
    with pytest.raises(ValueError, match=r"no message with the indexes \[9\]"):
        dynamic.decode(records[0][:5] + b"\2\x12")

    encode = Protobuf(Order, Refund, registry=registry).encoder(unique())
    assert [encode(each)[5:] for each in messages[:2]] == [data[5:] for data in records[:2]]
    for wrong in Line(), {"id": 1}:
        with pytest.raises(
            ValueError, match=r"does not fit the schema: it is .*, not shop\.Order or shop\.Refund"
        ):
            encode(wrong)


def test_a_schema_that_was_registered_as_text_is_read_and_written(registry, client):
    money, subject = unique(), unique()
    client.register_schema(money, Schema(SOURCES[MONEY_FILE], "PROTOBUF"))
    references = [SchemaReference(MONEY_FILE, money, 1)]
    schema_id = client.register_schema(subject, Schema(SOURCES["shop/order.proto"], "PROTOBUF", references))
    generated, dynamic = Protobuf(Order, Line, Refund, registry=registry), Protobuf(registry=registry)
    encode = dynamic.encoder(subject)
    for indexes, message in (b"\0", ORDER), (b"\2\2", Refund(id=3)), (b"\4\0\0", Line(sku="pen")):
        data = framed(schema_id, indexes + message.SerializeToString())
        assert generated.decode(data) == message
        assert MessageToDict(dynamic.decode(data)) == MessageToDict(message)
        assert encode(message) == data


def test_text_may_spell_out_a_map_and_import_what_registries_have_built_in(proxy):
    text = """syntax = "proto3"; import "google/type/date.proto"; import "confluent/type/decimal.proto";
        message A {
          repeated TagsEntry tags = 5; google.type.Date day = 8; confluent.type.Decimal price = 9;
          message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
        }"""
    message = answering(proxy, text).decode(framed(1, b"\0" + Order(tags={"a": "b"}).SerializeToString()))
    assert dict(message.tags) == {"a": "b"}


def test_invalid_text_is_a_bad_record_and_a_missing_compiler_is_not(proxy, monkeypatch):
    with pytest.raises(ValueError, match=r"schema 1 cannot be used.*Nope"):
        answering(proxy, 'syntax = "proto3"; message A { Nope a = 1; }').decode(framed(1))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(GuardianError, match="pip install grpcio-tools"):
        answering(proxy, SOURCES[MONEY_FILE]).decode(framed(1))


def test_without_a_registry_it_reads_bare_and_framed_records(client):
    codec = Protobuf(Order)
    assert codec.encode(ORDER) == ORDER.SerializeToString()
    assert codec(codec.encode(ORDER)) == codec(confluent(client, ORDER)) == ORDER
    assert codec(b"") == Order()


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        (Order, ORDER.SerializeToString().replace(b"EUR", b"E\xffR"), r"field total\.currency: "),
        (Order, ORDER.SerializeToString()[:-1], r"field lines\.sku: "),
        (Order, b"\x08\xff", "field id: "),
        (Order, b'{"id": 7}', r"not a valid shop\.Order"),
        (Order, framed(1, b"\x01"), "indexes of a message"),
        (Order, framed(1, b"\xfe\xff\x7f" + bytes(1000)), "indexes of a message"),
        (Legacy, b"\x0a\0", r"field part\.id: it is required"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_the_damaged_field_is_named(kind, data, cause):
    with pytest.raises(ValueError, match=cause):
        Protobuf(kind)(data)


@given(st.integers(0, ORDER.ByteSize()), st.integers(0, 3), st.binary(max_size=3))
def test_damaged_bytes_give_a_message_or_a_value_error(at, removed, added):
    data = ORDER.SerializeToString()
    with contextlib.suppress(ValueError):
        assert isinstance(Protobuf(Order)(data[:at] + added + data[at + removed :]), Order)


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Protobuf(), "needs registry=URL"),
        (lambda: Protobuf("order.proto"), "classes that protoc generated"),
        (lambda: Protobuf(ORDER), "classes that protoc generated"),
        (lambda: Protobuf(Order, Refund), "to tell several message classes apart"),
        (lambda: Protobuf(Order, Money, registry=NOWHERE).encoder("s"), r"one \.proto file"),
        (lambda: Protobuf(Order, Refund, registry=NOWHERE).encoder("s", id_in="header"), "one message class"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(declare, cause):
    with pytest.raises(ConfigError, match=cause):
        declare()
