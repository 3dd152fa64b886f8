"""JSON Web Tokens: reading an expiry, and making unsecured tokens and signed assertions."""

import json
import time
import uuid
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from guardian.errors import ConfigError
from guardian.kafka.files import file_content
from guardian.kafka.settings import Settings, flag, text

_ASSERTION = "sasl.oauthbearer.assertion"
_UNSECURED_OPTIONS = {"principal", "principalClaimName", "scope", "scopeClaimName", "lifeSeconds"}


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires: float  # Unix time
    extensions: Sequence[str] = field(default=(), repr=False)  # SASL extensions, each as NAME=VALUE


def expiry(token: object) -> float | None:
    """The `exp` claim, or None if `token` is not a JWT or lacks it. Only the broker checks the signature."""
    try:
        _, claims, _ = str(token).split(".")
        return float(json.loads(urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, TypeError, KeyError):
        return None


class Unsecured:
    """Unsigned tokens for development, as `sasl.oauthbearer.config` describes them."""

    def __init__(self, settings: Settings) -> None:
        words = text(settings, "sasl.oauthbearer.config").split()
        self._extensions = [
            word.removeprefix("extension_") for word in words if word.startswith("extension_")
        ]
        options = dict(word.partition("=")[::2] for word in words if not word.startswith("extension_"))
        lifetime = options.get("lifeSeconds", "3600")
        if options.keys() - _UNSECURED_OPTIONS or not options.get("principal") or not lifetime.isdecimal():
            raise ConfigError(
                "sasl.oauthbearer.config must read `principal=NAME`, and may add principalClaimName, scope, "
                "scopeClaimName, lifeSeconds and extension_NAME"
            )
        self._lifetime = int(lifetime)
        self._claims: dict[str, Any] = {options.get("principalClaimName", "sub"): options["principal"]}
        if scope := options.get("scope"):
            self._claims[options.get("scopeClaimName", "scope")] = scope.split(",")

    def issue(self) -> Token:
        now = time.time()
        claims = self._claims | {"iat": int(now), "exp": round(now + self._lifetime, 3)}
        return Token(f"{_encode({'alg': 'none'}, claims)}.", now + self._lifetime, self._extensions)


def assertion(settings: Settings) -> str:
    """The JWT that the jwt-bearer grant (RFC 7523) exchanges for a token. As in librdkafka, its files are
    read again each time, because they may be rotated."""
    if text(settings, f"{_ASSERTION}.file"):
        return file_content(settings, f"{_ASSERTION}.file").decode(errors="replace").strip()
    header, claims = _template(settings)
    algorithm = text(settings, f"{_ASSERTION}.algorithm", "RS256").upper()
    now = int(time.time())
    claims |= {
        "iat": now,
        "nbf": now - int(text(settings, f"{_ASSERTION}.claim.nbf.seconds", "60")),
        "exp": now + int(text(settings, f"{_ASSERTION}.claim.exp.seconds", "300")),
    }
    for claim in ("sub", "iss", "aud"):
        if value := text(settings, f"{_ASSERTION}.claim.{claim}"):
            claims[claim] = value
    if flag(settings, f"{_ASSERTION}.claim.jti.include"):
        claims["jti"] = str(uuid.uuid4())
    content = _encode(header | {"alg": algorithm, "typ": "JWT"}, claims)
    return f"{content}.{_base64(_sign(content.encode(), algorithm, settings))}"


def _template(settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
    name = f"{_ASSERTION}.jwt.template.file"
    if not text(settings, name):
        return {}, {}
    content = file_content(settings, name)
    try:
        template = json.loads(content)
        return dict(template["header"]), dict(template["payload"])
    except (ValueError, TypeError, KeyError):
        raise ConfigError(f'{name} must be JSON with the objects "header" and "payload"') from None


def _sign(content: bytes, algorithm: str, settings: Settings) -> bytes:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    name = f"{_ASSERTION}.private.key"
    if not (text(settings, f"{name}.pem") or text(settings, f"{name}.file")):
        raise ConfigError(f"the jwt-bearer grant needs {name}.file, {name}.pem or {_ASSERTION}.file")
    pem = text(settings, f"{name}.pem").encode() or file_content(settings, f"{name}.file")
    passphrase = text(settings, f"{name}.passphrase").encode() if b"ENCRYPTED" in pem else None
    try:
        key = load_pem_private_key(pem, passphrase)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ConfigError(f"{name}.*: the key is not PEM, or the passphrase does not open it") from None

    if algorithm == "RS256" and isinstance(key, rsa.RSAPrivateKey):
        return key.sign(content, padding.PKCS1v15(), SHA256())
    if algorithm == "ES256" and isinstance(key, ec.EllipticCurvePrivateKey) and key.key_size == 256:
        # A JWT holds the signature as r followed by s, not in DER.
        r, s = utils.decode_dss_signature(key.sign(content, ec.ECDSA(SHA256())))
        return r.to_bytes(32) + s.to_bytes(32)
    raise ConfigError(f"{_ASSERTION}.algorithm is {algorithm}, which does not match the private key's type")


def _encode(header: dict[str, Any], claims: dict[str, Any]) -> str:
    return ".".join(_base64(json.dumps(part).encode()) for part in (header, claims))


def _base64(content: bytes) -> str:
    return urlsafe_b64encode(content).decode().rstrip("=")
