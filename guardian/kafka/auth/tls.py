"""A TLS context from librdkafka's `ssl.*` properties."""

import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from guardian.errors import ConfigError
from guardian.kafka.files import file_content
from guardian.kafka.settings import Settings, flag, text, unsupported

# Python's ssl module cannot apply these.
_UNSUPPORTED = ("ssl.engine.location", "ssl.curves.list", "ssl.sigalgs.list")
# Where Linux, the BSDs and macOS keep their CA certificates. librdkafka takes the first that exists, in
# this order, and the admin client must trust the same CAs.
_SYSTEM_CA_PATHS = (
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/certs/ca-bundle.crt",
    "/etc/pki/tls/certs/ca-bundle.trust.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/ssl/cert.pem",
    "/etc/ssl/cacert.pem",
    "/etc/certs/ca-certificates.crt",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/certs",
    "/usr/local/etc/ssl/cert.pem",
    "/usr/local/share/certs/ca-root-nss.crt",
    "/etc/openssl/certs/ca-certificates.crt",
)


def context(settings: Settings) -> ssl.SSLContext | None:
    """The context for connections to brokers, or None if `security.protocol` has no TLS."""
    if not text(settings, "security.protocol").lower().endswith("ssl"):
        return None
    for name in _UNSUPPORTED:
        if text(settings, name):
            raise unsupported(name, "remove it")
    if set(text(settings, "ssl.providers").replace(",", " ").split()) - {"default", "legacy", "base"}:
        raise unsupported("ssl.providers", "remove it, and name the providers in OpenSSL's own openssl.cnf")

    tls = context_with_cas(settings, "ssl")
    if not flag(settings, "enable.ssl.certificate.verification", default=True):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    if text(settings, "ssl.endpoint.identification.algorithm").lower() == "none":
        tls.check_hostname = False
    if revoked := text(settings, "ssl.crl.location"):
        with _as_config_error("ssl.crl.location"):
            tls.load_verify_locations(revoked)
        tls.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    if ciphers := text(settings, "ssl.cipher.suites"):
        with _as_config_error("ssl.cipher.suites"):
            tls.set_ciphers(ciphers)
    _load_client_certificate(tls, settings)
    return tls


def context_with_cas(settings: Settings, prefix: str) -> ssl.SSLContext:
    """A context that trusts `PREFIX.ca.location` and `PREFIX.ca.pem`, or else the system's CAs."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    location, pem = text(settings, f"{prefix}.ca.location", "probe"), text(settings, f"{prefix}.ca.pem")
    if pem:
        with _as_config_error(f"{prefix}.ca.pem"):
            # Bundles have comments with accented names, and Python takes only ASCII.
            tls.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    if location == "probe":
        if pem:
            return tls
        location = next(filter(os.path.exists, _SYSTEM_CA_PATHS), "")
    with _as_config_error(f"{prefix}.ca.location"):
        if not location:
            tls.set_default_verify_paths()
        elif os.path.isdir(location):
            tls.load_verify_locations(capath=location)
        else:
            tls.load_verify_locations(location)
    return tls


def _load_client_certificate(tls: ssl.SSLContext, settings: Settings) -> None:
    chain, key = _pem(settings, "ssl.certificate"), _pem(settings, "ssl.key")
    if not key:  # librdkafka, too, presents no certificate without its key
        return
    try:
        with _as_path(chain) as chain_path, _as_path(key) as key_path:
            # With None for a password, OpenSSL would ask on the terminal.
            tls.load_cert_chain(chain_path, key_path, text(settings, "ssl.key.password"))
    except (OSError, ValueError):
        raise ConfigError(
            "cannot use the client certificate: ssl.certificate.* and ssl.key.* must be PEM and belong "
            "together, and ssl.key.password must open the key"
        ) from None


def _pem(settings: Settings, prefix: str) -> bytes:
    if inline := text(settings, f"{prefix}.pem"):
        return inline.encode()
    return file_content(settings, f"{prefix}.location") if text(settings, f"{prefix}.location") else b""


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """A path from which `content` can be read once.

    The ssl module loads keys only from paths. With a pipe, no key is written to disk, and the file system
    may be read-only.
    """
    reading, writing = os.pipe()

    def write() -> None:
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(content)

    # A thread, because the content may be larger than the pipe's buffer.
    threading.Thread(target=write, name="guardian-tls", daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


@contextmanager
def _as_config_error(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use {name}: {error}") from None
