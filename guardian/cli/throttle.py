"""`guardian throttle`: see budgets, and override them."""

import json
import math
import shutil
import time
from contextlib import closing
from typing import Any

import click
from confluent_kafka import KafkaError, KafkaException

from guardian.cli.options import DURATION, kafka_options
from guardian.cli.render.throttle_table import lines
from guardian.errors import ConfigError, GuardianError
from guardian.kafka import clients
from guardian.kafka.channel import Writer
from guardian.kafka.settings import Settings, connection
from guardian.service.signal_reader import SignalReader
from guardian.text import printable
from guardian.wire.signals import MAX_OVERRIDE, PARTITION, Override, SignalTopics

READ_SECONDS = 2.5  # Long enough to receive each budget and each producer's demand twice.
TIMEOUT = 10.0


@click.command(
    epilog="""\b
Examples:
  guardian throttle -b localhost:9092
  guardian throttle set orders 200 --for 15m --reason "database failover"
  guardian throttle lift orders --for 1h
  guardian throttle clear orders"""
)
@click.argument("action", type=click.Choice(["show", "set", "lift", "clear"]), default="show")
@click.argument("topic", required=False)
@click.argument("rate", required=False)
@kafka_options
@click.option("--for", "seconds", type=DURATION, help="How long set or lift lasts: up to 7d.")
@click.option("--reason", default="", help="A note that is shown with the override.")
@click.option("--signal-prefix", help="Must match the watcher's.  [env: GUARDIAN_SIGNAL_PREFIX]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    kafka: Settings,
    action: str,
    topic: str | None,
    rate: str | None,
    seconds: float | None,
    reason: str,
    signal_prefix: str | None,
    as_json: bool,
) -> None:
    """Show each budget and its reason, or override one.

    `set` gives TOPIC a budget of RATE records a second, and `lift` lets everything through, both for a
    stated time. `clear` ends an override early.
    """
    if action != "show" and not topic:
        raise ConfigError(f"{action} needs a topic: guardian throttle {action} TOPIC")
    if rate is not None and action != "set":
        raise ConfigError(f"{action} takes no rate")
    if (seconds is not None) != (action in ("set", "lift")):
        problem = "needs --for, like 15m" if seconds is None else "takes no --for"
        raise ConfigError(f"{action} {problem}")
    override = None
    if topic and seconds is not None:
        override = _override(topic, _parse_rate(rate) if action == "set" else None, seconds, reason)
    topics = SignalTopics.with_prefix(signal_prefix)
    clients.reach(kafka)

    if topic and action != "show":
        _check_exists(kafka, topic)
        _write_override(kafka, topics, topic, override)
    with closing(SignalReader(kafka, signal_prefix)) as reader:
        state = _read_state(reader, topic)

    if action == "show" and not state["topics"] and state["errors"]:
        raise GuardianError(state["errors"][0])
    if as_json:
        click.echo(json.dumps(state))
        return
    if action != "show":
        click.echo(f"The override is {'stored' if override else 'cleared'}.")
    if state["topics"]:
        click.echo("\n".join(lines(state["topics"], min(shutil.get_terminal_size().columns, 110))))
    elif action != "clear" and not state["errors"]:
        for_topic = f" for {printable(topic)}" if topic else ""
        click.echo(f"No watcher publishes a budget{for_topic}, so producers run at full speed.")
    for error in state["errors"]:
        click.echo(f"Warning: {printable(error)}", err=True)


def _parse_rate(text: str | None) -> float:
    if text is None:
        raise ConfigError("set needs a rate in records a second: guardian throttle set TOPIC 200 --for 15m")
    try:
        rate = float(text.strip().removesuffix("/s"))
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= 1e9:
        raise ConfigError(f"{text!r} is not a rate; write records a second, like 200 or 0.5")
    return rate


def _override(topic: str, rate: float | None, seconds: float, reason: str) -> Override:
    if not 0 < seconds <= MAX_OVERRIDE:
        raise ConfigError("--for must be more than 0 and at most 7d")
    topic, reason = printable(topic), printable(reason)
    if len(reason) > 200 or len(topic) > 249:
        raise ConfigError("--reason can have at most 200 characters, and a topic's name at most 249")
    return Override(version=1, topic=topic, rate=rate, seconds=seconds, reason=reason)


def _check_exists(kafka: Settings, topic: str) -> None:
    """An operator may lack Describe on the topic, so fail only if Kafka says that it does not exist."""
    try:
        error = clients.admin(connection(kafka)).list_topics(topic, timeout=TIMEOUT).topics[topic].error
    except KafkaException as failure:
        raise GuardianError(f"cannot look up topic {topic}: {failure.args[0].str()}") from None
    if error and error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION):
        raise GuardianError(f"topic {topic} does not exist")


def _write_override(kafka: Settings, topics: SignalTopics, topic: str, override: Override | None) -> None:
    errors: list[str] = []
    with closing(Writer(kafka, PARTITION, errors.append, timeout=TIMEOUT)) as writer:
        writer.write(topics.overrides, topic, override.encode() if override else None)
        if not writer.flush(TIMEOUT + 2) or errors:
            unconfirmed = f"Kafka did not confirm the write to {topics.overrides}"
            raise GuardianError(errors[-1] if errors else unconfirmed)


def _read_state(reader: SignalReader, topic: str | None) -> dict[str, Any]:
    deadline = time.monotonic() + TIMEOUT
    while not (reader.ready or reader.errors) and time.monotonic() < deadline:
        reader.poll(0.1)
    if not (reader.ready or reader.errors):
        reader.errors.append(f"cannot read topic {reader.topics.budgets}: Kafka did not answer in time")
    deadline = time.monotonic() + READ_SECONDS
    while time.monotonic() < deadline:
        reader.poll(0.1)
    state = reader.state()
    return state | {"topics": [entry for entry in state["topics"] if topic in (None, entry["topic"])]}
