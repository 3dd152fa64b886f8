"""One blocking connection to a broker: TLS, version negotiation, the SASL login, and then requests."""

import logging
import math
import re
import socket
import time
from typing import Any
from urllib.parse import urlsplit

from kio.schema.errors import ErrorCode

from guardian.errors import GuardianError
from guardian.kafka.admin import codec
from guardian.kafka.admin.codec import Api, Fields, UnknownTag
from guardian.kafka.admin.errors import CodecError, RequestError
from guardian.kafka.auth import sasl, tls
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings, flag, text
from guardian.kafka.validation import addresses
from guardian.text import printable

log = logging.getLogger("guardian.admin")

Address = tuple[str, int]

_MAX_RESPONSE_BYTES = 100_000_000  # As in librdkafka.
_API_VERSIONS = Api("api_versions", 18, 0, 0)
_SASL_HANDSHAKE = Api("sasl_handshake", 17, 1, 1)
_SASL_AUTHENTICATE = Api("sasl_authenticate", 36, 0, 1)
# Binding to a family's wildcard address rules out the broker's addresses of the other family.
_SOURCE_ADDRESSES = {"v4": ("0.0.0.0", 0), "v6": ("::", 0)}


class Options:
    """What every connection takes from the user's settings. Raises ConfigError, and does no network I/O."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        self.settings = settings
        self.timeout = timeout
        self.client_id = str(settings.get("client.id") or "guardian")
        self.source_address = _SOURCE_ADDRESSES.get(str(settings.get("broker.address.family")).lower())
        self.keepalive = flag(settings, "socket.keepalive.enable")
        self.max_idle = _milliseconds(settings, "connections.max.idle.ms") / 1000 or math.inf
        entries = [urlsplit("//" + entry.rpartition("://")[2]) for entry in addresses(settings)]
        self.bootstrap = [(entry.hostname or "", entry.port or 9092) for entry in entries]
        # These addresses are aliases: certificates and Kerberos know their brokers by the canonical names.
        self.aliases = self.bootstrap if "canonical" in str(settings.get("client.dns.lookup")).lower() else []
        self.tls = tls.context(settings)
        self.sasl = sasl.mechanism(settings)


class Connection:
    """It cannot be used again after an OSError."""

    def __init__(self, address: Address, options: Options) -> None:
        self._name = printable(f"{address[0]}:{address[1]}")
        self._options = options
        self.last_response_at = -math.inf
        self._correlation_id = 0
        self._expires_at = math.inf
        self._versions = {_API_VERSIONS.key: (0, 0)}
        self._socket = socket.create_connection(address, options.timeout, options.source_address)
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, options.keepalive)
            is_alias = address in options.aliases
            host = socket.getnameinfo(self._socket.getpeername(), 0)[0] if is_alias else address[0]
            if options.tls:
                self._socket = options.tls.wrap_socket(self._socket, server_hostname=host)
            offered = self.request(_API_VERSIONS, {}).api_keys
            self._versions = {each.api_key: (each.min_version, each.max_version) for each in offered}
            if options.sasl:
                self._log_in(options.sasl, host)
        except BaseException:
            self.close()
            raise
        log.debug("Connected to %s", self._name)

    @property
    def usable(self) -> bool:
        """False once it is closed, it has been idle too long, or the broker is about to end the SASL session."""
        usable_until = min(self._expires_at, self.last_response_at + self._options.max_idle)
        return self._socket.fileno() >= 0 and time.monotonic() < usable_until

    def close(self) -> None:
        self._socket.close()

    def version(self, api: Api) -> int:
        """The newest version that both sides support. Raises RequestError if there is none."""
        oldest, newest = self._versions.get(api.key, (0, -1))
        if (version := min(newest, api.newest)) < max(oldest, api.oldest):
            raise RequestError.of(ErrorCode.unsupported_version)
        return version

    def request(self, api: Api, values: Fields) -> Any:
        version = self.version(api)
        self._correlation_id = (self._correlation_id + 1) % 2**31
        request = codec.encode(api, version, values, self._correlation_id, self._options.client_id)
        self._socket.sendall(len(request).to_bytes(4) + request)
        if (size := int.from_bytes(self._receive(4))) > _MAX_RESPONSE_BYTES:
            self.close()
            raise CodecError("the response is over 100 MB, or is not in Kafka's protocol")
        try:
            correlation_id, response = codec.decode(api, version, self._receive(size))
        except UnknownTag as error:
            # Vendors and later releases add tagged fields. Retry with an older version: the oldest have none.
            if version > max(self._versions[api.key][0], api.oldest):
                self._versions[api.key] = self._versions[api.key][0], version - 1
                raise RequestError(str(error), error.code, retriable=True) from None
            raise
        if correlation_id != self._correlation_id:
            raise ConnectionError("its response has the wrong correlation id")
        self.last_response_at = time.monotonic()
        log.debug("%s answered %s v%d with %d bytes", self._name, api.name, version, size)
        return response

    def _receive(self, size: int) -> bytes:
        parts = []
        while size:
            if not (part := self._socket.recv(min(size, 1 << 20))):
                raise ConnectionError("it closed the connection")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def _log_in(self, mechanism: sasl.Mechanism, host: str) -> None:
        handshake = self.request(_SASL_HANDSHAKE, {"mechanism": mechanism.name})
        if handshake.error_code:
            offered = printable(", ".join(handshake.mechanisms)) or "none"
            raise GuardianError(
                f"the broker does not offer sasl.mechanism {mechanism.name}; it offers {offered}"
            )

        def exchange(message: bytes) -> bytes:
            response = self.request(_SASL_AUTHENTICATE, {"auth_bytes": message})
            if response.error_code:
                reason = redact(response.error_message or response.error_code.name, self._options.settings)
                raise GuardianError(f"the broker refused the login: {printable(reason)}")
            if lifetime := getattr(response, "session_lifetime", None):
                self._expires_at = time.monotonic() + 0.8 * lifetime.total_seconds()
            return bytes(response.auth_bytes)

        mechanism.authenticate(host, exchange)


def _milliseconds(settings: Settings, name: str) -> int:
    """librdkafka, which has checked the value, reads its leading digits."""
    digits = re.match(r"\s*(\d+)", text(settings, name))
    return int(digits[1]) if digits else 0
