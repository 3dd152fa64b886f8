"""A dead letter: the original key, value and headers, plus a header with its origin and the error."""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any

from guardian.wire.dead_letter_parts import Parts

HEADER = "guardian.dead-letter"
REPLAY_HEADER = "guardian.replayed"
SUFFIX = ".dlq"
# Retention must not delete a dead letter that nobody has seen, and a dead letter is larger than the original.
TOPIC_CONFIG = {
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "cleanup.policy": "delete",
    "max.message.bytes": str(8 * 2**20),
}
MAX_TOPIC_LENGTH = 249

Headers = list[tuple[str, Any]]


@dataclass(frozen=True)
class Origin:
    topic: str
    partition: int
    offset: int
    # The original's, in milliseconds. The dead letter gets a new timestamp, or retention might delete it early.
    timestamp: int | None
    group: str
    error: str
    attempts: int


def topic_names(topic: str, group: str) -> list[str]:
    """The names that the dead-letter topic may have: `<topic>.<group>.dlq`, and that made legal and unique.

    The second is for when Kafka rejects the first. If it always would, the first is left out.
    """
    name = f"{topic}.{group}"
    tag = "-" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8] + SUFFIX
    unique = re.sub(r"[^A-Za-z0-9._-]", "-", name)[: MAX_TOPIC_LENGTH - len(tag)] + tag
    return [name + SUFFIX, unique] if _is_topic(name + SUFFIX) else [unique]


def topic_name(topic: str, group: str) -> str:
    """The name that is tried first."""
    return topic_names(topic, group)[0]


def find_topics(topics: Collection[str], group: str) -> dict[str, str]:
    """The group's dead-letter topics among `topics`, each with its source, which may be deleted or hidden."""
    letters = {name for name in topics if name.endswith(SUFFIX)}
    prefixes = {name[:end] for name in letters for end, char in enumerate(name) if char == "."}
    sources = prefixes.union(topics)
    return {name: source for source in sources for name in topic_names(source, group) if name in letters}


def wrap(
    headers: Headers, origin: Origin, parts: Parts | None = None, trace: Headers | None = None
) -> Headers:
    """`trace` is the letter's own trace context. It goes last, and the original's stays where it is.

    A dead letter in parts is of version 2, so that no older release takes it for an empty record.
    """
    body = {"v": 1, **asdict(origin)}
    if parts:
        body |= {"v": 2, "parts": parts.offsets, "sha256": parts.sha256}
    if trace:
        body["trace_headers"] = [name for name, _ in trace]
    return [*headers, (HEADER, json.dumps(body).encode()), *(trace or ())]


def unwrap(headers: Headers) -> tuple[Headers, Origin]:
    """The headers but for the letter's own, and the origin. Raises ValueError if it is not a readable dead letter."""
    index, body = _own_header(headers)
    for name, is_valid in _FIELDS.items():
        if name not in body or not is_valid(body[name]):
            raise ValueError(f"its {HEADER} header has no valid {name}")
    own = names if isinstance(names := body.get("trace_headers"), list) else []
    later = [header for header in headers[index + 1 :] if header[0] not in own]
    return headers[:index] + later, Origin(**{name: body[name] for name in _FIELDS})


def parts_of(headers: Headers) -> Parts | None:
    """None if the dead letter is whole. Raises ValueError if it is not readable."""
    match _own_header(headers)[1]:
        case {"v": 1}:
            return None
        case {"parts": list(offsets), "sha256": str(sha256)} if offsets and all(map(_is_number, offsets)):
            return Parts(offsets, sha256)
    raise ValueError(f"its {HEADER} header does not say where its parts are")


def replay_marker(group: str, below: int) -> Headers:
    """The headers of a replay marker: an empty record saying that offsets under `below` have been replayed."""
    return [(REPLAY_HEADER, json.dumps({"v": 1, "group": group, "below": below}).encode())]


def replayed_below(headers: Headers, group: str) -> int:
    """The offset in the group's replay marker, or 0 for any other record."""
    if HEADER not in (values := dict(headers)) and REPLAY_HEADER in values:
        with contextlib.suppress(ValueError, RecursionError):
            match json.loads(values[REPLAY_HEADER] or b""):
                case {"v": 1, "group": owner, "below": int(below)} if owner == group:
                    return below
    return 0


def _own_header(headers: Headers) -> tuple[int, dict[str, Any]]:
    """The last of that name: an earlier one is the original's. A mirror or a tracer may add headers after it."""
    index = max((index for index, (name, _) in enumerate(headers) if name == HEADER), default=None)
    if index is None:
        raise ValueError(f"it has no {HEADER} header")
    try:
        body = json.loads(headers[index][1] or b"")
    except (ValueError, RecursionError):
        raise ValueError(f"its {HEADER} header cannot be read as JSON") from None
    if not isinstance(body, dict) or body.get("v") not in (1, 2):
        raise ValueError(f"its {HEADER} header is not of version 1 or 2")
    return index, body


def _is_number(value: object, bits: int = 63) -> bool:
    return type(value) is int and 0 <= value < 2**bits


def _is_topic(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(rf"[A-Za-z0-9._-]{{1,{MAX_TOPIC_LENGTH}}}", name))


_FIELDS: dict[str, Callable[[object], bool]] = {
    "topic": _is_topic,
    "partition": lambda value: _is_number(value, 31),
    "offset": _is_number,
    "timestamp": lambda value: value is None or _is_number(value),
    "group": lambda value: isinstance(value, str),
    "error": lambda value: isinstance(value, str),
    "attempts": _is_number,
}
