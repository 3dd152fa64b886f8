"""Values arrive as they were sent: decimals, inf and nan, aliases, and strict models."""

import dataclasses
import enum
import json
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from math import inf, nan
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    create_model,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType, TypedDict

from guardian import Avro, JSONSchema
from guardian.codecs.typed import decoder
from guardian.testing import record


def written(value, **options):
    return record("t", value, **options).value


def model(kind, **config):
    return create_model("Model", x=(kind, ...), __config__=ConfigDict(**config))


def dataclass(kind):
    return dataclasses.make_dataclass("Data", [("x", kind)])


class Colour(enum.Enum):
    RED = "RED"


class Pair(NamedTuple):
    rate: float
    x: Decimal


class Node(BaseModel):
    x: Decimal | None = None
    children: list["Node"] = []


class Paid(BaseModel):
    kind: Literal["paid"]
    x: Decimal


class Noted(BaseModel):
    kind: Literal["noted"]
    x: Any


class Unwrapped(BaseModel):
    x: Decimal
    note: Any = None

    @model_validator(mode="before")
    @classmethod
    def unwrap(cls, data):
        return data.get("payload", data)


class OwnInit(BaseModel):
    x: Decimal

    def __init__(self, x):
        assert isinstance(x, float)
        super().__init__(x=x)


def only_float(value):
    assert isinstance(value, float)
    return value


def in_json_mode(value, info):
    assert info.mode == "json"
    return value


InJsonMode = Annotated[int, AfterValidator(in_json_mode)]
Tree = TypeAliasType("Tree", "Decimal | list[Tree] | dict[str, Tree]")


class Nested(BaseModel):
    x: Tree


Event = Annotated[Paid | Noted, Field(discriminator="kind")]
NUMBERS = (
    "1.10",
    "100.00",
    "-0.0",
    "9.5",
    "12345678901234567.89",
    "0.1234567890123456789",
    "1E+3",
    "0E-8",
    "1.5e300",
)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Decimal, "#"),
        (model(Decimal), '{"x": #}'),
        (model(Decimal, strict=True), ' {\n"\\u0078" : #\n}'),
        (model(Decimal, defer_build=True), '{"x":#}'),
        (dataclass(Decimal | None), '{"x":#}'),
        (TypedDict("Typed", {"x": Decimal}), '{"x":#}'),
        (list[Decimal], '["1",2,#]'),
        (tuple[float, Decimal], "[2.50,#]"),
        *((each[Decimal], "[#]") for each in (set, frozenset, Sequence, deque)),
        *((each[str, Decimal], '{"a":#}') for each in (dict, Mapping, OrderedDict)),
        (defaultdict[str, list[Decimal]], '{"a":[#]}'),
        (pydantic.RootModel[list[Decimal]], "[#]"),
        (Pair, "[2.50,#]"),
        (Node, '{"children":[{"children":[{"x":#}]}]}'),
        (Event, '{"x":#,"kind":"paid"}'),
        (list[Noted | Paid], '[{"kind":"noted","x":2.50},{"kind":"paid","x":#}]'),
        (model(int | Decimal), '{"x":#}'),
        (model(str | Decimal), '{"x":#}'),
        (model(str | Decimal, strict=True), '{"x":#}'),
        (model(Decimal, alias_generator=str.upper), '{"X":#}'),
        (model(Annotated[Decimal, Field(validation_alias=AliasChoices("a", "b"))]), '{"b":#}'),
        (model(Annotated[Decimal, Field(validation_alias=AliasPath("a", 0))]), '{"a":[#]}'),
        (
            model(
                Annotated[Decimal, AfterValidator(Decimal.copy_negate), AfterValidator(Decimal.copy_negate)]
            ),
            '{"x":#}',
        ),
        (model(Annotated[Decimal, BeforeValidator(only_float)]), '{"x":#}'),
        (model(Annotated[Decimal, PlainValidator(lambda value: Decimal(str(value)))]), '{"x":#}'),
        (tuple[InJsonMode, str | Decimal], "[1,#]"),
        (Nested, '{"x":[{"a":[#]}]}'),
        (Unwrapped, '{"payload":{"x":#}}'),
        (OwnInit, '{"x":#}'),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_decimal_that_is_sent_as_a_number_keeps_its_digits_and_scale(kind, text):
    decode = decoder(kind, "json")
    for number in NUMBERS:
        assert repr(Decimal(number)) in repr(decode(text.replace("#", number).encode()))


