"""The admin client's TLS and SASL, in the cases that a healthy broker does not produce."""

import base64
import http.server
import json
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from guardian.errors import ConfigError, GuardianError
from guardian.kafka.auth import oauth, oidc, sasl, tls
from tests.services import certificates, tokens

SASL = {"security.protocol": "SASL_PLAINTEXT"}
SCRAM = SASL | {"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "user", "sasl.password": 1234}
OAUTH = SASL | {"sasl.mechanism": "OAUTHBEARER"}
OIDC = OAUTH | {
    "sasl.oauthbearer.method": "oidc",
    "sasl.oauthbearer.client.id": tokens.CLIENT_ID,
    "sasl.oauthbearer.client.secret": tokens.CLIENT_SECRET,
}
ENDPOINT = "sasl.oauthbearer.token.endpoint.url"
ASSERTION = "sasl.oauthbearer.assertion"
JWT_BEARER = {"sasl.oauthbearer.grant.type": "urn:ietf:params:oauth:grant-type:jwt-bearer"}


def login_fields(mechanism):
    """The fields of an OAuth login, to a broker that accepts it."""
    messages = []
    mechanism.authenticate("broker", lambda message: messages.append(message) or b"")
    return messages[0].decode().split("\x01")[1:-2]


@pytest.fixture
def issuer():
    with tokens.start(600) as issuer:
        yield issuer


def test_tls_and_sasl_are_off_unless_the_protocol_has_them():
    assert tls.context({"ssl.ca.pem": "unused"}) is None
    assert sasl.mechanism({"security.protocol": "SSL", "sasl.mechanism": "PLAIN"}) is None


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"ssl.engine.location": "engine.so"}, "ssl.engine.location"),
        ({"ssl.providers": "fips"}, "ssl.providers"),
        ({"ssl.sigalgs.list": "ECDSA+SHA256"}, "ssl.sigalgs.list"),
        ({"ssl.curves.list": "P-256"}, "ssl.curves.list"),
        ({"ssl.cipher.suites": "no-such"}, "ssl.cipher.suites"),
        ({"ssl.ca.pem": "not PEM"}, "ssl.ca.pem"),
        ({"ssl.crl.location": "absent.crl"}, "ssl.crl.location"),
        ({"ssl.key.pem": "not PEM"}, "ssl.key"),
        ({"sasl.mechanism": "PLAIN", "sasl.username": "user"}, "needs sasl.password"),
        ({"sasl.mechanism": "NTLM"}, "unknown sasl.mechanism"),
        ({"sasl.kerberos.kinit.cmd": "kinit other"}, "sasl.kerberos.kinit.cmd"),
        ({"sasl.mechanism": "GSSAPI"}, "pip install gssapi"),
        (OIDC | {"sasl.oauthbearer.metadata.authentication.type": "aws_iam"}, "type=aws_iam"),
        (OIDC | {ENDPOINT: "file:///token"}, ENDPOINT),
        (OIDC | {ENDPOINT: "http://user:hidden@127.0.0.1/"}, ENDPOINT),
        (OIDC | JWT_BEARER | {ENDPOINT: "http://127.0.0.1/"}, "private.key.file"),
        (OAUTH | {"enable.sasl.oauthbearer.unsecure.jwt": True}, "principal=NAME"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(settings, named, monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    settings = settings | {"security.protocol": "SASL_SSL"}
    with pytest.raises(ConfigError, match=named) as refusal:
        tls.context(settings)
        sasl.mechanism(settings)
    assert "hidden" not in str(refusal.value)


def test_inline_pem_may_be_long_and_replaces_the_system_cas(tmp_path):
    certificates.write(tmp_path)
    authority = (tmp_path / "ca.pem").read_text()
    context = tls.context(
        {
            "security.protocol": "ssl",
            "ssl.ca.pem": f"# Főtanúsítvány\n{authority}",
            "ssl.certificate.pem": (tmp_path / "client.crt").read_text() + authority * 200,
            "ssl.key.pem": (tmp_path / "client.locked").read_text(),
            "ssl.key.password": certificates.STORE_PASSWORD,
        }
    )
    assert len(context.get_ca_certs()) == 1
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize(
    ("challenge", "message"),
    [
        ("r={nonce}more,s=c2FsdA==,i=4096", "signature is wrong"),
        ("r=another,s=c2FsdA==,i=4096", "not valid"),
        ("r={nonce}more,s=c2FsdA=,i=4096", "not valid"),
        ("r={nonce}more,s=c2FsdA==,i=1", "iterations"),
        ("r={nonce}more,s=c2FsdA==,i=999999999", "iterations"),
        ("", "not valid"),
    ],
)
def test_scram_checks_the_broker(challenge, message):
    def exchange(request):
        if request.startswith(b"n,,"):
            return challenge.format(nonce=request.decode().rpartition("r=")[2]).encode()
        return b"v=" + base64.b64encode(bytes(32))

    with pytest.raises(GuardianError, match=message):
        sasl.mechanism(SCRAM).authenticate("broker", exchange)


def test_a_token_is_renewed_at_half_its_lifetime_and_used_until_90_percent_if_that_fails():
    now, calls, down = 0, [], False

    def oauth_cb(_):
        calls.append(now)
        if down:
            raise RuntimeError("issuer is down")
        return f"issued-{now}", now + 100

    mechanism = oauth.OAuthBearer({"oauth_cb": oauth_cb}, lambda: now)
    assert calls == []
    for moment, issued in (0, 0), (49, 0), (50, 50), (138, 50), (139, 50):
        now, down = moment, moment > 100
        assert login_fields(mechanism) == [f"auth=Bearer issued-{issued}"]
    now = 140
    with pytest.raises(GuardianError, match="cannot get an OAuth token: RuntimeError: issuer is down"):
        login_fields(mechanism)
    now, down = 138 + oauth.RETRY_AFTER, False
    assert login_fields(mechanism) == [f"auth=Bearer issued-{now}"]
    assert calls == [0, 50, 138, now]


def test_a_refused_token_is_not_quoted_and_is_soon_replaced():
    now = 0
    mechanism = oauth.OAuthBearer({"oauth_cb": lambda _: (f"issued-{now}", 3600)}, lambda: now)
    with pytest.raises(GuardianError, match=r"refused the OAuth token: \*\*\* is revoked"):
        mechanism.authenticate("broker", lambda _: b"issued-0 is revoked")
    now = oauth.RETRY_AFTER
    assert login_fields(mechanism) == [f"auth=Bearer issued-{now}"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("hidden", "must return"),
        (("hidden", "hidden"), "must return"),
        (("hidden", 600), "already expired"),
        (("hidden\x01", 2e10), "not ASCII"),
        (("hidden", 2e10, "user", {"auth": "hidden"}), "extension"),
    ],
)
def test_an_unusable_result_of_oauth_cb_is_explained(result, message):
    with pytest.raises(GuardianError, match=message) as refusal:
        login_fields(sasl.mechanism(OAUTH | {"oauth_cb": lambda _: result}))
    assert "hidden" not in str(refusal.value)


def test_threads_share_one_token_with_its_scope_and_extensions(issuer):
    more = {"sasl.oauthbearer.scope": "read write", "sasl.oauthbearer.extensions": r"a=1, b=2\,3"}
    mechanism = sasl.mechanism(OIDC | more | {ENDPOINT: issuer.url})
    assert issuer.requests == []
    with ThreadPoolExecutor(8) as pool:
        logins = list(pool.map(login_fields, [mechanism] * 8))
    assert [fields[1:] for fields in logins] == [["a=1", "b=2,3"]] * 8
    assert issuer.requests == [{"grant_type": "client_credentials", "scope": "read write"}]


@pytest.mark.parametrize("name", ["password.grant.password", "refresh.token", "client.assertion"])
def test_an_endpoint_that_quotes_the_request_reveals_no_secret(name):
    class Quoting(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.wfile.write(
                b"HTTP/1.0 400 Bad\r\n\r\n" + json.dumps({"error": f"cannot take {form}"}).encode()
            )

    given = {"oauth.password.grant.username": "ann", "oauth.password.grant.password": "other"}
    with http.server.HTTPServer(("127.0.0.1", 0), Quoting) as server, ThreadPoolExecutor() as pool:
        given |= {f"oauth.{name}": "hidden/p@ss w0rd=", ENDPOINT: f"http://127.0.0.1:{server.server_port}/"}
        endpoint = oidc.TokenEndpoint(OIDC | given, timeout=120)
        pool.submit(server.handle_request)
        with pytest.raises(GuardianError, match="cannot take grant_type") as raised:
            endpoint.fetch()
    assert "hidden" not in str(raised.value)


def test_a_silent_token_endpoint_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(GuardianError, match="timed out"):
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/token"
        oidc.TokenEndpoint(OIDC | {ENDPOINT: url}, timeout=0.2).fetch()


@pytest.mark.parametrize("algorithm", ["RS256", "ES256"])
def test_an_assertion_is_signed_and_holds_the_template_and_the_claims(algorithm, issuer, tmp_path):
    key = (
        rsa.generate_private_key(65537, 2048)
        if algorithm == "RS256"
        else ec.generate_private_key(ec.SECP256R1())
    )
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    template = tmp_path / "template.json"
    template.write_text(json.dumps({"header": {"kid": "one"}, "payload": {"sub": "old", "iss": "issuer"}}))
    properties = {
        "algorithm": algorithm,
        "private.key.pem": pem.decode(),
        "jwt.template.file": str(template),
        "claim.sub": "subject",
        "claim.exp.seconds": 900,
        "claim.jti.include": "true",
    }
    settings = {f"{ASSERTION}.{name}": value for name, value in properties.items()}
    login_fields(sasl.mechanism(OIDC | JWT_BEARER | settings | {ENDPOINT: issuer.url}))

    assertion = issuer.requests[0]["assertion"]
    header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in assertion.split("."))
    signed = assertion.rpartition(".")[0].encode()
    if algorithm == "RS256":
        key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
    else:
        der = utils.encode_dss_signature(int.from_bytes(signature[:32]), int.from_bytes(signature[32:]))
        key.public_key().verify(der, signed, ec.ECDSA(hashes.SHA256()))
    assert json.loads(header) == {"kid": "one", "alg": algorithm, "typ": "JWT"}
    claims = json.loads(claims)
    assert (claims["sub"], claims["iss"], claims["exp"] - claims["iat"]) == ("subject", "issuer", 900)
    assert claims["jti"] and claims["nbf"] < time.time()


def test_an_assertion_file_is_read_for_each_token(issuer, tmp_path):
    file = tmp_path / "assertion"
    file.write_text("first\n")
    mechanism = sasl.mechanism(OIDC | JWT_BEARER | {f"{ASSERTION}.file": str(file), ENDPOINT: issuer.url})
    file.write_text("rotated\n")
    login_fields(mechanism)
    assert issuer.requests[0]["assertion"] == "rotated"


@pytest.mark.parametrize(("is_jwt", "longest"), [("true", 60), ("false", 120)])
def test_a_token_file_is_read_at_each_renewal_and_its_lifetime_is_capped(is_jwt, longest, tmp_path):
    path = tmp_path / "a token"
    settings = {"sasl.oauthbearer.token.endpoint.url": path.as_uri(), "oauth.access.token.is.jwt": is_jwt}
    path.write_text("first")
    oauth_cb = oidc.callback(settings | {"oauth.max.token.expiry.seconds": longest})
    token = tokens.Issuer(3600).issue()[0] if is_jwt == "true" else "opaque"
    path.write_text(f"{token}\n")
    before = time.time()
    value, expires, *_ = oauth_cb(None)
    assert value == token
    assert before + longest <= expires <= time.time() + longest
