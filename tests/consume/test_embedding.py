"""An app inside other frameworks."""

import asyncio
import contextlib
import json
import socket
import subprocess
import sys

import httpx
import psycopg
import psycopg_pool
import pytest
from fastapi import FastAPI
from psycopg.conninfo import conninfo_to_dict

from guardian import ConfigError
from guardian.consume.monitoring.status import StatusSnapshot
from tests.services.waiting import until, until_async


async def test_an_app_runs_in_a_fastapi_lifespan_and_shares_its_pool(kafka, group, postgres):
    topic = kafka.create_topic()
    kafka.produce(topic, ["x"] * 200)
    app, pool = group.app(), psycopg_pool.AsyncConnectionPool(postgres, min_size=2, open=False, timeout=30)
    release = asyncio.Event()

    @app.handler(topic, pools=[pool], concurrency=50)
    async def handle(record):
        async with pool.connection():
            await release.wait()

    @contextlib.asynccontextmanager
    async def lifespan(_):
        async with pool, app.running():
            yield

    api = FastAPI(lifespan=lifespan)

    @api.get("/")
    async def index():
        async with pool.connection():
            return app.status()["state"]

    client = httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://api")
    async with api.router.lifespan_context(api), client:
        while (await client.get("/")).json() != "paused":
            await asyncio.sleep(0.2)
        release.set()
        await group.commits(topic, 200)
    assert app.status()["state"] == "stopped"


async def test_an_embedded_app_starts_while_kafka_is_away_and_joins_later(kafka, group, caplog):
    topic, handled = kafka.create_topic(), asyncio.Event()
    kafka.produce(topic, ["x"])

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def forward(reader, writer):
        from_broker, to_broker = await asyncio.open_connection(*kafka.bootstrap.split(",")[0].split(":"))
        await asyncio.gather(copy(reader, to_broker), copy(from_broker, writer))

    with socket.socket() as bootstrap:  # It refuses connections until it listens.
        bootstrap.bind(("127.0.0.1", 0))
        app = group.app({"bootstrap.servers": f"127.0.0.1:{bootstrap.getsockname()[1]}"})

        @app.handler(topic)
        async def handle(record):
            handled.set()

        async with app.running():
            await until_async(lambda: "cannot reach Kafka" in (app.status()["problem"] or ""), 120)
            assert (app.status()["live"], app.status()["ready"]) == (True, False)
            assert "is not consuming yet" in caplog.text
            with contextlib.closing(await asyncio.start_server(forward, sock=bootstrap)):
                await asyncio.wait_for(handled.wait(), 120)
                await until_async(lambda: app.status()["ready"], 120)


async def test_a_wrong_property_still_fails_an_embedded_start(group):
    app = group.app({"bootstrap.server": "x"})
    app.handler("t")(print)
    app.on_startup(lambda: pytest.fail("it ran"))
    with pytest.raises(ConfigError, match=r"bootstrap\.server"):
        async with app.running():
            pytest.fail("it started")


def test_django_handlers_keep_few_connections_and_outlast_their_loss(
    kafka, group, postgres, guardian, write_app, tmp_path
):
    topic, table, url = kafka.create_topic(), group.name.replace("-", "_"), conninfo_to_dict(postgres)
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": url["dbname"],
        "CONN_MAX_AGE": None,
        "OPTIONS": url | {"application_name": table},
    }
    write_app(f"""
        import django
        from django.conf import settings
        from django.db import models
        from guardian import App

        settings.configure(DATABASES={{"default": {database}}})
        django.setup()

        class Payment(models.Model):
            class Meta:
                app_label, db_table = "billing", "{table}"

        app = App("{group.name}")
        app.handler("{topic}", concurrency=3)(lambda record: Payment.objects.get_or_create(id=record.offset + 1))
    """)
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute(f"create table {table} (id bigint primary key)")
        guardian.spawn("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path)
        for total in 100, 200:
            kafka.produce(topic, ["x"] * 100)
            until(lambda: kafka.committed(group.name, topic) == {0: total}, 120, interval=0.3)  # noqa: B023
            # What a restart of the server does to them.
            ended = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = %s"
            assert 1 <= db.execute(ended, [table]).rowcount <= 3
        assert db.execute(f"select count(*) from {table}").fetchone() == (200,)


def test_a_blocked_loop_fails_liveness_and_a_paused_one_does_not():
    snapshot = StatusSnapshot("g")
    snapshot.publish({"state": "paused", "connected": False, "handlers": []}, now=0)
    assert (snapshot.read(59)["live"], snapshot.read(59)["ready"]) == (True, False)
    assert (snapshot.read(61)["live"], snapshot.read(61)["state"]) == (False, "stuck")


def test_a_consumer_imports_no_terminal_or_web_library():
    code = "import json, sys; from guardian import App, Producer; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"click", "rich", "textual", "starlette", "uvicorn"} & set(modules)
