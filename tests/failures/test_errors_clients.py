"""Other clients, against loopback stubs and closed ports, or by their own exception classes."""

import json
import os
import sqlite3
import struct

from tests.failures.stubs import SHORT, closed_url, http_server, no_proxy, says, silent_port  # noqa: F401
from tests.services.ports import free_port

HTTP_CASES = {
    "503": "downstream",
    "429": "downstream",
    "hangs-up": "downstream",
    "400": "record",
    "401": "unknown",
    "500": "unknown",
}


def check_http_client(call):
    with http_server(b'{"error_code": 1, "message": "as requested"}') as url:
        for path, fault in HTTP_CASES.items():
            with says(fault):
                call(f"{url}/{path}", 30)
        with says("unknown"):
            call(f"{url}/silent", SHORT)
    with says("downstream"):
        call(closed_url(), 30)


def test_openai():
    import openai

    def call(url, timeout):
        with openai.OpenAI(base_url=url, api_key="dummy", max_retries=0, timeout=timeout) as client:
            client.get("/models", cast_to=object)

    check_http_client(call)


def test_elasticsearch():
    import elasticsearch

    def call(url, timeout):
        with elasticsearch.Elasticsearch(url, max_retries=0, request_timeout=timeout) as client:
            client.index(index="items", document={})

    check_http_client(call)


def test_confluents_registry_client():
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer

    def decode(url, timeout, data=b"\0\0\0\0\1\2"):
        AvroDeserializer(SchemaRegistryClient({"url": url, "max.retries": 0, "timeout": timeout}))(data)

    check_http_client(decode)
    with http_server(json.dumps({"schema": '"string"'}).encode()) as url:
        with says("downstream"):
            decode(f"{url}/error-page", 30)
        for garbage in (b"not framed", b"\0\0\0\0\1\x7eshort"):
            with says("record"):
                decode(f"{url}/200", 30, garbage)


def test_confluents_producer():
    from confluent_kafka import KafkaError, KafkaException, Producer

    limits = {"message.timeout.ms": 50, "queue.buffering.max.messages": 1, "message.max.bytes": 1000}
    producer = Producer({"bootstrap.servers": f"127.0.0.1:{free_port()}", "log_level": 0, **limits})
    with says("record"):
        producer.produce("items", b"x" * 2000)
    errors = []
    producer.produce("items", b"x", on_delivery=lambda error, _: errors.append(error))
    with says("downstream"):
        producer.produce("items", b"x")
    producer.flush(30)
    for fault, error in [
        ("downstream", errors[0]),
        ("downstream", KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART)),
        ("unknown", KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED)),
    ]:
        with says(fault):
            raise KafkaException(error)


def test_botocore(monkeypatch):
    import botocore.session
    from botocore.config import Config

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    session = botocore.session.Session()
    session.set_credentials("dummy", "dummy")

    def put(url, timeout=30, item=None):
        config = Config(retries={"total_max_attempts": 1}, read_timeout=timeout)
        client = session.create_client("dynamodb", "us-east-1", endpoint_url=url, config=config)
        client.put_item(TableName="items", Item=item or {"id": {"S": "1"}})

    for path, code, fault in [
        (400, "ProvisionedThroughputExceededException", "downstream"),
        (503, "Unlisted", "downstream"),
        ("hangs-up", "", "downstream"),
        (400, "ValidationException", "record"),
        (400, "ExpiredTokenException", "unknown"),
        (400, "ResourceNotFoundException", "unknown"),
        (500, "InternalServerError", "unknown"),
    ]:
        with http_server(json.dumps({"__type": code}).encode()) as url, says(fault):
            put(f"{url}/{path}")
    with http_server() as url, says("unknown"):
        put(f"{url}/silent", SHORT)
    with says("downstream"):
        put(closed_url())
    with says("record"):
        put(closed_url(), item={"id": 1})


def test_pymongo():
    import bson
    import pymongo
    from pymongo import errors

    with (
        pymongo.MongoClient("127.0.0.1", free_port(), serverSelectionTimeoutMS=50) as client,
        says("downstream"),
    ):
        client.shop.items.insert_one({})
    with says("record"):
        bson.encode({"value": object()})
    duplicate = {"writeErrors": [{"code": 11000}]}
    for fault, error in [
        ("downstream", errors.NotPrimaryError("not primary")),
        ("downstream", errors.WaitQueueTimeoutError("the pool is full")),
        ("downstream", errors.OperationFailure("shutting down", 91)),
        ("downstream", errors.BulkWriteError(duplicate | {"writeConcernErrors": [{"code": 64}]})),
        ("record", errors.DuplicateKeyError("duplicate", 11000)),
        ("record", errors.DocumentTooLarge("too large")),
        ("record", errors.BulkWriteError(duplicate)),
        ("unknown", errors.NetworkTimeout("timed out")),
        ("unknown", errors.ExecutionTimeout("timed out", 50)),
        ("unknown", errors.OperationFailure("unauthorized", 13)),
    ]:
        with says(fault):
            raise error


def test_pymysql():
    import pymysql

    options = {"host": "127.0.0.1", "user": "dummy"}
    with says("downstream"):
        pymysql.connect(port=free_port(), **options)
    with says("downstream"):
        pymysql.connect(defer_connect=True, **options).query("select 1")
    with silent_port() as port, says("unknown"):
        pymysql.connect(port=port, read_timeout=SHORT, **options)
    for number, state, fault in [
        (1040, b"08004", "downstream"),
        (1213, b"40001", "downstream"),
        (1290, b"HY000", "downstream"),
        (1062, b"23000", "record"),
        (1153, b"08S01", "record"),
        (1292, b"22007", "record"),
        (1045, b"28000", "unknown"),
        (1146, b"42S02", "unknown"),
        (3024, b"HY000", "unknown"),
    ]:
        with says(fault) as caught:
            pymysql.err.raise_mysql_exception(b"\xff" + struct.pack("<h", number) + b"#" + state + b"failed")
        assert caught.value.args[0] == number


def test_sqlite(tmp_path):
    first, second = (sqlite3.connect(tmp_path / "shop.db", timeout=0) for _ in range(2))
    first.execute("create table items (id int not null)")
    with says("record"):
        first.execute("insert into items values (null)")
    first.execute("insert into items values (1)")
    with says("downstream"):
        second.execute("insert into items values (2)")
    with says("unknown"):
        first.execute("select * from missing")
    first.close()
    second.close()
