"""What a handler gets for each annotation, and which declarations are refused."""

import dataclasses
import enum
import functools
import json
import subprocess
import sys
import typing
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypeVar
from uuid import UUID

import pydantic
import pytest
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BaseModel, Field
from typing_extensions import TypeAliasType

from guardian import App, Avro, ConfigError, JSONSchema, Protobuf, Record, testing
from guardian.testing import record


class Order(BaseModel):
    id: int


class Paid(BaseModel):
    kind: Literal["paid"] = "paid"
    total: Decimal = Field(alias="totalAmount")


class Refunded(BaseModel):
    kind: Literal["refunded"] = "refunded"


@dataclasses.dataclass
class Line:
    sku: str
    day: date


class Tree(typing.TypedDict):
    day: date
    children: NotRequired[list["Tree"]]


class Point(NamedTuple):
    x: int
    y: int


class Colour(enum.Enum):
    RED = "red"


class Opaque:
    def __init__(self, data):
        self.data = data


T = TypeVar("T")
Event = Annotated[Paid | Refunded, Field(discriminator="kind")]
Maybe = TypeAliasType("Maybe", T | None, type_params=(T,))
Name = NewType("Name", str)
DAY, ID = date(2026, 5, 1), UUID(int=7)

# A type, bytes as another client writes them, and the value.
KINDS = [
    (Order, b'{"id":1}', Order(id=1)),
    (list[Order], b'[{"id":1},{"id":2}]', [Order(id=1), Order(id=2)]),
    (Line, b'{"sku":"a","day":"2026-05-01"}', Line("a", DAY)),
    (
        Tree,
        b'{"day":"2026-05-01","children":[{"day":"2026-05-01"}]}',
        Tree(day=DAY, children=[Tree(day=DAY)]),
    ),
    (list[Tree] | None, b'[{"day":"2026-05-01"}]', [Tree(day=DAY)]),
    (Event, b'{"kind":"paid","totalAmount":"0.10"}', Paid(totalAmount=Decimal("0.10"))),
    (Event, b'{"kind":"refunded"}', Refunded()),
    (Order | Line, b'{"sku":"a","day":"2026-05-01"}', Line("a", DAY)),
    (Maybe[Order], b'{"id":1}', Order(id=1)),
    (Point, b"[1,2]", Point(1, 2)),
    (dict, b'{"a":1}', {"a": 1}),
    (pydantic.RootModel[str], b'"a"', pydantic.RootModel[str]("a")),
    (str, '"é'.encode(), '"é'),
    (Name, b"12", "12"),
    (bytes, b"\xff", b"\xff"),
    (int, b"12", 12),
    (UUID, str(ID).encode(), ID),
    (Colour, b"red", Colour.RED),
    (Literal["a", "b"], b"a", "a"),
    (Decimal, b"0.1000000000000000000001", Decimal("0.1000000000000000000001")),
    (Duration, b"\x08\x05", Duration(seconds=5)),
]


def run(annotation, *records, **options):
    """Returns the keys and values that the handler saw, and the dead letters."""
    app, seen = App("billing"), []

    async def handle(given):
        seen.extend((each.key, each.value) for each in (given if options.get("batch") else [given]))

    handle.__annotations__ = {"given": annotation}
    app.handler("t", concurrency=1, linger=0, **options)(handle)
    return seen, testing.run(app, records, timeout=120).dead_letters


@pytest.mark.parametrize(("kind", "data", "value"), KINDS)
def test_each_kind_is_read_by_annotation_and_by_option_and_written_back(kind, data, value):
    given = record("t", value, value)
    assert (given.key, given.value) == (data, data)
    for seen, _ in run(Record[kind, kind], given), run(Record, given, decode=kind, decode_key=kind):
        assert seen == [(value, value)]
        assert type(seen[0][1]) is type(value)


@pytest.mark.parametrize(
    "annotation", [Record, Record[Any], Record[T], Any, object, "Record", "unknown.Record"]
)
def test_an_annotation_without_types_leaves_bytes_and_tombstones(annotation):
    assert run(annotation, record("t", "v", "k"), record("t")) == ([(b"k", b"v"), (None, None)], [])


@pytest.mark.parametrize(
    "annotation", [list[Record[Order]], Sequence[Record[Order]], "list[Record['Order']]"]
)
def test_a_batch_loses_only_its_bad_record(annotation):
    records = [record("t", value, "k") for value in (Order(id=1), "{}", None, Order(id=2))]
    seen, letters = run(annotation, *records, batch=10)
    assert seen == [(b"k", Order(id=1)), (b"k", Order(id=2))]
    assert [letter.record.value for letter in letters] == [b"{}", None]


