"""Short versions of the failure scenarios on real Kafka, with default settings and real libraries' errors."""

import asyncio
import json
import urllib.error
import urllib.request
from collections import defaultdict

import httpx
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.consume.status import shows, status
from tests.failures.stubs import closed_url, http_server, no_proxy  # noqa: F401
from tests.services import ports
from tests.services.waiting import until, until_async

COUNT = 600


class BillingError(Exception):
    pass


def load(kafka, keys):
    topic = kafka.create_topic(3)
    kafka.produce(topic, [(str(n % keys), str(n)) for n in range(COUNT)])
    return topic


async def test_outages_of_every_kind_are_waited_out_while_some_records_are_ignored(kafka, group, postgres):
    """One handler for each kind and number of keys, side by side."""
    app, down, handled = group.app(), True, defaultdict(list)

    async def get(url):
        (await client.get(url)).raise_for_status()

    async def in_a_task_group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(get(closed_url()))

    async def wrapped():
        try:
            await get(f"{server}/hangs-up")
        except httpx.HTTPError as error:
            raise BillingError from error

    async def read_only():
        await database.execute("create table bills ()")

    async def own():
        raise BillingError

    def declare(fail, keys):
        topic = load(kafka, keys)

        @app.handler(topic, name=topic, decode=int)
        async def handle(record):
            if down and record.value % 5:
                await fail()
            handled[topic, record.key].append(record.value)

        return topic

    options = make_conninfo(postgres, options="-c default_transaction_read_only=on")
    with http_server() as server:
        kinds = in_a_task_group, wrapped, read_only, own, lambda: get(f"{server}/503")
        topics = [declare(fail, keys) for fail in kinds for keys in (50, COUNT)]
        database = await psycopg.AsyncConnection.connect(options, autocommit=True)
        async with database, httpx.AsyncClient() as client, app.running():
            await until_async(lambda: (each := app.status()["handlers"]) and all(h["holding"] for h in each))
            assert [handler["holding"]["fault"] for handler in app.status()["handlers"]].count("unknown") == 2
            assert app.status()["ready"]
            down = False
            for topic in topics:
                await group.commits(topic, COUNT)
    assert [group.letters(topic) for topic in topics] == [[]] * len(topics)
    assert sum(map(len, handled.values())) == COUNT * len(topics)
    assert all(values == sorted(values) for values in handled.values())


@pytest.mark.parametrize("keys", [50, COUNT])
async def test_bad_records_become_dead_letters_whatever_their_error(kafka, group, postgres, keys):
    topic, app = load(kafka, keys), group.app()
    table = group.name.replace("-", "_")

    @app.handler(topic, decode=int, timeout="1s")
    async def handle(record):
        await asyncio.sleep(0.002)
        match record.value:
            case 1:
                raise KeyError("id")
            case 12:
                (await client.get(f"{server}/400")).raise_for_status()
            case 23:  # ProgramLimitExceeded
                await database.execute(
                    f"insert into {table} select string_agg(md5(n::text), '') from generate_series(1, 999) n"
                )
            case 34:
                raise BillingError
            case 45:
                await asyncio.sleep(60)

    async def keep_producing():
        while len(group.letters(topic)) < 5:
            await asyncio.to_thread(kafka.produce, topic, [(None, "0")] * 50)
            await asyncio.sleep(0.5)

    database = await psycopg.AsyncConnection.connect(postgres, autocommit=True)
    await database.execute(f"create table {table} (id text primary key)")
    with http_server() as server:
        async with database, httpx.AsyncClient() as client, app.running():
            await asyncio.wait_for(keep_producing(), 90)
    assert sorted(int(letter.value()) for letter in group.letters(topic)) == [1, 12, 23, 34, 45]


async def test_healthy_records_get_past_thousands_of_bad_ones_on_their_partition(kafka, group):
    topic, app = kafka.create_topic(), group.app()
    kafka.produce(topic, [(f"bad {n % 50}", "{}") for n in range(5000)])
    app.handler(topic, decode="json")(lambda record: record.value["id"])
    async with app.running():
        await shows(app, in_flight=5000, failing=50)
        assert status(app)["outcomes"]["dead_lettered"] == 0
        await asyncio.to_thread(kafka.produce, topic, [(str(n), '{"id": 1}') for n in range(100)])
        await until_async(lambda: status(app)["outcomes"]["handled"] == 100)
        await until_async(lambda: status(app)["outcomes"]["dead_lettered"] >= 50)


def test_a_deploy_that_fails_every_record_is_stuck_until_it_is_told_the_way_out(
    kafka, group, guardian, write_app, tmp_path, monkeypatch
):
    def get(path):
        try:
            with urllib.request.urlopen(f"http://{address}{path}", timeout=10) as response:
                return response.read().decode()
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    topic, address = load(kafka, COUNT), f"127.0.0.1:{ports.free_port()}"
    write_app(f"""
        from guardian import App
        app = App("{group.name}")
        app.handler("{topic}", name="bill")(lambda record: {{}}["total"])
    """)
    arguments = "run", "billing:app", "-b", kafka.bootstrap, "--listen", address
    process = guardian.spawn(*arguments, cwd=tmp_path)
    until(lambda: get("/healthz") == "stuck\n", 90)
    [handler] = json.loads(get("/status"))["handlers"]
    assert (handler["holding"]["error"], handler["holding"]["records"]) == ("KeyError: 'total'", COUNT)
    assert get("/readyz") == 503
    assert 'guardian_consumer_holding_seconds{error="KeyError",fault="record"' in get("/metrics")
    process.wait_until(
        lambda: "stuck since" in process.output and "--dead-letter-on KeyError" in process.output
    )
    process.terminate()
    assert (process.wait(30), group.letters(topic)) == (0, [])

    monkeypatch.setenv("GUARDIAN_DEAD_LETTER_ON", "TypeError, KeyError")
    process = guardian.spawn(*arguments, cwd=tmp_path)
    process.wait_until(lambda: sum(kafka.committed(group.name, topic).values()) == COUNT)
    assert len(group.letters(topic)) == COUNT
