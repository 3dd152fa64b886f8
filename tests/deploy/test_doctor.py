import re
import shlex
import uuid
from datetime import timedelta

import pytest
from click.testing import CliRunner
from kio.schema.share_group_heartbeat.v1.request import ShareGroupHeartbeatRequest
from kio.schema.streams_group_heartbeat.v0.request import StreamsGroupHeartbeatRequest, Subtopology, Topology

from guardian.cli.main import cli
from guardian.doctor import needs, remedies
from guardian.doctor.findings import Finding, examine
from guardian.doctor.survey import Resource
from guardian.wire import dead_letter
from guardian.wire.signals import SignalTopics
from tests.services.cluster import exchange
from tests.services.ports import free_port
from tests.services.secured import PASSWORD
from tests.services.waiting import until

TOOLS = {
    "kafka-acls.sh": "org.apache.kafka.tools.AclCommand",
    "kafka-topics.sh": "org.apache.kafka.tools.TopicCommand",
    "kafka-configs.sh": "org.apache.kafka.tools.ConfigCommand",
}


def doctor(settings, *arguments):
    return CliRunner().invoke(
        cli, ["doctor", *arguments, *(f"-X{name}={value}" for name, value in settings.items())]
    )


def rows(result):
    """{(right, name): status}"""
    found = re.findall(r"^(ok|warn|FAIL) +(\w+) (?:topic|group) (\S+)", result.output, re.M)
    return {(right, name): status for status, right, name in found}


def run_fixes(kafka, result, tmp_path):
    """Run the printed commands with Kafka's own tools."""
    admin = tmp_path / "admin.properties"
    admin.write_text(
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config=org.apache.kafka.common."
        f'security.plain.PlainLoginModule required username="admin" password="{PASSWORD}";\n'
    )
    for line in re.findall(r"^kafka-.*", result.output, re.M):
        tool, *arguments = shlex.split(line.replace(admin.name, str(admin)))
        kafka.tool(TOOLS[tool], *arguments)


def test_the_printed_commands_fix_a_consumer_with_no_acls(secured_kafka, tmp_path):
    topic, group, user = (
        secured_kafka.create_topic(),
        secured_kafka.unique("it's;a;$group"),
        secured_kafka.user([]),
    )
    dlq = dead_letter.topic_name(topic, group)
    before = doctor(user, "consumer", "-g", group, "-t", topic)
    assert before.exit_code == 1
    assert rows(before) == dict.fromkeys([("Read", group), ("Read", topic), ("Write", dlq)], "FAIL")
    assert PASSWORD not in before.output
    assert dlq not in secured_kafka.admin.list_topics(timeout=30).topics

    run_fixes(secured_kafka, before, tmp_path)
    until(lambda: set(rows(doctor(user, "consumer", "-g", group, "-t", topic)).values()) == {"ok"})
    assert "kafka-" not in doctor(secured_kafka.login(), "consumer", "-g", group, "-t", topic).output


def test_a_dead_letter_topic_that_would_lose_records_is_fixed(secured_kafka, tmp_path):
    topic, group = secured_kafka.create_topic(), secured_kafka.unique("group")
    secured_kafka.create_topic(1, {"max.message.bytes": 2**25}, name=dead_letter.topic_name(topic, group))
    result = doctor(secured_kafka.login(), "consumer", "-g", group, "-t", topic)
    assert result.exit_code == 0
    assert "it has retention.ms=604800000" in result.output
    assert "max.message.bytes" not in result.output
    run_fixes(secured_kafka, result, tmp_path)
    until(lambda: "warn" not in doctor(secured_kafka.login(), "consumer", "-g", group, "-t", topic).output)


def test_describe_is_not_taken_for_read_on_a_group_that_does_not_exist_yet(secured_kafka):
    topic, group = secured_kafka.create_topic(), secured_kafka.unique("group")
    dlq = dead_letter.topic_name(topic, group)
    user = secured_kafka.user(
        [("Describe", "group", group), ("Read", "topic", topic), ("Write", "topic", dlq)]
    )
    result = doctor(user, "consumer", "-g", group, "-t", topic)
    assert rows(result) == {("Read", group): "FAIL", ("Read", topic): "ok", ("Write", dlq): "FAIL"}
    assert "creating it is denied" in result.output


