import asyncio
import contextlib
import json
import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
from confluent_kafka import Message
from confluent_kafka.schema_registry import SchemaRegistryClient

from guardian import Avro, ConfigError, GuardianError, NeverRetry, testing
from guardian.consume.failures.diagnosis import diagnose
from guardian.consume.record import ReplayedMessage, record_of
from tests.apps.system import ROOT, new_database
from tests.codecs.samples import record, serializer
from tests.services.cluster import unique
from tests.services.ports import free_port
from tests.services.waiting import until, until_async

ITEMS = (
    "CREATE TABLE items (id integer PRIMARY KEY, name text DEFAULT 'none', price numeric CHECK (price >= 0))"
)


@pytest.fixture(scope="module")
def url(postgres):
    return new_database(postgres)


@pytest.fixture
def database(url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


def variables(url, **more):
    given = {"topics": "items", "database_url": url, "table": "items"} | more
    return {f"SINK_{name.upper()}": value for name, value in given.items()}


def run(app, *pairs, **options):
    records = [
        testing.record("items", json.dumps(v) if isinstance(v, dict) else v, k, **options) for k, v in pairs
    ]
    return testing.run(app, records, timeout=60)


def rows(database, table="items"):
    return database.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall()


@pytest.mark.parametrize("batch", [1, 500])
def test_a_row_is_its_keys_last_record_wherever_batches_end(load, url, database, batch):
    database.execute(ITEMS)
    result = run(
        load("sink", variables(url, batch=batch)),
        ("1", {"name": "old", "price": 1}),
        ("1", '{"price": 0.10000000000000000001}'),
        ("2", {"id": 2, "name": "gone"}),
        ("2", None),
        ("3", None),
        ("3", {"name": None}),
        (None, {"id": 4, "name": "'); DROP TABLE items; --"}),
    )
    assert (result.handled, result.dead_letters) == (7, [])
    assert rows(database) == [
        (1, "none", Decimal("0.10000000000000000001")),
        (3, None, None),
        (4, "'); DROP TABLE items; --", None),
    ]


def test_bad_rows_go_to_dead_letters_with_the_cause_and_their_batch_is_written(load, url, database):
    database.execute(ITEMS)
    bad = {
        ("1", "{"): "cannot be decoded",
        ("1", "[1]"): "should be a valid dictionary",
        ("1", '{"price": -1}'): "check constraint",
        ("1", '{"price": "free"}'): "invalid input syntax",
        ("1", '{"name": "\\u0000"}'): "Unicode",
        (
            "1",
            '{"name": ' + "[" * 990 + "]" * 990 + "}",
        ): "nested too deeply|recursion",  # depending on the Python version
        ("1", '{"name\\") --": 1}'): "no column takes",
        ("1", '{"id": 2}'): "key and value differ",
        ("one", "{}"): "invalid input syntax",
        (None, "{}"): "does not give the primary key",
        (None, None): "does not give the primary key",
    }
    result = run(load("sink", variables(url)), ("1", {"price": 1}), *bad, ("2", {"price": 2}))
    assert rows(database) == [(1, "none", 1), (2, "none", 2)]
    for letter, cause in zip(result.dead_letters, bad.values(), strict=True):
        assert re.search(cause, letter.error)


def test_a_redelivery_keeps_computed_defaults_and_an_unusual_refusal_blocks_nothing(load, url, database):
    database.execute(
        "CREATE TABLE items (id int PRIMARY KEY, u uuid DEFAULT gen_random_uuid(), "
        "at timestamptz DEFAULT CURRENT_TIMESTAMP, words tsvector)"
    )
    app = load("sink", variables(url))
    run(app, ("1", {}))
    before = rows(database)
    (letter,) = run(app, ("2", {"words": "'unclosed"}), ("1", {})).dead_letters
    assert "syntax error in tsvector" in letter.error
    assert rows(database) == before


def test_a_redelivery_that_collides_with_a_newer_row_is_no_dead_letter(load, url, database):
    database.execute("CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE)")
    app = load("sink", variables(url))
    changes = [(key, {"name": name}) for key, name in ["1w", "1x", "1y", "2x", "3y"]]
    for _ in range(2):
        assert [letter.record.key for letter in run(app, *changes, timestamp=1).dead_letters] == [b"3"]
        assert rows(database) == [(1, "y"), (2, "x")]
    database.execute("TRUNCATE items")
    run(app, *changes, timestamp=1)
    assert rows(database) == [(1, "y"), (2, "x")]


def test_names_are_quoted_and_keys_may_have_several_columns(load, url, database):
    database.execute(
        '''CREATE SCHEMA "My.Shop"; CREATE TABLE "My.Shop"."a""; %s $1" (
               "select" text, "Two ""Words""" int, n serial, doc jsonb, tags text[],
               twice int GENERATED ALWAYS AS ("Two ""Words""" * 2) STORED, PRIMARY KEY ("select", "Two ""Words"""))'''
    )
    more = {"table": 'a"; %s $1', "table_schema": "My.Shop", "key_format": "json", "unknown_fields": "ignore"}
    first, second = (json.dumps({"select": "s", 'Two "Words"': number}) for number in (1, 2))
    changes = (
        (first, {}),
        (second, {}),
        (first, {"doc": {"a": [1.5]}, "tags": ["x"], "extra": 1}),
        (second, None),
    )
    run(load("sink", variables(url, **more)), *changes)
    assert rows(database, '"My.Shop"."a""; %s $1"') == [("s", 1, 1, {"a": [1.5]}, ["x"], 2)]


def test_avro_types_reach_their_columns(load, url, database, registry):
    database.execute(
        "CREATE TABLE items (id bigint PRIMARY KEY, at timestamptz, day date, price numeric, u uuid, raw bytea, f real)"
    )
    schema = record(
        at={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        u={"type": "string", "logicalType": "uuid"},
        raw="bytes",
        f="double",
    )
    row = (
        datetime.now(UTC),
        date(2020, 2, 29),
        Decimal("12345678901234567890.12"),
        UUID(int=7),
        b"\0\xff",
        -1e999,
    )
    value = {field["name"]: each for field, each in zip(schema["fields"], row, strict=True)}
    client = SchemaRegistryClient({"url": registry})
    key, write = serializer(client, "long"), serializer(client, schema)

    run(
        load("sink", variables(url, format="avro", avro_schema=json.dumps(schema))),
        ("1", Avro(schema).encode(value)),
    )
    framed = load(
        "sink", variables(url, format="avro", key_format="avro", registry_url=registry, avro_schema="")
    )
    run(framed, (key(2), write(value)), (key(3), write(value)), (key(3), None))
    assert rows(database) == [(1, *row), (2, *row)]


async def test_it_waits_for_a_lost_table_and_for_a_new_fields_column(load, url, database, kafka):
    database.execute(ITEMS)
    topic = kafka.create_topic()
    app = load("sink", variables(url, topics=topic, group=kafka.unique()))

    def count(outcome):
        return sum(handler["outcomes"][outcome] for handler in app.status()["handlers"])

    async with app.running(kafka.settings):
        database.execute("ALTER TABLE items RENAME TO away")
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        kafka.produce(topic, [(str(number), "{}") for number in range(20)])
        await until_async(lambda: count("deferred") >= 3)
        database.execute("ALTER TABLE away RENAME TO items")
        await until_async(lambda: count("handled") == 20)
        failed = count("failed")
        kafka.produce(topic, [(str(number), '{"colour": "red"}') for number in range(20)])
        await until_async(lambda: count("failed") >= failed + 8)
        database.execute("ALTER TABLE items ADD colour text")
        await until_async(lambda: count("handled") == 40)
        assert count("dead_lettered") == 0
    assert [row[-1] for row in rows(database)] == ["red"] * 20


def test_after_sigkill_and_a_restart_the_table_equals_the_topic(url, database, kafka, guardian):
    database.execute(ITEMS)
    topic, group, rng = kafka.create_topic(4), kafka.unique(), random.Random(1)
    changes = [(rng.randrange(2000), rng.choice([None, n, n, n])) for n in range(20_000)]
    changes[100::5000] = [(7, -1)] * 4
    records = [(str(key), None if price is None else json.dumps({"price": price})) for key, price in changes]
    expected = {key: price for key, price in changes if price != -1}
    locked_key = next(key for key, price in changes[12_000:] if price is not None)
    env = variables(url, topics=topic, group=group, batch=100) | {
        "GUARDIAN_BOOTSTRAP_SERVERS": kafka.bootstrap,
        "GUARDIAN_KAFKA_SESSION_TIMEOUT_MS": 3000,
    }

    kafka.produce(topic, records[:5000])
    first = guardian.spawn("run", "consumers.sink:app", env=env, cwd=ROOT)
    first.wait_until(lambda: kafka.committed(group, topic))
    with psycopg.connect(url) as other:  # holds one row, so that the kill finds a batch half written
        other.execute("INSERT INTO items VALUES (%s) ON CONFLICT (id) DO UPDATE SET name = ''", [locked_key])
        kafka.produce(topic, records[5000:])
        blocked = (
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        first.wait_until(lambda: database.execute(blocked).rowcount)
        first.kill()
        other.rollback()
    assert sum(kafka.committed(group, topic).values()) < len(records)

    second = guardian.spawn("run", "consumers.sink:app", env=env, cwd=ROOT)
    second.wait_until(lambda: sum(kafka.committed(group, topic).values()) == len(records))
    assert rows(database) == sorted(
        (key, "none", price) for key, price in expected.items() if price is not None
    )
    assert {letter.value() for letter in kafka.read(f"{topic}.{group}.dlq")} == {b'{"price": -1}'}
    second.terminate()
    until(lambda: second.poll() is not None)
    assert second.returncode == 0, second.output


async def test_a_replay_never_undoes_a_later_record_of_its_row(load, url, database, kafka, guardian):
    database.execute(ITEMS)
    topic, group = kafka.create_topic(), kafka.unique()
    refused = '{"price": -1}'
    changes = {
        "overwritten": [("1", refused), ("01", '{"price": 5}')],
        "deleted": [("2", refused), ("2", None)],
        "last of its row": [("3", '{"price": 5}'), ("3", refused)],
        "alone": [("4", refused)],
        "refused twice": [("5", refused), ("5", '{"price": -2}')],
        "undecodable": [("6", "{"), ("6", '{"price": 5}')],
    }
    records = [record for each in changes.values() for record in each]
    kafka.produce(topic, records)
    env = variables(url, topics=topic, group=group)
    async with load("sink", env).running(kafka.settings):
        await until_async(
            lambda: asyncio.to_thread(lambda: kafka.committed(group, topic) == {0: len(records)}),
            interval=0.2,
        )

    database.execute("ALTER TABLE items DROP CONSTRAINT items_price_check")
    result = guardian("dlq", "replay", "consumers.sink:app", "-b", kafka.bootstrap, env=env, cwd=ROOT)
    assert "6 handled, and 1 failed again" in result.stdout, result.stderr
    assert {key: price for key, _, price in rows(database)} == {1: 5, 3: -1, 4: -1, 5: -2, 6: 5}


def change(key, value, offset=0, written=1, kind=Message):
    return record_of(kind("items", 0, offset, key, value, [], timestamp=(1, written)))


@pytest.mark.parametrize(
    ("offset", "written", "price", "stays_a_letter"),
    [
        pytest.param(500, 1000, 5, True, id="from before the topic was made again"),
        pytest.param(3, 3000, 5, True, id="from after it was made again"),
        pytest.param(7, 1000, 5, False, id="at the same offset of the old topic"),
        pytest.param(3, 2000, 5, False, id="earlier"),
        pytest.param(8, 2000, 9, False, id="later"),
    ],
)
async def test_a_replay_whose_order_is_in_doubt_is_neither_written_nor_lost(
    load, url, database, offset, written, price, stays_a_letter
):
    database.execute(ITEMS)
    app = load("sink", variables(url, connections=1))
    write = app.handlers[0].function
    async with app.hooks():
        await write([change("1", {"price": 5}, 7, 2000)])
        with pytest.raises(NeverRetry, match="disagree") if stays_a_letter else contextlib.nullcontext():
            await write([change("1", {"price": 9}, offset, written, ReplayedMessage)])
    assert rows(database) == [(1, "none", price)]


async def test_a_short_run_of_refused_rows_goes_at_once_and_a_long_one_is_held(load, url, database):
    database.execute(ITEMS)
    app = load("sink", variables(url, connections=1, max_refused=4))
    (handler,) = app.handlers
    bad = change("1", {"price": -1})

    async def fault(*records):
        with pytest.raises(Exception, match="check constraint") as raised:
            await handler.function(records)
        return diagnose(raised.value, handler).fault

    async with app.hooks():
        await fault(bad, bad)
        assert [await fault(bad) for _ in range(6)] == ["never retry"] * 4 + ["unknown"] * 2
        assert await fault(change("1", {"price": -1}, kind=ReplayedMessage)) == "never retry"
        await handler.function([change("2", None)])
        assert await fault(bad) == "unknown"
        await handler.function([change("2", {})])
        assert await fault(bad) == "never retry"


def test_a_role_that_may_not_create_tables_is_told_what_to_run(load, url, database):
    role = unique("sink")
    database.execute(f"""{ITEMS}; CREATE ROLE "{role}"; GRANT USAGE ON SCHEMA public TO "{role}" """)
    env = variables(f"{url}?role={role}")
    with pytest.raises(ConfigError, match=r"cannot create public\.sink_positions_items") as raised:
        run(load("sink", env))
    database.execute(str(raised.value).split("`")[1])
    database.execute(f'GRANT SELECT, INSERT, UPDATE ON items, sink_positions_items TO "{role}"')
    assert run(load("sink", env), ("1", {})).handled == 1


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"table": ""}, "set SINK_TABLE"),
        ({"table": "", "tabel": "items"}, "no setting SINK_TABEL; did you mean SINK_TABLE"),
        ({"batch": "many"}, "SINK_BATCH: .* integer"),
        ({"format": "avro"}, "needs SINK_REGISTRY_URL"),
        ({"table": "Items", "port": "tcp://set-by-kubernetes"}, "there is no table 'Items'"),
        ({}, "needs a primary key"),
        ({"database_url": "postgresql://ada:hunter2/x@127.0.0.1/a"}, "URL is not like"),
    ],
)
def test_a_wrong_setting_is_named(load, url, database, more, cause):
    database.execute("CREATE TABLE items (id integer)")
    with pytest.raises(ConfigError, match=cause) as raised:
        run(load("sink", variables(url, **more)))
    assert "hunter2" not in str(raised.value)


def test_an_unreachable_database_stops_the_start_without_its_password(load):
    with pytest.raises(GuardianError, match="cannot connect to PostgreSQL") as raised:
        run(load("sink", variables(f"postgresql://ada:hunter2@127.0.0.1:{free_port()}/a")))
    assert "hunter2" not in str(raised.value)
