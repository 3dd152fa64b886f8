"""`guardian offsets`: skips a stale backlog, rewinds to a time, and undoes either."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, tzinfo
from typing import Any
from uuid import UUID

import click

from guardian import times
from guardian.cli.options import DURATION, kafka_options
from guardian.errors import GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings
from guardian.kafka.validation import addresses
from guardian.offsets import undo
from guardian.offsets.group import GroupOffsets
from guardian.offsets.plan import Move
from guardian.text import printable


def _name(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> str:
    """click would take the last of several in silence."""
    if len(names) != 1 or not names[0]:
        raise click.BadParameter("it takes exactly one name")
    return names[0]


def _shared_options(function: Callable[..., Any]) -> Callable[..., Any]:
    function = click.option("--execute", is_flag=True, help="Do it. Without this, it only shows the plan.")(
        kafka_options(function)
    )
    for flags, text in (("-t", "--topic"), "The topic."), (("-g", "--group"), "The consumer group."):
        function = click.option(*flags, required=True, multiple=True, callback=_name, help=text)(function)
    return function


@click.group(
    "offsets",
    epilog="""\b
Examples:
  guardian offsets skip -g billing -t orders --older-than 30s -b localhost:9092
  guardian offsets rewind -g billing -t orders --to 2026-03-01T14:30Z -b localhost:9092""",
)
def command() -> None:
    """Skip a stopped group's stale backlog, or rewind it to a time."""


@command.command(
    epilog="\b\nExample: guardian offsets skip -g billing -t orders --older-than 30s -b localhost:9092"
)
@click.option("--older-than", type=DURATION, required=True, help="Such as 30s or 2h; 0s skips everything.")
@_shared_options
def skip(group: str, topic: str, older_than: float, execute: bool, kafka: Settings) -> None:
    """Move past the waiting records that are too old. No newer record is skipped."""
    clients.reach(kafka)
    with GroupOffsets(kafka, group, topic) as offsets:
        if older_than:
            cutoff = times.ago(older_than, time.time())
            moves, action = offsets.skip(cutoff.milliseconds), f"skip what is older than {cutoff}"
        else:
            moves, action = offsets.skip_all(), "skip everything"
        _run(offsets, moves, action, execute, kafka)


@command.command(
    epilog="\b\nExample: guardian offsets rewind -g billing -t orders --to 14:30 -b localhost:9092"
)
@click.option(
    "--to", metavar="TIME", required=True, help="Such as 2026-03-01T14:30Z, 14:30, or 2h for two hours ago."
)
@_shared_options
def rewind(group: str, topic: str, to: str, execute: bool, kafka: Settings) -> None:
    """Move back, so that the records from a time on are handled again. No record is skipped."""
    moment = times.parse(to, time.time())
    clients.reach(kafka)
    with GroupOffsets(kafka, group, topic) as offsets:
        moves = offsets.rewind(moment.milliseconds)
        _run(offsets, moves, f"rewind to {moment}", execute, kafka, moment.at.tzinfo)


@command.command(
    "set", epilog="\b\nExample: guardian offsets set -g billing -t orders 0=1200 1=none -b localhost:9092"
)
@click.argument("commits", metavar="PARTITION=OFFSET...", nargs=-1, required=True)
@click.option(
    "--topic-id", type=click.UUID, help="Refuse if the topic has another id, as it has when made again."
)
@_shared_options
def set_offsets(
    group: str, topic: str, commits: tuple[str, ...], topic_id: UUID | None, execute: bool, kafka: Settings
) -> None:
    """Set the given commits, as the undo command does. The offset `none` deletes a commit."""
    wanted = undo.parse_commits(commits)
    clients.reach(kafka)
    with GroupOffsets(kafka, group, topic) as offsets:
        if topic_id and topic_id != offsets.topic_id:
            raise GuardianError(
                f"these offsets are for another topic named {topic}: one since deleted, or on another cluster"
            )
        _run(offsets, offsets.set(wanted), "set the offsets", execute, kafka)


def _run(
    offsets: GroupOffsets,
    moves: Sequence[Move],
    action: str,
    execute: bool,
    kafka: Settings,
    zone: tzinfo | None = UTC,
) -> None:
    if execute:
        offsets.check_stopped()
    click.echo(printable(f"Group {offsets.group}, topic {offsets.topic}: {action}") + "\n")
    _show_table(offsets, moves, zone)
    if not any(move.changes for move in moves):
        click.echo("Nothing to move.")
        return
    for verb, count in (
        ("skipped", sum(m.skipped for m in moves)),
        ("repeated", sum(m.repeated for m in moves)),
    ):
        if count:
            click.echo(
                f"Up to {count:,} record{'s' * (count != 1)} {'will' if execute else 'would'} be {verb}."
            )

    # Before the commits, so that it is on the screen even if they are interrupted.
    given = click.get_current_context().params
    connection, withheld = undo.connection_options(
        ",".join(addresses(kafka)), given["command_config"], given["kafka_properties"]
    )
    click.echo(f"\nTo undo it:\n  {undo.command(offsets, moves, connection)}")
    if withheld:
        click.echo(
            printable(f"Add -X for {', '.join(withheld)} again; a value that may be secret is not shown.")
        )
    if execute:
        offsets.apply(moves)
        click.echo("\nDone.")
    else:
        stop = "The group is running: stop it, and add" if offsets.running else "Add"
        click.echo(f"\nNothing was changed. {stop} --execute to do it.")


def _show_table(offsets: GroupOffsets, moves: Sequence[Move], zone: tzinfo | None) -> None:
    firsts = offsets.first_affected(moves)
    rows = [["PARTITION", "COMMIT", "NEW", "END", "SKIPPED", "REPEATED", "FIRST OF THEM"]]
    for move in moves:
        partition, first = move.partition, firsts.get(move.partition.number)
        old, new = (
            "none" if each.offset < 0 else str(each.offset) for each in (partition.commit, move.commit)
        )
        counts = (f"{count:,}" if count else "-" for count in (move.skipped, move.repeated))
        dated = times.show(first.timestamp, zone) if first else ""
        rows.append(
            [str(partition.number), old, new if move.changes else "-", str(partition.end), *counts, dated]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, dated in rows:
        click.echo("  ".join([*map(str.rjust, numbers, widths), dated]).rstrip())
    click.echo()
    for move in moves:
        if move.note:
            click.echo(f"Partition {move.partition.number}: {move.note}.")
