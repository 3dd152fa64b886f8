"""`guardian run`: runs an app's handlers."""

import contextlib
import sys

import click

from guardian.app import checked_grace
from guardian.cli.apps import load, run_until_signal
from guardian.cli.logs import log_options
from guardian.cli.options import kafka_options
from guardian.consume.monitoring.health import serving
from guardian.kafka.settings import Settings
from guardian.listen import address


@click.command(
    "run",
    epilog="""\b
Examples:
  guardian run billing:app -b localhost:9092
  guardian run billing:app --listen 0.0.0.0:9309 --log-format json
  guardian run billing:app --reload
  guardian run billing:app --dead-letter-on KeyError
  guardian run billing:app -X group.protocol=consumer""",
)
@click.argument("target", metavar="MODULE:APP")
@click.option(
    "--listen",
    metavar="HOST:PORT",
    envvar="GUARDIAN_LISTEN",
    show_envvar=True,
    help="Serve /healthz, /readyz, /status and /metrics here.",
)
@click.option(
    "--grace",
    metavar="DURATION",
    envvar="GUARDIAN_GRACE",
    show_envvar=True,
    help="The longest that a stop may take, in place of the app's own.",
)
@click.option(
    "--dead-letter-on",
    metavar="CLASS",
    multiple=True,
    envvar="GUARDIAN_DEAD_LETTER_ON",
    show_envvar=True,
    help="Records that fail with this exception become dead letters, even if all do. Repeat it, or use commas.",
)
@click.option(
    "--reload",
    is_flag=True,
    help="For development: restart when a source file in the working directory changes.",
)
@kafka_options
@log_options
def command(
    target: str,
    listen: str | None,
    grace: str | None,
    dead_letter_on: tuple[str, ...],
    reload: bool,
    kafka: Settings,
) -> None:
    """Run a consumer until SIGTERM or Ctrl-C.

    The module is found from the working directory. Kafka options override the app's own properties.
    """
    if reload:
        from guardian.cli.reload import run_reloading

        sys.exit(run_reloading([argument for argument in sys.argv[1:] if argument != "--reload"]))
    app = load(target)
    app.grace = checked_grace(grace or app.grace)
    for name in " ".join(dead_letter_on).replace(",", " ").split():
        app.dead_letter_on(name)
    with serving(address(listen), app.status) if listen else contextlib.nullcontext():
        run_until_signal(lambda stop: app.serve(stop, kafka), app.grace)
