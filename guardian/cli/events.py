"""`guardian events`: what happened to groups and budgets, from a running watcher."""

import json
import time
from datetime import datetime
from typing import Any

import click

from guardian import times
from guardian.cli.options import watcher_options
from guardian.errors import ConfigError, GuardianError
from guardian.history.events import KINDS, MAX_LIMIT
from guardian.text import printable
from guardian.watch.scope import Names

_LOCAL_WATCHER = "http://localhost:9308"
_MAX_COLUMN = 40  # A longer name shifts the rest of its own line only.


@click.command(
    context_settings={"default_map": {"watcher": _LOCAL_WATCHER}},
    epilog="""\b
Examples:
  guardian events
  guardian events --watcher http://guardian:9308 -g billing --since 2h
  guardian events --kind budget --kind override --since 2027-01-31T08:00 --json""",
)
@click.option("-g", "--group", "groups", multiple=True, metavar="NAME", help="A name or pattern; repeatable.")
@click.option("-t", "--topic", "topics", multiple=True, metavar="NAME", help="A name or pattern; repeatable.")
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS), help="Repeatable.")
@click.option("--since", metavar="TIME", help="A time, or a duration such as 2h for that long ago.")
@click.option("--until", metavar="TIME", help="As --since. A time without a zone is in this machine's.")
@click.option("--limit", type=click.IntRange(1, MAX_LIMIT), default=100, help="The newest N.  [default: 100]")
@click.option("--json", "as_json", is_flag=True, help="Print the API's JSON, newest first.")
@watcher_options
def command(
    groups: Names,
    topics: Names,
    kinds: Names,
    limit: int,
    as_json: bool,
    watcher: str,
    **ends: str | None,
) -> None:
    """List changes of verdict, budgets, rebalances, rewinds and losses.

    They come from a running `guardian watch`: the one at --watcher, or else at localhost:9308.
    """
    from guardian.service.watcher_client import WatcherClient

    if "" in (*groups, *topics):
        raise ConfigError("-g and -t need a name or a pattern, but one is empty")
    query: dict[str, Any] = {"group": groups, "topic": topics, "kind": kinds, "limit": limit}
    for name, text in ends.items():
        if text is not None:
            query[name] = times.parse(text, time.time()).milliseconds / 1000
    client = WatcherClient(watcher)
    answer = client.get("/api/v1/events", query)
    try:
        click.echo(json.dumps(answer) if as_json else _table(answer["events"][::-1]))
        if answer["truncated"] and not as_json:
            click.echo(f"These are the newest {limit:,}; use --limit or --until for earlier ones.", err=True)
    except (KeyError, TypeError, ValueError):
        raise GuardianError(f"{client.url} does not answer as `guardian watch` does") from None
    if problem := answer.get("problem"):
        click.echo(f"Warning: events may be missing, as {printable(str(problem))}", err=True)


def _table(events: list[dict[str, Any]]) -> str:
    if not events:
        return "No events."
    clusters = ["cluster"] * ("cluster" in events[0])
    rows = [["TIME", *map(str.upper, clusters), "KIND", "GROUP", "EVENT"]]
    for event in events:
        at = datetime.fromtimestamp(event["time"]).astimezone().isoformat(" ", "seconds")
        rows.append([at, *(printable(event[key] or "-") for key in (*clusters, "kind", "group", "text"))])
    widths = [min(_MAX_COLUMN, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
