"""Picks the SASL mechanism that the settings ask for."""

from guardian.errors import ConfigError
from guardian.kafka.auth.kerberos import Kerberos
from guardian.kafka.auth.oauth import OAuthBearer
from guardian.kafka.auth.passwords import Plain, Scram
from guardian.kafka.settings import Settings, text

# Each is thread-safe, and creating one does no network I/O.
# `authenticate` logs in to the broker on `host`, or raises a GuardianError that holds no secret.
# Its `exchange` is one SaslAuthenticate round trip, which raises if the broker refuses.
Mechanism = Plain | Scram | OAuthBearer | Kerberos


def mechanism(settings: Settings) -> Mechanism | None:
    """None if `security.protocol` has no SASL."""
    if not text(settings, "security.protocol").lower().startswith("sasl"):
        return None
    match name := text(settings, "sasl.mechanism", "GSSAPI"):
        case "PLAIN":
            return Plain(settings)
        case "SCRAM-SHA-256" | "SCRAM-SHA-512":
            return Scram(name, settings)
        case "OAUTHBEARER":
            return OAuthBearer(settings)
        case "GSSAPI":
            return Kerberos(settings)
    raise ConfigError(
        f"unknown sasl.mechanism {name!r}; "
        "use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI"
    )
