"""`guardian throttle`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer

from guardian.cli.main import cli
from guardian.cli.render.throttle_table import lines
from guardian.control.demand import ProducerDemand
from guardian.control.overview import overview
from guardian.wire.signals import Override, SignalTopics
from tests.services.waiting import until
from tests.throttle.traffic import budget, offering


@pytest.fixture
def run(kafka, prefix, guardian):
    return lambda *arguments: guardian(
        "throttle", *arguments, "-b", kafka.bootstrap, "--signal-prefix", prefix
    )


def test_an_override_is_enforced_shown_kept_over_a_restart_and_cleared(kafka, watcher, throttle, run, stack):
    topic, group = kafka.create_topic(), kafka.unique("group")
    kafka.commit(group, topic, {0: 0})
    rule = {"group": group, "topic": topic, "stall_grace": 0, "min_rate": 2}
    first, client = watcher(rule), throttle()
    stack.enter_context(offering(kafka.settings, client, topic, 100))

    def limit():
        return (status := client.status(topic)) and status.limits["normal"]

    until(lambda: first.state()["publishing"])
    until(lambda: limit() == 2)
    result = run("set", topic, "7/s", "--for", "1h", "--reason", "database failover")
    assert "stored" in result.stdout
    assert f"more than the 2/s that protected group {group}" in result.stderr
    until(lambda: limit() == 7)
    shown = until(lambda: "PRODUCER" in (text := run().stdout) and text)
    assert f"{topic}: 7/s" in shown
    assert "database failover" in " ".join(shown.split())

    first.stop()
    second = watcher(rule)
    until(lambda: second.state()["publishing"] and second.state()["topics"])
    assert second.state()["topics"][0]["budget"] == 7

    assert run("lift", topic, "--for", "1h").returncode == 0
    until(lambda: limit() == float("inf"))
    assert "topics" in json.loads(run("clear", topic, "--json").stdout)
    until(lambda: limit() == 2)


def test_it_says_what_an_override_cannot_hold_back(kafka, watcher, run):
    topic, group = kafka.create_topic(), kafka.unique("group")
    kafka.commit(group, topic, {0: 0})
    service = watcher({"group": group, "topic": topic, "max_age": 3600})
    with ThreadPoolExecutor() as pool, Producer(kafka.settings) as plain:

        def flood():
            plain.produce_batch(topic, [{"value": b"flood"} for _ in range(100)])

        until(lambda: flood() or any(t["uncontrolled"] for t in service.state()["topics"]), interval=0.1)
        command = pool.submit(run, "set", topic, "100", "--for", "1m")
        until(lambda: flood() or command.done(), interval=0.1)
    shown = " ".join(command.result().stdout.split())
    assert f"{topic}: 100/s" in shown
    assert re.search(r"Not held back: [\d,]{3,}/s .*docs/java.md.*docs/gate.md", shown)


def test_an_override_ends_by_the_brokers_clock_and_works_on_any_topic(kafka, prefix, watcher, throttle):
    service, client = watcher({"group": kafka.unique(), "topic": kafka.create_topic()}), throttle()
    until(lambda: service.state()["publishing"])

    def override():
        value = Override(version=1, topic="other", rate=0, seconds=4).encode()
        kafka.produce(
            SignalTopics.with_prefix(prefix).overrides, [{"key": "other", "value": value, "timestamp": 1000}]
        )
        return client.status("other")

    assert until(override, interval=0.5).limits["normal"] == 0
    until(lambda: client.status("other") is None)


def test_a_misspelt_topic_or_a_cluster_without_signals_is_an_error(kafka, run):
    topic = kafka.create_topic()
    for arguments, message in (
        (("set", topic[1:], "5", "--for", "1m"), f"does not exist; did you mean {topic}?"),
        (("lift", topic, "--for", "1m"), "`guardian watch` creates it"),
        ((), "`guardian watch` creates it"),
    ):
        result = run(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("set", "needs a topic"),
        ("set orders --for 1m", "needs a rate"),
        ("set orders 5", "needs --for"),
        ("set orders 1,000 --for 1m", "'1,000' is not a rate"),
        ("set orders nan --for 1m", "'nan' is not a rate"),
        ("set orders 5 --for soon", "not a duration"),
        ("lift orders --for 8d", "at most 7d"),
        ("lift orders 5 --for 1m", "takes no rate"),
        ("clear orders --for 1m", "takes no --for"),
    ],
)
def test_bad_arguments_are_refused_before_kafka_is_asked(arguments, message):
    result = CliRunner().invoke(cli, ["throttle", *arguments.split()])
    assert result.exit_code
    assert message in result.output


def test_the_table_shows_shares_and_keeps_names_as_text():
    demands = [
        ProducerDemand("web\x1b[2J", "normal", True, 150, 350, 0, 0),
        ProducerDemand("cron", "normal", True, 50, 0, 0, 0),
    ]
    shown = budget("orders", normal=150, group="bill\ning", rate=200, reason="it is behind")
    assert list(lines(overview([shown], lambda _: demands), 80)) == [
        "orders: 200/s",
        "  For group bill\\ning: 200/s, as it is behind.",
        "",
        "  PRODUCER    PRIORITY  DEMAND/s  SHARE/s  ADMITTED/s  REFUSED/s",
        "  web\\x1b[2J  normal         500      150         150        350",
        "  cron        normal          50       50          50          0",
    ]
