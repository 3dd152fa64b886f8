"""Each role runs with only the ACLs that the manual gives it, and says so when one is missing."""

import json
import logging
import time

import pytest

from guardian import Producer, Throttled
from tests.services.waiting import until, until_async

REPLAYER = """
from guardian import App, NeverRetry
app = App({group!r})

@app.handler({topic!r})
async def handle(record):
    if record.key == b"hopeless":
        raise NeverRetry("still bad")
"""


def variables(settings):
    return {f"GUARDIAN_KAFKA_{name.upper().replace('.', '_')}": value for name, value in settings.items()}


def warnings_logged(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(("role", "estimated"), [("watcher", False), ("watcher without read", True)])
def test_a_watcher_reports_lag_and_age(role, estimated, shop, guardian):
    written = time.time() - 600
    shop.cluster.produce(shop.topic, [{"value": b"private", "timestamp": int(written * 1000)}] * 10)
    shop.cluster.commit(shop.group, shop.topic, {0: 3})

    result = guardian("lag", "--window", "0", "--json", env=variables(shop.user(role)), check=True)

    report = json.loads(result.stdout)
    (group,) = report["groups"]
    assert (group["group"], group["lag"], group["age_estimated"]) == (shop.group, 7, estimated)
    assert group["age"] == pytest.approx(report["time"] - written, rel=0.2)
    assert bool(report["errors"]) == estimated
    assert "private" not in result.stdout
    assert result.stderr == ""


def test_an_operator_throttles_a_producer_through_a_watcher(shop, guardian, caplog):
    shop.cluster.commit(shop.group, shop.topic, {0: 0})
    operator = variables(shop.user("operator")) | {"GUARDIAN_SIGNAL_PREFIX": shop.prefix}
    with shop.watcher(shop.user("throttling watcher")) as watcher:
        until(lambda: watcher.throttle()["signal_age"] is not None, message=watcher.throttle)
        with Producer(shop.user("producer"), signal_prefix=shop.prefix) as producer:
            producer.produce(shop.topic, b"first")

            def refused():
                try:
                    producer.produce(shop.topic, b"more", max_wait=0)
                except Throttled:
                    return True

            typo = guardian("throttle", "set", shop.topic[1:], "0", "--for", "5m", env=operator)
            assert typo.returncode == 1
            assert f"did you mean {shop.topic}?" in typo.stderr
            result = guardian(
                "throttle", "set", shop.topic, "0", "--for", "5m", "--json", env=operator, check=True
            )
            assert json.loads(result.stdout)["errors"] == []
            until(refused)
            until(lambda: refused() and any(entry["producers"] for entry in watcher.throttle()["topics"]))
        assert watcher.throttle()["errors"] == []
        assert watcher.report().errors == []
    assert shop.cluster.read(shop.topic)[0].value() == b"first"
    assert [line for line in warnings_logged(caplog) if "denied" in line or "uthoriz" in line] == []


async def test_a_consumer_writes_dead_letters_and_an_operator_replays_them(shop, guardian, tmp_path):
    shop.cluster.produce(shop.topic, [b"good", b"bad", (b"hopeless", b"bad"), b"good"])
    async with shop.consuming(shop.user("consumer")):

        async def all_committed():
            return await shop.committed() == 4

        await until_async(all_committed, interval=0.2)
    assert shop.handled == [b"good", b"good"]

    operator = variables(shop.user("operator"))
    (tmp_path / "fixed.py").write_text(REPLAYER.format(group=shop.group, topic=shop.topic))
    replay = guardian("dlq", "replay", "fixed:app", env=operator, cwd=tmp_path)
    assert "1 handled, and 1 failed again" in replay.stdout, replay.stderr

    viewer = shop.cluster.user(
        [("Read", "Topic", shop.dead_letters), ("Describe", "Group", f"{shop.group}.dlq-replay")]
    )
    listing = guardian("dlq", "list", "-g", shop.group, "--json", env=variables(viewer), check=True)
    assert [json.loads(line)["offset"] for line in listing.stdout.splitlines()] == [2]


async def test_a_denied_dead_letter_holds_the_commit_until_it_is_allowed(shop, caplog):
    shop.cluster.produce(shop.topic, [b"good", b"bad", b"good"])
    settings = shop.user("consumer", without=shop.dead_letters)

    async def committed(offset):
        return await shop.committed() == offset

    async with shop.consuming(settings):
        await until_async(
            lambda: any(f"create topic {shop.dead_letters}" in line for line in warnings_logged(caplog))
        )
        await until_async(lambda: len(shop.handled) == 2)
    assert await committed(1)

    shop.cluster.create_topic(name=shop.dead_letters)
    shop.cluster.allow(settings["sasl.username"], [("Describe", "Topic", shop.dead_letters)])
    caplog.clear()
    async with shop.consuming(settings):
        await until_async(
            lambda: any(shop.dead_letters in line and "uthoriz" in line for line in warnings_logged(caplog))
        )
        assert await committed(1)
        shop.cluster.allow(settings["sasl.username"], [("Write", "Topic", shop.dead_letters)])
        await until_async(lambda: committed(3), 120, interval=0.2, message=lambda: warnings_logged(caplog))
    assert [letter.value() for letter in shop.cluster.read(shop.dead_letters)] == [b"bad"]


def test_a_producer_denied_the_signal_topics_goes_on_and_says_so_once(shop, caplog):
    shop.cluster.create_topic(name=f"{shop.prefix}.signal.budgets")
    with Producer(shop.user("producer", without=shop.prefix), signal_prefix=shop.prefix) as producer:
        until(lambda: shop.prefix in caplog.text)
        for _ in range(1000):
            producer.produce(shop.topic, b"x", max_wait=0)
    assert len(shop.cluster.read(shop.topic)) == 1000
    (line,) = [line for line in warnings_logged(caplog) if shop.prefix in line]
    assert f"{shop.prefix}.signal.budgets is denied" in line


def test_a_watcher_denied_the_signal_topics_still_watches(shop, caplog):
    shop.cluster.produce(shop.topic, [b"x"] * 5)
    shop.cluster.commit(shop.group, shop.topic, {0: 1})
    with shop.watcher(shop.user("throttling watcher", without=shop.prefix)) as watcher:
        (error,) = until(lambda: watcher.throttle()["errors"])
        assert f"not authorized to see or create topic {shop.prefix}.signal.budgets" in error
        assert not watcher.throttle()["publishing"]
        until(lambda: shop.lags(watcher) == [4])
    assert any(error in line for line in warnings_logged(caplog))
