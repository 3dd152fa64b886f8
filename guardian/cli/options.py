"""The options that several commands share."""

import functools
import logging
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import click

from guardian.durations import seconds
from guardian.errors import ConfigError
from guardian.kafka.settings import Settings, from_file, normalized, with_environment
from guardian.kafka.validation import check_properties


class _Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return seconds(value, max(param.opts, key=len) if param else self.name)
        except ConfigError as error:
            raise click.UsageError(str(error), ctx) from None


DURATION = _Duration()


def exclude_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `excluded_groups` and `excluded_topics`."""
    for flag, kind in ("--exclude-topic", "topic"), ("--exclude", "group"):
        command = click.option(
            flag,
            f"excluded_{kind}s",
            multiple=True,
            callback=_not_empty,
            metavar=kind.upper(),
            help=f"A {kind} name or pattern to leave out; repeatable.",
        )(command)
    return command


def _not_empty(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    if "" in names:
        raise click.BadParameter("it needs a name or a pattern, but is empty")
    return names


def watcher_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `watcher`: None, or a URL for `WatcherClient` that includes the cluster."""

    @click.option(
        "--watcher",
        metavar="URL",
        help="Read from a running `guardian watch`.  [env: GUARDIAN_WATCHER_PASSWORD, GUARDIAN_WATCHER_CA]",
    )
    @click.option("--cluster", metavar="NAME", help="One of that watcher's `clusters`.")
    @functools.wraps(command)
    def with_watcher(*args: Any, watcher: str | None, cluster: str | None, **options: Any) -> Any:
        if cluster is not None:
            if watcher is None or not cluster:
                raise ConfigError("--cluster needs a name, and --watcher URL")
            watcher = (
                f"{watcher.strip().partition('#')[0].partition('?')[0]}?{urlencode({'cluster': cluster})}"
            )
        return command(*args, watcher=watcher, **options)

    return with_watcher


def kafka_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `kafka`. From highest precedence: -b, -X, --command-config, GUARDIAN_* variables.

    It may lack `bootstrap.servers`, since an app or a config file can name the brokers too.
    """

    @click.option(
        "-b",
        "--bootstrap-servers",
        "--bootstrap-server",
        metavar="HOST:PORT",
        help="Brokers, separated by commas.  [env: GUARDIAN_BOOTSTRAP_SERVERS]",
    )
    @click.option(
        "-X",
        "kafka_properties",
        metavar="PROPERTY=VALUE",
        multiple=True,
        help="A Kafka client property; repeatable.  [env: GUARDIAN_KAFKA_<PROPERTY>]",
    )
    @click.option(
        "-F",
        "--command-config",
        type=click.Path(readable=False),
        metavar="FILE",
        help="Kafka client properties, for librdkafka or Java.  [env: GUARDIAN_COMMAND_CONFIG]",
    )
    @functools.wraps(command)
    def with_kafka(
        *args: Any,
        bootstrap_servers: str | None,
        kafka_properties: tuple[str, ...],
        command_config: str | None,
        **options: Any,
    ) -> Any:
        kafka = with_environment(command_line_settings(bootstrap_servers, kafka_properties, command_config))
        check_properties(kafka)
        if "debug" in kafka:
            _show_client_logs()
        return command(*args, kafka=kafka, **options)

    return with_kafka


def command_line_settings(address: str | None, properties: tuple[str, ...], file: str | None) -> Settings:
    """The settings from -b, -X and -F alone, without the environment variables."""
    given = (from_file(file) if file else {}) | _properties(properties)
    return given if address is None else given | {"bootstrap.servers": address}


def _properties(pairs: tuple[str, ...]) -> Settings:
    properties = {}
    for position, pair in enumerate(pairs, 1):
        name, equals, value = pair.partition("=")
        if not equals:  # The message omits the text, which may be a password.
            raise ConfigError(f"-X takes PROPERTY=VALUE, but -X number {position} has no '='")
        properties[name.strip()] = value.strip()
    return normalized(properties)


def _show_client_logs() -> None:
    for log in map(logging.getLogger, ("guardian.librdkafka", "guardian.admin")):
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.DEBUG)
        log.propagate = False
