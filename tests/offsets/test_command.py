"""`guardian offsets` on real Kafka. The commits are read back with other clients than Guardian's."""

import contextlib
import os
import re
import shlex
import time
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, Producer, ShareConsumer, TopicPartition
from kio.schema.streams_group_heartbeat.v0 import request as streams

from guardian import App
from guardian.cli.main import cli
from guardian.errors import GuardianError
from guardian.offsets.group import GroupOffsets
from guardian.wire import commit_metadata
from tests.docs.pages import read
from tests.services import processes
from tests.services.cluster import exchange
from tests.services.command import PROGRAM
from tests.services.secured import PASSWORD
from tests.services.waiting import until, until_async

HOUR = 3_600_000


class Backlog:
    def __init__(self, cluster, partitions=1):
        self.cluster, self.now = cluster, int(time.time()) * 1000
        self.topic, self.group = cluster.create_topic(partitions), cluster.unique("group")
        self.connection = ["-b", cluster.bootstrap]

    def records(self, ages, partition=0):
        return [{"value": "x", "partition": partition, "timestamp": self.now - age * HOUR} for age in ages]

    def write(self, *ages):
        """For each partition, its records' ages in hours."""
        self.cluster.produce(self.topic, [r for n, each in enumerate(ages) for r in self.records(each, n)])

    def commit(self, offsets, metadata=""):
        self.cluster.commit(self.group, self.topic, offsets, metadata)

    def committed(self):
        return self.cluster.committed(self.group, self.topic)

    def run(self, arguments, status=0):
        names = ["-g", self.group, "-t", self.topic]
        result = CliRunner().invoke(
            cli, ["offsets", *shlex.split(arguments), *names, *self.connection], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.output


def undo_command(output):
    return re.search(r"To undo it:\n  (.*)", output)[1]


def in_shell(command):
    processes.run(["bash", "-c", command], env={"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"})


def test_skip_shows_acts_and_is_undone_exactly(kafka):
    backlog = Backlog(kafka, 6)
    backlog.group += " it's $(odd) \x1b[2J é"
    backlog.write([5, 5, 4, 0, 0], [5, 5], [0, 5, 5, 0, 5], [5, 0, 0], [5, 5, 0], [])
    backlog.commit({0: 1, 1: 0, 2: 1, 3: 2}, "AgAAAaLMBY6/ 100%,'é'\0")
    before = kafka.commits(backlog.group, backlog.topic)

    shown = backlog.run("skip --older-than 2h")
    oldest = f"{datetime.fromtimestamp((backlog.now - 5 * HOUR) / 1000, UTC):%F %T} UTC"
    assert re.search(rf"\n +0 +1 +3 +5 +2 +- +{oldest}\n", shown)
    assert "Up to 8 records would be skipped" in shown
    assert "\x1b" not in shown
    assert kafka.commits(backlog.group, backlog.topic) == before

    done = backlog.run("skip --older-than 2h --execute")
    assert backlog.committed() == {0: 3, 1: 2, 2: 3, 3: 2, 4: 2}
    assert "Nothing to move" in backlog.run("skip --older-than 2h --execute")
    in_shell(undo_command(done))
    assert kafka.commits(backlog.group, backlog.topic) == before


def test_rewind_agrees_with_kafkas_tool_but_never_skips(kafka):
    backlog = Backlog(kafka, 6)
    backlog.write([5, 3, 2, 1], [5, 1, 5, 1], [5, 5, 1], [5, 1], [1, 1], [5, 1, 1])
    [deleted] = kafka.admin.delete_records([TopicPartition(backlog.topic, 5, 2)]).values()
    deleted.result()
    backlog.commit({0: 4, 1: 4, 2: 1, 5: 3})
    since = datetime.fromtimestamp((backlog.now - 3 * HOUR) / 1000, UTC)
    table = kafka.tool(
        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
        *("--group", backlog.group, "--topic", backlog.topic, "--reset-offsets", "--dry-run"),
        *("--to-datetime", f"{since:%FT%T}.000Z"),
    )
    kafkas = {int(n): int(offset) for n, offset in re.findall(rf"{backlog.topic} +(\d+) +(\d+)", table)}

    output = backlog.run(f"rewind --to {since.isoformat()} --execute")
    assert backlog.committed() == {n: kafkas[n] for n in (0, 1, 4, 5)} | {2: 1}
    assert "Up to 9 records will be repeated" in output
    assert f"guardian offsets set 3={kafkas[3]}" in output
    assert "Partition 5: earlier records have been deleted" in output


def test_skip_passes_aborted_records_and_stops_at_an_open_transaction(kafka):
    backlog = Backlog(kafka)
    backlog.commit({0: 0})
    with Producer(kafka.settings | {"transactional.id": kafka.unique()}) as producer:
        producer.init_transactions(120)
        for ages, end in (
            ([5], producer.commit_transaction),
            ([0], producer.abort_transaction),
            ([5], producer.commit_transaction),
            ([5], producer.flush),
        ):
            producer.begin_transaction()
            for record in backlog.records(ages):
                producer.produce(backlog.topic, **record)
            assert producer.flush(120) == 0
            end(120)
        # Three records and their markers come before the open one. A marker is written after its commit returns.
        until(lambda: re.search(r"\n +0 +0 +6 +7 ", backlog.run("skip --older-than 2h")))
        assert "an open transaction" in backlog.run("skip --older-than 2h --execute")
        producer.abort_transaction(120)
    assert backlog.committed() == {0: 6}


async def test_a_guardian_consumer_handles_what_the_moves_promise(kafka):
    backlog = Backlog(kafka)
    backlog.write([5, 5, 5, 1, 1, 1, 1])

    async def handled():
        app, offsets = App(backlog.group, kafka=kafka.settings), []

        @app.handler(backlog.topic, order="partition", name=kafka.unique())
        async def handle(record):
            offsets.append(record.offset)

        async with app.running():
            await until_async(lambda: 6 in offsets)
        return offsets

    for arguments, expected in ("skip --older-than 2h", [3, 5, 6]), ("rewind --to 2h", [0, 2, 3, 4, 5, 6]):
        backlog.commit({0: 0}, commit_metadata.encode(0, [range(1, 2), range(4, 5)]))
        backlog.run(f"{arguments} --execute")
        assert await handled() == expected


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_running_group_is_not_moved(protocol, kafka):
    backlog = Backlog(kafka)
    backlog.write([5, 5])
    backlog.commit({0: 0})
    member = {"group.id": backlog.group, "group.protocol": protocol, "enable.auto.commit": False}
    with (
        GroupOffsets(kafka.settings, backlog.group, backlog.topic) as planned,
        Consumer(kafka.settings | member) as consumer,
    ):
        moves = planned.skip(backlog.now)
        consumer.subscribe([backlog.topic])
        until(lambda: consumer.poll(0.1))
        assert "The group is running" in backlog.run("skip --older-than 2h")
        assert "it has members" in backlog.run("skip --older-than 2h --execute", status=1)
        with pytest.raises(GuardianError, match="it has members"):  # It joined after the plan was made.
            planned.apply(moves)
    assert backlog.committed() == {0: 0}
    until(lambda: "is running" not in backlog.run("skip --older-than 2h"))
    backlog.run("skip --older-than 2h --execute")
    assert backlog.committed() == {0: 2}


def test_a_plan_is_dropped_if_the_group_commits_meanwhile(kafka):
    backlog = Backlog(kafka)
    backlog.write([5, 5, 0, 0])
    backlog.commit({0: 0})
    with GroupOffsets(kafka.settings, backlog.group, backlog.topic) as offsets:
        moves = offsets.skip(backlog.now - HOUR)
        backlog.commit({0: 4})
        with pytest.raises(GuardianError, match="has committed"):
            offsets.apply(moves)
    assert backlog.committed() == {0: 4}


def test_wrong_names_are_refused(kafka):
    backlog = Backlog(kafka)
    skip = "skip --older-than 0s --execute"
    assert "there is no group" in backlog.run(skip, status=1)
    assert "exactly one name" in backlog.run(f"{skip} -t other", status=2)
    assert "no partition 1" in backlog.run("set 1=0 --execute", status=1)
    assert "another topic" in backlog.run(f"set 0=0 --execute --topic-id {'1' * 32}", status=1)
    kafka.commit(backlog.group, other := kafka.create_topic(), {0: 0})
    assert f"it has commits on {other}" in backlog.run(skip, status=1)
    backlog.topic += "-typo"
    assert "it does not exist" in backlog.run(skip, status=1)


def test_the_documented_rights_are_needed_and_enough_and_no_secret_is_printed(secured_kafka):
    backlog = Backlog(secured_kafka, 2)
    backlog.write([5, 0], [5, 0])
    backlog.commit({0: 0})
    names = {"Group": backlog.group, "Topic": backlog.topic}
    rows = re.findall(r"\| (\w+) \| (Group|Topic) \|", read("docs/offsets.md"))
    rights = [(operation, kind, names[kind]) for operation, kind in rows]
    login = secured_kafka.user(rights[:2])
    backlog.connection = [f"-X{name}={value}" for name, value in login.items()]

    backlog.run("skip --older-than 2h")
    assert "needs Read on the group" in backlog.run("skip --older-than 2h --execute", status=1)
    secured_kafka.allow(login["sasl.username"], rights[:3])
    output = backlog.run("skip --older-than 2h --execute")
    assert PASSWORD not in output
    assert "Add -X for sasl.password again" in output

    undo = [*shlex.split(undo_command(output))[1:], f"-Xsasl.password={PASSWORD}"]
    assert "needs Delete on the group" in CliRunner().invoke(cli, undo).output
    assert backlog.committed() == {0: 1, 1: 1}
    secured_kafka.allow(login["sasl.username"], rights)
    assert CliRunner().invoke(cli, undo).exit_code == 0
    assert backlog.committed() == {0: 0}


def test_records_of_unknown_age_or_from_a_fast_clock_are_skipped_only_by_0s(kafka):
    backlog = Backlog(kafka, 2)
    undated = {"value": "x", "partition": 0, "timestamp": -1}
    early = undated | {"partition": 1, "timestamp": backlog.now + HOUR // 2}
    kafka.produce(backlog.topic, [undated, early])
    backlog.commit({0: 0, 1: 0})
    assert "has no timestamp" in backlog.run("skip --older-than 2h --execute")
    assert backlog.committed() == {0: 0, 1: 0}
    backlog.run("skip --older-than 0s --execute")
    assert backlog.committed() == {0: 1, 1: 1}


def test_a_stopped_streams_group_is_moved(kafka):
    backlog = Backlog(kafka)
    backlog.write([5, 5, 0])
    kafka.coordinator(backlog.group)
    part = streams.Subtopology(
        subtopology_id="0",
        source_topics=(backlog.topic,),
        source_topic_regex=(),
        state_changelog_topics=(),
        repartition_sink_topics=(),
        repartition_source_topics=(),
        copartition_groups=(),
    )
    joining = {"topology": streams.Topology(epoch=0, subtopologies=(part,)), "process_id": "p"}
    joining |= {
        "active_tasks": (),
        "standby_tasks": (),
        "warmup_tasks": (),
        "rebalance_timeout": timedelta(minutes=5),
    }

    def heartbeat(epoch, **fields):
        unchanged = [
            "client_tags",
            "task_offsets",
            "task_end_offsets",
            "active_tasks",
            "standby_tasks",
            "warmup_tasks",
        ]
        fields = dict.fromkeys(unchanged) | fields
        request = streams.StreamsGroupHeartbeatRequest(
            group_id=backlog.group, member_id="m", member_epoch=epoch, endpoint_information_epoch=0, **fields
        )
        host, port = kafka.bootstrap.split(":")
        until(lambda: not exchange(host, int(port), request).error_code)

    heartbeat(0, **joining)
    assert "it has members" in backlog.run("skip --older-than 2h --execute", status=1)
    heartbeat(-1)
    backlog.run("skip --older-than 2h --execute")
    assert backlog.committed() == {0: 2}
    backlog.run("set 0=none --execute")
    assert backlog.committed() == {}


def test_a_share_group_is_refused(kafka):
    backlog = Backlog(kafka)
    member = ShareConsumer(kafka.settings | {"group.id": backlog.group, "log_level": 0})
    with contextlib.closing(member):
        member.subscribe([backlog.topic])

        def refused():
            member.poll(0.1)
            return "use kafka-share-groups.sh" in backlog.run("skip --older-than 2h --execute", status=1)

        until(refused)
