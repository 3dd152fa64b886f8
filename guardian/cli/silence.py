"""`guardian silence`: no notices or alerts for a group, for a time."""

import json
import time
from contextlib import closing, suppress

import click
from kio.schema.errors import ErrorCode

from guardian.cli import watcher_file
from guardian.cli.options import DURATION, kafka_options
from guardian.errors import ConfigError, GuardianError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.channel import write_now
from guardian.kafka.settings import Settings, connection
from guardian.notify.board import Board, create_topic, silence_key
from guardian.notify.settings import Silenced
from guardian.patterns import matches
from guardian.text import printable
from guardian.watch import formatting
from guardian.watch.sampling.group_listing import GroupListing
from guardian.watch.scope import not_found
from guardian.wire.signals import MAX_SILENCE, PARTITION, SignalTopics, Silence

TIMEOUT = 10.0


@click.command(
    epilog="""\b
Examples:
  guardian silence billing --for 2h --reason "database migration" -b localhost:9092
  guardian silence 'search-*' --for 30m -c guardian.yaml --cluster eu
  guardian silence billing --clear
  guardian silence"""
)
@click.argument("group", required=False)
@click.option("--for", "seconds", type=DURATION, help="How long the silence lasts: up to 30d.")
@click.option("--reason", default="", help="A note that is shown with the silence.")
@click.option("--clear", is_flag=True, help="End the silence now.")
@watcher_file.file_option
@click.option("--cluster", metavar="NAME", help="One of that file's `clusters`.")
@kafka_options
@click.option("--signal-prefix", help="Must match the watcher's.  [env: GUARDIAN_SIGNAL_PREFIX]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    kafka: Settings,
    group: str | None,
    seconds: float | None,
    reason: str,
    clear: bool,
    path: str | None,
    cluster: str | None,
    signal_prefix: str | None,
    as_json: bool,
) -> None:
    """Stop a group's notices and alerts for a time, or list the silences.

    GROUP is a name or a pattern. Its readings and its throttle go on.
    """
    if (group is None and (clear or seconds is not None)) or (
        group is not None and clear == (seconds is not None)
    ):
        raise ConfigError("give a group and either --for, like 2h, or --clear; with none of them, it lists")
    silence = None if group is None or seconds is None else _silence(group, seconds, reason)
    config, *others = watcher_file.chosen(watcher_file.load(path, kafka), cluster).values()
    if others:
        raise ConfigError(f"{path} has several clusters; name one with --cluster")
    kafka, topic = config.kafka, SignalTopics.with_prefix(signal_prefix or config.signal_prefix).notices
    clients.reach(kafka)

    if silence:
        create_topic(kafka, topic)
    stored = _read(kafka, topic)
    if group is not None:
        if clear and group not in stored:
            others_too = f"; there is one for {', '.join(stored)}" if stored else ""
            raise GuardianError(f"`guardian silence` has set no silence for {group}{others_too}")
        write_now(
            kafka, topic, PARTITION, {silence_key(group): silence.encode() if silence else None}, TIMEOUT
        )
        stored = _read(kafka, topic)
    now = time.time()
    current = [each for each in (*stored.values(), *config.silence) if each.until.timestamp() > now]
    if as_json:
        entries = [each.model_dump() | {"until": each.until.timestamp()} for each in current]
        click.echo(json.dumps({"silences": entries}))
        return
    for each in current:
        left, why = (
            formatting.duration(each.until.timestamp() - now),
            f": {each.reason}" if each.reason else ".",
        )
        click.echo(
            printable(f"{each.group} is silenced for {left}, until {each.until:%Y-%m-%d %H:%M %Z}{why}")
        )
    if not current:
        click.echo("No group is silenced.")
    if silence:
        _warn_if_unknown(kafka, silence.group)


def _silence(group: str, seconds: float, reason: str) -> Silence:
    if not 0 < seconds <= MAX_SILENCE:
        raise ConfigError("--for must be more than 0 and at most 30d")
    reason = printable(reason)
    if len(reason) > 200 or not 0 < len(group) <= 255 or not group.isprintable():
        raise ConfigError("--reason can have at most 200 characters, and a group 1 to 255 printable ones")
    return Silence(version=1, group=group, seconds=seconds, reason=reason)


def _read(kafka: Settings, topic: str) -> dict[str, Silenced]:
    with Admin(connection(kafka), TIMEOUT) as admin:
        if admin.metadata([topic]).topics[0].error_code == ErrorCode.unknown_topic_or_partition:
            return {}
    errors: list[str] = []
    deadline = time.monotonic() + 3 * TIMEOUT
    with closing(Board(kafka, topic, "", errors.append)) as board:
        while not board.caught_up:
            board.read({}, timeout=0.1)
            fatal = [error for error in errors if not error.startswith("ignoring")]
            if fatal or time.monotonic() > deadline:
                raise GuardianError(
                    fatal[0] if fatal else f"cannot read topic {topic}: Kafka did not answer in time"
                )
        return board.silences


def _warn_if_unknown(kafka: Settings, pattern: str) -> None:
    """A misspelt name would otherwise silence nothing, unnoticed."""
    with Admin(connection(kafka), TIMEOUT) as admin, suppress(GuardianError):
        listing = GroupListing(admin, time.monotonic)
        listing.refresh([])
        if not any(matches(name, pattern) for name in listing.kinds):
            problem = not_found(pattern, listing.kinds, "this login sees")
            click.echo(f"Warning: {printable(problem.message)}", err=True)
