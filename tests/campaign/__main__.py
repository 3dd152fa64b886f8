"""Run a fault campaign on a new three-broker cluster. The exit status is 1 if a guarantee was broken."""

import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.campaign.plan import BROKER, FAULTS, HANDLERS, PROTOCOLS, Plan
from tests.campaign.run import run
from tests.services import kafka


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", default=Plan.seed)
@click.option("--records", default=Plan.records, type=click.IntRange(10_000, 10_000_000))
@click.option("--faults", default=Plan.faults, type=click.IntRange(1, 1000))
@click.option("--protocol", default=Plan.protocol, type=click.Choice(list(PROTOCOLS)))
@click.option(
    "--handler",
    default=Plan.handler,
    type=click.Choice(HANDLERS),
    help="`waiting` sleeps for every record; the others only for slow ones.",
)
@click.option(
    "--only",
    "kinds",
    multiple=True,
    default=Plan.kinds,
    type=click.Choice(list(FAULTS)),
    help="Inject only these kinds of fault.",
)
@click.option(
    "--exactly-once", is_flag=True, help="Turn that option on, and expect one result for each record."
)
@click.option(
    "--option-off", is_flag=True, help="Expect that with the option off, to show that the checker notices."
)
@click.option(
    "--early-commit", is_flag=True, help="Make the client commit too early, to show that the checker notices."
)
@click.option(
    "--code",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Run the consumers on the `guardian` package in this folder, such as an earlier release.",
)
@click.option("--keep", is_flag=True, help="Keep the logs and journals even if every check passes.")
def main(option_off, early_commit, code, keep, **options):
    plan, started = Plan(**options), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="guardian-campaign-"))
    module = "tests.campaign.early_commit" if early_commit else "guardian"
    click.echo(f"{plan}\nLogs and journals are in {folder}")
    with kafka.start(3, BROKER) as cluster:
        result, _ = run(cluster, plan, folder, module=module, code=code, option_off=option_off, log=_log)
    click.echo(f"\n{plan}: {time.monotonic() - started:.0f} s")
    click.echo(f"{plan.faults} faults: {_format_counts(Counter(step.kind for step in plan.steps()))}")
    click.echo(
        f"{result.written:,} records: {result.handled:,} handled, {result.dead_lettered:,} dead letters, "
        f"{result.deleted:,} deleted with their topic"
    )
    click.echo(f"{result.outputs:,} outputs, {result.failed_calls:,} failed calls")
    click.echo(f"Repeats that a fault accounts for: {_format_counts(result.repeats)}")
    click.echo(
        f"Violations: {_format_counts(Counter({k: len(cases) for k, cases in result.violations.items()}))}"
    )
    for kind, cases in result.violations.items():
        (folder / f"{kind}.txt").write_text("\n".join(cases) + "\n")
        click.echo("\n".join(f"  {kind}: {case}" for case in cases[:5]))
    if not result.violations and not keep:
        shutil.rmtree(folder)
    sys.exit(bool(result.violations))


def _log(line):
    """Print with the wall-clock time that the logs use, and the monotonic time that the journals use."""
    click.echo(f"{time.strftime('%X')} {time.monotonic():.3f} {line}")


def _format_counts(counts):
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common()) or "none"


main()
