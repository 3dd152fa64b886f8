"""Reads the parameters of `POST /admit`, and checks them against the entries under `admit`."""

import re
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import parse_qsl

from guardian.gate.config import TOPIC_NAME, AdmitRule
from guardian.gate.errors import BadRequest
from guardian.gate.routing import Writes
from guardian.patterns import matches
from guardian.wire.signals import PRIORITIES

_MAX_QUERY = 1024
_EXAMPLE = "POST /admit?topic=orders&count=100"


def requested_writes(query: str, rules: Sequence[AdmitRule]) -> Writes:
    if len(query) > _MAX_QUERY:
        raise BadRequest(f"the query is longer than {_MAX_QUERY} characters")
    pairs = parse_qsl(query, keep_blank_values=True)
    given = dict(pairs)
    if len(given) < len(pairs) or given.keys() - {"topic", "count", "priority"}:
        raise BadRequest(f"the parameters are topic, count and priority, once each, as in {_EXAMPLE}")

    topic = given.get("topic", "")
    if not TOPIC_NAME.fullmatch(topic):
        raise BadRequest(f"topic must be the name of a topic, as in {_EXAMPLE}")
    rule = next((rule for rule in rules if matches(topic, rule.topic)), None)
    if rule is None:
        raise BadRequest(f"{topic} is not under `admit` in the gate's file", HTTPStatus.FORBIDDEN)

    count = given.get("count", "1")
    if not (re.fullmatch(r"[0-9]{1,9}", count) and 1 <= int(count) <= rule.max_count):
        raise BadRequest(f"count must be a whole number from 1 to {rule.max_count}, the topic's max_count")

    allowed = PRIORITIES[PRIORITIES.index(rule.priority) :]
    priority = given.get("priority", rule.priority)
    if priority not in allowed:
        status = HTTPStatus.FORBIDDEN if priority in PRIORITIES else HTTPStatus.BAD_REQUEST
        raise BadRequest(f"priority must be {' or '.join(allowed)} for {topic}", status)
    return Writes({topic: int(count)}, priority)
