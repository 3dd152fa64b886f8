"""`guardian dlq`: lists, shows and replays dead letters."""

import asyncio
import base64
import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from guardian.cli.apps import load, run_until_signal
from guardian.cli.logs import log_options
from guardian.cli.options import kafka_options
from guardian.consume.failures.dead_letters import DeadLetterPartition, DeadLetterReader, StoredDeadLetter
from guardian.consume.failures.replay import Replay
from guardian.consume.handler import route
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, with_environment
from guardian.text import printable

_group = click.option("-g", "--group", required=True, help="The consumer group whose letters these are.")
_topics = click.option("-t", "--topic", "topics", multiple=True, help="Only letters from this source topic.")
_json = click.option(
    "--json", "as_json", is_flag=True, help="One JSON object a letter, with bytes in base64."
)


@click.group(
    "dlq",
    epilog="""\b
Examples:
  guardian dlq list -g billing -b localhost:9092
  guardian dlq show 7 -g billing -t orders -b localhost:9092
  guardian dlq replay billing:app -b localhost:9092""",
)
def command() -> None:
    """Read and replay the records that a group gave up on."""


@command.command("list", epilog="Example: guardian dlq list -g billing -b localhost:9092")
@_group
@_topics
@click.option("--all", "everything", is_flag=True, help="Include the letters that were replayed.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="At most this many.")
@_json
@kafka_options
def list_letters(
    group: str, topics: tuple[str, ...], everything: bool, limit: int, as_json: bool, kafka: Settings
) -> None:
    """List the letters that wait for a replay, oldest first."""
    with _opened(kafka, group, topics) as (reader, partitions):
        found = (
            letter
            for partition in partitions
            for letter in reader.read(partition, partition.start if everything else partition.replayed)
        )
        shown = 0
        for shown, letter in enumerate(itertools.islice(found, limit), 1):
            if shown == 1 and not as_json:
                click.echo(f"{'ID':<7} {'DIED':<19}  SOURCE: ERROR")
            died = _time(letter.stored.timestamp()[1])
            line = f"{_id(letter):<7} {died}  {_source(letter)}: {letter.origin.error[:200]}"
            click.echo(_as_json(letter) if as_json else printable(line))
        if not shown:
            which = "" if everything else " to replay"
            click.echo(printable(f"Group {group} has no dead letters{which}."), err=True)
        elif next(found, None):
            click.echo(f"These are the first {limit:,}; --limit shows more.", err=True)


@command.command("show", epilog="Example: guardian dlq show 7 -g billing -t orders -b localhost:9092")
@click.argument("letter_id", metavar="ID")
@_group
@_topics
@_json
@kafka_options
def show(letter_id: str, group: str, topics: tuple[str, ...], as_json: bool, kafka: Settings) -> None:
    """Show one letter whole, by the ID that `list` gives it."""
    number_text, _, offset_text = letter_id.rpartition(":")
    if not (offset_text.isdecimal() and (number_text or "0").isdecimal()):
        raise click.BadParameter(f"{letter_id!r} is not an ID from `guardian dlq list`", param_hint="ID")
    with _opened(kafka, group, topics) as (reader, partitions):
        number, offset = int(number_text or 0), int(offset_text)
        candidates = [p for p in partitions if p.number == number and p.start <= offset < p.end]
        if len(candidates) > 1:
            raise GuardianError(f"name the topic with -t: {', '.join(p.source for p in candidates)}")
        letter = next(reader.read(candidates[0], offset), None) if candidates else None
    if letter is None or letter.stored.offset() != offset:
        raise GuardianError(f"group {group} has no dead letter {letter_id}")
    if as_json:
        return click.echo(_as_json(letter))
    rows = [
        ("source", _source(letter)),
        ("written", _time(letter.origin.timestamp)),
        ("died", _time(letter.stored.timestamp()[1])),
        ("attempts", str(letter.origin.attempts)),
        ("error", letter.origin.error),
        *(("header", f"{name}={_text(value)}") for name, value in letter.original.headers() or ()),
        ("key", _text(letter.stored.key())),
        ("value", _text(letter.stored.value())),
    ]
    return click.echo("\n".join(f"{name:<9} {printable(text)}" for name, text in rows))


@command.command("replay", epilog="Example: guardian dlq replay billing:app -b localhost:9092")
@click.argument("target", metavar="MODULE:APP")
@_topics
@kafka_options
@log_options
def replay(target: str, topics: tuple[str, ...], kafka: Settings) -> None:
    """Run an app's handlers, in this process, on the letters not yet replayed.

    A replay is outside key order: later records of the same key have already been handled.
    The status is 1 if any letter is left.
    """
    app = load(target)
    with _opened(with_environment(app.kafka) | kafka, app.group, topics) as (reader, partitions):

        def waiting(partitions: Sequence[DeadLetterPartition]) -> list[DeadLetterPartition]:
            handled = (p for p in partitions if route(app.handlers, p.source))
            return [p for p in handled if any(reader.read(p, p.replayed))]

        async def run(stop: asyncio.Event) -> tuple[int, int]:
            async with app.connected(kafka, functools.partial(Replay, due)) as consumer:
                await consumer.run(stop)
            stats = [runner.stats for runner in consumer.engine.runners]
            return sum(each.handled for each in stats), sum(each.dead_lettered for each in stats)

        if not (due := waiting(partitions)):
            message = f"Group {app.group} has no dead letters for these handlers to replay."
            return click.echo(printable(message))
        handled, failed = run_until_signal(run, app.grace)
        click.echo(f"{handled:,} handled, and {failed:,} failed again and are back in dead letters.")
        partitions = reader.partitions([partition.source for partition in due])
        for partition in partitions:
            reader.mark_replayed(partition)
        raise click.exceptions.Exit(1 if waiting(partitions) else 0)


@contextlib.contextmanager
def _opened(
    kafka: Settings, group: str, topics: Sequence[str]
) -> Iterator[tuple[DeadLetterReader, list[DeadLetterPartition]]]:
    clients.reach(kafka)
    with contextlib.closing(DeadLetterReader(kafka, group)) as reader:
        yield reader, reader.partitions(topics)


def _id(letter: StoredDeadLetter) -> str:
    return f"{letter.stored.partition()}:{letter.stored.offset()}".removeprefix("0:")


def _source(letter: StoredDeadLetter) -> str:
    return f"{letter.origin.topic}[{letter.origin.partition}]@{letter.origin.offset}"


def _time(milliseconds: int | None) -> str:
    try:
        return f"{datetime.fromtimestamp(milliseconds / 1000):%F %T}" if milliseconds else "unknown"
    except (ValueError, OverflowError, OSError):  # A producer gave it in other units.
        return f"{milliseconds} ms"


def _text(data: bytes | None) -> str:
    return "(none)" if data is None else data.decode(errors="backslashreplace")


def _as_json(letter: StoredDeadLetter) -> str:
    def encoded(data: bytes | None) -> str | None:
        return None if data is None else base64.b64encode(data).decode()

    origin = letter.origin
    fields: dict[str, Any] = vars(origin) | {
        "timestamp": None if origin.timestamp is None else origin.timestamp / 1000,
        "id": _id(letter),
        "died": letter.stored.timestamp()[1] / 1000,
        "key": encoded(letter.stored.key()),
        "value": encoded(letter.stored.value()),
        "headers": [[name, encoded(value)] for name, value in letter.original.headers() or ()],
    }
    return json.dumps(fields)
