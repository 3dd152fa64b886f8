"""A dead letter: the original key, value and headers, plus a header with its origin and the error."""

import contextlib
import hashlib
import json
import re
from dataclasses import asdict, dataclass
from typing import Any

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
_MAX_TOPIC_LENGTH = 249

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


def topic_name(topic: str, group: str) -> str:
    """`<topic>.<group>.dlq`. A name that Kafka would reject is made legal, and kept unique by a hash."""
    name = f"{topic}.{group}"
    legal = re.sub(r"[^A-Za-z0-9._-]", "-", name)
    if legal != name or len(name + SUFFIX) > _MAX_TOPIC_LENGTH:
        tag = "-" + hashlib.sha256(name.encode()).hexdigest()[:8]
        legal = legal[: _MAX_TOPIC_LENGTH - len(tag + SUFFIX)] + tag
    return legal + SUFFIX


def wrap(headers: Headers, origin: Origin) -> Headers:
    return [*headers, (HEADER, json.dumps({"v": 1, **asdict(origin)}).encode())]


def unwrap(headers: Headers) -> tuple[Headers, Origin]:
    """The original's headers and its origin. Raises ValueError if this is not a readable dead letter."""
    if not headers or headers[-1][0] != HEADER:
        raise ValueError(f"its last header is not {HEADER}")
    types = Origin.__annotations__
    match body := json.loads(headers[-1][1] or b""):
        case {"v": 1} if all(name in body and isinstance(body[name], types[name]) for name in types):
            return headers[:-1], Origin(**{name: body[name] for name in types})
    raise ValueError(f"its {HEADER} header is not of version 1")


def replay_marker(group: str, below: int) -> Headers:
    """The headers of a replay marker: an empty record saying that offsets under `below` have been replayed."""
    return [(REPLAY_HEADER, json.dumps({"v": 1, "group": group, "below": below}).encode())]


def replayed_below(headers: Headers, group: str) -> int:
    """The offset in the group's replay marker, or 0 for any other record."""
    if len(headers) == 1 and headers[0][0] == REPLAY_HEADER:
        with contextlib.suppress(ValueError):
            match json.loads(headers[0][1] or b""):
                case {"v": 1, "group": owner, "below": int(below)} if owner == group:
                    return below
    return 0
