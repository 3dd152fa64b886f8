"""The words of a notice."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, urlencode

from guardian.notify.incidents import Change
from guardian.text import printable
from guardian.watch import formatting

_MAX_NAMED = 10
_MAX_NAME = 80
_MAX_EVIDENCE = 500
_MARGIN = 300  # Seconds that the page shows before and after an incident.
# No escape works in every chat, so each character that may start a mention, a link or markup gets its wide
# form. A colon, an underscore or a dash is harmless in most places, and is common in names.
_ACTIVE = re.compile(r"[@<>&*`~|#\[\]{}\\$]|:(?![\s\d])|(?<![^\W_])_|_(?![^\W_])|^[-+/!]|(?<=\bwww)\.")
_WIDE = 0xFEE0


class Notice(NamedTuple):
    title: str
    body: str
    good: bool


def compose(changes: Sequence[Change], page: str, cluster: str | None) -> Notice:
    """One notice for changes that are all starts or all ends."""
    first = changes[0]
    good = first.until is not None
    query: dict[str, object] = {}
    if len(changes) == 1:
        title = _headline(first)
        lines = [inert(first.condition.evidence, _MAX_EVIDENCE)]
        if first.until is not None:
            lines.append(f"The trouble lasted {formatting.duration(max(first.until - first.since, 0))}.")
        if first.subject is not None:
            query["group"] = first.subject
    else:
        title = f"{len(changes):,} groups are {'out of' if good else 'in'} trouble"
        named = changes[:_MAX_NAMED]
        # Discord takes 2,000 characters, and the link comes last.
        room = 1500 // len(named)
        lines = [_cut(f"{_headline(c)}. {inert(c.condition.evidence, _MAX_EVIDENCE)}", room) for c in named]
        if more := len(changes) - len(named):
            lines.append(f"And {more:,} more.")
    if cluster:
        title, query["cluster"] = f"{inert(cluster, _MAX_NAME)}: {title}", cluster
    if first.until is not None and "group" in query:
        query |= {"from": int(first.since) - _MARGIN, "to": int(first.until) + _MARGIN, "events": "all"}
    # Markup would take these two from the link as well.
    encoded = urlencode(query, quote_via=quote).replace("_", "%5F").replace("~", "%7E")
    link = f"{page.rstrip('/')}/?{encoded}".removesuffix("?")
    return Notice(title, "\n".join(filter(None, [*lines, link])), good)


def inert(text: str, most: int) -> str:
    """`text` on one line, with nothing that a chat would take for a mention or for markup."""
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _WIDE), _cut(printable(text), most))


def _headline(change: Change) -> str:
    subject = "Kafka" if change.subject is None else inert(change.subject, _MAX_NAME)
    return f"{subject} {change.condition.state}"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
