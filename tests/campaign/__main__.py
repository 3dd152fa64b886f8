"""Run a fault campaign on three brokers of its own. The status is 1 if a guarantee was broken."""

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
@click.option("--handler", default=Plan.handler, type=click.Choice(HANDLERS))
@click.option("--only", "kinds", multiple=True, default=Plan.kinds, type=click.Choice(list(FAULTS)))
@click.option(
    "--early-commit", is_flag=True, help="Make the client commit too early, to see the checker object."
)
@click.option("--keep", is_flag=True, help="Keep the logs and journals even if all is well.")
def main(early_commit, keep, **options):
    plan, began = Plan(**options), time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="guardian-campaign-"))
    module = "tests.campaign.early_commit" if early_commit else "guardian"
    click.echo(f"{plan}\nLogs and journals are in {folder}")
    with kafka.start(3, BROKER) as cluster:
        verdict, faults = run(cluster, plan, folder, module=module, say=_say)
    click.echo(f"\n{plan}: {time.monotonic() - began:.0f} s")
    click.echo(f"{len(faults)} faults: {_listed(Counter(fault.kind for fault in faults))}")
    click.echo(
        f"{verdict.handled:,} handled, {verdict.dead:,} dead letters, {verdict.failed_calls:,} failed calls"
    )
    click.echo(f"Repeats that a fault accounts for: {_listed(verdict.repeats)}")
    click.echo(f"Violations: {_listed(Counter({k: len(cases) for k, cases in verdict.violations.items()}))}")
    for kind, cases in verdict.violations.items():
        (folder / f"{kind}.txt").write_text("\n".join(cases) + "\n")
        click.echo("\n".join(f"  {kind}: {case}" for case in cases[:5]))
    if not verdict.violations and not keep:
        shutil.rmtree(folder)
    sys.exit(bool(verdict.violations))


def _say(line):
    """With the time of the logs and that of the journals."""
    click.echo(f"{time.strftime('%X')} {time.monotonic():.3f} {line}")


def _listed(counts):
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common()) or "none"


main()
