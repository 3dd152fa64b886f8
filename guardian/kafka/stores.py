"""Opens JKS and PKCS12 stores, and gives their content to the clients as PEM, in memory.

This runs when a client is made, since a store's password may come from another source than its location.
The format is told from the content: from Java 9 on, keytool writes PKCS12 even into files named .jks.
"""

import os
import shlex
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from guardian.errors import ConfigError
from guardian.kafka import jks
from guardian.kafka.files import file_content
from guardian.kafka.settings import Settings, text

# By the prefix of librdkafka's `.ca.location`, the prefix of Java's properties for the same store.
_TRUST_STORES = {"ssl": "ssl.truststore", "https": "oauth.ssl.truststore"}
PROPERTIES = tuple(f"{name}.password" for name in _TRUST_STORES.values())
_MAX_BYTES = 16 * 2**20
# A DER sequence, which no PEM file starts with.
_PKCS12 = (b"\x30\x80", b"\x30\x81", b"\x30\x82", b"\x30\x83")


def as_pem(settings: Settings) -> Settings:
    opened = {name: value for name, value in settings.items() if name not in PROPERTIES}
    for prefix, name in _TRUST_STORES.items():
        location = f"{prefix}.ca.location"
        if os.path.isfile(path := text(settings, location)):
            store = file_content(settings, location, _MAX_BYTES)
            if store.startswith(jks.MAGIC + _PKCS12):
                with _explained(name, path, f"{name}.password"):
                    trusted = _trusted(store, text(settings, f"{name}.password"))
                opened[f"{prefix}.ca.pem"] = _pem(trusted) + text(settings, f"{prefix}.ca.pem")
                del opened[location]
    if text(settings, "ssl.keystore.location"):
        opened["ssl.certificate.pem"], opened["ssl.key.pem"] = _identity(settings)
        for name in "keystore.location", "keystore.password", "certificate.location", "key.location":
            opened.pop(f"ssl.{name}", None)
    return opened


def _trusted(store: bytes, password: str) -> list[bytes]:
    if store.startswith(jks.MAGIC):
        certificates = [each for entry in jks.read(store, password) for each in entry.chain[:1]]
    else:
        certificates = _read_pkcs12(store, password)[0]
    if not certificates:
        raise ValueError("it holds no certificate")
    return certificates


def _identity(settings: Settings) -> tuple[str, str]:
    """The client's certificate chain and key."""
    from cryptography.hazmat.primitives import serialization

    path, password = text(settings, "ssl.keystore.location"), text(settings, "ssl.keystore.password")
    store = file_content(settings, "ssl.keystore.location", _MAX_BYTES)
    with _explained("ssl.keystore", path, "ssl.keystore.password"):
        if store.startswith(jks.MAGIC):
            keys = [(chain, key) for chain, key in jks.read(store, password) if key]
            if len(keys) != 1:
                raise ValueError(f"it holds {len(keys)} private keys, and must hold one")
            chain, protected = keys[0]
            with _explained("ssl.keystore", path, "ssl.key.password"):
                key = jks.decrypt(protected, text(settings, "ssl.key.password", password))
        else:
            chain, key = _read_pkcs12(store, password)
        if not (key and chain):
            raise ValueError("it holds no private key with a certificate")
        pem = serialization.load_der_private_key(key, None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    return _pem(chain), pem.decode()


def _read_pkcs12(store: bytes, password: str) -> tuple[list[bytes], bytes]:
    """The certificates, with the key's own first, and the key if there is one. All are in DER."""
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

    try:
        key, own, others = pkcs12.load_key_and_certificates(store, password.encode() or None)
    except ValueError as error:
        if "password" in str(error):
            raise jks.WrongPassword from None
        raise ValueError("it is not a PEM, JKS or PKCS12 store, or it is damaged") from None
    certificates = [each.public_bytes(Encoding.DER) for each in (own, *others) if each]
    return certificates, key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()) if key else b""


def _pem(certificates: list[bytes]) -> str:
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates))


@contextmanager
def _explained(name: str, path: str, password_name: str) -> Iterator[None]:
    try:
        yield
    except jks.WrongPassword:
        raise ConfigError(f"{password_name} does not open {name}.location, {path}") from None
    except ValueError as error:
        raise ConfigError(
            f"cannot use {name}.location: {error}; see `keytool -list -keystore {shlex.quote(path)}`"
        ) from None
