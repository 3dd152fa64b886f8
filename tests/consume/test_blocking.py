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


def test_an_exit_in_a_handlers_task_fails_its_record_and_one_elsewhere_ends_the_process(
    kafka, group, guardian, write_app, tmp_path
):
    topic = kafka.create_topic()
    kafka.produce(topic, ["bad"])
    write_app(f"""
        import asyncio, sys
        from guardian import App

        app, tasks = App("{group.name}"), []

        async def leave(status, after=0):
            await asyncio.sleep(after)
            sys.exit(status)

        @app.handler("{topic}", dead_letter_on=SystemExit)
        async def bill(record):
            await asyncio.gather(leave(0))

        @app.on_dead_letter
        async def report(record, error):
            tasks.append(asyncio.create_task(leave(7, after=1.5)))
    """)
    assert guardian("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path).returncode == 7
    assert (len(group.letters(topic)), kafka.committed(group.name, topic)) == (1, {0: 1})
