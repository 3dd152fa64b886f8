"""`app.produce` with typed values and encoders."""

import math

import pytest
from pydantic import BaseModel

from guardian import App, Record, testing
from guardian.testing import record


class Invoice(BaseModel):
    total: int


class WithId:
    def __call__(self, value):
        return b"<%d>" % value

    def headers(self, part):
        return [(f"{part}-id", b"new")]


def produce(*arguments, **options):
    app = App("billing")
    app.handler("t", attempts=1)(lambda record: app.produce("out", *arguments, **options))
    return testing.run(app, [record("t")], timeout=120)


def test_a_typed_key_and_value_pass_through_a_handler_and_are_read_back():
    app = App("billing")

    @app.handler("orders", order="partition")
    async def bill(record: Record[Invoice | None, int]):
        app.produce("invoices", record.value, key=record.key)
        app.produce("audit", "seen")

    result = testing.run(app, [record("orders", Invoice(total=5), 7), record("orders", None, 7)], timeout=120)
    assert result.values("invoices", Invoice | None) == [Invoice(total=5), None]
    assert result.produced[0][:3] == ("invoices", b'{"total":5}', b"7")


def test_an_encoder_may_return_text_and_its_headers_replace_the_inputs():
    given = [("value-id", "old"), ("trace", "1")]
    [output] = produce(1, [2], encode=WithId(), encode_key=str, headers=given).produced
    assert (output.value, output.key) == (b"<1>", b"[2]")
    assert output.headers == [("trace", b"1"), ("value-id", b"new")]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"value": b"as read", "key": b"as read"}, ["__key_schema_id", "__value_schema_id"]),
        ({"value": Invoice(total=1), "key": b"as read"}, ["__key_schema_id"]),
        ({"value": b"new", "encode": bytes, "key": "new"}, []),
    ],
)
def test_a_copied_schema_id_stays_only_with_bytes_that_go_as_they_are(options, kept):
    copied = {"__key_schema_id": b"1", "__value_schema_id": b"2", "trace": b"3"}
    assert [name for name, _ in produce(**options, headers=copied).produced[0].headers] == [*kept, "trace"]


def test_a_tombstone_is_not_encoded():
    [output] = produce(None, 2, encode=WithId(), encode_key=WithId()).produced
    assert (output.value, output.key, output.headers) == (None, b"<2>", [("key-id", b"new")])


@pytest.mark.parametrize(
    ("value", "data"), [(bytearray(b"\xff"), b"\xff"), ([math.inf], b'["Infinity"]'), ({}, b"{}"), (0, b"0")]
)
def test_edge_values(value, data):
    assert produce(value).produced[0].value == data


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"value": object()}, "pass encode="),
        ({"key": [object()]}, "pass encode_key="),
        ({"value": 1, "encode": "json"}, "an encoder is a function"),
        ({"value": 1, "encode": lambda value: None}, "returned NoneType"),
    ],
)
def test_what_cannot_be_encoded_fails_the_call(options, why):
    result = produce(**options)
    assert result.produced == []
    assert why in result.dead_letters[0].error
