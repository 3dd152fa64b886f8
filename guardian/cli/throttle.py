"""`guardian throttle`: see budgets, and override them."""

import difflib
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
from guardian.kafka.channel import write_now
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

    warnings = []
    with closing(SignalReader(kafka, signal_prefix)) as reader:
        if topic and action != "show":
            # Listen first: under an override, watchers no longer publish the budgets that it replaces.
            before = _listen(reader, READ_SECONDS / 2)["topics"]
            _check_topic(kafka, topic, [entry["topic"] for entry in before], clearing=override is None)
            write_now(
                kafka, topics.overrides, PARTITION, {topic: override.encode() if override else None}, TIMEOUT
            )
            warnings = _above_automatic(override, before) if override else []
        state = _listen(reader, READ_SECONDS)
    state["topics"] = [entry for entry in state["topics"] if topic in (None, entry["topic"])]

    if action == "show" and not state["topics"] and state["errors"]:
        raise GuardianError(state["errors"][0])
    for warning in warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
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


def _check_topic(kafka: Settings, topic: str, budgeted: list[str], *, clearing: bool) -> None:
    """Refuse a name that neither a watcher nor Kafka knows.

    Without Describe on a topic, Kafka does not say whether it exists. If no watcher runs either, nothing can.
    """
    if topic in budgeted:
        return
    admin = clients.admin(connection(kafka))
    try:
        error = admin.list_topics(topic, timeout=TIMEOUT).topics[topic].error
        code = error.code() if error else None
        if code in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION):
            problem = f"topic {topic} does not exist"
        elif code == KafkaError.TOPIC_AUTHORIZATION_FAILED and budgeted and not clearing:
            problem = (
                f"topic {topic} has no budget, and without Describe on it Kafka does not say if it exists"
            )
        else:
            return
        names = {*budgeted, *admin.list_topics(timeout=TIMEOUT).topics} - {topic}
    except KafkaException as failure:
        raise GuardianError(f"cannot look up topic {topic}: {failure.args[0].str()}") from None
    nearest = difflib.get_close_matches(topic, names, n=1)
    raise GuardianError(printable(problem + (f"; did you mean {nearest[0]}?" if nearest else "")))


def _above_automatic(override: Override, before: list[dict[str, Any]]) -> list[str]:
    """A warning for each group whose enforced budget the override raises."""
    return [
        f"the override allows more than the {budget['rate']:,g}/s that protected group {budget['group']}, "
        "whose records may now get older than its max_age"
        for entry in before
        if entry["topic"] == override.topic
        for budget in entry["budgets"]
        if budget["group"] and budget["mode"] == "enforce" and budget["rate"] is not None
        if override.rate is None or override.rate > budget["rate"]
    ]


def _listen(reader: SignalReader, seconds: float) -> dict[str, Any]:
    deadline = time.monotonic() + TIMEOUT
    while not (reader.ready or reader.errors) and time.monotonic() < deadline:
        reader.poll(0.1)
    if not (reader.ready or reader.errors):
        reader.errors.append(f"cannot read topic {reader.topics.budgets}: Kafka did not answer in time")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        reader.poll(0.1)
    return reader.state()
