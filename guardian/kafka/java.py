"""Properties of Kafka's Java client, translated for librdkafka. Other properties pass through unchanged."""

import re
import shlex
from typing import Any

from guardian.errors import ConfigError
from guardian.kafka import jaas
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
}
# These name Java classes, tune the JVM client's internals, or belong to a schema registry's client.
_JAVA_ONLY = re.compile(
    r"""(key|value)\.(de)?serializer(\..+)? | interceptor\.classes | partitioner\..+
    | config\.providers(\..+)?
    | metric\.reporters | metrics\..+ | auto\.include\.jmx\.reporter | security\.providers
    | (schema\.registry|basic\.auth|bearer\.auth)\..+ | auto\.register\.schemas | use\.latest\.version
    | specific\.avro\.reader | max\.poll\.records | max\.block\.ms | buffer\.memory(\..+)?
    | default\.api\.timeout\.ms | (send|receive)\.buffer\.bytes | exclude\.internal\.topics
    | compression\.\w+\.level | metadata\.(max\.idle\.ms|cluster\.check\.enable)
    | bootstrap\.resolve\.timeout\.ms | socket\.connection\.setup\.timeout\.max\.ms
    | ssl\.(protocol|enabled\.protocols|provider|(key|trust)manager\.algorithm|secure\.random\.implementation)
    | ssl\.truststore\.(location|password|type) | ssl\.keystore\.type
    | sasl\.login\.(connect|read|refresh|retry)\..+ | sasl\.kerberos\.ticket\..+
    | sasl\.oauthbearer\.((allow|clock|expected|header|jwks)\..+|scope\.claim\.name)""",
    re.VERBOSE,
)
_ASSIGNORS = {
    "org.apache.kafka.clients.consumer.RangeAssignor": "range",
    "org.apache.kafka.clients.consumer.RoundRobinAssignor": "roundrobin",
    "org.apache.kafka.clients.consumer.CooperativeStickyAssignor": "cooperative-sticky",
}
_JAVA_STORE_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS, JCEKS
_FORMAT_BYTES = 65536  # This much of a store is read to detect its format.


def translate(properties: dict[str, Any]) -> dict[str, Any]:
    settings = {_RENAMED.get(name, name): value for name, value in properties.items()}
    _translate_stores(settings)
    jaas.translate(settings)
    if settings.get("ssl.endpoint.identification.algorithm") == "":
        settings["ssl.endpoint.identification.algorithm"] = "none"
    if settings.get("auto.offset.reset") == "none":
        settings["auto.offset.reset"] = "error"
    if strategy := settings.get("partition.assignment.strategy"):
        first = str(strategy).split(",")[0].strip()  # librdkafka cannot mix eager and cooperative ones
        settings["partition.assignment.strategy"] = _ASSIGNORS.get(first, strategy)
    return {name: value for name, value in settings.items() if not _JAVA_ONLY.fullmatch(name)}


def _translate_stores(settings: dict[str, Any]) -> None:
    for java_name, name in _INLINE_PEM.items():
        if java_name in settings:
            settings[name] = _with_line_breaks(str(settings.pop(java_name)))

    if truststore := settings.get("ssl.truststore.location"):
        if b"-----BEGIN" not in file_content(settings, "ssl.truststore.location", _FORMAT_BYTES):
            raise ConfigError(
                "ssl.truststore.location: librdkafka cannot read a JKS or PKCS12 trust store. "
                f"Convert it with `keytool -list -rfc -keystore {shlex.quote(str(truststore))} > ca.pem`, "
                "and set ssl.truststore.location=ca.pem and ssl.truststore.type=PEM"
            )
        settings["ssl.ca.location"] = truststore

    # Detect the format from the content: from Java 9 on, keytool writes PKCS12 even into files named .jks.
    if keystore := settings.get("ssl.keystore.location"):
        start = file_content(settings, "ssl.keystore.location", _FORMAT_BYTES)
        if start.startswith(_JAVA_STORE_MAGIC):
            raise ConfigError(
                "ssl.keystore.location: librdkafka cannot read a JKS key store. Convert it with "
                f"`keytool -importkeystore -srckeystore {shlex.quote(str(keystore))} "
                "-destkeystore client.p12 -deststoretype PKCS12`, "
                "and set ssl.keystore.location=client.p12 and ssl.keystore.type=PKCS12"
            )
        if b"-----BEGIN" in start:
            del settings["ssl.keystore.location"]
            settings.pop("ssl.keystore.password", None)
            settings["ssl.certificate.location"] = settings["ssl.key.location"] = keystore


def _with_line_breaks(pem: str) -> str:
    """Restore the line breaks that OpenSSL needs. A properties file joins continued lines."""
    blocks = re.findall(r"(-----BEGIN [^-]+-----)([^-]+)(-----END [^-]+-----)", pem)
    lines = [[begin, *re.findall(".{1,64}", "".join(body.split())), end] for begin, body, end in blocks]
    return "".join(f"{line}\n" for block in lines for line in block) or pem
