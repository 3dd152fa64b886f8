"""`guardian demo`, as a command."""

import re
import signal
import subprocess

import httpx
import pytest

from tests.cli.terminal import on_terminal
from tests.services.ports import free_port
from tests.services.waiting import until


def prefix_in(output):
    return re.search(r"guardian-demo-\w+", output)[0]


def names(kafka, prefix):
    groups = [group.group_id for group in kafka.admin.list_consumer_groups().result().valid]
    return {
        name for name in [*groups, *kafka.admin.list_topics(timeout=30).topics] if name.startswith(prefix)
    }


def test_on_the_embedded_cluster_it_throttles_and_ctrl_c_gives_the_summary(guardian, tmp_path):
    # Variables that are meant for other commands neither redirect the demo nor switch its throttle off.
    elsewhere = {
        "GUARDIAN_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}",
        "GUARDIAN_KAFKA_SECURITY_PROTOCOL": "ssl",
        "GUARDIAN_THROTTLE": "off",
    }
    demo = guardian.spawn("demo", "--seconds", "3m", "--web", env=elsewhere | {"XDG_STATE_HOME": tmp_path})
    for step in "Pool full:", "Lag climbs:", "Paused:", "Throttled:":
        demo.wait_for_output(step)
    link, watcher, group = re.search(r"((http://127.0.0.1:\d+)/\?group=(\S+)&from=\d+)", demo.output).groups()
    assert "assets/main.js" in httpx.get(link, timeout=60).text
    history = httpx.get(f"{watcher}/api/v1/history/group", params={"group": group}, timeout=60).json()
    assert any(history["lag"])
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 130
    assert not list(tmp_path.rglob("*.db"))

    assert demo.output.isascii()
    assert "\x1b" not in demo.output
    assert max(map(len, demo.output.splitlines())) <= 80
    counts = re.search(
        r"(\S+) offered, (\S+) written, (\S+) refused\n +Consumer +(\S+) drained, (\S+) p", demo.output
    )
    offered, written, refused, drained, pauses = (int(count.replace(",", "")) for count in counts.groups())
    assert offered >= written + refused
    assert written > drained > 0
    assert refused > 0
    assert pauses > 0
    assert "at most 90 of 100 connections" in demo.output


def test_a_terminal_gets_charts_and_is_left_as_it_was(guardian):
    with on_terminal(guardian, "demo", "--seconds", "2", env={"NO_COLOR": 1}) as (demo, terminal):
        assert demo.wait(120) == 0
    live, _, afterwards = terminal.output.partition("\x1b[?1049l")
    assert "\x1b[?1049h" in live
    assert "┤" in live
    assert terminal.output.rindex("\x1b[?25h") > terminal.output.rindex("\x1b[?25l")
    assert "┤" in afterwards
    assert "Throttle  not engaged" in afterwards
    assert not re.search(r"\x1b\[(\d+;)*3[0-8][;m]", terminal.output)


def test_on_real_kafka_it_throttles_under_its_own_names_and_removes_them(guardian, kafka):
    demo = guardian.spawn("demo", "-b", kafka.bootstrap, "--seconds", "3m")
    demo.wait_for_output("Throttled:")
    prefix = prefix_in(demo.output)
    assert len(names(kafka, prefix)) == 6  # The topic, three signal topics, the group and the election.
    demo.send_signal(signal.SIGINT)
    demo.send_signal(signal.SIGTERM)  # A second signal does not interrupt the clean-up.
    assert demo.wait(120) == 130
    assert "All were removed." in demo.output
    until(lambda: not names(kafka, prefix))


def test_it_removes_them_when_its_pipe_is_closed(guardian, kafka):
    demo = guardian.spawn("demo", "-b", kafka.bootstrap, stdout=subprocess.PIPE, text=True)
    prefix = prefix_in("".join(demo.stdout.readline() for _ in range(3)))
    assert names(kafka, prefix)
    demo.stdout.close()
    assert demo.wait(120) == 1
    assert demo.output == ""
    until(lambda: not names(kafka, prefix))


def test_a_missing_acl_stops_it_and_it_names_what_it_may_not_delete(guardian, secured_kafka):
    login = secured_kafka.user([(right, "topic", "guardian-demo-*") for right in ("create", "read", "write")])
    result = guardian("demo", *(f"-X{name}={value}" for name, value in login.items()))
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert re.search("could not start: .*denied", line)
    assert f"topic {prefix_in(result.stdout)}.orders" in line.partition("delete them yourself")[2]
    assert login["sasl.password"] not in result.stdout + line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--seconds", "0"], "from 1 to 3600"),
        (["--seconds", "soon"], "soon"),
        (["-X", "acks=1"], "-b"),
        (["--listen", "web"], "HOST:PORT"),
    ],
)
def test_bad_input_gets_one_line(guardian, arguments, cause):
    result = guardian("demo", *arguments)
    assert result.returncode
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_a_property_alone_does_not_send_the_demo_to_the_cluster_in_a_variable(guardian):
    result = guardian(
        "demo", "-X", "client.id=me", env={"GUARDIAN_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_port()}"}
    )
    assert result.returncode == 1
    assert "name it with -b" in result.stderr
