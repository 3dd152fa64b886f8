"""Measure the back-pressure rows that are named, or all of them. The status is 1 if a target is missed."""

import sys

import click

from benchmarks.backpressure import auto, limits, pools
from benchmarks.backpressure.rig import WARM_UP, Rig

ROWS = {
    "B1": pools.shared_pool,
    "B2": pools.seized_pool,
    "B3": limits.large_records,
    "B4": limits.stuck_key,
    "B5": pools.brief_use,
    "auto": auto.varying_downstream,
}


@click.command(help=__doc__)
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS), case_sensitive=False))
@click.option(
    "--seconds", default=10.0, type=click.FloatRange(WARM_UP + 2, 120), show_default=True, help="Of each run."
)
def main(rows: tuple[str, ...], seconds: float) -> None:
    missed = False
    click.echo("| Row | What | Measured | Target | |\n|---|---|---|---|---|")
    with Rig(seconds) as rig:
        for row in rows or ROWS:
            click.echo(f"| {row} | **{ROWS[row].__doc__}** | | | |")
            for what, measured, target, met in ROWS[row](rig):
                click.echo(
                    f"| | {what} | {measured} | {target} | {target and ('met' if met else 'MISSED')} |"
                )
                missed |= not met
    sys.exit(missed)


main()
