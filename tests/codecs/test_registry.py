import base64
import json
import traceback

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer

from guardian import Avro, GuardianError, RetryAfter
from guardian.codecs.lookups import Lookups, UnknownSchema
from guardian.retry import Inconclusive, NotReady
from tests.codecs.samples import ADA, BY_TOPIC, NOT_FOUND, USER, context, framed, record, serializer
from tests.services.cluster import unique
from tests.services.ports import free_port
from tests.services.waiting import until


def final_result(function, argument):
    """The value or exception that the call gives once the schema lookup has finished."""
    while True:
        try:
            return function(argument)
        except NotReady as pending:
            pending.future.result(60)
        except Exception as error:
            return error


@pytest.mark.parametrize(
    ("schema", "value"), [(USER, ADA), ("string", "key"), ("bytes", b"raw"), (["string", USER], ADA)], ids=str
)
def test_it_reads_and_writes_the_same_as_confluent(registry, client, schema, value):
    assert Avro(registry=registry).decode(serializer(client, schema)(value)) == value
    topic = unique()
    data = Avro(schema, registry=registry).encoder(f"{topic}-value")(value)
    assert AvroDeserializer(client, conf=BY_TOPIC)(data, context(topic)) == value


def test_references_are_followed_and_each_is_fetched_once(client, proxy):
    def register(schema, *references):
        subject = unique("types/a b")
        client.register_schema(subject, Schema(json.dumps(schema), "AVRO", list(references)))
        return SchemaReference(schema["name"], subject, 1)

    space = unique("n").replace("-", "")
    user = register(USER | {"name": f"{space}.User"})
    buyer, seller = (
        register(record(f"{space}.{name}", user=user.name), user) for name in ("Buyer", "Seller")
    )
    sale = register(record(f"{space}.Sale", buyer=buyer.name, seller=seller.name), buyer, seller)
    value = {"buyer": {"user": ADA}, "seller": {"user": ADA}}
    data = framed(client.get_latest_version(sale.subject).schema_id, b"\2\6Ada" * 2)

    assert Avro(registry=proxy.url).decode(data) == value
    assert len(proxy.requests) == 4
    assert Avro(registry=proxy.url).encoder(sale.subject)(value) == data


def test_each_writer_is_read_as_the_reader_schema(registry, client):
    reader = record("User", id="long")
    reader["fields"].append({"name": "plan", "type": "string", "default": "free"})
    avro = Avro(reader, registry=registry)
    assert avro.decode(serializer(client, USER)(ADA)) == {"id": 1, "plan": "free"}
    newer = serializer(client, record("User", plan="string", id="int", age="int"))
    assert avro.decode(newer({"plan": "gold", "id": 2, "age": 36})) == {"id": 2, "plan": "gold"}


def test_an_invalid_decimal_is_read_as_bytes_and_registered_as_it_is(registry, client):
    schema, subject = (
        record(unique("D").replace("-", ""), a={"type": "bytes", "logicalType": "decimal"}),
        unique(),
    )
    data = Avro(schema, registry=registry).encoder(subject)({"a": b"\1"})
    assert json.loads(client.get_latest_version(subject).schema.schema_str) == schema
    assert Avro(registry=registry).decode(data) == {"a": b"\1"}


def test_a_lookup_never_blocks_and_is_shared_and_cached(client, proxy):
    data, avro, waits = serializer(client, USER)(ADA), Avro(registry=proxy.url), []
    proxy.unblocked.clear()
    for _ in range(50):
        with pytest.raises(NotReady) as pending:
            avro(data)
        waits.append(pending.value.future)
    assert not waits[0].cancel()
    proxy.unblocked.set()
    waits[-1].result(60)
    assert [avro(data) for _ in range(50)] == [ADA] * 50
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((503, b"busy"), "unavailable"),
        ((429, {}), "unavailable"),
        ((401, {"error_code": 40101}), "credentials"),
        ((403, b""), "credentials"),
        ((404, {"error_code": 404}), "check the URL"),
        ((200, b"<html>Sign in</html>"), "check the URL"),
        ((200, {"schema": '"int"', "references": [7]}), "unexpected response"),
    ],
)
def test_a_registry_failure_makes_the_record_wait_until_it_ends(client, proxy, response, cause):
    data, avro = serializer(client, USER)(ADA), Avro(registry=proxy.url)
    proxy.respond = lambda _: response
    assert isinstance(error := final_result(avro, data), RetryAfter)
    assert cause in str(error)
    proxy.respond = lambda _: None
    until(lambda: final_result(avro, data) == ADA)


def test_a_wrong_url_is_not_a_decode_error(registry, client):
    data = serializer(client, USER)(ADA)
    for url in f"http://127.0.0.1:{free_port()}", registry.partition("/apis")[0], f"{registry}/v1":
        assert isinstance(final_result(Avro(registry=url), data), RetryAfter)
        with pytest.raises(GuardianError, match=r"cannot be reached|check the URL"):
            Avro(registry=url).decode(data)


