"""Builds every Kafka client that Guardian uses, so that all of them connect, log and fail alike."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from guardian.errors import ConfigError, GuardianError
from guardian.kafka import diagnosis, msk
from guardian.kafka.logs import Log, Tokens
from guardian.kafka.secrets import conceal
from guardian.kafka.settings import Settings, connection, normalized
from guardian.kafka.validation import addresses, check_properties, check_security

Client = TypeVar("Client")

# Without this, asking about a misspelt topic creates it.
_NEVER_CREATE = {"allow.auto.create.topics": False}
# How long `reach` goes on trying once every address has failed.
_PATIENCE = 3.0


def admin(settings: Settings) -> AdminClient:
    """An admin client that needs no polling by its user."""
    client = _build(AdminClient, settings | _NEVER_CREATE)
    threading.Thread(target=_serve, args=[weakref.ref(client)], name="guardian-admin", daemon=True).start()
    return client


def consumer(settings: Settings) -> Consumer:
    return _build(Consumer, settings | _NEVER_CREATE)


def producer(settings: Settings) -> Producer:
    return _build(Producer, settings)


def reach(settings: Settings, timeout: float = 10) -> None:
    """Return once the cluster can be used, or raise a GuardianError that says why it cannot."""
    settings = normalized(settings)
    check_properties(settings)
    evidence = diagnosis.Evidence(Log(settings).log if "debug" in settings else None)
    # A broker that hangs up, as it does on the wrong protocol, shows only in the debug log.
    probe = {
        "error_cb": evidence.note,
        "logger": evidence,
        "debug": f"broker,{settings.get('debug', 'broker')}",
    }
    client = _build(AdminClient, connection(settings) | _NEVER_CREATE | probe)

    started = time.monotonic()
    wait = 0.5
    while (left := started + timeout - time.monotonic()) > 0:
        try:
            # Any one topic will do, denied or missing. Listing them all can take seconds on a large cluster.
            brokers = client.list_topics("__consumer_offsets", timeout=min(wait, left)).brokers.values()
        except KafkaException:
            client.poll(0)
            if evidence.login or (evidence.all_failed and time.monotonic() > started + _PATIENCE):
                break
            wait *= 2
        else:
            advertised = [(str(broker.host), broker.port) for broker in brokers]
            diagnosis.check_advertised(settings, advertised, max(1, started + timeout - time.monotonic()))
            return
    raise GuardianError(evidence.explain(settings, timeout))


def prepared(settings: Settings) -> Settings:
    """`settings`, checked, as a confluent-kafka client takes them."""
    settings = normalized(settings)
    check_properties(settings)
    if "test.mock.num.brokers" not in settings:
        addresses(settings)
    settings = msk.with_iam(settings)
    check_security(settings)
    return settings


def _build(kind: Callable[[Settings], Client], settings: Settings) -> Client:
    settings = prepared(settings)
    tokens = Tokens(settings)
    if settings.get("oauth_cb"):
        settings["oauth_cb"] = tokens.fetch
    try:
        return kind({"logger": Log(settings)} | settings)
    except KafkaException as error:
        reason = conceal(error.args[0].str(), settings)
        raise ConfigError(tokens.failure or diagnosis.explain_refusal(reason)) from None


def _serve(reference: "weakref.ref[AdminClient]") -> None:
    """Deliver an admin client's logs and errors while it lives. Unpolled, they would queue without bound."""
    while (client := reference()) is not None:
        try:
            client.poll(0)
        except RuntimeError:  # closed
            return
        del client
        time.sleep(0.25)
