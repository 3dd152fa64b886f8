"""The OAuth properties of Java clients that librdkafka lacks. With any of them, Guardian gets the tokens itself."""

from collections.abc import Mapping
from typing import Any

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
# The names that start with `oauth.` are Strimzi's.
PROPERTIES = (
    "oauth.audience",
    "oauth.access.token",
    "oauth.access.token.location",
    "oauth.access.token.is.jwt",
    "oauth.max.token.expiry.seconds",
    "oauth.refresh.token",
    "oauth.refresh.token.location",
    "oauth.password.grant.username",
    "oauth.password.grant.password",
    "oauth.client.assertion",
    "oauth.client.assertion.type",
    "oauth.ssl.endpoint.identification.algorithm",
    "sasl.oauthbearer.header.urlencode",
)
_DEFAULTS = {
    "oauth.access.token.is.jwt": "true",
    "oauth.ssl.endpoint.identification.algorithm": "https",
    "sasl.oauthbearer.header.urlencode": "false",
}


def beyond_librdkafka(settings: Mapping[str, Any]) -> bool:
    return (
        any(name in settings and str(settings[name]).lower() != _DEFAULTS.get(name) for name in PROPERTIES)
        or str(settings.get(ENDPOINT)).startswith("file:")
        or has_client_assertion(settings)
    )


def has_client_assertion(settings: Mapping[str, Any]) -> bool:
    """Whether an assertion stands in for the client's secret. Under the jwt-bearer grant, it is the grant itself."""
    names = (
        "oauth.client.assertion",
        "sasl.oauthbearer.assertion.file",
        "sasl.oauthbearer.assertion.claim.iss",
    )
    return str(settings.get("sasl.oauthbearer.grant.type")).lower() != JWT_BEARER and any(
        map(settings.get, names)
    )