def test_an_unknown_id_is_a_bad_record_only_once_the_registry_has_known_another(registry, client):
    avro = Avro(registry=registry)
    assert isinstance(error := final_result(avro, framed(2**30)), Inconclusive)
    assert "the producers' registry?" in str(error)
    avro.decode(serializer(client, USER)(ADA))
    with pytest.raises(ValueError, match=f"has no schema {2**30}"):
        avro(framed(2**30))


def test_a_schema_that_has_not_reached_a_replica_yet_is_asked_for_again(client, proxy):
    proxy.respond = lambda _: NOT_FOUND if len(proxy.requests) % 2 else None
    avro = Avro(registry=proxy.url)
    assert avro.decode(serializer(client, USER)(ADA)) == ADA
    assert avro.decode(serializer(client, "string")("next")) == "next"


@pytest.mark.parametrize("data", [b"", b"\0\0", b'{"id": 1}', framed(0), framed(2**31)])
def test_a_record_without_the_framing_needs_no_lookup(data):
    with pytest.raises(ValueError, match="Confluent's framing"):
        Avro(registry=f"http://127.0.0.1:{free_port()}")(data)


def test_another_format_is_a_bad_record_and_a_wrong_default_is_not(proxy):
    proxy.respond = lambda _: (200, {"schema": "message A {}", "schemaType": "PROTOBUF"})
    with pytest.raises(ValueError, match="Protobuf, not Avro"):
        Avro(registry=proxy.url).decode(framed(1))
    wrong_default = record() | {"fields": [{"name": "a", "type": "string", "default": None}]}
    proxy.respond = lambda _: (200, {"schema": json.dumps(wrong_default)})
    assert Avro(registry=proxy.url).decode(framed(1)) == {"a": ""}


def test_the_cache_is_bounded_and_invalid_ids_evict_no_schema():
    def fetch(schema_id):
        if schema_id > 99:
            raise UnknownSchema
        return schema_id

    cache = Lookups(fetch, capacity=5)
    for schema_id in [*range(1, 8), *range(100, 120)]:
        final_result(cache.get, schema_id)
    assert [cache.get(schema_id) for schema_id in range(3, 8)] == [3, 4, 5, 6, 7]
    for evicted in 1, 100:
        with pytest.raises(NotReady):
            cache.get(evicted)


def test_credentials_are_sent_in_each_form_and_not_after_a_redirect(client, proxy):
    data, basic = serializer(client, USER)(ADA), "Basic " + base64.b64encode(b"ada:p@ss/1").decode()
    tokens = iter(["Bearer 1", "Bearer 2"])
    Avro(registry=proxy.url, auth=("ada", "p@ss/1")).decode(data)
    Avro(registry=proxy.url.replace("//", "//ada:p%40ss%2F1@")).decode(data)
    Avro(registry=proxy.url, headers={"Authorization": "Bearer 0\n"}).decode(data)
    Avro(USER, registry=proxy.url, headers=lambda: {"Authorization": next(tokens)}).encoder(unique())
    assert [request[2] for request in proxy.requests] == [basic, basic, "Bearer 0", "Bearer 1", "Bearer 2"]

    proxy.respond = lambda request: (
        request.headers["Authorization"] and (302, b"", ("Location", request.path))
    )
    assert Avro(registry=proxy.url, auth=("ada", "p@ss/1")).decode(data) == ADA
    assert proxy.requests[-1][2] is None


def test_no_secret_reaches_an_error(proxy):
    secret = "hunter2"

    def fail():
        raise RuntimeError(f"{secret} has expired")

    proxy.respond = lambda _: (401, {"message": f"{secret} is wrong"})
    for avro in (
        Avro(registry=proxy.url.replace("//", f"//ada:{secret}@")),
        Avro(registry=f"http://ada:{secret}@127.0.0.1:{free_port()}"),
        Avro(registry=proxy.url, headers={"Authorization": f"{secret}\nX: y"}),
        Avro(registry=proxy.url, headers=fail),
    ):
        assert isinstance(error := final_result(avro, framed(1)), RetryAfter)
        with pytest.raises(GuardianError) as refusal:
            avro.encoder("subject")(ADA)
        assert secret not in "".join(traceback.format_exception(refusal.value)) + repr(error) + repr(avro)


async def test_an_encoder_registers_only_what_is_new_and_allowed(client, proxy):
    avro, subject = Avro(USER, registry=proxy.url), unique()
    with pytest.raises(GuardianError, match="does not have this schema"):
        await avro.encoder_async(subject, register=False)
    data = (await avro.encoder_async(subject))(ADA)
    proxy.respond = lambda request: request.path.endswith("/versions") and (403, b"")
    assert (await avro.encoder_async(subject))(ADA) == data

    proxy.respond = lambda _: None
    client.set_compatibility(subject, "BACKWARD")
    with pytest.raises(GuardianError, match="refuses the schema"):
        await Avro(record("User", id="string"), registry=proxy.url).encoder_async(subject)