@pytest.mark.parametrize("kind", [Order, str, bytes, Event, Duration])
def test_null_reaches_only_a_handler_whose_type_allows_it(kind):
    for optional in kind | None, Maybe[kind], Annotated[kind | None, "note"]:
        assert run(Record[optional, optional], record("t")) == ([(None, None)], [])
    for annotation, why in (Record[kind], "tombstone"), (Record[Any, kind], "no key"):
        seen, [letter] = run(annotation, record("t"))
        assert (seen, letter.attempts) == ([], 1)
        assert why in letter.error
        assert "| None" in letter.error


@pytest.mark.parametrize(
    ("kind", "data", "why"),
    [
        (list[Line], b'[{"sku": "a", "day": "secret"}]', "0.day: Input should be a valid date"),
        (Event, b'{"kind": "paid"}', "paid.totalAmount: Field required"),
        (Tree, b'{"day": "2026-05-01", "children": [{}]}', "children.0.day: Field required"),
        (Order, b'\xef\xbb\xbf{"id": "secret"}', "id: Input should be a valid integer"),
        (list[int], json.dumps(["secret"] * 100).encode(), "; and 95 more"),
        (Order, b"null", "should be an object"),
        (Order, b"", "Invalid JSON"),
        (Order, b"[" * 100_000, "Invalid JSON"),
        (Order, b'\0\0\0\0\x07{"id": 1}', "Confluent's framing"),
        (Annotated[bytes, Field(max_length=1)], b"secret", "at most 1 byte"),
        (str, b"\xff", "utf-8"),
        (Duration, b"\x08", "Duration"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_record_is_a_dead_letter_with_its_bytes_and_the_failing_field(kind, data, why):
    seen, [letter] = run(Record[kind], record("t", data))
    assert (seen, letter.record.value, letter.attempts) == ([], data, 1)
    assert why in letter.error
    assert "secret" not in letter.error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_model_reads_every_encoding_that_json_does(encoding):
    given = record("t", '{"id": 1}'.encode(encoding))
    assert run(Record, given, decode="json")[0] == [(None, {"id": 1})]
    assert run(Record, given, decode=Order)[0] == run(Record[Order], given)[0] == [(None, Order(id=1))]


@pytest.mark.parametrize("framing", [b"\0\0\0\0\x07\0", b"\0\0\0\0\x07\x04\x02\x06"])
def test_a_protobuf_message_may_have_confluents_framing(framing):
    assert run(Record[Duration], record("t", framing + b"\x08\x05"))[0] == [(None, Duration(seconds=5))]


def test_what_an_explicit_decoder_gives_is_made_into_the_annotated_type():
    fields = [
        {"name": "sku", "type": "string"},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    ]
    avro = Avro(["null", {"type": "record", "name": "Line", "fields": fields}])
    line, null = record("t", {"sku": "a", "day": DAY}, encode=avro), record("t", b"\0")
    assert run(Record[Line | None], line, null, decode=avro) == ([(None, Line("a", DAY)), (None, None)], [])
    seen, letters = run(Record[Order], line, null, decode=avro)
    assert seen == []
    assert "id: Field required" in letters[0].error
    assert "it is null, not Order" in letters[1].error


@pytest.mark.parametrize(
    ("kind", "decode", "data", "value"),
    [
        (str, "json", b'"a"', "a"),
        (int | str, "json", b'"a"', "a"),
        (int, "text", b"12", 12),
        (int, int.from_bytes, b"\0\0\1\0", 256),
        (Order | None, Order, b'{"id": 1}', Order(id=1)),
        (BaseModel, Order, b'{"id": 1}', Order(id=1)),
        (Order, json.loads, b'{"id": 1}', Order(id=1)),
        (Duration, Duration.FromString, b"\x08\x05", Duration(seconds=5)),
        (
            datetime,
            lambda data: datetime.fromtimestamp(int(data), UTC),
            b"0",
            datetime(1970, 1, 1, tzinfo=UTC),
        ),
    ],
)
def test_an_explicit_decoder_chooses_the_format(kind, decode, data, value):
    assert run(Record[kind], record("t", data), decode=decode) == ([(None, value)], [])


def test_a_strict_model_takes_what_a_json_schema_decoder_gives():
    class Strict(BaseModel, strict=True):
        day: date

    seen, _ = run(Record[Strict], record("t", Strict(day=DAY)), decode=JSONSchema({"type": "object"}))
    assert seen == [(None, Strict(day=DAY))]


def test_any_other_class_is_a_function_of_bytes_and_its_result_is_checked():
    for annotation in Record, Record[Opaque]:
        [(_, value)], _ = run(annotation, record("t", "a"), decode=Opaque)
        assert value.data == b"a"
    assert "instance of Opaque" in run(Record[Opaque], record("t", "a"), decode=len)[1][0].error


def test_a_models_own_parser_is_used():
    class Prefixed(Order):
        @classmethod
        def model_validate_json(cls, data):
            return super().model_validate_json(data[1:])

    assert run(Record[Prefixed], record("t", '#{"id": 1}'))[0] == [(None, Prefixed(id=1))]


@pytest.mark.parametrize(
    ("annotation", "options", "message"),
    [
        (Order, {}, r"annotate it as Record\[Order\]"),
        (Tree, {}, r"annotate it as Record\[Tree\]"),
        (list[Order], {"batch": 5}, r"Record\[Order\]"),
        (list[Record[Order]], {}, "needs batch="),
        (Record[Order], {"batch": 5}, r"list\[Record"),
        (Record[Paid] | Record[Refunded], {}, "put the union inside"),
        (list[Record[Paid] | Record[Refunded]], {"batch": 5}, "put the union inside"),
        (Record[Opaque], {}, "cannot decode into Opaque"),
        (Record[list[Duration]], {}, "cannot decode into"),
        (Record[str | Order], {}, "mixes json and text"),
        (Record[Duration | Timestamp], {}, "Protobuf"),
        (Record[Order], {"decode": "text"}, "does not give Order"),
        (Record[Order], {"decode": "bytes"}, "does not give Order"),
        (Record[Duration], {"decode": "json"}, "does not give Duration"),
        (Record[Duration], {"decode": Avro({"type": "long"})}, "Avro does not give"),
        (Record[Order], {"decode": Protobuf(Duration)}, "not Order"),
        (Record[Timestamp], {"decode": Protobuf(Duration)}, "not Timestamp"),
        (Record[Order], {"decode": Line}, "decode=Line does not give Order"),
        (Record[Any, bytes], {"decode_key": str}, 'decode_key="text" does not give bytes'),
        (Record, {"decode": list[Opaque]}, "cannot decode into"),
        ("Record[Missing]", {}, "'Missing' is not defined"),
        ("Missing", {}, "'Missing' is not defined"),
        ("Record[", {}, "cannot be read"),
        (Record[pydantic.create_model("Partial", part=("Missing", ...))], {}, "not defined"),
        (Record[dataclasses.make_dataclass("Partial", [("part", "Missing")])], {}, "not defined"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused_by_the_start(annotation, options, message):
    with pytest.raises(ConfigError, match=f"^handler handle: .*{message}"):
        run(annotation, **options)


def test_postponed_annotations_may_name_local_and_later_types():
    source = """
from __future__ import annotations
import typing
from pydantic import BaseModel
from guardian import Record
if typing.TYPE_CHECKING:
    from nowhere import Reply

@app.handler("later")
async def later(record: Record[Later | None, "int"]) -> Reply:
    seen.append((record.key, record.value.id))

def declare():
    class Local(BaseModel):
        name: str

    @app.handler("local")
    def local(record: Record[Local]) -> None:
        seen.append((record.key, record.value.name))

declare()

class Later(BaseModel):
    id: int
"""
    app, seen = App("billing"), []
    exec(source, {"app": app, "seen": seen, "__name__": __name__})
    testing.run(app, [record("later", {"id": 1}, 2), record("local", {"name": "a"})], timeout=120)
    assert set(seen) == {(2, 1), (None, "a")}


def test_methods_partials_objects_and_decorated_functions_are_typed_too():
    app, seen = App("billing"), []

    class Service:
        async def __call__(self, given: "Record[Order]"):
            seen.append(given.value)

    async def handle(into: list, given: "Record[Order]"):
        into.append(given.value)

    def takes_the_value(order: Order):
        seen.append(order)

    service = Service()
    functions = {
        "object": service,
        "method": service.__call__,
        "partial": functools.partial(handle, seen),
        "decorated": functools.wraps(service.__call__)(lambda given: service(given)),
        "adapted": functools.wraps(takes_the_value)(lambda r: takes_the_value(Order(**json.loads(r.value)))),
    }
    for name, function in functions.items():
        app.handler(name, name=name)(function)
    testing.run(app, [record(name, Order(id=1)) for name in functions], timeout=120)
    assert seen == [Order(id=1)] * 5


def test_an_untyped_program_imports_no_codec():
    code = """
import sys
from guardian import App, Record, testing
app = App("billing")
@app.handler("t", decode="json")
def handle(record: Record):
    app.produce("out", "text")
assert testing.run(app, [testing.record("t", "1")], timeout=120).produced
print(*sys.modules)
"""
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    libraries = {
        "google.protobuf",
        "fastavro",
        "jsonschema",
        "opentelemetry",
        "sentry_sdk",
        "httpx",
        "django",
    }
    assert not modules & {"guardian.codecs.typed", "confluent_kafka.schema_registry", *libraries}


@pytest.mark.parametrize("options", [{}, {"decode": json.loads}], ids=["json", "function"])
def test_the_contents_of_a_failing_field_stay_out_of_the_log(options, caplog):
    app, card = App("billing"), "4111-1111"

    @app.handler("t", **options)
    async def handle(record: Record[Order]): ...

    testing.run(app, [record("t", {"id": card})], timeout=120)
    assert "id: Input should be a valid integer" in caplog.text
    assert card not in caplog.text
