import json
import logging
from decimal import Decimal

import click
import pytest
from click.testing import CliRunner

from guardian.cli.logs import log_options
from guardian.logs import RateLimitedLog

log = logging.getLogger("billing")


@pytest.fixture
def logged(monkeypatch):
    """Runs a function as a command, with the root logger of a new process, and returns the log's lines."""

    def run(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(logging.root, "handlers", [])
            level = logging.root.level
            command = click.command("run")(log_options(lambda: function()))
            result = CliRunner().invoke(command, arguments, catch_exceptions=False)
            logging.root.setLevel(level)
        return result.stderr.splitlines()

    return run


def test_json_keeps_extra_fields_of_any_type(logged):
    cycle = []
    cycle.append(cycle)
    extra = {"order": {"id": 1, "total": Decimal("9.50")}, "level": 3, "nan": float("nan"), "cycle": cycle}
    [line] = map(json.loads, logged(lambda: log.info("billed", extra=extra), "--log-format", "json"))
    del line["time"]
    assert line == {
        "level": "info",
        "logger": "billing",
        "message": "billed",
        "order": {"id": 1, "total": "9.50"},
        "extra_level": 3,
        "nan": "nan",
        "cycle": "[[...]]",
    }


def test_the_apps_basic_config_is_respected_but_for_options_that_are_given(logged):
    def app():
        logging.basicConfig(level=logging.DEBUG, format="own %(message)s")
        logging.basicConfig(format="a second call does nothing")
        log.debug("detail")
        log.warning("trouble")

    assert logged(app) == ["own detail", "own trouble"]
    assert logged(app, "--log-level", "info") == ["own trouble"]
    assert [json.loads(line)["message"] for line in logged(app, "--log-format", "json")] == [
        "detail",
        "trouble",
    ]


def test_guardians_tracebacks_stay_safe_in_the_apps_own_format(logged):
    def app():
        logging.basicConfig(format="%(message)s")
        RateLimitedLog(logging.getLogger("guardian.consume"))(
            "100% failed", ValueError("http://a:b@c\nfake\x1b")
        )

    assert logged(app) == ["100% failed", "  ValueError: http://***@c", "  fake\\x1b"]
