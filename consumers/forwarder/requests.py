"""A record's URL and headers. Whatever comes from the record is percent-encoded, so it stays one value."""

import hashlib
import re
from urllib.parse import quote

from yarl import URL

from guardian import Record

RawRecord = Record[bytes | None, bytes | None]  # Tombstones and records without a key are forwarded too.

MAX_KEY = 1024

# Placeholders come only after the host. Credentials belong in a header.
_TEMPLATE = re.compile(
    r"https?://(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::\d+)?(?:[/?](?:[\w.~!$&'()*+,;=:@%/?-]|\{key\}|\{topic\})*)?",
    re.ASCII,
)


def check_template(template: str) -> None:
    if not _TEMPLATE.fullmatch(template):
        raise ValueError(
            "write a URL like https://host/path/{topic}/{key}, percent-encoded, with no placeholder in the host; "
            "credentials go in FORWARDER_AUTHORIZATION"
        )
    URL(template)  # checks the port


def url_of(template: str, record: RawRecord) -> URL:
    # Even if they are encoded, a server may resolve . and .. to another path.
    if "{key}" in template and (not record.key or {b".", b".."} & {*re.split(rb"[/\\]", record.key)}):
        raise ValueError("the URL needs a key, and this one is missing, empty, or has . or .. as a part")
    return URL(template.format(key=_key(record), topic=record.topic), encoded=True)


def headers_of(record: RawRecord) -> dict[str, str]:
    # The timestamp distinguishes records at the same offset of a topic that was recreated.
    identity = f"{record.topic} {record.partition} {record.offset} {record.timestamp}"
    headers = {
        "Idempotency-Key": hashlib.sha256(identity.encode()).hexdigest()[:32],
        "Kafka-Topic": record.topic,
        "Kafka-Partition": str(record.partition),
        "Kafka-Offset": str(record.offset),
    }
    if record.key is not None:
        headers["Kafka-Key"] = _key(record)
    if record.value is None:
        headers["Kafka-Tombstone"] = "true"
    if record.replayed:
        headers["Kafka-Replayed"] = "true"
    return headers


def _key(record: RawRecord) -> str:
    if len(key := record.key or b"") > MAX_KEY:
        raise ValueError(f"a key of {len(key):,} bytes is too long for a header; the limit is {MAX_KEY:,}")
    return quote(key, safe="")
