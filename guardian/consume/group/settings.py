"""A consumer's client properties: Guardian's defaults, the user's, and the few that users may not change."""

from guardian.errors import ConfigError
from guardian.kafka.settings import Settings

_DEFAULTS = {
    "auto.offset.reset": "earliest",
    # A full prefetch queue stops fetching for this long. librdkafka's default of 1 s starves a fast consumer.
    "fetch.queue.backoff.ms": 10,
    # A resumed partition waits for the fetch that is already at the broker.
    "fetch.wait.max.ms": 100,
    # These count compressed bytes, so they are small: 50:1 turns one fetch into 100 MB.
    "max.partition.fetch.bytes": 128 * 1024,
    "fetch.max.bytes": 2 * 2**20,
    "queued.max.messages.kbytes": 16 * 1024,
    # New partitions are found this often.
    "topic.metadata.refresh.interval.ms": 10_000,
}
_FIXED = {
    "enable.auto.commit": (
        False,
        "it would commit records before they are handled, and a crash would lose them",
    ),
    "enable.partition.eof": (True, "commits could not move past a transaction's marker without it"),
}
_FOR_TRANSACTIONS = {
    "enable.idempotence": ("true", "t", "1"),
    "acks": ("all", "-1"),
    "request.required.acks": ("all", "-1"),
}


def consumer_settings(given: Settings, group: str, max_in_flight: int) -> Settings:
    for name, (value, why) in _FIXED.items():
        if name in given and (str(given[name]).lower() in ("true", "t", "1")) != value:
            raise ConfigError(f"remove {name}={given[name]}: {why}")
    if given.get("group.id", group) != group:
        raise ConfigError(f"group.id is {given['group.id']!r}, but the app's group is {group!r}; remove one")
    if "on_commit" in given:
        raise ConfigError("remove on_commit: Guardian makes the commits, and logs those that fail")
    defaults: Settings = {
        **_DEFAULTS,
        # A pause discards the prefetch, so keep that in proportion to the in-flight limit.
        "queued.min.messages": min(max(max_in_flight, 1000), 100_000),
    }
    if "message.max.bytes" in given:  # librdkafka refuses a smaller fetch
        del defaults["fetch.max.bytes"]
    # Under KIP-848 the broker sets these. A static member keeps the long default, to outlast its restart.
    if str(given.get("group.protocol")).lower() != "consumer" and "group.instance.id" not in given:
        poll_interval = milliseconds(given, "max.poll.interval.ms")
        session = milliseconds(given, "session.timeout.ms", min(10_000, poll_interval))
        defaults |= {"session.timeout.ms": session, "heartbeat.interval.ms": min(1000, session // 3)}
    return defaults | given | {"group.id": group} | {name: value for name, (value, _) in _FIXED.items()}


def check_for_transactions(kafka: Settings, producer: Settings) -> None:
    if str(kafka.get("isolation.level")).lower() == "read_uncommitted":
        raise ConfigError("with exactly_once, remove isolation.level: aborted records would get outputs")
    if "transactional.id" in producer:
        raise ConfigError("with exactly_once, remove transactional.id: Guardian gives each process its own")
    for name, allowed in _FOR_TRANSACTIONS.items():
        if name in producer and str(producer[name]).lower() not in allowed:
            raise ConfigError(
                f"with exactly_once, remove {name}={producer[name]}: transactions need {allowed[0]}"
            )


def milliseconds(settings: Settings, name: str, default: int = 300_000) -> int:
    try:
        return int(settings.get(name, default))
    except (TypeError, ValueError):
        raise ConfigError(f"{name} is a whole number of milliseconds, not {settings[name]!r}") from None
