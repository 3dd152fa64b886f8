"""Schemas, and bytes as Confluent's serializer writes them."""

import json

from confluent_kafka.schema_registry import Schema, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.services.cluster import unique

BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def record(name="Sample", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


USER = record("User", id="long", name="string")
ADA = {"id": 1, "name": "Ada"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
JSON_USER = DRAFT_7 | {
    "title": unique("User"),
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["id", "name"],
}
NOT_FOUND = 404, {"error_code": 40403, "message": "Schema not found"}


def context(topic=None):
    return SerializationContext(topic or unique(), MessageField.VALUE)


def serializer(client, schema, references=()):
    schema = {"type": schema} if isinstance(schema, str) else schema
    write = AvroSerializer(client, Schema(json.dumps(schema), "AVRO", list(references)), conf=BY_TOPIC)
    topic_context = context()
    return lambda value: write(value, topic_context)


def framed(schema_id, body=b"\0"):
    return b"\0" + schema_id.to_bytes(4) + body


def varint(number):
    bits, out = (number << 1) ^ (number >> 63), b""
    while bits > 127:
        out, bits = out + bytes([bits & 127 | 128]), bits >> 7
    return out + bytes([bits])
