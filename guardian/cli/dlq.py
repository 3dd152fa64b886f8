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
from guardian.consume.failures.dead_letters import (
    DeadLetterPartition,
    DeadLetterReader,
    Letter,
    StoredDeadLetter,
    UnreadableLetter,
)
from guardian.consume.failures.replay import Replay
from guardian.consume.handler import route
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.headers import read_headers
from guardian.kafka.settings import Settings, with_environment
from guardian.text import printable
from guardian.wire.dead_letter_parts import Content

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
    """List the letters that wait for a replay, topic by topic, oldest first."""
    with _opened(kafka, group, topics) as (reader, partitions):
        found = (
            letter
            for partition in partitions
            for letter in (
                reader.read(partition, partition.start) if everything else reader.waiting(partition)
            )
        )
        shown = 0
        for shown, letter in enumerate(itertools.islice(found, limit), 1):
            if shown == 1 and not as_json:
                click.echo(f"{'ID':<7} {'DIED':<19}  SOURCE: ERROR")
            died = _time(letter.stored.timestamp()[1])
            line = f"{_id(letter):<7} {died:<19}  {_summary(letter)}"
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
        firsts = [(partition, next(reader.read(partition, offset), None)) for partition in candidates]
    found = {p.source: letter for p, letter in firsts if letter and letter.stored.offset() == offset}
    if not found:
        raise GuardianError(f"group {group} has no dead letter {letter_id}")
    if len(found) > 1:
        raise GuardianError(f"name the topic with -t: {', '.join(found)}")
    (letter,) = found.values()
    rows = (f"{name:<9} {printable(text)}" for name, text in _rows(letter))
    click.echo(_as_json(letter) if as_json else "\n".join(rows))


@command.command("replay", epilog="Example: guardian dlq replay billing:app -b localhost:9092")
@click.argument("target", metavar="MODULE:APP")
@_topics
@kafka_options
@log_options
def replay(target: str, topics: tuple[str, ...], kafka: Settings) -> None:
    """Run an app's handlers, in this process, on the letters not yet replayed.

    A replay is outside key order: later records of the same key have already been handled.
    The status is 1 if any letter is left. One that cannot be read is named, and left.
    """
    app = load(target)
    with _opened(with_environment(app.kafka) | kafka, app.group, topics) as (reader, partitions):
        partitions = [partition for partition in partitions if route(app.handlers, partition.source)]
        due = [
            p for p in partitions if any(isinstance(x, StoredDeadLetter) for x in reader.read(p, p.replayed))
        ]

        async def run(stop: asyncio.Event) -> tuple[int, int]:
            async with app.connected(kafka, functools.partial(Replay, reader, due)) as consumer:
                await consumer.run(stop)
            stats = [runner.stats for runner in consumer.engine.runners]
            return sum(each.handled for each in stats), sum(each.dead_lettered for each in stats)

        if due:
            handled, failed = run_until_signal(run, app.grace)
            click.echo(f"{handled:,} handled, and {failed:,} failed again and are back in dead letters.")
            sources = {partition.source for partition in due}
            replayed = reader.partitions(list(sources))
            for partition in replayed:
                reader.mark_replayed(partition)
            partitions = replayed + [p for p in partitions if p.source not in sources]
        else:
            click.echo(printable(f"Group {app.group} has no dead letters for these handlers to replay."))
        status = 0
        for letter in itertools.chain.from_iterable(map(reader.waiting, partitions)):
            status = 1
            if isinstance(letter, UnreadableLetter):
                click.echo(printable(f"Letter {_id(letter)} is left: {_summary(letter)}"), err=True)
        raise click.exceptions.Exit(status)


@contextlib.contextmanager
def _opened(
    kafka: Settings, group: str, topics: Sequence[str]
) -> Iterator[tuple[DeadLetterReader, list[DeadLetterPartition]]]:
    clients.reach(kafka)
    with contextlib.closing(DeadLetterReader(kafka, group)) as reader:
        yield reader, reader.partitions(topics)


def _id(letter: Letter) -> str:
    return f"{letter.stored.partition()}:{letter.stored.offset()}".removeprefix("0:")


def _source(letter: StoredDeadLetter) -> str:
    return f"{letter.origin.topic}[{letter.origin.partition}]@{letter.origin.offset}"


def _summary(letter: Letter) -> str:
    if isinstance(letter, UnreadableLetter):
        return f"unreadable, in {letter.stored.topic()}: {letter.reason}"
    return f"{_source(letter)}: {letter.origin.error[:200]}"


def _content(letter: Letter) -> Content:
    """The original's, or for an unreadable letter whatever is stored."""
    message = letter.stored if isinstance(letter, UnreadableLetter) else letter.original
    return Content(message.key(), message.value(), read_headers(message) or [])


def _rows(letter: Letter) -> Iterator[tuple[str, str]]:
    died = _time(letter.stored.timestamp()[1])
    if isinstance(letter, UnreadableLetter):
        yield from [("letter", _summary(letter)), ("died", died)]
    else:
        yield from [("source", _source(letter)), ("written", _time(letter.origin.timestamp)), ("died", died)]
        yield from [("attempts", str(letter.origin.attempts)), ("error", letter.origin.error)]
    key, value, headers = _content(letter)
    yield from (("header", f"{name}={_text(data)}") for name, data in headers)
    yield from [("key", _text(key)), ("value", _text(value))]


def _time(milliseconds: int | None) -> str:
    try:
        return f"{datetime.fromtimestamp(milliseconds / 1000):%F %T}" if milliseconds else "unknown"
    except (ValueError, OverflowError, OSError):  # A producer gave it in other units.
        return f"{milliseconds} ms"


def _text(data: bytes | None) -> str:
    return "(none)" if data is None else data.decode(errors="backslashreplace")


def _as_json(letter: Letter) -> str:
    def encoded(data: bytes | None) -> str | None:
        return None if data is None else base64.b64encode(data).decode()

    fields: dict[str, Any]
    if isinstance(letter, UnreadableLetter):
        fields = {"unreadable": letter.reason, "stored_in": letter.stored.topic()}
    else:
        written = letter.origin.timestamp
        fields = vars(letter.origin) | {"timestamp": None if written is None else written / 1000}
    key, value, headers = _content(letter)
    fields |= {
        "id": _id(letter),
        "died": letter.stored.timestamp()[1] / 1000,
        "key": encoded(key),
        "value": encoded(value),
        "headers": [[name, encoded(data)] for name, data in headers],
    }
    return json.dumps(fields)
