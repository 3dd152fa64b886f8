"""Turns what librdkafka reports about a failed connection into its cause, and what to do about it."""

import queue
import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import KafkaError

from guardian.errors import GuardianError
from guardian.kafka.secrets import redact
from guardian.kafka.settings import Settings
from guardian.kafka.validation import addresses

_MAX_BROKERS_TRIED = 16
# librdkafka's thread name at the start of an error, and the connection's state at the end.
_CONTEXT = re.compile(r"^.*/(bootstrap|\d+): | \(after \d+ms in state .*$")
_WRONG_PROTOCOL = "wrong protocol for {kafka}: security.protocol is {protocol}, but "
_UNREACHABLE = "cannot reach {kafka}: {reason}; check the address, and that the broker is running"
# Each pattern is searched in "<security.protocol> <librdkafka's error>". The first match gives the message.
_CAUSES = {
    "not valid in current SASL state": (
        _WRONG_PROTOCOL + "the listener does not use SASL; try PLAINTEXT or SSL"
    ),
    "mechanism handshake failed": "{kafka} does not offer sasl.mechanism {mechanism}: {reason}",
    "Failed to acquire SASL": "cannot get an OAuth token for {kafka}: {reason}",
    "invalid_token|insufficient_scope": "{kafka} refused the OAuth token: {reason}",
    "invalid credentials|Invalid username or password": (
        "{kafka} refused the login: wrong user name or password for {mechanism}; "
        "check sasl.username and sasl.password"
    ),
    "in state AUTH": "{kafka} refused the login: {reason}",
    "certificate verify failed": (
        "the certificate of {kafka} is not trusted, has expired, or names another host; "
        "set ssl.ca.location to the CA's certificate, and connect by a name in the broker's certificate"
    ),
    r"alert (bad certificate|certificate|unknown ca)|^\w*SSL .*Disconnected.*in state APIVERSION_QUERY": (
        "{kafka} requires a client certificate that it trusts; "
        "set ssl.certificate.location and ssl.key.location"
    ),
    "(Disconnected|reset by peer|wrong version number).*in state SSL_HANDSHAKE": (
        _WRONG_PROTOCOL + "the listener does not speak TLS; try PLAINTEXT or SASL_PLAINTEXT"
    ),
    "(Disconnected|Invalid response size).*in state APIVERSION_QUERY": (
        _WRONG_PROTOCOL + "the listener disconnected at once, so it probably expects TLS; try SSL or SASL_SSL"
    ),
    "Disconnected.*in state UP": (
        _WRONG_PROTOCOL + "the listener disconnected, so it probably expects a login; "
        "try SASL_SSL or SASL_PLAINTEXT, with sasl.mechanism and its credentials"
    ),
}


class Unreachable(GuardianError):
    """No broker answered, so waiting may help."""


class ConnectionFailures:
    """The latest failures of one client. It serves as that client's `error_cb` and `logger`."""

    def __init__(self, forward: Callable[..., None] | None) -> None:
        self._forward = forward
        self._all_were_down = self._connected = False
        self.login_error = ""
        self._connection_error = ""

    @property
    def all_failed(self) -> bool:
        """Every address has failed, and no connection has opened since."""
        return self._all_were_down and not self._connected

    def on_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._all_were_down = True
        elif error.code() == KafkaError._AUTHENTICATION:
            self.login_error = error.str()

    def log(self, level: int, template: str, facility: str, client: str, line: str) -> None:
        if self._forward:
            self._forward(level, template, facility, client, line)
        if facility in ("CONNECTED", "FAIL"):
            self._connected = facility == "CONNECTED"
        # A name such as localhost has several addresses. Prefer the error of one that accepted the connection.
        failed = facility == "FAIL" and "in state" in line and "_DESTROY" not in line
        if failed and not (self._connection_error and "in state CONNECT)" in line):
            self._connection_error = line

    def explain(self, settings: Settings, timeout: float) -> GuardianError:
        """Why no broker could be used."""
        report = self.login_error or self._connection_error
        protocol = str(settings.get("security.protocol", "PLAINTEXT")).upper()
        matching = (text for pattern, text in _CAUSES.items() if re.search(pattern, f"{protocol} {report}"))
        advice = next(matching, _UNREACHABLE)
        text = advice.format(
            kafka=f"Kafka at {','.join(addresses(settings))}",
            protocol=protocol,
            mechanism=settings.get("sasl.mechanism"),
            reason=redact(_CONTEXT.sub("", report), settings) or f"no answer in {timeout:g} s",
        )
        return Unreachable(text) if advice is _UNREACHABLE else GuardianError(text)


def explain_config_error(reason: str) -> str:
    """Why librdkafka could not create a client."""
    if "No provider for SASL mechanism GSSAPI" in reason:
        return (
            "set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM; "
            "the default, GSSAPI (Kerberos), needs confluent-kafka built from source"
        )
    return f"Kafka settings: {re.sub(r'^Failed to create [a-z ]+: ', '', reason)}"


def check_advertised(settings: Settings, brokers: list[tuple[str, int]], timeout: float) -> None:
    """Raise if the bootstrap server answered, but none of the advertised addresses is reachable."""
    names = [f"{host}:{port}" for host, port in brokers]
    if not brokers or addresses(settings) == names[:1] == names:
        return
    tried = brokers[:_MAX_BROKERS_TRIED]
    outcomes: queue.Queue[str | None] = queue.Queue(len(tried))

    def connect(address: tuple[str, int]) -> None:
        try:
            socket.create_connection(address, timeout).close()
            outcomes.put(None)
        except (OSError, UnicodeError) as error:
            outcomes.put(getattr(error, "strerror", None) or str(error))

    # Threads, because a DNS lookup has no timeout.
    for address in tried:
        threading.Thread(target=connect, args=[address], daemon=True).start()
    deadline = time.monotonic() + timeout
    reason: str | None = "timed out"
    with suppress(queue.Empty):
        for _ in tried:
            if (reason := outcomes.get(timeout=max(0, deadline - time.monotonic()))) is None:
                return
    raise GuardianError(
        f"Kafka at {','.join(addresses(settings))} answers, but advertises {', '.join(names[:3])}, "
        f"which cannot be reached from here ({reason}); "
        "fix the broker's advertised.listeners, or connect to a listener meant for this network"
    )
