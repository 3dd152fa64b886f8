"""A backlog of notifications, delivered at the provider's pace."""

import click

from consumers.match.provider import RATE
from tests.apps.system import MatchSystem
from tests.services.waiting import until

_BACKLOG = """
INSERT INTO outbox (kind, match, player) SELECT 'invited', 1, 'player-' || generate_series(1, %s::int) RETURNING 1
"""


def run(system: MatchSystem, notifications: int) -> dict[str, bool]:
    until(lambda: (system.handler("notifications") or {}).get("partitions"))
    began = system.number("SELECT now()")
    system.rows(_BACKLOG, notifications)
    until(
        lambda: system.number("SELECT count(*) FROM notified") == notifications,
        notifications / 10 + 60,
        interval=1,
    )
    seconds = (system.number("SELECT max(at) FROM notified") - began).total_seconds()
    counts = system.provider.get("/counts").json()
    rate, refused = notifications / seconds, counts["refused"] / sum(counts.values())
    click.echo(
        f"\n{notifications:,} notifications in {seconds:.1f} s, {rate:.1f}/s. The provider counted {counts}."
    )
    return {
        f"all are delivered: {counts['delivered']:,}": counts["delivered"] == notifications,
        f"at 90% of the provider's rate or more: {rate / RATE:.1%}": rate >= 0.9 * RATE,
        f"with under 2% of calls refused: {refused:.2%}": refused < 0.02,
    }
