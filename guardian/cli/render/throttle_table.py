"""The throttle's state as text."""

import textwrap
from collections.abc import Iterator
from typing import Any

from guardian.text import printable

MAX_ROWS = 20
_UNCONTROLLED = (
    "Not held back: {rate} come from producers that do not obey budgets. Give them guardian.Producer in Python, "
    "the jar on the JVM (docs/java.md), or `guardian gate` in any other language (docs/gate.md)."
)


def lines(topics: list[dict[str, Any]], width: int) -> Iterator[str]:
    for index, topic in enumerate(topics):
        if index:
            yield ""
        observed = " (observed, not enforced)" if topic["mode"] == "observe" else ""
        yield printable(f"{topic['topic']}: {_rate(topic['budget'])}{observed}")
        for budget in topic["budgets"]:
            if budget["group"] is None:
                source = f"Override, published by watcher {budget['watcher']}"
            else:
                source = f"{'Observing' if budget['mode'] == 'observe' else 'For'} group {budget['group']}"
            sentence = printable(f"{source}: {_rate(budget['rate'])}, as {budget['reason']}.")
            yield from textwrap.wrap(sentence, width, initial_indent="  ", subsequent_indent="    ")
        if topic["uncontrolled"] >= 1:
            sentence = _UNCONTROLLED.format(rate=_rate(topic["uncontrolled"]))
            yield from textwrap.wrap(sentence, width, initial_indent="  ", subsequent_indent="    ")
        yield from _producers(topic["producers"])


def _producers(producers: list[dict[str, Any]]) -> Iterator[str]:
    if not producers:
        yield "  No producer reports demand."
        return
    rows = [("PRODUCER", "PRIORITY", "DEMAND/s", "SHARE/s", "ADMITTED/s", "REFUSED/s")]
    for entry in producers[:MAX_ROWS]:
        refused = _number(entry["refused"])
        if entry["would_refuse"]:
            refused += f" (would: {_number(entry['would_refuse'])})"
        demand = _number(entry["demand"]) + ("+" if entry["waited"] >= 0.1 else "")
        share = "all" if entry["share"] is None else _number(entry["share"])
        admitted = _number(entry["admitted"])
        rows.append((printable(entry["producer"]), entry["priority"], demand, share, admitted, refused))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for row in rows:
        cells = (cell.ljust(widths[n]) if n < 2 else cell.rjust(widths[n]) for n, cell in enumerate(row))
        yield "  " + "  ".join(cells)
    if any("+" in row[2] for row in rows):
        yield "  + Its callers wait for the budget, so real demand is higher than shown."
    if len(producers) > MAX_ROWS:
        yield f"  And {len(producers) - MAX_ROWS:,} more, which --json lists."


def _rate(rate: float | None) -> str:
    return "no limit" if rate is None else f"{_number(rate)}/s"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
