"""`guardian demo`: the whole loop, with nothing else installed."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator

import click
from rich.console import Console
from rich.live import Live

from guardian.cli.demo import lines, picture
from guardian.cli.demo.run import play
from guardian.cli.demo.stage import Stage, borrowed, embedded
from guardian.cli.demo.story import Story
from guardian.cli.options import DURATION, kafka_options, typed_settings
from guardian.errors import ConfigError
from guardian.kafka.settings import Settings

_LONGEST = 3600


@click.command(
    epilog="""\b
Examples:
  guardian demo
  guardian demo --seconds 20 | tee demo.txt
  guardian demo -b localhost:9092"""
)
@click.option(
    "--seconds", type=DURATION, default=lines.FULL_RUN, help="How long orders come in.  [default: 60]"
)
@kafka_options
def command(kafka: Settings, seconds: float) -> None:
    """See an overloaded consumer, and Guardian keep its records fresh.

    It runs on an embedded cluster. With -b, -X or -F it runs on yours, under names of its own that it removes
    afterwards. Variables alone never send it to a cluster.
    """
    if not 1 <= seconds <= _LONGEST:
        raise ConfigError(f"--seconds must be from 1 to {_LONGEST}, not {seconds:g}")
    options = click.get_current_context().params
    typed = [options[name] for name in ("bootstrap_servers", "kafka_properties", "command_config")]
    yours = any(value not in (None, ()) for value in typed)
    if yours and "bootstrap.servers" not in typed_settings(*typed):
        raise ConfigError(
            "the demo writes to the cluster, so name it with -b, or in -X or -F, and not by a variable"
        )
    # `kafka` has what the variables say of the cluster. They must not also reach the demo's parts directly.
    for name in [name for name in os.environ if name.startswith("GUARDIAN_")]:
        del os.environ[name]
    logging.getLogger("guardian").addHandler(logging.NullHandler())  # Troubles are shown with the readings.

    story = Story()
    with _stop_signals() as stop, borrowed(kafka) if yours else embedded() as stage:
        click.echo(lines.opening(stage))
        with _display(stage, seconds, story) as show:
            asyncio.run(play(stage, seconds, story, show, stop))
        click.echo("\n".join(["", *lines.summary(story)]))
        if yours:
            click.echo("Removing the demo's topics and groups...")
    if yours:
        click.echo("All are gone.")
    if stop.is_set():
        raise click.Abort


@contextlib.contextmanager
def _stop_signals() -> Iterator[threading.Event]:
    """A signal only asks for a stop, so that not even a second Ctrl-C leaves a topic behind."""
    stop = threading.Event()
    with contextlib.ExitStack() as stack:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop


@contextlib.contextmanager
def _display(stage: Stage, seconds: float, story: Story) -> Iterator[Callable[[Story], None]]:
    console = Console(highlight=False)
    columns, rows = picture.SMALLEST
    fits = console.width >= columns and console.height >= rows
    if not (sys.stdout.isatty() and fits) or console.is_dumb_terminal or console.options.ascii_only:
        yield lines.Table(click.echo).show
        return

    waiting = console.status("Joining the consumer group", spinner_style="cyan")
    live = Live(console=console, screen=True, auto_refresh=False)

    def show(story: Story) -> None:
        waiting.stop()
        live.start()
        live.update(picture.draw(story, stage.place, seconds, *console.size), refresh=True)

    console.print()
    with waiting, contextlib.ExitStack() as stack:
        stack.callback(live.stop)
        yield show
    if story.moments:  # The last picture stays, above the summary.
        console.print(picture.draw(story, stage.place, seconds, *console.size))
