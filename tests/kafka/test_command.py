"""What every command has in common."""

import importlib.metadata
import sys

import click
import pytest

from guardian.cli.main import COMMANDS, cli
from tests.services import processes
from tests.services.ports import free_port

APP = """
from guardian import App
app = App("group")

@app.handler("topic")
async def handle(record): ...
"""


def assert_one_line(result, words):
    assert result.returncode != 0
    assert len((result.stdout + result.stderr).splitlines()) == 1, result
    assert words in result.stdout + result.stderr


@pytest.mark.parametrize("command", ["lag", "check", "run shop:app", "throttle", "dlq list -g g", "demo"])
def test_an_unreachable_broker_gets_one_line(command, guardian, tmp_path):
    (tmp_path / "shop.py").write_text(APP)
    address = f"127.0.0.1:{free_port()}"
    assert_one_line(
        guardian(*command.split(), "-b", address, cwd=tmp_path), f"cannot reach Kafka at {address}"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("lag", "no Kafka broker was named"),
        ("lag -b kafka:port", "write HOST:PORT"),
        ("lag -X sasl.pasword=s3cret", "did you mean sasl.password"),
        ("lag -X sasl.password:s3cret", "-X takes PROPERTY=VALUE"),
        ("lag -F absent\n.properties", r"cannot read absent\n.properties"),
        ("lag --window soon", "--window: 'soon' is not a duration"),
        ("lga", "Did you mean 'lag'"),
    ],
)
def test_bad_input_gets_one_line(arguments, words, guardian):
    result = guardian(*arguments.split(" "))
    assert_one_line(result, words)
    assert "s3cret" not in result.stderr


def test_a_wrong_password_gets_one_line(secured_kafka, guardian):
    properties = secured_kafka.login() | {"sasl.password": "${env:TYPED}"}
    result = guardian(
        "watch", *(f"-X{name}={value}" for name, value in properties.items()), env={"TYPED": "s3cret"}
    )
    assert_one_line(result, "wrong user name or password")
    assert "s3cret" not in result.stderr


def test_version(guardian):
    assert guardian("--version").stdout == f"guardian {importlib.metadata.version('kafka-lag-guardian')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example(name):
    context = click.Context(cli)
    command = cli.get_command(context, name)
    assert f"guardian {name}" in command.get_help(click.Context(command)).partition("Example")[2]


def test_bash_completes_commands_and_options(guardian):
    def complete(*words):
        env = {
            "_GUARDIAN_COMPLETE": "bash_complete",
            "COMP_WORDS": " ".join(words),
            "COMP_CWORD": len(words) - 1,
        }
        return guardian(env=env).stdout.split()

    assert complete("guardian", "la") == ["plain,lag"]
    assert complete("guardian", "lag", "--wi") == ["plain,--window"]


def test_consuming_and_producing_load_no_terminal_or_web_server_library():
    program = "import sys; from guardian import *; print(*sys.modules); import guardian.cli.run; print(*sys.modules)"
    library, command = processes.run([sys.executable, "-c", program]).stdout.splitlines()
    heavy = {"rich", "textual", "starlette", "uvicorn", "fastapi", "flask"}
    assert {"guardian.app", "guardian.produce.producer"} <= set(library.split())
    assert (heavy | {"click"}) & set(library.split()) == set()
    assert heavy & set(command.split()) == set()
