"""`guardian lag`: one report."""

import os
import shutil
import sys
from dataclasses import replace

import click

from guardian.cli.options import DURATION
from guardian.cli.render.lag_table import lines
from guardian.cli.reports import fetch_report, sampling_options, source_options
from guardian.errors import ConfigError, GuardianError
from guardian.kafka.settings import Settings
from guardian.text import printable
from guardian.watch.report_json import to_json
from guardian.watch.scope import Scope


@click.command(
    epilog="""\b
Examples:
  guardian lag -b localhost:9092
  guardian lag -b localhost:9092 -g 'billing-*' --max-age 30s --partitions
  guardian lag -b localhost:9092 --exclude 'console-consumer-*'
  guardian lag -F client.properties --window 0 --json
  guardian lag --watcher http://localhost:9308"""
)
@source_options
@sampling_options
@click.option("--max-age", type=DURATION, help="Forecast when the oldest record will be this old.")
@click.option("--partitions", is_flag=True, help="Add a row for each partition.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, which always has the partitions.")
def command(
    kafka: Settings,
    scope: Scope,
    watcher: str | None,
    window: float | None,
    age_budget: float,
    max_age: float | None,
    partitions: bool,
    as_json: bool,
) -> None:
    """Report each group's lag, age, rates and verdict, worst first."""
    if watcher and max_age:
        raise ConfigError("--max-age cannot be used with --watcher: set max_age in the watcher's file")
    scope = replace(scope, max_age={"*": max_age} if max_age else {})
    report = fetch_report(kafka, watcher, scope, window, age_budget, history=30)
    if as_json:
        click.echo(to_json(report))
    elif report.groups:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 80
        table = "\n".join(lines(report, width, partitions=partitions))
        click.echo(table, color=False if os.environ.get("NO_COLOR") else None)
    elif not report.errors:
        narrowed = scope.groups or scope.topics or scope.excluded_groups or scope.excluded_topics
        which = "matches" if narrowed else "has commits or members, or none may be described"
        click.echo(f"No consumer group {which}.")

    # An error is fatal if it concerns a group or topic that was named, or if there is nothing to report.
    absent = scope.named - {group.group for group in report.groups}
    major = [error for error in report.errors if not error.minor]
    fatal = [e for e in major if e.group in absent or e.topic in scope.topics or not report.groups]
    if not as_json:
        for error in report.errors:
            if error not in fatal[-1:]:
                click.echo(f"Warning: {printable(error.message)}", err=True)
    if fatal:
        raise GuardianError(fatal[-1].message)
