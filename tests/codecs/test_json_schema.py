import dataclasses
import json
from datetime import date
from decimal import Decimal

import pydantic
import pytest
from confluent_kafka import Message
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer

from guardian import ConfigError, JSONSchema
from guardian.codecs.lookups import wait_for
from guardian.codecs.registry import Entry
from guardian.codecs.typed import decoder
from tests.codecs.samples import ADA, BY_TOPIC, DRAFT_7, JSON_USER, context, framed
from tests.services.cluster import unique

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
NODE = {"type": "array", "items": {"$ref": "#"}}


def holding(**references):
    return DRAFT_7 | {"type": "object", "properties": {name: {"$ref": to} for name, to in references.items()}}


def test_references_are_followed_and_registered(registry, client):
    user, party = f"{unique()}.json", f"https://example.com/{unique()}.json"
    user_url = f"https://example.com/{user}"
    schemas = {user_url: JSON_USER, party: holding(user=user)}
    sale, good, bad = holding(buyer=party), {"buyer": {"user": ADA}}, {"buyer": {"user": ADA | {"id": "1"}}}

    topic = unique()
    encode = JSONSchema(sale, references=schemas, registry=registry).encoder(f"{topic}-value")
    assert (
        JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)(encode(good), context(topic))
        == good
    )
    assert [each.name for each in client.get_latest_version(party).schema.references] == [user_url]
    with pytest.raises(ValueError, match=r"does not fit the schema: field buyer\.user\.id"):
        encode(bad)

    theirs = Schema(json.dumps(holding(by=user)), "JSON", [SchemaReference(user, user_url, 1)])
    write = JSONSerializer(theirs, client, conf=BY_TOPIC | {"validate": False})
    codec = JSONSchema(registry=registry)
    assert codec.decode(write({"by": ADA}, context(topic + "2"))) == {"by": ADA}
    assert codec.decode(encode(good)) == good
    with pytest.raises(ValueError, match=r'field by: "name" is a required property'):
        codec.decode(write({"by": {"id": 1}}, context(topic + "2")))


def test_a_given_schema_is_used_in_place_of_the_writers(registry):
    data = JSONSchema(JSON_USER, registry=registry).encoder(unique())(ADA)
    with pytest.raises(ValueError, match='"plan" is a required property'):
        JSONSchema({"required": ["plan"]}, registry=registry).decode(data)


def test_a_ref_reads_neither_the_network_nor_a_file(proxy, tmp_path):
    (path := tmp_path / "user.json").write_text(json.dumps(JSON_USER))
    for schema in holding(a=f"{proxy.url}/user.json"), holding(a=path.as_uri()):
        with pytest.raises(ConfigError, match="never fetched"):
            JSONSchema(schema)
        answer = 200, {"schema": json.dumps(schema), "schemaType": "JSON"}
        proxy.respond = lambda _, answer=answer: answer
        with pytest.raises(ValueError, match="never fetched"):
            JSONSchema(registry=proxy.url).decode(framed(1, b'{"a": 1}'))
        supplied = JSONSchema(registry=proxy.url, references={schema["properties"]["a"]["$ref"]: path})
        with pytest.raises(ValueError, match="field a: "):
            supplied.decode(framed(1, b'{"a": 1}'))
    with pytest.raises(ConfigError):
        JSONSchema({"$schema": f"{proxy.url}/draft"})
    assert {path for _, path, _ in proxy.requests} == {"/schemas/ids/1"}


@pytest.mark.parametrize(
    ("schema", "data", "cause"),
    [
        (
            {"items": JSON_USER},
            b'[{"id": 1, "name": 2}]',
            r'field 0\.name: the value is not of type "string"',
        ),
        ({"items": [{"type": "string"}]}, b"[1]", "field 0"),
        (
            {"$schema": "https://json-schema.org/draft/2020-12/schema", "prefixItems": [False]},
            b"[1]",
            "field 0",
        ),
        ({"items": {"$ref": "#"}}, b"[" * 100_000 + b"]" * 100_000, "recursion limit"),
        ({"additionalProperties": False, "properties": {}}, b'{"' + b"k" * 100_000 + b'": 1}', "not allowed"),
        (
            {"items": {"anyOf": [JSON_USER, {"type": "null"}]}},
            b'[null, {"id": "", "name": ""}]',
            r"field 1\.id: ",
        ),
        (
            DRAFT_4 | {"items": {"oneOf": [{"type": "null"}, {"type": "string"}]}},
            b'["", 1]',
            "field 1: .*alternatives",
        ),
        ({"items": {"$ref": "#/anyOf/0"}, "anyOf": [{"type": "array"}]}, b"[1]", "does not fit"),
        ({"oneOf": [NODE, NODE | {"minItems": 2}]}, b"[" * 12 + b"1" + b"]" * 12, "alternatives"),
        ({}, b"NaN", "not JSON"),
        ({}, b'"\xff"', "not JSON"),
        ({}, b"", "not JSON"),
        ({}, framed(1, b"{}"), "give registry="),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_record_gets_a_short_error_with_its_field(schema, data, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        JSONSchema(schema)(data)
    assert len(str(refusal.value)) < 700


def test_it_reads_what_the_json_decoder_reads():
    data = b'\xef\xbb\xbf [1.0, 123456789012345678901234567890, "\\u00e9", null]'
    assert JSONSchema({"items": {"minimum": 0, "format": "email"}})(data) == json.loads(data)


@pytest.mark.parametrize(
    "framing", [b"\0\0\0\0\7", b"\1" + bytes(range(16)), b""], ids=["number", "guid", "header"]
)
def test_a_decimal_is_exact_whichever_way_the_schema_is_named(framing, monkeypatch):
    codec = JSONSchema(registry="http://127.0.0.1:1")
    monkeypatch.setattr(codec, "_fetch_entry", lambda *_: Entry("{}", {}))
    message = Message(topic="t", headers=[] if framing else [("__value_schema_id", b"\0\0\0\0\7")])
    read = decoder(list[Decimal], codec).read
    assert str(wait_for(lambda: read(framing + b"[1.10]", message, "value"))[0]) == "1.10"


def test_models_and_dataclasses_are_written():
    class Visit(pydantic.BaseModel):
        day: date = pydantic.Field(alias="Day")

    assert (
        JSONSchema(Visit.model_json_schema()).encode(Visit(Day=date(2020, 2, 29))) == b'{"Day":"2020-02-29"}'
    )
    user = dataclasses.make_dataclass("User", ["id", "name"])
    assert json.loads(JSONSchema(JSON_USER).encode(user(**ADA))) == ADA
    for wrong in float("nan"), object():
        with pytest.raises(ValueError, match="does not fit"):
            JSONSchema({}).encode(wrong)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs registry=URL, or a schema"),
        ({"schema": {"type": "strng"}}, "not a valid JSON Schema"),
        ({"schema": {"$ref": "#/definitions/missing"}}, "missing"),
        ({"schema": pydantic.BaseModel}, "model_json_schema"),
        ({"schema": {}, "references": [{}]}, "references maps"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        JSONSchema(**arguments)
