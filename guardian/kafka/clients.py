"""Builds every Kafka client that Guardian uses, so that all of them connect, log and fail alike."""

import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from guardian.errors import ConfigError
from guardian.kafka import diagnosis, msk, oauth_properties, placement, rotation, stores
from guardian.kafka.logs import ClientLogger, TokenCallback
from guardian.kafka.secrets import Rotating, current, redact
from guardian.kafka.settings import Settings, connection, normalized
from guardian.kafka.validation import addresses, check_properties, check_security

Client = TypeVar("Client")

# Without this, asking about a misspelt topic creates it.
_NEVER_CREATE = {"allow.auto.create.topics": False}
# If every address has failed, `reach` gives up this many seconds after it started.
_GIVE_UP_AFTER = 3.0


def admin(settings: Settings) -> AdminClient:
    """An admin client that needs no polling by its user."""
    client = _build(AdminClient, placement.without_untranslated(normalized(settings)) | _NEVER_CREATE)
    threading.Thread(
        target=_poll_admin, args=[weakref.ref(client)], name="guardian-admin", daemon=True
    ).start()
    return client


def consumer(settings: Settings) -> Consumer:
    return _build(Consumer, settings | _NEVER_CREATE)


def producer(settings: Settings) -> Producer:
    return _build(Producer, settings)


def reach(settings: Settings, timeout: float = 10) -> None:
    """Return once the cluster can be used, or raise a GuardianError that says why it cannot."""
    settings = normalized(settings)
    check_properties(settings)
    failures = diagnosis.ConnectionFailures(ClientLogger(settings).log if "debug" in settings else None)
    # With the wrong protocol the broker closes the connection, which only the debug log shows.
    debug = f"broker,{settings.get('debug', 'broker')}"
    probe = {"error_cb": failures.on_error, "logger": failures, "debug": debug}
    client = _build(AdminClient, connection(settings) | _NEVER_CREATE | probe)

    started = time.monotonic()
    wait = 0.5
    while (remaining := started + timeout - time.monotonic()) > 0:
        try:
            # Any topic works, even a denied or missing one. Listing all can take seconds on a large cluster.
            brokers = client.list_topics("__consumer_offsets", timeout=min(wait, remaining)).brokers.values()
        except KafkaException:
            client.poll(0)
            if failures.login_error or (failures.all_failed and time.monotonic() > started + _GIVE_UP_AFTER):
                break
            wait *= 2
        else:
            advertised = [(str(broker.host), broker.port) for broker in brokers]
            diagnosis.check_advertised(settings, advertised, max(1, started + timeout - time.monotonic()))
            return
    raise failures.explain(settings, timeout)


def prepared(settings: Settings) -> Settings:
    """Validate `settings`, and convert them to the form that a confluent-kafka client takes."""
    settings = normalized(settings)
    for name in rotation.CREDENTIALS:  # A client that is made after a rotation starts with the new values.
        if isinstance(value := settings.get(name), Rotating):
            settings[name] = Rotating.of(value.read, current(value))
    check_properties(settings)
    placement.refuse_untranslated(settings)
    if "test.mock.num.brokers" not in settings:
        addresses(settings)
    settings = _with_own_tokens(stores.as_pem(msk.with_iam(settings)))
    check_security(settings)
    return settings


def _with_own_tokens(settings: Settings) -> Settings:
    """Where librdkafka cannot make the token request that the settings describe, an `oauth_cb` makes it."""
    rest = {name: value for name, value in settings.items() if name not in oauth_properties.PROPERTIES}
    needs_tokens = settings.get("sasl.mechanism") == "OAUTHBEARER" and not settings.get("oauth_cb")
    if not (needs_tokens and oauth_properties.beyond_librdkafka(settings)):
        return rest
    from guardian.kafka.auth import oidc  # imports an HTTP client

    return rest | {"sasl.oauthbearer.method": "default", "oauth_cb": oidc.callback(settings)}


def _build(client_class: Callable[[Settings], Client], settings: Settings) -> Client:
    settings = prepared(settings)
    tokens = TokenCallback(settings)
    if settings.get("oauth_cb"):
        settings["oauth_cb"] = tokens.fetch
    if rotation.rotates(settings):
        client_class = rotation.UPDATING[client_class]
    try:
        return client_class({"logger": ClientLogger(settings)} | settings)
    except KafkaException as error:
        reason = redact(error.args[0].str(), settings)
        raise ConfigError(tokens.failure or diagnosis.explain_config_error(reason)) from None


def _poll_admin(reference: "weakref.ref[AdminClient]") -> None:
    """Poll an admin client until it is garbage-collected, or its logs and errors would queue without bound."""
    with suppress(RuntimeError):  # closed
        while (client := reference()) is not None:
            client.poll(0)
            del client
            time.sleep(0.25)
