"""Run the watcher among JVM clients while brokers are restarted, killed and frozen. Exits with 1 if a check fails."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click

from tests.mixed import checker
from tests.mixed.run import run
from tests.services import mixed


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", default=20.0, type=click.FloatRange(0, 120), help="How long the faults go on.")
@click.option(
    "--calm-minutes", default=4.0, type=click.FloatRange(1, 60), help="The time before the first fault."
)
@click.option("--keep", is_flag=True, help="Keep the logs and the journal even if every check passes.")
def main(minutes, calm_minutes, keep):
    folder = Path(tempfile.mkdtemp(prefix="guardian-mixed-"))
    click.echo(f"Logs and the journal are in {folder}")
    with mixed.start() as cluster:
        try:
            outcome = run(
                cluster, folder, calm_seconds=calm_minutes * 60, fault_seconds=minutes * 60, log=_log
            )
        finally:
            shutil.copy(cluster.clients.log, folder / "clients.log")
    _print_figures(outcome)
    click.echo(f"\nViolations: {len(outcome.violations) or 'none'}")
    for violation in outcome.violations:
        click.echo(f"  {violation}")
    if outcome.violations or keep:
        for name in "responses", "faults":
            lines = (json.dumps(each._asdict()) + "\n" for each in getattr(outcome.evidence, name))
            (folder / f"{name}.jsonl").write_text("".join(lines))
        click.echo(f"Logs and the journal are kept in {folder}")
    else:
        shutil.rmtree(folder)
    sys.exit(bool(outcome.violations))


def _print_figures(outcome):
    evidence = outcome.evidence
    click.echo(f"\n{'FAULT':<18}{'LASTED':>8}{'CORRECT AFTER':>14}")
    for fault, seconds, _ in checker.recoveries(evidence):
        click.echo(f"{fault.name:<18}{fault.recovered - fault.began:>6.1f} s{seconds:>12.1f} s")

    ages = checker.freshness(outcome.journal, evidence.faults)
    lengths = [end - start for start, end in ages.outages]
    click.echo(
        f"\nThe protected topic: {outcome.offered:,} offered, {len(outcome.journal):,} handled\n"
        f"  Outages of its consumer: {len(lengths)}, {sum(lengths):.1f} s in all,"
        f" the longest {max(lengths, default=0):.1f} s\n"
        f"  Peak age of records that no outage delayed: {ages.peak_undelayed:.1f} s\n"
        f"  Peak age of records that an outage delayed: {ages.peak_delayed:.1f} s\n"
        f"  Peak age excluding outages: {ages.peak_excluding_outages:.1f} s, against a max_age of {checker.MAX_AGE} s"
    )

    first = evidence.faults[0].began if evidence.faults else time.time()
    last = evidence.faults[-1].recovered + checker.RECOVERY_LIMIT if evidence.faults else first
    for title, start, end in ("without faults", 0, first), ("during the faults", first, last):
        click.echo(f"\nVerdicts {title}")
        seen = checker.verdicts([each for each in evidence.responses if start <= each.time < end])
        for group, counts in sorted(seen.items()):
            shares = (f"{verdict} {count / counts.total():.1%}" for verdict, count in counts.most_common())
            click.echo(f"  {group:<17} {', '.join(shares)}")


def _log(line):
    click.echo(f"{time.strftime('%X')} {line}")


main()
