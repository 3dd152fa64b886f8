"""Properties of Kafka's Java client, translated for librdkafka. Other properties pass through unchanged."""

import re
from typing import Any

from guardian.kafka import jaas, placement
from guardian.kafka.files import file_content

_RENAMED = {
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "max.request.size": "message.max.bytes",
    "sasl.oauthbearer.assertion.template.file": "sasl.oauthbearer.assertion.jwt.template.file",
}
_INLINE_PEM = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "oauth.ssl.truststore.certificates": "https.ca.pem",
}
# These name Java classes, tune the JVM client's internals, or belong to a schema registry's client.
_JAVA_ONLY = re.compile(
    r"""(key|value)\.(de)?serializer(\..+)? | partitioner\.adaptive\.partitioning\.enable
    | config\.providers(\..+)?
    | metric\.reporters | metrics\..+ | auto\.include\.jmx\.reporter | security\.providers
    | (schema\.registry|basic\.auth|bearer\.auth)\..+ | auto\.register\.schemas | use\.latest\.version
    | specific\.avro\.reader | max\.poll\.records | max\.block\.ms | buffer\.memory(\..+)?
    | default\.api\.timeout\.ms | (send|receive)\.buffer\.bytes
    | compression\.\w+\.level | metadata\.(max\.idle\.ms|cluster\.check\.enable)
    | bootstrap\.resolve\.timeout\.ms | socket\.connection\.setup\.timeout\.max\.ms
    | ssl\.(protocol|enabled\.protocols|provider|(key|trust)manager\.algorithm|secure\.random\.implementation)
    | (oauth\.)?ssl\.truststore\.type | ssl\.keystore\.type
    | sasl\.login\.(connect|read|refresh|retry)\..+ | sasl\.kerberos\.ticket\..+
    | sasl\.oauthbearer\.((allow|clock|expected|jwks)\..+|scope\.claim\.name|jwt\.validator\.class)""",
    re.VERBOSE,
)
_TRUST_STORES = {
    "ssl.truststore.location": "ssl.ca.location",
    "oauth.ssl.truststore.location": "https.ca.location",
}
_FORMAT_BYTES = 65536  # This much of a store is read to detect its format.


def translate(properties: dict[str, Any]) -> dict[str, Any]:
    settings = {_RENAMED.get(name, name): value for name, value in properties.items()}
    jaas.translate(settings)
    _translate_stores(settings)
    placement.translate(settings)
    if settings.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    if settings.get("auto.offset.reset") == "none":
        settings["auto.offset.reset"] = "error"
    return {name: value for name, value in settings.items() if not _JAVA_ONLY.fullmatch(name)}


def _translate_stores(settings: dict[str, Any]) -> None:
    """JKS and PKCS12 stores are opened later, by `stores.py`."""
    for java_name, name in _INLINE_PEM.items():
        if java_name in settings:
            settings[name] = _with_line_breaks(str(settings.pop(java_name)))

    for java_name, name in _TRUST_STORES.items():
        if settings.get(java_name):
            # If it cannot be read, the error has the user's name for it.
            file_content(settings, java_name, 0)
            settings[name] = settings[java_name]
        settings.pop(java_name, None)

    keystore = settings.get("ssl.keystore.location")
    if keystore and b"-----BEGIN" in file_content(settings, "ssl.keystore.location", _FORMAT_BYTES):
        del settings["ssl.keystore.location"]
        settings.pop("ssl.keystore.password", None)
        settings["ssl.certificate.location"] = settings["ssl.key.location"] = keystore


def _with_line_breaks(pem: str) -> str:
    """Restore the line breaks that OpenSSL needs. A properties file joins continued lines."""
    blocks = re.findall(r"(-----BEGIN [^-]+-----)([^-]+)(-----END [^-]+-----)", pem)
    lines = [[begin, *re.findall(".{1,64}", "".join(body.split())), end] for begin, body, end in blocks]
    return "".join(f"{line}\n" for block in lines for line in block) or pem
