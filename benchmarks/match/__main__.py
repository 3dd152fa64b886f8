"""The match system under load, on services of its own: `python -m benchmarks.match [PART]...`

\b
chain     a provider that slows and recovers, then 2,000 players at once; with the limits on, and off
delivery  5,000 notifications through a provider that takes 50 calls a second
"""

import asyncio
import functools
import sys

import click

from benchmarks.match import chain, delivery, report
from tests.apps.players import rush
from tests.apps.system import MatchSystem
from tests.services import kafka, postgres, registry


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["chain", "delivery"]))
@click.option(
    "--slow", default=24, type=click.IntRange(1, 600), show_default=True, help="Seconds of slowness."
)
@click.option("--notifications", default=5000, type=click.IntRange(100, 50_000), show_default=True)
def main(parts: tuple[str, ...], slow: int, notifications: int) -> None:
    verdicts = {}
    with kafka.start() as cluster, postgres.start() as database, registry.start() as schemas:
        start = functools.partial(MatchSystem, cluster, database, schemas)
        if "chain" in parts or not parts:
            runs = []
            for limits in "on", "off":
                click.echo(f"\nLimits {limits}")
                with start(limits=limits) as system:
                    system.start_watcher()
                    run = asyncio.run(chain.run(system, slow))
                    run.rush = list(asyncio.run(rush(system.port, system.new_match())).values())
                    runs.append(run)
            click.echo(report.comparison(*runs))
            verdicts |= report.verdicts(runs[0])
        if "delivery" in parts or not parts:
            with start() as system:
                verdicts |= delivery.run(system, notifications)
    click.echo()
    for claim, met in verdicts.items():
        click.echo(f"{'met   ' if met else 'MISSED'} {claim}")
    sys.exit(not all(verdicts.values()))


if __name__ == "__main__":
    main()
