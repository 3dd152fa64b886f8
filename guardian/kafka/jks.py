"""Reads Java's JKS stores, and the certificates of JCEKS stores, which have the same layout."""

import hashlib
import io
import re
from typing import NamedTuple

MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS, JCEKS
_KEY, _CERTIFICATE = 1, 2
_DIGEST_BYTES = 20
# An EncryptedPrivateKeyInfo in DER: the id of Sun's algorithm (1.3.6.1.4.1.42.2.17.1.1), and an octet string.
_SUN_KEY = re.compile(
    rb"\x06\x0a\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01(?:\x05\x00)?\x04(?:\x82..|\x81.|.)(.+)", re.DOTALL
)


class WrongPassword(Exception):
    pass


class Entry(NamedTuple):
    chain: list[bytes]  # In DER. A trusted certificate is a chain of one.
    protected_key: bytes | None


def read(store: bytes, password: str) -> list[Entry]:
    """As in Java, the store's checksum is checked only if there is a password. Raises ValueError if it is damaged."""
    stream = io.BytesIO(store[:-_DIGEST_BYTES])

    def take(size: int) -> bytes:
        if len(data := stream.read(min(size, len(store)))) < size:
            raise ValueError("it is cut short")
        return data

    def number(size: int) -> int:
        return int.from_bytes(take(size))

    def certificate() -> bytes:
        take(number(2))  # Its type, which is X.509.
        return take(number(4))

    take(8)  # The magic number and the version.
    entries = []
    for _ in range(number(4)):
        tag = number(4)
        take(number(2) + 8)  # The alias and the date.
        if tag == _CERTIFICATE:
            entries.append(Entry([certificate()], None))
        elif tag == _KEY:
            key = take(number(4))
            entries.append(Entry([certificate() for _ in range(number(4))], key))
        else:
            raise ValueError("it has an entry that is neither a certificate nor a private key")
    checksum = _digest(password, b"Mighty Aphrodite" + store[:-_DIGEST_BYTES])  # The format fixes the phrase.
    if password and checksum != store[-_DIGEST_BYTES:]:
        raise WrongPassword
    return entries


def decrypt(protected_key: bytes, password: str) -> bytes:
    """The key as PKCS8 in DER. It is stored as a salt, the key XOR a chain of digests, and a checksum."""
    if not (match := _SUN_KEY.search(protected_key)):
        raise ValueError("its key is not encrypted as in a JKS store")
    block, encrypted = match[1][:_DIGEST_BYTES], match[1][_DIGEST_BYTES:-_DIGEST_BYTES]
    mask = bytearray()
    while len(mask) < len(encrypted):
        mask += (block := _digest(password, block))
    key = bytes(a ^ b for a, b in zip(encrypted, mask, strict=False))
    if _digest(password, key) != match[1][-_DIGEST_BYTES:]:
        raise WrongPassword
    return key


def _digest(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be") + data).digest()
