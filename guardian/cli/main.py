"""The `guardian` command. Each subcommand is the `command` of its own module, imported on use."""

import difflib
import importlib
import logging
import signal
import sys
from typing import Any

import click

from guardian.errors import GuardianError
from guardian.text import printable

COMMANDS = (
    "demo",
    "lag",
    "top",
    "check",
    "events",
    "watch",
    "gate",
    "run",
    "throttle",
    "silence",
    "dlq",
    "offsets",
    "doctor",
)


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"guardian.cli.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click would suggest only among the commands that are loaded."""
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            near = difflib.get_close_matches(args[0], COMMANDS, 1)
            ctx.fail(f"No such command {args[0]!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GuardianError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=LazyCommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  guardian demo
  guardian lag -b localhost:9092
  guardian run billing:app -b localhost:9092
  guardian watch -c guardian.yaml""",
)
@click.version_option(package_name="kafka-lag-guardian", message="guardian %(version)s")
def cli() -> None:
    """Keep Kafka events fresh: run consumers, watch their lag, and throttle their producers."""


def main() -> None:
    # As a container's first process it would otherwise ignore SIGTERM until a command sets its own handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # Hide librdkafka's log unless a command sets up logging. The other commands report failures themselves.
    logging.getLogger("guardian.librdkafka").addHandler(logging.NullHandler())
    try:
        status = cli.main(prog_name="guardian", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        click.echo(f"Error: {printable(error.format_message())}", err=True)
        status = error.exit_code
    except click.Abort:
        status = 130
    sys.exit(status if isinstance(status, int) else 0)