def test_a_watcher_is_warned_of_what_is_optional_and_fails_on_the_throttle(secured_kafka, tmp_path):
    topic, group, prefix = (
        secured_kafka.create_topic(),
        secured_kafka.unique("group"),
        secured_kafka.unique("p"),
    )
    secured_kafka.commit(group, topic, {0: 0})
    user = secured_kafka.user([("Describe", "group", group), ("Describe", "topic", topic)])
    watching = doctor(user, "watcher")
    assert watching.exit_code == 0
    assert rows(watching) == {
        ("Describe", "*"): "ok",
        ("Read", "*"): "warn",
        ("DescribeConfigs", "*"): "warn",
    }

    config = tmp_path / "guardian.yaml"
    config.write_text(f"signal_prefix: {prefix}\nprotect: [{{group: {group}, topic: {topic}, max_age: 30s}}]")
    throttling, signals = doctor(user, "watcher", "-c", str(config)), SignalTopics.with_prefix(prefix)
    assert throttling.exit_code == 1
    assert {row for row, status in rows(throttling).items() if status == "FAIL"} == {
        ("Write", signals.budgets),
        ("Read", signals.demand),
        ("Read", signals.overrides),
        ("Read", signals.election_group("guardian")),
    }
    required = throttling.output.partition("# To ")[2].partition("# Optional")[0]
    assert "--config cleanup.policy=compact" in required
    assert "'*'" not in required


def test_a_pattern_fails_if_everything_is_hidden_but_not_if_nothing_exists(secured_kafka):
    no_acls = doctor(secured_kafka.user([]), "watcher")
    assert no_acls.exit_code == 1
    assert "--operation Describe --group '*' --topic '*'\n" in no_acls.output.partition("# Optional")[0]

    pattern = f"{secured_kafka.unique('new')}*"
    user = secured_kafka.user([("Describe", kind, pattern) for kind in ("group", "topic")])
    not_yet_created = doctor(user, "watcher", "-g", pattern, "-t", pattern)
    assert not_yet_created.exit_code == 0
    assert not_yet_created.output.count("none exists yet") == 4
    assert "kafka-acls" not in not_yet_created.output


def test_an_operator_is_checked_on_dead_letters_whose_name_was_sanitized():
    dlq = dead_letter.topic_name("orders", "shop:billing")
    visible = {"topic": ["orders", dlq, "orders.other.dlq"], "group": []}
    wanted = needs.operator(["shop:billing"], SignalTopics.with_prefix(), visible)
    assert {need.name for need in wanted if need.name.endswith(".dlq")} == {dlq}


def test_a_producer_and_an_operator_are_checked_on_the_signal_topics(secured_kafka):
    topic, prefix = secured_kafka.create_topic(), secured_kafka.unique("p")
    signals = SignalTopics.with_prefix(prefix)
    for name in signals:
        secured_kafka.create_topic(name=name)
    dlq = secured_kafka.create_topic(name=dead_letter.topic_name(topic, prefix))
    user = secured_kafka.user(
        [("Write", "topic", name) for name in (topic, signals.demand)]
        + [("Read", "topic", name) for name in (signals.budgets, dlq)]
    )
    assert set(rows(doctor(user, "producer", "-t", topic, "--signal-prefix", prefix)).values()) == {"ok"}
    operating = rows(doctor(user, "operator", "-g", prefix, "--signal-prefix", prefix))
    assert {row for row, status in operating.items() if status == "FAIL"} == {
        ("Read", signals.demand),
        ("Write", signals.overrides),
        ("Write", dlq),
        ("Read", f"{prefix}.dlq-replay"),
    }


def test_without_acls_only_topics_can_be_missing(kafka):
    topic, typo = kafka.create_topic(), kafka.unique("typo")
    result = doctor(kafka.settings, "consumer", "-g", kafka.unique("a\x1b[2Jgroup"), "-t", topic, "-t", typo)
    assert result.exit_code == 1
    assert [row for row, status in rows(result).items() if status == "FAIL"] == [("Read", typo)]
    assert f"--create --if-not-exists --topic {typo}\n" in result.output
    assert "kafka-acls" not in result.output
    assert r"a\x1b[2Jgroup" in result.output


def test_an_unreachable_cluster_or_an_incomplete_command_gets_one_line():
    unreachable = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    for arguments, message in [
        (["watcher"], "cannot reach Kafka"),
        (["consumer", "-g", "billing"], "both -g GROUP and -t TOPIC"),
        (["producer"], "-t TOPIC"),
    ]:
        result = doctor(unreachable, *arguments)
        assert result.exit_code == 1
        assert message in result.output
        assert result.output.count("\n") == 1


