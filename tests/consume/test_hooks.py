"""Start-up and shutdown hooks."""

import asyncio
import contextlib
import subprocess
import sys

import pytest

from guardian import App, ConfigError, testing


@pytest.fixture
def events():
    return []


@pytest.fixture
def app(events):
    app = App("billing")
    app.handler("t")(lambda record: events.append("record"))
    return app


@pytest.fixture(
    params=["plain", "async", "contextmanager", "asynccontextmanager", "behind a lambda", "lifespan"]
)
def yielding(request, events):
    def plain():
        events.append("open")
        yield
        events.append("close")

    async def on_the_loop():
        events.append("open")
        yield
        await asyncio.sleep(0)
        events.append("close")

    return {
        "plain": plain,
        "async": on_the_loop,
        "contextmanager": contextlib.contextmanager(plain),
        "asynccontextmanager": contextlib.asynccontextmanager(on_the_loop),
        "behind a lambda": lambda: on_the_loop(),
        "lifespan": lambda: contextlib.asynccontextmanager(on_the_loop)(),
    }[request.param]


def test_what_follows_a_yield_runs_at_shutdown_in_reverse_order(app, events, yielding):
    app.on_shutdown(lambda: events.append("first declared"))
    app.on_startup(yielding)
    app.on_shutdown(lambda: events.append("last declared"))
    testing.run(app, [testing.record("t")], timeout=120)
    assert events == ["open", "record", "last declared", "close", "first declared"]


def test_a_failed_start_closes_only_what_a_yield_had_opened(app, events, yielding):
    app.on_startup(yielding)
    app.on_shutdown(lambda: events.append("shutdown"))
    app.on_startup(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        testing.run(app, [])
    assert events == ["open", "close"]


def test_a_hook_that_would_not_run_is_refused(app):
    def returns_early():
        yield from ()

    with pytest.raises(ConfigError, match="declare it with on_startup"):
        app.on_shutdown(returns_early)
    with pytest.raises(ConfigError, match="never run"):
        app.on_dead_letter(lambda record, error: (yield))
    with pytest.raises(ConfigError, match="no argument"):
        app.on_startup(lambda app: None)
    app.on_startup(returns_early)
    with pytest.raises(ConfigError, match="returned before its yield"):
        testing.run(app, [])


def test_a_test_may_leave_out_the_hooks_and_the_pools_that_they_open(app):
    opened = {}
    app.on_startup(lambda: pytest.fail("it ran"))
    app.on_shutdown(lambda: pytest.fail("it ran"))
    app.handler("u", name="pooled", pools=[lambda: opened["db"]])(lambda record: None)
    assert testing.run(app, [testing.record("u")], hooks=False, timeout=120).handled == 1


def test_plain_hooks_may_use_djangos_orm(tmp_path):
    code = f"""
import contextvars, django
from django.conf import settings
from django.db import connection
from guardian import App, testing

settings.configure(DATABASES={{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": r"{tmp_path}/db"}}}})
app, tenant = App("billing"), contextvars.ContextVar("tenant")

def execute(sql):
    return connection.cursor().execute(sql).fetchall()

app.on_startup(django.setup)
app.on_shutdown(lambda: print(*(name for name, in execute("select * from steps"))))
app.on_startup(lambda: execute("create table steps (name)"))

@app.on_startup
def around():
    token = tenant.set("acme")
    execute("insert into steps values ('open')")
    yield
    execute("insert into steps values ('close')")
    tenant.reset(token)

app.handler("t")(lambda record: execute(f"insert into steps values ('{{tenant.get()}}')"))
testing.run(app, [testing.record("t")], timeout=120)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "open acme close\n"
