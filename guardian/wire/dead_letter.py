"""A dead letter: the original key, value and headers, and one more header that says where from and why."""

import contextlib
import hashlib
import json
import re
from dataclasses import asdict, dataclass, fields
from typing import Any

HEADER = "guardian.dead-letter"
MARK = "guardian.replayed"
SUFFIX = ".dlq"
# Retention must not take a letter that nobody has looked at, and a letter is larger than its original.
TOPIC_CONFIG = {
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "cleanup.policy": "delete",
    "max.message.bytes": str(8 * 2**20),
}
_MAX_NAME = 249

Headers = list[tuple[str, Any]]


@dataclass(frozen=True)
class Origin:
    topic: str
    partition: int
    offset: int
    timestamp: (
        int | None
    )  # the original's, in milliseconds; the copy gets a new one, or retention may take it
    group: str
    error: str
    attempts: int


def topic_name(topic: str, group: str) -> str:
    """`<topic>.<group>.dlq`. A name that Kafka would refuse is mended, and kept distinct by a hash."""
    name = f"{topic}.{group}"
    legal = re.sub(r"[^A-Za-z0-9._-]", "-", name)
    if legal != name or len(name + SUFFIX) > _MAX_NAME:
        tag = "-" + hashlib.sha256(name.encode()).hexdigest()[:8]
        legal = legal[: _MAX_NAME - len(tag + SUFFIX)] + tag
    return legal + SUFFIX


def wrap(headers: Headers, origin: Origin) -> Headers:
    return [*headers, (HEADER, json.dumps({"v": 1, **asdict(origin)}).encode())]


def unwrap(headers: Headers) -> tuple[Headers, Origin]:
    """The original's headers and its origin. Raises ValueError if this is no dead letter that can be read."""
    if not headers or headers[-1][0] != HEADER:
        raise ValueError(f"its last header is not {HEADER}")
    match body := json.loads(headers[-1][1] or b""):
        case {
            "v": 1,
            "topic": str(),
            "partition": int(),
            "offset": int(),
            "timestamp": int() | None,
            "group": str(),
            "error": str(),
            "attempts": int(),
        }:
            return headers[:-1], Origin(**{field.name: body[field.name] for field in fields(Origin)})
    raise ValueError(f"its {HEADER} header is not of version 1")


def mark(group: str, below: int) -> Headers:
    """The headers of an empty record which says that the letters below an offset have been replayed."""
    return [(MARK, json.dumps({"v": 1, "group": group, "below": below}).encode())]


def marked(headers: Headers, group: str) -> int:
    """The offset in a group's mark, or 0 for any other record."""
    if len(headers) == 1 and headers[0][0] == MARK:
        with contextlib.suppress(ValueError):
            match json.loads(headers[0][1] or b""):
                case {"v": 1, "group": owner, "below": int(below)} if owner == group:
                    return below
    return 0
