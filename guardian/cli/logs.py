"""The log of a long-running command, as text or as JSON."""

import functools
import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from guardian.logs import without_url_secrets
from guardian.text import printable


class _TextFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """Indented, so that record data quoted in an error cannot be mistaken for a log line."""
        lines = without_url_secrets(super().formatException(ei)).split("\n")
        return "\n".join("  " + printable(line) for line in lines)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = without_url_secrets(self.formatException(record.exc_info))
        return json.dumps(line)


def log_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Send the log to stderr before the command runs."""
    formats = click.Choice(["text", "json"])
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    in_help: dict[str, Any] = {"show_default": True, "show_envvar": True}

    @click.option("--log-format", type=formats, default="text", envvar="GUARDIAN_LOG_FORMAT", **in_help)
    @click.option("--log-level", type=levels, default="info", envvar="GUARDIAN_LOG_LEVEL", **in_help)
    @functools.wraps(command)
    def with_log(*args: Any, log_format: str, log_level: str, **options: Any) -> Any:
        stream = logging.StreamHandler()
        text = _TextFormatter("%(asctime)s %(levelname)s %(message)s")
        stream.setFormatter(_JsonFormatter() if log_format == "json" else text)
        logging.basicConfig(level=log_level.upper(), handlers=[stream])
        return command(*args, **options)

    return with_log