def test_any_number_is_exact_in_any_encoding_and_through_a_json_schema():
    kind, chance = model(Decimal), random.Random(1)
    plain, checked = decoder(kind), decoder(kind, JSONSchema({"type": "object"}))
    for _ in range(2000):
        whole, fraction = (chance.randrange(10 ** chance.randint(1, 12)) for _ in range(2))
        number = f"{whole}.{fraction:0{chance.randint(1, 9)}}{chance.choice(['', '', '', 'e-7', 'E+12'])}"
        text = f'{{"x":{number}}}'
        for value in (
            plain(text.encode(chance.choice(["utf-8", "utf-16"]))),
            checked(text.encode("utf-8-sig")),
        ):
            assert value.x.as_tuple() == Decimal(number).as_tuple()


def test_the_fields_beside_a_decimal_get_what_pydantic_gives_them():
    class Mixed(BaseModel, strict=True, extra="allow"):
        x: Decimal
        rate: float
        anything: Any
        bag: dict
        big: int
        text: str
        day: date | str
        pair: tuple[Colour, float]
        events: list[Event]

    data = b"""{"x":1.10, "rate":1.10, "anything":[1.10,{"x":1e400}], "bag":{"x":1.10}, "big":123456789012345678901234,
        "text":"\\"x\\":1.10,", "day":"2026-05-01", "pair":["RED",1e2],
        "events":[{"kind":"noted","x":1.10}], "more":1.10}"""
    value, expected = decoder(Mixed)(data), Mixed.model_validate_json(data)
    assert repr(value) == repr(expected.model_copy(update={"x": Decimal("1.10")}))
    note = decoder(Unwrapped)(b'{"x":1.10,"note":1.10}').note
    either = decoder(model(Decimal | float))(b'{"x":1.10}').x
    assert {type(each) for each in (value.anything[0], value.events[0].x, value.more, note, either)} == {
        float
    }


@pytest.mark.parametrize(
    "number", [Annotated[Decimal, BeforeValidator(only_float)], str | Decimal, Decimal | float]
)
@pytest.mark.parametrize(
    ("union", "text"),
    [
        (date | str, "2026-05-01"),
        (str | UUID, "0" * 32),
        (bytes | str, "a"),
        (Decimal | str, "2"),
        (Colour | str, "RED"),
    ],
)
def test_a_number_does_not_change_which_choice_of_a_union_takes_a_string(number, union, text):
    kind, data = tuple[number, union, Decimal], f'[1.10,"{text}",2.20]'.encode()
    value = decoder(kind)(data)
    assert value == pydantic.TypeAdapter(kind).validate_json(data)
    assert str(value[2]) == "2.20"


