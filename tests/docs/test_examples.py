"""Runs the examples in README.md and docs/consuming.md. Those on other pages are run by that area's tests."""

import asyncio

import psycopg
import pytest
import yaml

from guardian import testing
from guardian.service.config import Config
from tests.docs.pages import blocks


def example(text, **replacements):
    [code] = [block for block in blocks("docs/consuming.md", "python") if text in block]
    for old, new in replacements.items():
        code = code.replace(old, new)
    exec(code, names := {})
    return names


def test_the_readmes_producer_feeds_its_consumer(kafka, guardian, tmp_path):
    topic, group = kafka.create_topic(), kafka.unique("billing")
    consumer, producer = (
        code.replace('"orders"', repr(topic))
        .replace('"billing"', repr(group))
        .replace("localhost:9092", kafka.bootstrap)
        for code in blocks("README.md", "python")
    )
    exec(producer, {})
    (tmp_path / "billing.py").write_text(consumer)
    process = guardian.spawn(
        "run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path, env={"PYTHONUNBUFFERED": 1}
    )
    process.wait_for_output("None 5")


def test_the_readmes_rule_is_valid():
    [rule] = Config.parse(yaml.safe_load(blocks("README.md", "yaml")[0])).protect
    assert (rule.group, rule.topic, rule.max_age) == ("billing", "orders", 30)


@pytest.mark.parametrize(
    ("text", "topic"), [("# billing.py", "orders"), ("batch=", "views.eu"), ('"invoicing"', "orders")]
)
def test_a_handler_takes_its_record(text, topic):
    assert testing.run(example(text)["app"], [testing.record(topic, '{"total": 5}')]).handled == 1


def test_the_testing_example():
    assert example("testing.run")["result"].handled == 1


def test_the_pool_example(postgres):
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute("create table bills (key bytea primary key)")
        app = example("AsyncConnectionPool", **{"postgresql:///shop": postgres})["app"]
        testing.run(app, [testing.record("orders", key="a")], timeout=60)
        assert db.execute("select key from bills").fetchall() == [(b"a",)]


async def test_the_lifespan_example(kafka):
    topic, handled = kafka.create_topic(), asyncio.Event()
    kafka.produce(topic, ["x"])
    names = example("lifespan", billing=kafka.unique(), **{"localhost:9092": kafka.bootstrap})

    @names["consumer"].handler(topic)
    async def handle(record):
        handled.set()

    async with names["lifespan"](names["api"]):
        assert await asyncio.wait_for(handled.wait(), 120)