def test_an_apps_patterns_expand_to_the_visible_topics():
    visible = {"topic": ["orders.eu", "orders.eu.billing.dlq", "refunds-1", "other"], "group": []}
    wanted = needs.consumer("billing", ["orders.*", re.compile(r"refunds-\d")], visible)
    topics = [name for need in wanted if need.kind == "topic" for name in need.names]
    assert topics == ["orders.eu", "orders.eu.billing.dlq", "refunds-1", "refunds-1.billing.dlq"]


@pytest.mark.parametrize(
    ("pattern", "resources"),
    [
        ("*", "--topic '*'"),
        ("orders*", "--resource-pattern-type prefixed --topic orders"),
        ("*.eu", "--topic orders.eu"),
    ],
)
def test_a_grant_is_never_wider_than_its_pattern(pattern, resources):
    finding = Finding(needs.Need("topic", pattern, "Read", "", matches=["orders.eu"]), "FAIL", grant=True)
    (command,) = remedies.commands([finding], {"bootstrap.servers": "kafka:9092"}, "User:a")
    assert command.endswith(f"--operation Read {resources}")


def test_rights_that_a_cluster_does_not_report_are_not_called_ok():
    finding = examine(needs.Need("topic", "orders", "Read", ""), {("topic", "orders"): Resource(exists=True)})
    assert (finding.status, finding.grant) == ("warn", False)


def test_a_watcher_needs_no_right_on_what_it_excludes(secured_kafka):
    topic, other = secured_kafka.create_topic(), secured_kafka.create_topic()
    user = secured_kafka.user([("Describe", "group", "billing"), ("Describe", "topic", topic)])
    named = "watcher", "-g", "billing", "-g", "audit", "-t", topic, "-t", other
    assert doctor(user, *named).exit_code == 1
    result = doctor(user, *named, "--exclude", "aud*", "--exclude-topic", other)
    assert (result.exit_code, {name for _, name in rows(result)}) == (0, {"billing", topic})
    assert "nothing to check" in doctor(user, *named, "--exclude", "*", "--exclude-topic", "*").output


def test_share_and_streams_groups_are_seen_and_their_rights_checked(secured_kafka):
    prefix, topic = secured_kafka.unique("kinds"), secured_kafka.create_topic()
    share, streams, member = f"{prefix}-share", f"{prefix}-streams", str(uuid.uuid4())
    joining = {"member_id": member, "member_epoch": 0}
    nothing = dict.fromkeys(["state_changelog_topics", "repartition_source_topics", "copartition_groups"], ())
    host, port = secured_kafka.bootstrap.split(":")
    for request in (
        ShareGroupHeartbeatRequest(group_id=share, subscribed_topic_names=(topic,), **joining),
        StreamsGroupHeartbeatRequest(
            group_id=streams,
            endpoint_information_epoch=0,
            rebalance_timeout=timedelta(minutes=5),
            topology=Topology(
                epoch=0, subtopologies=(Subtopology(subtopology_id="0", source_topics=(topic,), **nothing),)
            ),
            process_id=member,
            **dict.fromkeys(["active_tasks", "standby_tasks", "warmup_tasks"], ()),
            **dict.fromkeys(["client_tags", "task_offsets", "task_end_offsets"]),
            **joining,
        ),
    ):
        assert not exchange(host, int(port), request).error_code

    user = secured_kafka.user([("Describe", "group", f"{prefix}-*"), ("Describe", "topic", topic)])
    result = doctor(user, "watcher", "-g", f"{prefix}-*", "-g", share, "-g", streams, "-t", topic)
    assert (result.exit_code, "for offsets: 2 visible" in result.output) == (0, True)
    assert rows(result)["Describe", share] == rows(result)["Describe", streams] == "ok"
    for group in share, streams:
        assert rows(doctor(user, "consumer", "-g", group, "-t", topic))["Read", group] == "FAIL"
    denied = doctor(secured_kafka.user([]), "watcher", "-g", share, "-g", streams, "-t", topic)
    assert rows(denied)["Describe", share] == rows(denied)["Describe", streams] == "FAIL"


def test_a_dead_letter_topic_whose_name_collides_is_checked_under_its_other_name(kafka):
    topic = kafka.create_topic()
    plain, other = dead_letter.topic_names(topic, "billing")
    kafka.create_topic(name=plain.replace(".", "_"))
    result = doctor(kafka.settings, "consumer", "-g", "billing", "-t", topic)
    assert (result.exit_code, rows(result)["Write", other]) == (0, "warn")

    kafka.create_topic(name=other.replace(".", "_"))
    result = doctor(kafka.settings, "consumer", "-g", "billing", "-t", topic)
    assert re.search("FAIL .* cannot be created: .*collides", result.output)
    assert "kafka-acls.sh" not in result.output
