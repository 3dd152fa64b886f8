"""How `lag`, `check` and `top` choose their groups and their source, and how one report is fetched."""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

import click

from guardian.cli.options import DURATION, exclude_options, kafka_options, watcher_options
from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.settings import Settings
from guardian.watch.oneshot import one_shot_report
from guardian.watch.readings import Report
from guardian.watch.scope import Names, Scope
from guardian.watch.watcher import AGE_BUDGET

Command = Callable[..., Any]
_NAMES: dict[str, Any] = {"multiple": True, "metavar": "NAME", "help": "A name or pattern; repeatable."}


def source_options(command: Command) -> Command:
    """Give a command `scope`, `watcher` and `kafka`."""

    @click.option("-g", "--group", "groups", **_NAMES)
    @click.option("-t", "--topic", "topics", **_NAMES)
    @exclude_options
    @watcher_options
    @kafka_options
    @functools.wraps(command)
    def with_scope(
        groups: Names, topics: Names, excluded_groups: Names, excluded_topics: Names, **options: Any
    ) -> Any:
        if "" in (*groups, *topics):
            raise ConfigError("-g and -t need a name or a pattern, but one is empty")
        scope = Scope(groups, topics, excluded_groups=excluded_groups, excluded_topics=excluded_topics)
        return command(scope=scope, **options)

    return with_scope


def sampling_options(command: Command) -> Command:
    """Give a command `window` and `age_budget`."""
    window = click.option(
        "--window",
        type=DURATION,
        help="How long to sample for rates; 0 takes one sample.  "
        "[default: 5 to 10 s, or up to 80 s while a group that is far behind has not committed]",
    )
    age_budget = click.option(
        "--age-budget",
        type=DURATION,
        default=AGE_BUDGET,
        help="Time for ages other than those of named groups and the 20 worst; 0 reads none.  [default: 1s]",
    )
    return window(age_budget(command))


def fetch_report(
    kafka: Settings,
    watcher: str | None,
    scope: Scope,
    window: float | None,
    age_budget: float,
    history: int = 0,
) -> Report:
    if watcher is not None:
        from guardian.service.watcher_client import WatcherClient

        remote = WatcherClient(watcher, scope.excluded_groups, scope.excluded_topics)
        return remote.report(scope.groups, scope.topics, history=history)
    clients.reach(kafka)
    if window == 0:
        gc.disable()  # One sample of a large cluster is a million objects, none of them garbage.
    try:
        return one_shot_report(kafka, scope, window, age_budget, _show_progress)
    finally:
        if sys.stderr.isatty():
            click.echo("\r\x1b[K", err=True, nl=False)


def _show_progress(purpose: str, done: float, total: float) -> None:
    if sys.stderr.isatty():
        filled = min(10, round(10 * done / total))
        bar = "#" * filled + "." * (10 - filled)
        click.echo(f"\r{purpose} [{bar}] {done:.0f}s of at most {total:.0f}s", err=True, nl=False)
