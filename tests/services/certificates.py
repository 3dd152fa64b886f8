"""A throwaway certificate authority, with a certificate for a broker and one for a client."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

STORE_PASSWORD = "store-s3cret"


def write(folder):
    """Write ca.pem, and for `broker` and `client`: NAME.crt, NAME.key, NAME.pem (both), NAME.p12,
    NAME.locked (the key, encrypted) and NAME.crl (which revokes that certificate).

    chained.p12 is the client's too, with a certificate from an intermediate CA, which it must present."""
    authority_key = ec.generate_private_key(ec.SECP256R1())
    authority = _sign("authority", authority_key, authority_key, x509.BasicConstraints(True, None))
    (folder / "ca.pem").write_bytes(authority.public_bytes(Encoding.PEM))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    for name in ["broker", "client"]:
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = _sign(name, key, authority_key, loopback)
        public = certificate.public_bytes(Encoding.PEM)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
        encryption = serialization.BestAvailableEncryption(STORE_PASSWORD.encode())
        store = pkcs12.serialize_key_and_certificates(name.encode(), key, certificate, None, encryption)
        files = {"crt": public, "key": private, "pem": private + public, "p12": store}
        files["locked"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)
        files["crl"] = _revoke(certificate, authority_key).public_bytes(Encoding.PEM)
        for suffix, content in files.items():
            (folder / f"{name}.{suffix}").write_bytes(content)

    middle_key, key = ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)
    middle = _sign("middle", middle_key, authority_key, x509.BasicConstraints(True, None))
    certificate = _sign("client", key, middle_key, loopback, issuer="middle")
    store = pkcs12.serialize_key_and_certificates(b"client", key, certificate, [middle], encryption)
    (folder / "chained.p12").write_bytes(store)


def _revoke(certificate, authority_key):
    since, until = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    entry = x509.RevokedCertificateBuilder(certificate.serial_number, since).build()
    revocations = x509.CertificateRevocationListBuilder(certificate.issuer, since, until)
    return revocations.add_revoked_certificate(entry).sign(authority_key, hashes.SHA256())


def _sign(name, key, authority_key, extension, issuer="authority"):
    """With the extensions that Python asks for from 3.13 on."""
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    is_authority = isinstance(extension, x509.BasicConstraints)
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={issuer}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - day)
        .not_valid_after(now + day)
        .add_extension(extension, critical=is_authority)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False
        )
    )
    if is_authority:
        signs_certificates_and_lists = x509.KeyUsage(*[False] * 5, True, True, False, False)
        builder = builder.add_extension(signs_certificates_and_lists, critical=True)
    return builder.sign(authority_key, hashes.SHA256())
