"""The Java client's settings that decide where records go, and which groups can be joined.

Each is translated whole, or not at all. One that is not stays among the settings, and stops a producer or consumer.
Commands that only look at the cluster can still use the application's file.
"""

import re
from typing import Any

from guardian.errors import ConfigError
from guardian.text import printable

_STRATEGY = "partition.assignment.strategy"
_ASSIGNORS = {
    "org.apache.kafka.clients.consumer.RangeAssignor": "range",
    "org.apache.kafka.clients.consumer.RoundRobinAssignor": "roundrobin",
    "org.apache.kafka.clients.consumer.CooperativeStickyAssignor": "cooperative-sticky",
}
_PARTITIONERS = {
    "org.apache.kafka.clients.producer.internals.DefaultPartitioner": "murmur2_random",
    # These two ignore keys, and spread records evenly.
    "org.apache.kafka.clients.producer.RoundRobinPartitioner": "random",
    "org.apache.kafka.clients.producer.UniformStickyPartitioner": "random",
}
_IGNORE_KEYS = {"true": "random", "false": "murmur2_random"}
# Interceptors that only measure or trace. Any other may change a record's topic, partition or content.
_OBSERVERS = re.compile(
    r"(io\.confluent\.monitoring|io\.opentelemetry|io\.opentracing|brave\.kafka)\.[\w.]+Interceptor"
)
# With these values, they change nothing.
_DEFAULTS = {
    "partitioner.availability.timeout.ms": "0",
    "partitioner.rack.aware": "false",
    "exclude.internal.topics": "true",
}
_ADVICE = {
    "partitioner.class": "remove it, and choose librdkafka's partitioner or pass partition= with each record",
    "partitioner.ignore.keys": "write true or false",
    "partitioner.availability.timeout.ms": "remove it",
    "partitioner.rack.aware": "remove it",
    "exclude.internal.topics": "no pattern matches an internal topic, so remove it and name the topic",
    "interceptor.classes": "an interceptor may change or redirect records, so do its work in your code and remove it",
    _STRATEGY: "list range and roundrobin, or cooperative-sticky alone, so that every member of the group "
    "has one of them",
}


def translate(settings: dict[str, Any]) -> None:
    """Replace those that librdkafka can follow."""
    given = {name: str(settings[name]).strip() for name in _ADVICE if name in settings}
    done = {name for name, value in given.items() if value.lower() in ("", _DEFAULTS.get(name))}

    if name := given.get("partitioner.class"):  # As in Java, it overrides the built-in one's settings.
        partitioner = _PARTITIONERS.get(name)
    else:
        partitioner = _IGNORE_KEYS.get(given.get("partitioner.ignore.keys", "").lower())
    if partitioner:
        settings.setdefault("partitioner", partitioner)
        done |= {"partitioner.class", "partitioner.ignore.keys"}
    if all(map(_OBSERVERS.fullmatch, _listed(settings.get("interceptor.classes")))):
        done.add("interceptor.classes")
    if assignors := _assignors(settings):
        settings[_STRATEGY] = ",".join(assignors)
    for name in done:
        settings.pop(name, None)


def without_untranslated(settings: dict[str, Any]) -> dict[str, Any]:
    """For a client that neither writes records nor joins a group."""
    untranslated = _untranslated(settings)
    return {name: value for name, value in settings.items() if name not in untranslated}


def refuse_untranslated(settings: dict[str, Any]) -> None:
    for name in _untranslated(settings):
        value = printable(",".join(_listed(settings[name])))
        raise ConfigError(f"{name}={value} has no equivalent in librdkafka; {_ADVICE[name]}")


def _untranslated(settings: dict[str, Any]) -> list[str]:
    return [name for name in _ADVICE if name in settings and not (name == _STRATEGY and _assignors(settings))]


def _assignors(settings: dict[str, Any]) -> list[str]:
    """librdkafka's names for the whole list, or none. It cannot mix eager and cooperative assignors."""
    names = list(dict.fromkeys(_ASSIGNORS.get(name, name) for name in _listed(settings.get(_STRATEGY))))
    return names if set(names) <= {"range", "roundrobin"} or names == ["cooperative-sticky"] else []


def _listed(value: object) -> list[str]:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value or "")
    return text.replace(",", " ").split()
