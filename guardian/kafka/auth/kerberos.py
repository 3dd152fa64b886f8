"""The GSSAPI login (RFC 4752), through the optional `gssapi` package."""

import threading
import uuid
from collections.abc import Callable
from importlib import import_module

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.settings import Settings, text, unsupported
from guardian.text import printable

_NO_SECURITY_LAYER = b"\x01\x00\x00\x00"  # Kafka leaves encryption to TLS.


class Kerberos:
    """Gets its own tickets with `sasl.kerberos.keytab`, or else uses those in the user's ticket cache."""

    name = "GSSAPI"

    def __init__(self, settings: Settings) -> None:
        runs_kinit = text(settings, "sasl.kerberos.min.time.before.relogin") != "0"
        if runs_kinit and text(settings, "sasl.kerberos.kinit.cmd"):
            raise unsupported("sasl.kerberos.kinit.cmd", "set sasl.kerberos.keytab, or run kinit yourself")
        try:
            self._gssapi = import_module("gssapi")
        except ImportError:
            raise ConfigError(
                "set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM; "
                "the default, GSSAPI (Kerberos), needs Guardian's kerberos extra: `pip install gssapi`"
            ) from None
        self._service = text(settings, "sasl.kerberos.service.name", "kafka")
        self._principal = text(settings, "sasl.kerberos.principal")
        self._store = None
        if keytab := text(settings, "sasl.kerberos.keytab"):
            self._principal = self._principal or "kafkaclient"  # librdkafka's default
            self._store = {"client_keytab": keytab, "ccache": f"MEMORY:guardian-{uuid.uuid4()}"}
        self._lock = threading.Lock()  # Two threads must not fill the ticket cache at once.

    def authenticate(self, host: str, exchange: Callable[[bytes], bytes]) -> None:
        gssapi = self._gssapi
        try:
            user = (
                gssapi.Name(self._principal, gssapi.NameType.kerberos_principal) if self._principal else None
            )
            with self._lock:
                credentials = gssapi.Credentials(name=user, usage="initiate", store=self._store)
            context = gssapi.SecurityContext(
                name=gssapi.Name(f"{self._service}@{host}", gssapi.NameType.hostbased_service),
                creds=credentials,
                mech=gssapi.MechType.kerberos,
                usage="initiate",
            )
            response = None
            while not context.complete:
                response = exchange(context.step(response) or b"")
            context.unwrap(response)  # Verifies the signature on the broker's offer of security layers.
            exchange(context.wrap(_NO_SECURITY_LAYER, False).message)
        except gssapi.exceptions.GSSError as error:
            raise GuardianError(f"the Kerberos login failed: {printable(str(error))}") from None
