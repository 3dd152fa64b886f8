"""What a dead letter leaves behind: an error in the log and in Sentry, and a hook that no crash skips."""

import asyncio
import contextvars
import json
import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Message

from guardian import App, NeverRetry, testing
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from guardian.testing import record
from tests.docs.pages import blocks
from tests.services.waiting import until_async

# In a process of its own, since Sentry patches `logging` and `threading` for good.
WITH_SENTRY = """
import functools, json, sentry_sdk
from guardian import App, testing

class Local(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            print(json.dumps(event))

sentry_sdk.init = functools.partial(sentry_sdk.init, transport=Local, auto_enabling_integrations=False)
{setup}
app = App("billing")

@app.handler("orders", decode="json")
async def bill(record):
    1 / record.value["total"]

values = ["{{}}"] * 7 + ['{{"total": 0}}'] * 2 + ["{{"]
assert len(testing.run(app, [testing.record("orders", v) for v in values], timeout=60).dead_letters) == 10
"""


def test_sentry_gets_each_cause_of_ten_dead_letters_with_its_traceback():
    program = WITH_SENTRY.format(setup=blocks("docs/tracing.md", "python")[1])
    environment = os.environ | {"SENTRY_DSN": "http://key@127.0.0.1/1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    events = {e["exception"]["values"][-1]["type"]: e for e in map(json.loads, output.splitlines())}
    assert events.keys() == {"KeyError", "ZeroDivisionError", "NeverRetry"}
    assert events["KeyError"]["exception"]["values"][-1]["stacktrace"]["frames"][-1]["function"] == "bill"
    assert {"topic": "orders", "partition": 0, "offset": 9}.items() <= events["NeverRetry"]["extra"].items()


def test_a_frequent_cause_is_logged_once_and_hides_no_other(caplog):
    app = App("billing")

    @app.handler("t", attempts=1)
    async def bill(record):
        if record.value:
            raise KeyError("rare")
        raise KeyError(record.offset)

    began = time.monotonic()
    testing.run(app, [record("t")] * 200 + [record("t", "rare")], timeout=60)
    errors = [line.exc_info[1].args[0] for line in caplog.records if line.levelno == logging.ERROR]
    assert {0, "rare"} <= set(errors)
    assert len(errors) <= 2 + (time.monotonic() - began) // 10


@pytest.mark.parametrize("ending", ["returns", "is cancelled by its own code", "is revoked"])
async def test_the_commit_waits_for_a_dead_letters_hook_while_its_key_goes_on(ending):
    app, release, handled = App("billing"), asyncio.Event(), []

    class Writer:
        async def dead_letter(self, message, error, attempts):
            handled.append("dead letter")

    @app.handler("t")
    async def bill(record):
        if record.offset == 1:
            raise NeverRetry
        handled.append(record.offset)

    @app.on_dead_letter
    async def report(record, error):
        await release.wait()
        if ending == "is cancelled by its own code":
            raise asyncio.CancelledError

    engine = Engine(app.handlers, Writer())
    engine.assign(("t", 0), OffsetTracker(0))
    runner, partition = engine.assigned["t", 0]
    runner.accept(partition, range(3), [Message("t", 0, offset, b"k", b"") for offset in range(3)])
    await until_async(lambda: handled == [0, "dead letter", 2])
    # Offset 2 is not noted as finished either: after a crash it has to follow offset 1 again.
    assert partition.offsets.checkpoint()[:2] == (1, [])
    if ending == "is revoked":
        await engine.drain(engine.revoke([("t", 0)]), 0)
    else:
        release.set()
    await until_async(lambda: not partition.records)
    await engine.close()
    assert partition.offsets.checkpoint()[:2] == (1 if ending == "is revoked" else 3, [])


def test_producing_from_an_executor_names_remedies_that_work():
    app = App("billing")

    @app.handler("t", attempts=1)
    async def bill(record):
        with ThreadPoolExecutor() as executor:
            if record.value:
                executor.submit(app.produce, "out").result()
            executor.submit(contextvars.copy_context().run, app.produce, "out").result()
            await asyncio.to_thread(app.produce, "out")

    result = testing.run(app, [record("t"), record("t", "bare")], timeout=60)
    assert len(result.produced) == 2
    assert "executor.submit(contextvars.copy_context().run" in result.dead_letters[0].error
