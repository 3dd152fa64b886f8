import contextlib
import dataclasses
import enum
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian import Avro, ConfigError
from tests.codecs.samples import ADA, USER, framed, record, varint

MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
DAY = {"type": "int", "logicalType": "date"}
CHAIN = record("Link", next=["null", "Link"])
EVERYTHING = Avro(
    record(
        "a.All",
        flag="boolean",
        small="int",
        large="long",
        ratio="double",
        single="float",
        text="string",
        raw="bytes",
        pair={"type": "fixed", "name": "Pair", "size": 2},
        colour={"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]},
        tags={"type": "map", "values": ["null", "Colour"]},
        children={"type": "array", "items": "All"},
    )
)


def values(children):
    colours = st.sampled_from(["RED", "GREEN"])
    return st.fixed_dictionaries(
        {
            "flag": st.booleans(),
            "small": st.integers(-(2**31), 2**31 - 1),
            "large": st.integers(-(2**63), 2**63 - 1),
            "ratio": st.floats(allow_nan=False),
            "single": st.floats(allow_nan=False, width=32),
            "text": st.text(max_size=100),
            "raw": st.binary(max_size=200),
            "pair": st.binary(min_size=2, max_size=2),
            "colour": colours,
            "tags": st.dictionaries(st.text(), st.none() | colours, max_size=3),
            "children": children,
        }
    )


VALUES = values(st.lists(values(st.just([])), max_size=2))


@given(VALUES)
def test_what_is_encoded_is_decoded(value):
    assert EVERYTHING(EVERYTHING.encode(value)) == value


@given(VALUES, st.data())
def test_damaged_bytes_give_a_valid_value_or_a_value_error(value, data):
    damaged = bytearray(EVERYTHING.encode(value))
    at = data.draw(st.integers(0, len(damaged) - 1))
    damaged[at : at + data.draw(st.integers(0, 3))] = data.draw(st.binary(max_size=3))
    with contextlib.suppress(ValueError):
        assert EVERYTHING(bytes(damaged)).keys() == value.keys()


def test_the_bytes_are_those_of_the_specification():
    assert Avro(record(a="long", b="string")).encode({"a": 27, "b": "foo"}) == bytes.fromhex("3606666f6f")
    assert Avro("string")(b"\x06foo") == "foo"
    assert Avro(["null", "string"])(b"\0") is None
    assert Avro({"type": "array", "items": "long"})(b"\x03\x04\x06\x36\0") == [3, 27]  # a block with its size


def test_logical_types_are_python_types():
    avro = Avro(
        record(
            price=MONEY,
            at={"type": "long", "logicalType": "timestamp-micros"},
            day={"type": "int", "logicalType": "date"},
            id={"type": "string", "logicalType": "uuid"},
        )
    )
    value = {"price": Decimal("9.99"), "at": datetime.now(UTC), "day": date(2020, 2, 29), "id": UUID(int=7)}
    assert avro(avro.encode(value)) == value


@pytest.mark.parametrize(
    ("schema", "data", "cause"),
    [
        ({"type": "array", "items": "null"}, varint(2**60) + b"\0", "more values"),
        ({"type": "array", "items": record()}, varint(5000) * 500 + b"\0", "more values"),
        ({"type": "array", "items": "boolean"}, varint(2**21) + bytes(2**21 + 1), "more values"),
        (CHAIN, b"\2" * 500_000 + b"\0", "nested more than 32"),
        (record("Self", again="Self"), b"", "nested more than 32"),
        (MONEY, varint(900_000) + b"\x7f" * 900_000, "decimal is longer"),
        ("string", varint(2**50) + b"a", "ends before"),
        ("string", varint(-1) + b"a", "negative"),
        (["long"], b"\0" + b"\xff" * 20 + b"\1", "longer than 64 bits"),
        (["null", "int"], varint(-1) + b"\2", "no choice -1"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, varint(1), "no choice 1"),
        ("int", b"\2\2\2", "2 bytes are left"),
        (USER, b"", "ends before"),
        (USER, framed(1, b"\2\6Ada"), "give registry="),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_bytes_that_would_hang_crash_or_mislead_fastavro_are_refused(schema, data, cause):
    with pytest.raises(ValueError, match=cause):
        Avro(schema)(data)


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("string", b"\6Ad", "ends before"),
        ("double", b"\0", "ends before"),
        (["null", "string"], b"\2\2\xff", "utf-8"),
        (["null", "int"], b"\4", "no choice 2"),
        (DAY, varint(2**30), "not a valid date"),
        ({"type": "string", "logicalType": "uuid"}, b"\2a", "not a valid uuid"),
    ],
)
def test_the_damaged_field_is_named(kind, data, cause):
    with pytest.raises(ValueError, match=rf"field outer\.inner: .*{cause}"):
        Avro(record(id="int", outer=record("Outer", inner=kind, last="null")))(b"\2" + data)


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        (MONEY, "\u00ff", Decimal("-0.01")),
        (MONEY | {"type": "fixed", "name": "M", "size": 5}, "\0\0\0\0d", Decimal("1.00")),
        (DAY, 1, date(1970, 1, 2)),
        ({"type": "long", "logicalType": "timestamp-millis"}, 0, datetime(1970, 1, 1, tzinfo=UTC)),
        ({"type": "string", "logicalType": "uuid"}, str(UUID(int=7)), UUID(int=7)),
        ("bytes", "\u00ff", b"\xff"),
        ({"type": "fixed", "name": "Pair", "size": 2}, "ab", b"ab"),
        ([MONEY, "null"], "\0", Decimal("0.00")),
        (["null", MONEY], None, None),
        ({"type": "array", "items": DAY}, [0], [date(1970, 1, 1)]),
        ({"type": "map", "values": "bytes"}, {"a": "b"}, {"a": b"b"}),
        (
            record("Inner", day=DAY, raw="bytes"),
            {"day": 0, "raw": "a"},
            {"day": date(1970, 1, 1), "raw": b"a"},
        ),
    ],
)
def test_a_default_is_its_logical_value_on_reading_and_writing(kind, default, value):
    newer = record() | {"fields": [{"name": "a", "type": kind, "default": default}]}
    avro = Avro(newer, writer=record())
    assert repr(avro(b"")) == repr({"a": value})
    assert avro.encode({}) == avro.encode({"a": value})


