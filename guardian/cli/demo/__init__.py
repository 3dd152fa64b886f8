"""`guardian demo`: a producer, a consumer and a watcher under overload, with nothing else to install."""

import asyncio
import contextlib
import functools
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import click
from rich.console import Console
from rich.live import Live

from guardian.cli.demo import screen, text
from guardian.cli.demo.cluster import embedded_cluster, existing_cluster
from guardian.cli.demo.run import Components, run_demo, watcher_of
from guardian.cli.demo.timeline import Timeline
from guardian.cli.options import DURATION, command_line_settings, kafka_options
from guardian.errors import ConfigError
from guardian.kafka.settings import Settings
from guardian.listen import address

_MAX_SECONDS = 3600
_WEB_SECONDS = 300.0  # Long enough to look around.


@click.command(
    epilog="""\b
Examples:
  guardian demo
  guardian demo --web
  guardian demo --seconds 20 | tee demo.txt
  guardian demo -b localhost:9092"""
)
@click.option("--seconds", type=DURATION, help="How long orders come in.  [default: 60, or 300 with --web]")
@click.option("--web", is_flag=True, help="Also serve the watcher's page, on a free port of 127.0.0.1.")
@click.option("--listen", metavar="HOST:PORT", help="Serve the page here. It implies --web.")
@kafka_options
def command(kafka: Settings, seconds: float | None, web: bool, listen: str | None) -> None:
    """Overload a consumer, and watch Guardian keep its records fresh.

    It runs on an embedded cluster. With -b, -X or -F it runs on yours, with its own topics and groups, which
    it deletes afterwards. Environment variables alone never select a cluster.
    """
    if listen is not None:
        address(listen)  # A mistake is reported before anything starts.
    elif web:
        listen = "127.0.0.1:0"
    if seconds is None:
        seconds = _WEB_SECONDS if listen else text.FULL_RUN
    if not 1 <= seconds <= _MAX_SECONDS:
        raise ConfigError(f"--seconds must be from 1 to {_MAX_SECONDS}, not {seconds:g}")
    options = click.get_current_context().params
    flags = [options[name] for name in ("bootstrap_servers", "kafka_properties", "command_config")]
    use_existing = any(value not in (None, ()) for value in flags)
    if use_existing and "bootstrap.servers" not in command_line_settings(*flags):
        raise ConfigError(
            "the demo writes to the cluster, so name it with -b, -X or -F, not with an environment variable"
        )
    # `kafka` already has the connection settings. Other variables must not change the demo's components.
    for name in [name for name in os.environ if name.startswith("GUARDIAN_")]:
        del os.environ[name]
    logging.getLogger("guardian").addHandler(logging.NullHandler())  # Errors are shown with the readings.

    timeline = Timeline()
    with _stop_signals() as stop, existing_cluster(kafka) if use_existing else embedded_cluster() as cluster:
        click.echo(text.introduction(cluster))
        with watcher_of(cluster, listen) as watcher:
            if watcher.url:
                click.echo(f"\nThe page:\n{watcher.url}/?group={cluster.group}&from={int(time.time())}")
            with _display(watcher.url or cluster.description, seconds, timeline) as show:
                asyncio.run(run_demo(Components(cluster, watcher), seconds, timeline, show, stop))
        click.echo("\n".join(["", *text.summary(timeline)]))
        if use_existing:
            click.echo("Removing the demo's topics and groups...")
    if use_existing:
        click.echo("All were removed.")
    if stop.is_set():
        raise click.Abort


@contextlib.contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """A signal only sets the event, so that even a second Ctrl-C cannot interrupt the clean-up."""
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


@contextlib.contextmanager
def _display(where: str, seconds: float, timeline: Timeline) -> Iterator[Callable[[], None]]:
    console = Console(highlight=False)
    columns, rows = screen.MIN_SIZE
    fits = console.width >= columns and console.height >= rows
    if not (sys.stdout.isatty() and fits) or console.is_dumb_terminal or console.options.ascii_only:
        yield functools.partial(text.Table(click.echo).show, timeline)
        return

    waiting = console.status("Joining the consumer group", spinner_style="cyan")
    live = Live(console=console, screen=True, auto_refresh=False)

    def show() -> None:
        waiting.stop()
        live.start()
        live.update(screen.draw(timeline, where, seconds, *console.size), refresh=True)

    console.print()
    with waiting, contextlib.ExitStack() as stack:
        stack.callback(live.stop)
        yield show
    if timeline.measurements:  # Leave the last screen visible, above the summary.
        console.print(screen.draw(timeline, where, seconds, *console.size))
