"""`guardian lag` and `guardian check`, as users run them."""

import contextlib
import json
import os
import pty
import time

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition

from guardian.cli.main import cli
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.watch.analysis.checks import Thresholds, findings
from guardian.watch.oneshot import one_shot_report
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading
from guardian.watch.scope import Scope
from tests.services.ports import free_port
from tests.services.waiting import until


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def test_a_report_waits_for_the_commit_of_a_group_that_is_far_behind(kafka, behind):
    group, topic = behind(100, timestamp=int(time.time() - 600) * 1000)
    consumer, commits = Consumer(kafka.settings | {"group.id": group, "enable.auto.commit": False}), []
    consumer.subscribe([topic])
    until(lambda: consumer.poll(0.1) is not None)

    def commit_once_it_waits(purpose, done, total):
        if purpose.startswith("Waiting") and not commits:
            commits.append(consumer.commit(offsets=[TopicPartition(topic, 0, 50)], asynchronous=False))

    with contextlib.closing(consumer):
        (reading,) = one_shot_report(kafka.settings, Scope([group]), None, 1, commit_once_it_waits).groups
    assert (reading.verdict, reading.lag) == ("unknown", 55)


def test_the_json_has_null_for_what_one_sample_cannot_tell(kafka, guardian, behind):
    group, topic = behind(12, timestamp=int(time.time() - 100) * 1000)
    result = guardian("lag", "-b", kafka.bootstrap, "-g", group, "--window", "0", "--json", check=True)
    report = json.loads(result.stdout)
    (reading,) = report["groups"]
    assert (reading["group"], reading["lag"], reading["growth"], reading["verdict"]) == (
        group,
        12,
        None,
        "no_members",
    )
    assert reading["topics"][0]["topic"] == topic
    assert reading["topics"][0]["partitions"][0].items() >= {"committed": 5, "end": 17, "lag": 12}.items()
    assert 100 <= reading["age"] < 250
    assert (report["errors"], result.stderr) == ([], "")


def test_the_table_has_the_worst_first_and_is_plain_in_a_pipe(kafka, guardian, behind):
    prefix = kafka.unique("p")
    for name, lag in ("small", 3), ("large", 12_345), ("done", 0):
        behind(lag, f"{prefix}-{name}", timestamp=int(time.time() - 100) * 1000)
    result = guardian(
        "lag", "-b", kafka.bootstrap, "-g", f"{prefix}-*", "--window", "1", "--partitions", check=True
    )
    rows = [line.split() for line in result.stdout.splitlines() if line.startswith(prefix)]
    assert [(row[0].rpartition("-")[2], row[3]) for row in rows] == [
        ("large", "12.3k"),
        ("small", "3"),
        ("done", "0"),
    ]
    assert "at 5 of 12350" in result.stdout
    assert "\x1b" not in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour_unless_no_color_is_set(kafka, guardian, behind, no_color):
    group, _ = behind(1, timestamp=int(time.time() - 100) * 1000)
    screen, terminal = pty.openpty()
    arguments = "lag", "-b", kafka.bootstrap, "-g", group, "--window", "0.5"
    guardian(*arguments, stdout=terminal, stderr=terminal, env={"NO_COLOR": no_color}, check=True)
    shown = b""
    while b"No consumer" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"Sampling for rates" in shown
    assert (b"\x1b[33mno members" in shown) == (not no_color)


def test_a_misspelt_group_gets_the_nearest_names(kafka, guardian, behind):
    group, _ = behind(1)
    result = guardian("lag", "-b", kafka.bootstrap, "-g", group[:-1])
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: there is no group {group[:-1]}; did you mean {group}")


@pytest.mark.parametrize(("command", "status"), [("lag", 1), ("check", 3)])
def test_an_unreachable_broker_gets_one_line(guardian, command, status):
    address = f"127.0.0.1:{free_port()}"
    result = guardian(command, "-b", address)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == status
    assert address in line


def test_check_exits_with_the_codes_of_monitoring_plugins(kafka, behind):
    group, _ = behind(100, timestamp=int(time.time() - 600) * 1000)
    for status, options in [
        (0, "--max-lag 100 --warn-age 1h"),
        (1, "--warn-lag 99 --max-age 1h"),
        (2, "--warn-lag 99 --max-age 5m"),
        (1, "--window 0"),
        (2, "--window 0 --critical no_members"),
        (0, "--window 0.3 --max-growth 1"),
        (3, "--window 0 --max-growth 1"),
        (3, "--max-lag 100 -g no-such-group"),
        (3, "--max-age soon"),
        (3, "--max-growth nan"),
        (3, "--no-such-option"),
    ]:
        result = run("check", "-b", kafka.bootstrap, "-g", group, *options.split())
        assert (options, result.exit_code) == (options, status)
        assert result.stdout.startswith(["OK", "WARNING", "CRITICAL", "UNKNOWN"][status] + ": ")


def test_an_age_that_is_unknown_on_one_partition_makes_the_check_unknown():
    parts = [PartitionReading(0, 0, 9, 9, 1.0), PartitionReading(1, 0, 9, 9, None)]
    report = Report(0, [GroupReading("g", lag=18, age=1.0, topics=[TopicReading("t", parts)])])
    assert [found.status for found in findings(report, Thresholds(), Thresholds(age=60))] == [3]
    assert findings(report, Thresholds(), Thresholds(lag=60)) == []


def test_a_running_watcher_can_be_read_instead_of_kafka(kafka, guardian, behind):
    group, _ = behind(9)
    config = Config.parse({"kafka": kafka.settings, "listen": "0", "groups": [group], "interval": 0.2})
    with Service(config) as service:
        until(lambda: "lag over the last" in guardian("lag", "--watcher", service.url).stdout)
        (reading,) = json.loads(run("lag", "--watcher", service.url, "--json").stdout)["groups"]
        assert {point["lag"] for point in reading["history"]} == {9}
        result = run("check", "--watcher", service.url, "--max-lag", 8)
        assert result.stdout.startswith(f"CRITICAL: {group}: lag 9 is over 8 | lag=9 age=")
        assert f"did you mean {group}" in run("lag", "--watcher", service.url, "-g", group.upper()).stderr
        assert run("lag", "--watcher", service.url, "-t", "ordres").exit_code == 1
        assert "does not answer as" in run("lag", "--watcher", f"{service.url}/elsewhere").stderr

    result = run("check", "--watcher", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 3
    assert "cannot reach the watcher" in result.stdout
    result = run("lag", "--watcher", "http://user:hunter2@127.0.0.1")
    assert result.exit_code == 1
    assert "hunter2" not in result.output
