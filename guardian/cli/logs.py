"""The log of a long-running command, as text or as JSON."""

import contextlib
import functools
import json
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import click
from click.core import ParameterSource

from guardian.logs import indented_traceback, traceback_text

# What a record has without `extra=`. uvicorn adds a copy of its message with terminal colours.
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")

    def formatException(self, ei: Any) -> str:
        return indented_traceback(ei[1])


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = traceback_text(record.exc_info[1])
        for name, value in vars(record).items():
            if name not in _STANDARD_FIELDS and not str(name).startswith("_"):
                line[f"extra_{name}" if name in line else str(name)] = _as_json(value)
        return json.dumps(line)


def _as_json(value: object) -> object:
    """What JSON cannot hold, such as bytes, NaN or a cycle, becomes text."""
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):
        return str(value)


_FORMATTERS = {"text": _TextFormatter, "json": _JsonFormatter}


def log_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Send the log to stderr before the command runs."""
    formats = click.Choice(list(_FORMATTERS))
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    in_help: dict[str, Any] = {"show_default": True, "show_envvar": True}

    @click.option("--log-format", type=formats, default="text", envvar="GUARDIAN_LOG_FORMAT", **in_help)
    @click.option("--log-level", type=levels, default="info", envvar="GUARDIAN_LOG_LEVEL", **in_help)
    @functools.wraps(command)
    def with_log(*args: Any, log_format: str, log_level: str, **options: Any) -> Any:
        stream = logging.StreamHandler()
        stream.setFormatter(_FORMATTERS[log_format]())
        logging.basicConfig(level=log_level.upper(), handlers=[stream])
        source = click.get_current_context().get_parameter_source
        level = None if source("log_level") is ParameterSource.DEFAULT else log_level.upper()
        formatter = None if source("log_format") is ParameterSource.DEFAULT else stream.formatter
        with _replaceable(stream, level, formatter):
            return command(*args, **options)

    return with_log


@contextlib.contextmanager
def _replaceable(
    own: logging.Handler, level: str | None, formatter: logging.Formatter | None
) -> Iterator[None]:
    """Let the app's `logging.basicConfig` take effect, though `own` is set up. A level or format that is given stays.

    It does nothing once the root logger has a handler, and the app may call it at import or in a hook. Making `own`
    `logging.lastResort` would need no wrapper, but would silence each library that has a NullHandler.
    """
    root, basic_config = logging.getLogger(), logging.basicConfig

    @functools.wraps(basic_config)
    def replace(**options: Any) -> None:
        if root.handlers == [own]:
            options["force"] = True
        basic_config(**options)
        if level:
            root.setLevel(level)
        for handler in root.handlers if formatter else ():
            handler.setFormatter(formatter)

    logging.basicConfig = replace
    try:
        yield
    finally:
        logging.basicConfig = basic_config
