"""Run the scenarios that are named, or all of them. The exit status is 1 if a target is missed."""

import sys

import click

from benchmarks.backpressure import auto, limits, pools
from benchmarks.backpressure.harness import WARM_UP, Harness

SCENARIOS = {
    "shared-pool": pools.shared_pool,
    "exhausted-pool": pools.exhausted_pool,
    "large-records": limits.large_records,
    "stuck-key": limits.stuck_key,
    "short-pool-use": pools.short_pool_use,
    "auto": auto.varying_downstream,
}


@click.command(help=__doc__, epilog=f"Scenarios: {', '.join(SCENARIOS)}")
@click.argument("scenarios", nargs=-1, metavar="[SCENARIO]...", type=click.Choice(list(SCENARIOS)))
@click.option(
    "--seconds",
    default=10.0,
    type=click.FloatRange(WARM_UP + 2, 120),
    show_default=True,
    help="The length of each run.",
)
def main(scenarios: tuple[str, ...], seconds: float) -> None:
    missed = False
    click.echo("| Scenario | What | Measured | Target | |\n|---|---|---|---|---|")
    with Harness(seconds) as harness:
        for name in scenarios or SCENARIOS:
            click.echo(f"| `{name}` | **{SCENARIOS[name].__doc__}** | | | |")
            for what, measured, target, met in SCENARIOS[name](harness):
                click.echo(
                    f"| | {what} | {measured} | {target} | {target and ('met' if met else 'MISSED')} |"
                )
                missed |= not met
    sys.exit(missed)


main()