def test_a_default_is_not_shared_between_records():
    newer = record() | {"fields": [{"name": "a", "type": {"type": "array", "items": "int"}, "default": []}]}
    avro = Avro(newer, writer=record())
    avro(b"")["a"].append(1)
    assert avro(b"") == {"a": []}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 2},
        {"precision": 2, "scale": 3},
        {"precision": 0},
        {"precision": "4"},
        {"precision": 4, "scale": -1},
        {"type": "fixed", "name": "F", "size": 1, "precision": 3},
    ],
)
def test_an_invalid_decimal_is_plain_bytes(options):
    avro = Avro(record(a=["null", {"type": "bytes", "logicalType": "decimal"} | options]))
    assert avro(avro.encode({"a": b"\1"})) == {"a": b"\1"}


def test_models_and_dataclasses_are_written():
    colour = enum.Enum("Colour", {"RED": "RED"})
    avro = Avro(record(colour={"type": "enum", "name": "Colour", "symbols": ["RED"]}, day=DAY))
    fields = {"colour": colour.RED, "day": date(1970, 1, 2)}
    model = pydantic.create_model("Sample", colour=(colour, ...), day=(date, ...))
    for kind in model, dataclasses.make_dataclass("Sample", fields):
        assert avro.encode(kind(**fields)) == b"\0\2"


def test_large_and_deep_records_within_the_limits_are_read():
    numbers = Avro({"type": "array", "items": "int"})
    assert numbers(varint(200_000) + bytes(200_001)) == [0] * 200_000
    assert Avro(CHAIN)(b"\2" * 31 + b"\0")["next"]["next"]


def test_an_older_writer_is_read_as_the_newer_schema():
    newer = record("User", id="double")
    newer["fields"].append({"name": "plan", "type": "string", "default": "free"})
    assert Avro(newer, writer=USER)(Avro(USER).encode(ADA)) == {"id": 1.0, "plan": "free"}


def array(items):
    return {"type": "array", "items": items}


