"""Handlers that block the event loop or leave the process, and a fault in the dispatcher."""

import pytest

from guardian.consume.processing.runner import HandlerRunner
from tests.consume.status import shows
from tests.services.waiting import until_async

BLOCKING_APP = """
    import asyncio, time
    from guardian import App

    app = App("{group}")

    @app.handler("{topic}", concurrency=8)
    async def bill(record):
        print("started", flush=True)
        if {awaits_first}:
            await asyncio.sleep(0.01)
        time.sleep(0.6)
"""


@pytest.mark.parametrize("awaits_first", [False, True])
def test_a_handler_that_blocks_the_loop_is_named_and_commits_and_stops_go_on(
    kafka, group, guardian, write_app, tmp_path, awaits_first
):
    topic = kafka.create_topic()
    kafka.produce(topic, ["x"] * 1000)
    write_app(BLOCKING_APP.format(group=group.name, topic=topic, awaits_first=awaits_first))
    process = guardian.spawn("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path)
    process.wait_until(lambda: kafka.committed(group.name, topic).get(0, 0) > 1)
    process.terminate()
    assert (started := process.output.count("started")) < 24
    assert process.wait(30) == 0
    assert kafka.committed(group.name, topic) == {0: process.output.count("started")}
    assert process.output.count("started") <= started + 2
    assert "bill blocked the event loop for" in process.output


async def test_an_error_in_a_dispatch_ends_the_consumer(kafka, group, monkeypatch):
    app = group.app()
    app.handler(kafka.create_topic())(lambda record: None)
    with pytest.raises(ZeroDivisionError):
        async with app.running():
            await shows(app, partitions=1)
            monkeypatch.setattr(HandlerRunner, "dispatch", lambda *_: 1 / 0)
            await until_async(lambda: not app.status()["live"])
