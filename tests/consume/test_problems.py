"""A consumer that cannot consume fails, or is not ready, and names the cause."""

import asyncio

import pytest

from guardian import App, GuardianError
from tests.consume.status import shows
from tests.services.waiting import until_async


async def shows_problem(app, *parts):
    await until_async(
        lambda: all(part in (app.status().get("problem") or "") for part in parts), message=app.status
    )
    assert not app.status()["ready"]


@pytest.mark.parametrize(
    ("commit", "cause"), [({}, "has no commit"), ({0: 50}, "offset 50 is not in its log")]
)
async def test_a_consumer_that_may_not_reset_its_offset_fails(kafka, group, commit, cause):
    topic = kafka.create_topic()
    kafka.produce(topic, ["x"])
    if commit:
        kafka.commit(group.name, topic, commit)
    (app := group.app({"auto.offset.reset": "none"})).handler(topic)(lambda record: None)
    with pytest.raises(GuardianError, match=rf"{topic}\[0\] .*{cause}.*--reset-offsets"):
        await asyncio.wait_for(app.serve(asyncio.Event()), 30)
    assert await group.committed(topic) == commit


async def test_a_member_that_is_refused_is_never_ready_until_it_is_let_in(kafka, group):
    topic = kafka.create_topic()
    first, second = group.app(), group.app({"partition.assignment.strategy": "cooperative-sticky"})
    for app in first, second:
        app.handler(topic)(lambda record: None)

    def is_refused():
        assert not second.status()["ready"]
        return "same partition.assignment.strategy" in (second.status().get("problem") or "")

    serving = asyncio.create_task(first.serve(stop := asyncio.Event()))
    await shows(first, partitions=1)
    async with second.running():
        await until_async(is_refused)
        stop.set()
        await serving
        await until_async(lambda: second.status()["ready"])


async def test_a_member_that_gets_no_partition_is_ready(kafka, group, protocol):
    topic, first, second = kafka.create_topic(), group.app(protocol), group.app(protocol)
    for app in first, second:
        app.handler(topic)(lambda record: None)
    async with first.running():
        await shows(first, partitions=1)
        async with second.running():
            await until_async(lambda: first.status()["ready"] and second.status()["ready"])


@pytest.mark.parametrize(
    ("resource", "lesser_right"), [("group", None), ("topic", None), ("topic", "describe")]
)
async def test_a_missing_right_is_named_until_it_is_granted(secured_kafka, resource, lesser_right):
    names = {"group": secured_kafka.unique("group"), "topic": secured_kafka.create_topic()}
    rights = [("read", kind, name) for kind, name in names.items() if kind != resource]
    login = secured_kafka.user(rights + [(lesser_right, resource, names[resource])] * bool(lesser_right))
    app = App(names["group"], kafka=login | {"topic.metadata.refresh.interval.ms": 500})
    app.handler(names["topic"])(lambda record: None)
    async with app.running():
        await shows_problem(app, names[resource], f"grant this client Read on the {resource}")
        secured_kafka.allow(login["sasl.username"], [("read", resource, names[resource])])
        await until_async(lambda: app.status()["ready"], message=app.status)
