"""Logins with a user name and a password: PLAIN (RFC 4616) and SCRAM (RFC 5802)."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable

from guardian.errors import GuardianError
from guardian.kafka.rotation import CREDENTIALS
from guardian.kafka.secrets import current
from guardian.kafka.settings import Settings, required

_BASE64 = rb"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_CHALLENGE = re.compile(rb"r=(?P<nonce>[^,]+),s=(?P<salt>%b),i=(?P<iterations>[0-9]{1,9})(,.*)?" % _BASE64)
# The lower bound is Kafka's: with fewer, the proof is cheap to crack. The upper bound limits CPU time.
_ITERATIONS = range(4096, 1_000_001)


class _PasswordLogin:
    def __init__(self, settings: Settings) -> None:
        for name in CREDENTIALS:
            required(settings, name)
        self._settings = settings

    def _credentials(self) -> list[bytes]:
        """The user name and the password as they are now. Kafka takes their UTF-8 without the RFC's SASLprep."""
        return [str(current(self._settings[name])).encode() for name in CREDENTIALS]


class Plain(_PasswordLogin):
    name = "PLAIN"

    def authenticate(self, host: str, exchange: Callable[[bytes], bytes]) -> None:
        exchange(b"\0".join([b"", *self._credentials()]))


class Scram(_PasswordLogin):
    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(settings)
        self.name = name
        self._hash = name.replace("SCRAM-SHA-", "sha")

    def authenticate(self, host: str, exchange: Callable[[bytes], bytes]) -> None:
        user, password = self._credentials()
        nonce = secrets.token_hex(24).encode()
        first = b"n=%b,r=%b" % (user.replace(b"=", b"=3D").replace(b",", b"=2C"), nonce)
        challenge = _CHALLENGE.fullmatch(exchange(b"n,," + first))
        if not challenge or not challenge["nonce"].startswith(nonce):
            raise GuardianError(f"the broker's {self.name} challenge is not valid")
        if (iterations := int(challenge["iterations"])) not in _ITERATIONS:
            raise GuardianError(
                f"the broker asks for {iterations} {self.name} iterations; "
                f"{_ITERATIONS[0]} to {_ITERATIONS[-1]} are allowed"
            )

        salted = hashlib.pbkdf2_hmac(self._hash, password, b64decode(challenge["salt"]), iterations)
        final = b"c=%b,r=%b" % (b64encode(b"n,,"), challenge["nonce"])
        transcript = b",".join([first, challenge[0], final])
        client_key = hmac.digest(salted, b"Client Key", self._hash)
        signature = hmac.digest(hashlib.new(self._hash, client_key).digest(), transcript, self._hash)
        proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
        response = exchange(final + b",p=" + b64encode(proof))

        expected = hmac.digest(hmac.digest(salted, b"Server Key", self._hash), transcript, self._hash)
        if not hmac.compare_digest(response.partition(b",")[0], b"v=" + b64encode(expected)):
            raise GuardianError(
                f"the broker's {self.name} signature is wrong: it did not prove that it knows the password"
            )
