"""`guardian top`: the readings, live. Textual is imported only once the command runs."""

import logging
import sys
from dataclasses import replace

import click

from guardian.cli.options import DURATION
from guardian.cli.reports import source_options
from guardian.errors import ConfigError
from guardian.kafka.settings import Settings
from guardian.watch.scope import Scope


@click.command(
    epilog="""\b
Keys:
  enter  partitions and members     /  filter     t  throttle
  esc    back                       s  sort       e  errors
  q      quit                       r  reverse

\b
With --watcher:
  v      events                     z  a group's charts over 5m, 1h, 6h, 1d or 7d

\b
Examples:
  guardian top -b localhost:9092
  guardian top -b localhost:9092 -g 'billing-*' --max-age 30s
  guardian top --watcher http://localhost:9308"""
)
@source_options
@click.option("--max-age", type=DURATION, help="Forecast when the oldest record will be this old.")
def command(kafka: Settings, scope: Scope, watcher: str | None, max_age: float | None) -> None:
    """Show lag, age, rates, verdicts and budgets live, with charts."""
    if watcher is not None and max_age:
        raise ConfigError("--max-age cannot be used with --watcher: set max_age in the watcher's file")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError("top needs a terminal; in a pipe or a script, use `guardian lag`")

    from guardian.cli.top.app import Top
    from guardian.cli.top.poller import Poller
    from guardian.service.source import open_source
    from guardian.service.watcher_client import WatcherClient

    logging.getLogger("guardian").addHandler(logging.NullHandler())  # Errors are shown on the screen.
    scope = replace(scope, max_age={"*": max_age} if max_age else {})
    with open_source(kafka, watcher, scope) as source:
        source.throttle()  # Fail early on a wrong --watcher URL. A watcher answers even while Kafka is down.
        address = source.url if isinstance(source, WatcherClient) else str(kafka["bootstrap.servers"])
        with Poller(source, scope) as poller:
            top = Top(poller, address)
            top.run()
    click.get_current_context().exit(top.return_code or 0)
