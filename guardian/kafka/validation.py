"""Refuses settings that cannot work, before any connection is tried."""

import difflib
import os
import re

from confluent_kafka import KafkaException, Producer

from guardian.errors import ConfigError
from guardian.kafka import msk, oauth_properties, placement, stores
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings, flag

_NO_TOKEN_SOURCE = (
    "sasl.mechanism=OAUTHBEARER needs a source of tokens; "
    "set sasl.oauthbearer.token.endpoint.url, or pass an oauth_cb function in code"
)
_ADDRESS = re.compile(
    r"(?:(?:plaintext|ssl|sasl_plaintext|sasl_ssl)://)?(?:[\w.-]+|\[[\w:.%]+\])(?::(?P<port>[0-9]{1,5}))?",
    re.I,
)
_OWN_PROPERTIES = {*msk.PROPERTIES, *oauth_properties.PROPERTIES, *stores.PROPERTIES}
_SENTINEL = "guardian.end.of.check"
_COMMON_PROPERTIES = """
    bootstrap.servers security.protocol sasl.mechanism sasl.username sasl.password sasl.jaas.config
    sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.token.endpoint.url
    ssl.ca.location ssl.certificate.location ssl.key.location ssl.key.password ssl.keystore.location
    ssl.keystore.password ssl.truststore.location client.id group.id group.protocol group.instance.id
    auto.offset.reset session.timeout.ms max.poll.interval.ms isolation.level fetch.max.bytes
    partition.assignment.strategy acks linger.ms compression.type enable.idempotence message.max.bytes
""".split()  # noqa: SIM905


def addresses(settings: Settings) -> list[str]:
    """The entries of `bootstrap.servers`. librdkafka would only log a malformed one, and wait for ever."""
    entries = str(settings.get("bootstrap.servers") or "").replace(",", " ").split()
    if not entries:
        raise ConfigError(
            "no Kafka broker was named; give -b HOST:PORT, "
            "or set bootstrap.servers or GUARDIAN_BOOTSTRAP_SERVERS"
        )
    for entry in entries:
        address = _ADDRESS.fullmatch(entry)
        if not address or not 0 < int(address["port"] or 9092) < 65536:
            shown = re.sub(r".*@", "***@", entry)
            raise ConfigError(f"bootstrap.servers: {shown!r} is not a broker's address; write HOST:PORT")
    return entries


def check_properties(settings: Settings) -> None:
    """Refuse a property that librdkafka does not know, or a value that it does not take."""
    for name, value in placement.without_untranslated(settings).items():
        if not isinstance(value, str | int | float) or name in _OWN_PROPERTIES:
            continue
        # Python cannot list librdkafka's properties. librdkafka sets them in order and stops at the first
        # bad one, so an invalid name at the end checks the property before it without creating a client.
        try:
            Producer({name: value, _SENTINEL: ""})
        except KafkaException as error:
            reason = error.args[0].str()
            if _SENTINEL not in reason:
                raise ConfigError(_explain(name, redact(reason, settings))) from None
        except (TypeError, ValueError) as error:
            raise ConfigError(f"Kafka property {name}: {error}") from None


def check_security(settings: Settings) -> None:
    """Refuse settings for which librdkafka would give only an OpenSSL error code, or wait for ever."""
    for name in ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location"):
        path = settings.get(name)
        if path and path != "probe" and not os.access(path, os.R_OK):
            raise ConfigError(f"{name}: {path} does not exist or cannot be read")
    has_tokens = (
        settings.get("oauth_cb")
        or str(settings.get("sasl.oauthbearer.method")).lower() == "oidc"
        or flag(settings, "enable.sasl.oauthbearer.unsecure.jwt")
    )
    if settings.get("sasl.mechanism") == "OAUTHBEARER" and not has_tokens:
        raise ConfigError(_NO_TOKEN_SOURCE)


def _explain(name: str, reason: str) -> str:
    if not reason.startswith("No such configuration property"):
        return f"Kafka property {name}: {reason}"
    if nearest := difflib.get_close_matches(name.lower(), _COMMON_PROPERTIES, n=1, cutoff=0.8):
        return f"unknown Kafka property {name!r}; did you mean {nearest[0]}?"
    return f"unknown Kafka property {name!r}; the names are those in librdkafka's CONFIGURATION.md"
