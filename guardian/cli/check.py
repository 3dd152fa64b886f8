"""`guardian check`: an exit status for scripts, probes and monitoring systems."""

import contextlib
import math
import traceback
from collections.abc import Iterator
from typing import Any

import click

from guardian.cli.options import DURATION
from guardian.cli.reports import fetch_report, sampling_options, source_options
from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.text import printable
from guardian.watch import formatting
from guardian.watch.analysis import checks
from guardian.watch.analysis.checks import CheckStatus, Thresholds
from guardian.watch.readings import Report, Verdict
from guardian.watch.scope import Scope

_MAX_LINES = 20


def _print_status(status: CheckStatus, text: str, performance_data: str = "") -> None:
    # A monitoring system reads whatever follows a `|` as performance data.
    click.echo(f"{status.name}: {printable(text).replace('|', '/')}{performance_data}")


@contextlib.contextmanager
def _errors_as_unknown() -> Iterator[None]:
    """Exit with 3 on an error. The usual statuses, 1 and 2, would be read as WARNING and CRITICAL."""
    try:
        yield
    except (click.ClickException, GuardianError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        _print_status(CheckStatus.UNKNOWN, message)
        raise click.exceptions.Exit(CheckStatus.UNKNOWN) from None
    except click.exceptions.Exit:
        raise
    except Exception as error:
        _print_status(CheckStatus.UNKNOWN, f"the check itself failed: {type(error).__name__}")
        traceback.print_exc()
        raise click.exceptions.Exit(CheckStatus.UNKNOWN) from None


class _CheckCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_as_unknown():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_as_unknown():
            return super().invoke(ctx)


def _finite(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a number of records a second")
    return value


_LAG: dict[str, Any] = {"type": click.IntRange(min=0), "metavar": "RECORDS"}
_GROWTH: dict[str, Any] = {"type": float, "callback": _finite, "metavar": "RATE"}
_VERDICTS: dict[str, Any] = {"type": click.Choice([each.value for each in Verdict]), "metavar": "VERDICT"}


@click.command(
    cls=_CheckCommand,
    epilog="""\b
Examples:
  guardian check -b localhost:9092 -g billing
  guardian check -b localhost:9092 -g 'billing-*' --warn-age 30s --max-age 2m
  guardian check --watcher http://localhost:9308 --max-lag 100000 --critical stalled""",
)
@source_options
@click.option("--max-age", type=DURATION, help="Critical above this age.")
@click.option("--max-lag", **_LAG, help="Critical above this lag.")
@click.option("--max-growth", **_GROWTH, help="Critical above this growth.")
@click.option("--critical", **_VERDICTS, multiple=True, help="Critical on this verdict; repeatable.")
@click.option("--warn-age", type=DURATION, help="Warn above this age.")
@click.option("--warn-lag", **_LAG, help="Warn above this lag.")
@click.option("--warn-growth", **_GROWTH, help="Warn above this growth.")
@click.option("--warn", **_VERDICTS, multiple=True, help="Warn on this verdict; repeatable.")
@sampling_options
def command(
    kafka: Settings, scope: Scope, watcher: str | None, window: float | None, age_budget: float, **limits: Any
) -> None:
    """Exit with 0 (OK), 1 (warning), 2 (critical) or 3 (unknown).

    With no thresholds, the verdicts decide: losing_data and stalled are critical; falling_behind, rewound,
    and no_members with records waiting are warnings. With any threshold, only those given count.
    """
    critical = _thresholds(limits, "max", limits["critical"])
    warning = _thresholds(limits, "warn", limits["warn"])
    if critical == warning == Thresholds():
        critical, warning = checks.DEFAULT_CRITICAL, checks.DEFAULT_WARNING
    if window is None and not (critical.needs_rates or warning.needs_rates):
        window = 0
    report = fetch_report(kafka, watcher, scope, window, age_budget)

    found = checks.findings(report, warning, critical)
    if not found:
        first, *others = report.groups
        subject = f"all {formatting.count(len(report.groups))} groups are" if others else f"{first.group} is"
        _print_status(CheckStatus.OK, f"{subject} within the thresholds", _performance_data(report))
        return
    _print_status(*found[0], _performance_data(report))
    for finding in found[1:_MAX_LINES]:
        _print_status(*finding)
    if len(found) > _MAX_LINES:
        click.echo(f"and {len(found) - _MAX_LINES:,} more")
    raise click.exceptions.Exit(found[0].status)


def _thresholds(limits: dict[str, Any], level: str, verdicts: tuple[str, ...]) -> Thresholds:
    age, lag, growth = (limits[f"{level}_{name}"] for name in ("age", "lag", "growth"))
    return Thresholds(age, lag, growth, tuple(map(Verdict, verdicts)))


def _performance_data(report: Report) -> str:
    """The highest lag, age and growth. Each is left out if it is unknown for some group."""
    performance_data = []
    complete = all(error.minor for error in report.errors)
    for name, unit in ("lag", ""), ("age", "s"), ("growth", ""):
        values = [value for group in report.groups if (value := getattr(group, name)) is not None]
        # The exception is a lag above 0, which is a valid lower bound, as it is within a group.
        if values and ((complete and len(values) == len(report.groups)) or (name == "lag" and any(values))):
            performance_data.append(f"{name}={round(max(values), 1)}{unit}")
    return f" | {' '.join(performance_data)}" if performance_data else ""
