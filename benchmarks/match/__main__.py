"""The match system under load, on services of its own: `python -m benchmarks.match [PART]...`

\b
slow-provider  the provider slows and recovers, then 2,000 players join at once; with limits on and off
delivery       5,000 notifications through a provider that takes 50 calls a second
"""

import asyncio
import functools
import sys

import click

from benchmarks.match import delivery, report, slow_provider
from tests.apps.players import rush
from tests.apps.system import MatchSystem
from tests.services import kafka, postgres, registry


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["slow-provider", "delivery"]))
@click.option(
    "--slow",
    default=24,
    type=click.IntRange(1, 600),
    show_default=True,
    help="Seconds that the provider is slow.",
)
@click.option("--notifications", default=5000, type=click.IntRange(100, 50_000), show_default=True)
def main(parts: tuple[str, ...], slow: int, notifications: int) -> None:
    targets = {}
    with kafka.start() as cluster, postgres.start() as database, registry.start() as schemas:
        start = functools.partial(MatchSystem, cluster, database, schemas)
        if "slow-provider" in parts or not parts:
            runs = []
            for limits in "on", "off":
                click.echo(f"\nLimits {limits}")
                with start(limits=limits) as system:
                    system.start_watcher()
                    run = asyncio.run(slow_provider.run(system, slow))
                    run.rush = list(asyncio.run(rush(system.port, system.new_match())).values())
                    runs.append(run)
            click.echo(report.comparison(*runs))
            targets |= report.targets(runs[0])
        if "delivery" in parts or not parts:
            with start() as system:
                targets |= delivery.run(system, notifications)
    click.echo()
    for target, met in targets.items():
        click.echo(f"{'met   ' if met else 'MISSED'} {target}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