@pytest.mark.parametrize("number", [b"12345678901234567.89", b"1e99999999999999999999"])
def test_digits_that_cannot_be_kept_beside_such_a_union_are_an_error(number):
    with pytest.raises(ValueError, match="would lose digits"):
        decoder(tuple[str | Decimal, date | str])(b'[%b,"2026-05-01"]' % number)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b'{"x":1.0000000000000000001}', "x: Decimal input should have no more than 2 decimal places"),
        (b'{"x":1.10,', "Invalid JSON"),
        (b'{"x":1.10,"y":"\\ud800"}', "Invalid JSON"),
        (b"[" * 5000 + b"1.10" + b"]" * 5000, "Invalid JSON"),
        (b'"1.10 "', "should be an object"),
        (b'{"x":[1.10]}', "x: Decimal input should be"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_record_with_such_a_number_is_refused(data, why):
    with pytest.raises(ValueError, match=why):
        decoder(model(Annotated[Decimal, Field(decimal_places=2)]))(data)


def test_inf_and_nan_are_written_as_strings_wherever_they_are():
    inner = model(float | None)
    for kind in (
        model(list[inner]),
        pydantic.dataclasses.dataclass(dataclass(list[inner])),
        dataclass(list[inner]),
    ):
        value = kind(x=[inner(x=each) for each in (inf, -inf, nan, None)])
        assert written(value) == b'{"x":[{"x":"Infinity"},{"x":"-Infinity"},{"x":"NaN"},{"x":null}]}'
        assert repr(decoder(dict[str, list[kind]])(written({"a": [value]}))) == repr({"a": [value]})
    assert written(model(Any)(x={"a": inf})) == b'{"x":{"a":"Infinity"}}'
    with pytest.raises(ValueError, match="does not fit the schema"):
        JSONSchema(inner.model_json_schema()).encode(inner(x=inf))


@pytest.mark.parametrize(("mode", "text"), [("null", b"null"), ("constants", b"NaN"), ("strings", b'"NaN"')])
def test_a_models_own_way_to_write_nan_is_kept(mode, text):
    inner = model(list[float | None], ser_json_inf_nan=mode)
    value, data = inner(x=[nan, None]), b'{"x":[%b,null]}' % text
    assert written(value) == data
    assert written([value]) == b"[%b]" % data
    for outer in model(inner, ser_json_inf_nan=mode), *([] if mode == "null" else [model(inner)]):
        assert written(outer(x=value)) == b'{"x":%b}' % data


def test_a_model_with_none_in_it_is_written_as_pydantic_writes_it():
    class Renamed(BaseModel):
        old: int | None = None

        @model_serializer(mode="wrap")
        def rename(self, write):
            return {"new": write(self)["old"]}

    assert written(Renamed()) == b'{"new":null}'
    once = model(tuple[Iterable[int | None], str])(x=(iter([None]), "NaN"))
    assert written(once) == b'{"x":[[null],"NaN"]}'


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        JSONSchema({}).encode(loop)


def test_a_serializer_may_turn_nan_into_null():
    assert (
        written(model(Annotated[float, PlainSerializer(lambda _: None, when_used="json")])(x=nan))
        == b'{"x":null}'
    )


def test_inf_that_could_not_be_read_back_is_an_error():
    nulls = model(float, ser_json_inf_nan="null")
    for value in model(float, strict=True)(x=inf), model(tuple[nulls, float])(x=(nulls(x=inf), inf)):
        with pytest.raises(TypeError, match=r"Model holds inf or nan.*set ser_json_inf_nan"):
            written(value)


@dataclasses.dataclass
class Line:
    unit_count: int


@dataclasses.dataclass
class Basket:
    __pydantic_config__ = ConfigDict(alias_generator=to_camel)
    first_line: Line


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def test_a_strict_model_is_read_from_avro_and_stays_strict():
    class Strict(BaseModel, strict=True):
        colour: Colour
        pair: tuple[int, int] | None
        tags: set[Colour]
        line: Line
        day: date
        blob: Annotated[bytes, Field(max_length=1)]

    colour = {"type": "enum", "name": "Colour", "symbols": ["RED"]}
    avro = Avro(
        avro_record(
            "Strict",
            colour=colour,
            pair=["null", {"type": "array", "items": ["long", "string"]}],
            tags={"type": "array", "items": "Colour"},
            line=avro_record("Line", unit_count="long"),
            day={"type": "int", "logicalType": "date"},
            blob="bytes",
        )
    )
    value = Strict(
        colour=Colour.RED, pair=(1, 2), tags={Colour.RED}, line=Line(1), day=date.max, blob=b"\xff"
    )
    decode = decoder(Strict, avro)
    assert decode(avro.encode(value)) == value
    for change, why in ({"pair": [1, "2"]}, r"pair\.1: .*valid integer"), ({"blob": b"ab"}, "at most 1 byte"):
        with pytest.raises(ValueError, match=why):
            decode(avro.encode(avro.decode(avro.encode(value)) | change))


def test_a_dataclass_is_written_by_its_aliases_in_every_format():
    value, data = Basket(Line(1)), b'{"firstLine":{"unitCount":1}}'
    assert written(value) == data
    assert written({"a": deque([dataclass(Any)(value)])}) == b'{"a":[{"x":%b}]}' % data
    assert written(dataclass(Annotated[int, Field(alias="X")])(1)) == b'{"X":1}'
    for codec in JSONSchema({}), Avro(avro_record("Basket", firstLine=avro_record("Line", unitCount="long"))):
        assert codec.decode(codec.encode(value)) == json.loads(data)
        assert decoder(Basket, codec)(codec.encode(value)) == value


def test_a_dataclass_that_pydantic_does_not_know_is_written_by_its_fields():
    child = dataclasses.make_dataclass("Child", [("more", int)], bases=(Line,))
    for kind in "Missing", "int | 'Line'", Annotated[str, Field(pattern="(?=a)")], random.Random, Line:
        assert written(dataclass(kind)(child(1, 2))) == b'{"x":{"unit_count":1,"more":2}}'
    base = model(Annotated[int, Field(alias="X")])
    more = create_model("More", __base__=base, y=(int, 2))(X=1)
    assert written(dataclass(Sequence[base])([more])) == b'{"x":[{"X":1,"y":2}]}'


def test_a_typed_dict_is_read_by_alias_and_by_name():
    class Camel(TypedDict):
        __pydantic_config__ = ConfigDict(alias_generator=to_camel)
        unit_count: int
        default: Annotated[int, Field(alias="other")]

    value = [Camel(unit_count=1, default=2)]
    for decode in decoder(list[Camel]), decoder(list[Camel], json.loads):
        assert decode(written(value)) == decode(b'[{"unitCount":1,"other":2}]') == value


LEAVES = {
    int: [0, -(2**70)],
    float: [0.1, -0.0, 1e300, 5e-324, inf, nan],
    bool: [True],
    str: ["", "null", "NaN", '1.10, "é\0😀'],
    bytes: [b"a"],
    Decimal: [Decimal(each) for each in NUMBERS],
    UUID: [UUID(int=7)],
    date: [date.min],
    time: [time(1, 2, 3, 4)],
    datetime: [
        datetime(2026, 5, 1, 1, 2, 3, 4, zone) for zone in (None, UTC, timezone(timedelta(hours=-3.5)))
    ],
    timedelta: [timedelta(400, 1, 1), timedelta(microseconds=-1)],
    Colour: [Colour.RED],
    Pair: [Pair(inf, Decimal("1.10"))],
    Basket: [Basket(Line(1))],
}


def sample(chance, depth):
    """A type and a value of it."""
    if not depth:
        kind = chance.choice(list(LEAVES))
        return kind, chance.choice(LEAVES[kind])
    kind, value = sample(chance, depth - 1)
    field = chance.choice([kind, Annotated[kind, Field(alias="X")]])
    match chance.randrange(7):
        case 0:
            return list[kind | None], [value, None]
        case 1:
            return tuple[kind, int], (value, 1)
        case 2:
            return dict[int, kind], {1: value}
        case 3:
            return TypedDict("Typed", {"x": field}), {"x": value}
        case 4:
            return (made := dataclass(field)), made(value)
    return (made := model(field)), made.model_construct(x=value)


def test_ordinary_types_are_read_as_they_were_written():
    chance = random.Random(1)
    for _ in range(150):
        kind, value = sample(chance, chance.randrange(4))
        read = decoder(kind)(written(value))
        assert read == value or repr(read) == repr(value), kind  # nan is not equal to itself.
        assert written(read) == written(value), (
            kind
        )  # Equality does not see a Decimal's scale or a time's zone.


def test_a_dataclass_is_written_with_its_fields_serializers():
    kind = dataclass(Base64Bytes)
    assert decoder(kind)(written(kind(b"\xffabc"))) == kind(b"\xffabc")