def colors(*symbols):
    return {"type": "enum", "name": "Color", "symbols": symbols}


@pytest.mark.parametrize(
    ("writer", "reader", "value", "path"),
    [
        (USER, record("User", id="long", name="long"), ADA, "name"),
        (USER, record("User", name="string", id="string"), ADA, "id"),
        (USER, record("User", id="long", age="int"), ADA, "age"),
        (USER, record("Other", id="long"), ADA, ""),
        ("long", "string", 1, ""),
        (array(USER), array(record("User", name="int")), [ADA], "name"),
        (record(a="null", b="int"), record(a="int", b="int"), {"a": None, "b": 1}, "a"),
        (record(a=["null", "int"], b=["null", "int"]), record(a="int", b="int"), {"a": 1, "b": None}, "b"),
        (record(a=colors("R", "G"), b="int"), record(a=colors("R"), b="int"), {"a": "G", "b": 1}, "a"),
        (
            record(a=["null", USER], b=array(["null", "User"])),
            record(a=["null", record("User", id="long", name="int")], b=array(["null", "User"])),
            {"a": None, "b": [None, ADA]},
            "b.name",
        ),
        (
            record(a=[record("Cat", n="int"), USER]),
            record(a=[record("Cat", n="string"), record("User", id="string")]),
            {"a": ADA},
            "a.id",
        ),
        (
            record(n=["null", "int"], next=["null", "Sample"]),
            record(n="int", next=["null", "Sample"]),
            {"n": 1, "next": {"n": None, "next": None}},
            "next",
        ),
    ],
)
def test_the_field_that_does_not_fit_the_readers_schema_is_named(writer, reader, value, path):
    avro, data = Avro(reader, writer=writer), Avro(writer).encode(value)
    for _ in range(2):  # Finding the field leaves the codec as it was.
        with pytest.raises(ValueError, match="does not fit the reader's schema") as error:
            avro(data)
        assert str(error.value).startswith(f"field {path}: " if path else "it does not")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"id": "1", "name": "Ada"}, "id"),
        ({"id": 1}, "name"),
        (ADA | {"nmae": 1}, "nmae"),
        ({**ADA, "id": 2**70}, "id"),
    ],
)
def test_a_value_that_does_not_fit_is_not_encoded(value, cause):
    with pytest.raises(ValueError, match=f"does not fit the schema.*{cause}"):
        Avro(USER).encode(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_schema_is_a_value_json_text_or_a_file(tmp_path, encoding):
    path = tmp_path / "user.avsc"
    path.write_text(json.dumps(USER, indent=2), encoding, newline="\r\n")
    for source in USER, "\n" + json.dumps(USER), path, str(path):
        assert Avro(source)(b"\2\6Ada") == ADA


def test_references_define_types_that_are_used_more_than_once():
    avro = Avro(
        record("shop.Sale", buyer="crm.User", seller="crm.User"), references=[USER | {"namespace": "crm"}]
    )
    assert avro(avro.encode({"buyer": ADA, "seller": ADA})) == {"buyer": ADA, "seller": ADA}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs registry=URL, or a schema"),
        ({"schema": "{nope"}, "not valid JSON"),
        ({"schema": "missing.avsc"}, "missing.avsc"),
        ({"schema": record(a="strng")}, "strng is not defined"),
        ({"schema": {"type": "array"}}, "'items' is missing"),
        ({"schema": USER, "auth": ("a", "hunter2")}, "needs registry"),
        ({"registry": "http://127.0.0.1", "writer": USER}, "remove writer"),
        ({"registry": "http://127.0.0.1", "auth": "a:hunter2"}, "a user and a password"),
        ({"registry": "a:hunter2@127.0.0.1:8081"}, "one URL"),
        ({"registry": "http://a:hunter2/x@127.0.0.1"}, "one URL"),
        ({"registry": "http://a:1/hunter2@127.0.0.1"}, "one URL"),
        ({"registry": "http://127.0.0.1,http://127.0.0.2"}, "one URL"),
    ],
)
def test_a_wrong_argument_is_named_without_its_secret(arguments, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        Avro(**arguments)
    assert "hunter2" not in str(refusal.value)
