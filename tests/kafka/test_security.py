"""Each way to connect, and each connection failure, on a real broker."""

import base64
import logging
import os
import re
import socket
import sys
import time
import traceback

import pytest

from guardian.errors import ConfigError, GuardianError
from guardian.kafka import clients, msk
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.groups import list_groups
from guardian.kafka.settings import from_file, normalized, with_environment
from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher
from tests.services import jvm, processes, programs, tokens
from tests.services.certificates import STORE_PASSWORD
from tests.services.secured import PASSWORD

MODULES = "org.apache.kafka.common.security"
KEY_PASSWORD = "key-s3cret"
TRUST = "ssl.truststore.type=PEM\nssl.truststore.location={files}/ca.pem\n"
OAUTH = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"


def login(mechanism, password=PASSWORD, protocol="SASL_PLAINTEXT"):
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    return (
        f"security.protocol={protocol}\nsasl.mechanism={mechanism}\n"
        f'sasl.jaas.config={MODULES}.{module} required \\\n  username="admin" \\\n  password="{password}";\n'
    )


def oidc(secret=tokens.CLIENT_SECRET):
    return (
        f"{OAUTH}sasl.oauthbearer.token.endpoint.url={{issuer}}\n"
        f"sasl.login.callback.handler.class={MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler\n"
        f"sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required "
        f'clientId="{tokens.CLIENT_ID}" clientSecret="{secret}";\n'
    )


@pytest.fixture
def load(secured_kafka, tmp_path):
    """Saves text as client.properties, and reads it back as the settings for a listener."""
    with tokens.start(600) as issuer, tokens.start(600, secured_kafka.files / "broker.pem") as https_issuer:

        def load(listener, text):
            files = secured_kafka.files
            inline = {path.name.replace(".", "_"): path for path in files.iterdir() if path.suffix != ".p12"}
            inline = {name: path.read_text().strip().replace("\n", " \\\n ") for name, path in inline.items()}
            text = text.format(files=files, issuer=issuer.url, https_issuer=https_issuer.url, **inline)
            (tmp_path / "client.properties").write_text(text)
            address = secured_kafka.address(listener) if listener else secured_kafka.bootstrap
            settings = from_file(tmp_path / "client.properties")
            host = settings.get("bootstrap.servers", "127.0.0.1")
            return settings | {"bootstrap.servers": address.replace("127.0.0.1", host)}

        yield load


def assert_usable(cluster, settings):
    """Both librdkafka and Guardian's admin client connect, and a watcher, which needs both, reads a group."""
    clients.reach(settings, timeout=60)
    topic = cluster.create_topic()
    producer = clients.producer(settings)
    producer.list_topics(topic, timeout=60)
    producer.produce(topic, b"hello")
    assert producer.flush(60) == 0
    assert [record.value() for record in cluster.read(topic)] == [b"hello"]

    group = cluster.unique("group")
    cluster.commit(group, topic, {0: 0})
    with Admin(settings, timeout=30) as admin:
        assert group in str(list_groups(admin))
    with Watcher(settings, Scope([group], []), timeout=30) as watcher:
        report = watcher.read()
    assert [(each.group, each.lag, each.age_estimated) for each in report.groups] == [(group, 1, False)]
    assert report.errors == []


def log_in(settings, timeout=5):
    """Connect with the admin client only."""
    with Admin(settings, timeout=timeout) as admin:
        admin.metadata([])


SSL = "security.protocol=SSL\n"
P12 = "ssl.keystore.type=PKCS12\nssl.keystore.location={files}/client.p12\nssl.keystore.password="
LOCKED_KEY = "ssl.certificate.location={files}/client.crt\nssl.key.location={files}/client.locked\n"
BY_NAME = "bootstrap.servers=localhost\n"  # which the broker's certificate does not hold
UNSECURED = OAUTH + "enable.sasl.oauthbearer.unsecure.jwt=true\nsasl.oauthbearer.config=principal=admin "
HTTPS = oidc().replace("{issuer}", "{https_issuer}")
ASSERTION = (
    OAUTH + "sasl.oauthbearer.token.endpoint.url={issuer}\n"
    "sasl.oauthbearer.grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer\n"
    "sasl.oauthbearer.assertion.algorithm=ES256\n"
    "sasl.oauthbearer.assertion.private.key.file={files}/client.locked\n"
    "sasl.oauthbearer.assertion.private.key.passphrase="
)
CONNECTION_METHODS = {
    "tls": ("TLS", SSL + "ssl.ca.location={files}/ca.pem"),
    "tls-unverified": ("TLS", SSL + "enable.ssl.certificate.verification=false"),
    "tls-any-host": ("TLS", SSL + TRUST + BY_NAME + "ssl.endpoint.identification.algorithm="),
    "tls-crl-ciphers": ("TLS", SSL + TRUST + "ssl.crl.location={files}/client.crl\nssl.cipher.suites=HIGH"),
    "mtls-key-password": ("MTLS", SSL + TRUST + LOCKED_KEY + f"ssl.key.password={STORE_PASSWORD}"),
    "mtls": (
        "MTLS",
        SSL + TRUST + "ssl.certificate.location={files}/client.crt\nssl.key.location={files}/client.key",
    ),
    "mtls-pkcs12": ("MTLS", SSL + TRUST + P12 + STORE_PASSWORD),
    "mtls-pem-store": (
        "MTLS",
        SSL + TRUST + "ssl.keystore.type=PEM\nssl.keystore.location={files}/client.pem",
    ),
    "mtls-inline": (
        "MTLS",
        SSL + "ssl.truststore.certificates={ca_pem}\n"
        "ssl.keystore.certificate.chain={client_crt}\nssl.keystore.key={client_key}",
    ),
    "plain": ("SASL", login("PLAIN")),
    "scram-256": ("SASL", login("SCRAM-SHA-256")),
    "scram-512-tls": ("SASLTLS", login("SCRAM-SHA-512", protocol="SASL_SSL") + TRUST),
    "oauth": ("SASL", oidc()),
    "oauth-https": (
        "SASL",
        HTTPS + "https.ca.location={files}/ca.pem\nsasl.oauthbearer.scope=kafka\n"
        "sasl.oauthbearer.extensions=cluster=one,pool=two",
    ),
    "oauth-assertion": ("SASL", ASSERTION + STORE_PASSWORD),
    "oauth-azure": (
        "SASL",
        OAUTH + "sasl.oauthbearer.token.endpoint.url={issuer}\nsasl.oauthbearer.config=query=resource=kafka\n"
        "sasl.oauthbearer.metadata.authentication.type=azure_imds",
    ),
    "oauth-unsecured": ("SASL", UNSECURED + "scope=a,b lifeSeconds=600 extension_trace=1"),
}


@pytest.mark.parametrize("method", CONNECTION_METHODS)
def test_connects_and_logs_no_secret(method, secured_kafka, load, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "guardian")
    assert_usable(secured_kafka, load(*CONNECTION_METHODS[method]) | {"debug": "all"})
    assert {"guardian.librdkafka", "guardian.admin"} <= {record.name for record in caplog.records}
    key_line = (secured_kafka.files / "client.key").read_text().splitlines()[2]
    unsigned_token = base64.b64encode(b'{"alg": "none"}').decode()
    for secret in [PASSWORD, STORE_PASSWORD, tokens.CLIENT_SECRET, key_line, unsigned_token]:
        assert secret not in caplog.text


def test_the_ca_location_may_be_a_directory(secured_kafka, load, tmp_path):
    # OpenSSL finds a certificate by the hash of its subject: `openssl x509 -subject_hash` for CN=authority.
    (tmp_path / "aabdaf6b.0").write_bytes((secured_kafka.files / "ca.pem").read_bytes())
    assert_usable(secured_kafka, load("TLS", f"{SSL}ssl.ca.location={tmp_path}"))


def test_scram_takes_any_name_and_password(secured_kafka):
    # SASLprep would change the ligature and the no-break space. Kafka does not apply it.
    name, password = secured_kafka.unique("a=b,c"), "pässwörd-\ufb01\u00a0密码"
    secured_kafka.add_user(name, password=password)
    log_in(secured_kafka.login(name) | {"sasl.password": password})


@pytest.mark.parametrize("rest", [(), ("admin",), ("admin", {"cluster": "one"})])
def test_oauth_cb_may_return_each_form(rest, secured_kafka, load):
    def oauth_cb(config):
        assert config == "for the callback"
        return *tokens.Issuer(600).issue(), *rest

    settings = load("SASL", OAUTH + "sasl.oauthbearer.config=for the callback")
    assert_usable(secured_kafka, settings | {"oauth_cb": oauth_cb})


def test_one_file_serves_kafkas_own_tools_and_guardian(secured_kafka, load, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    providers = "config.providers=env\nconfig.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n"  # noqa: E501
    text = providers + login("SCRAM-SHA-512", "${{env:KAFKA_PASSWORD}}", "SASL_SSL") + TRUST
    settings, topic = load("SASLTLS", text), secured_kafka.create_topic()
    options = [
        "--bootstrap-server",
        settings["bootstrap.servers"],
        "--command-config",
        tmp_path / "client.properties",
    ]
    assert topic in secured_kafka.tool("org.apache.kafka.tools.TopicCommand", *options, "--list")
    assert_usable(secured_kafka, settings)


@pytest.fixture(scope="module")
def stores(secured_kafka, tmp_path_factory):
    """A folder of stores that keytool wrote. The `old` ones are encrypted as by Java 8."""
    folder, files = tmp_path_factory.mktemp("stores"), secured_kafka.files
    trust = f"-importcert -file {files}/ca.pem -storepass {STORE_PASSWORD} -keystore"
    key = f"-importkeystore -srckeystore {files}/chained.p12 -srcstorepass {STORE_PASSWORD} -srcalias client"
    key += f" -deststorepass {STORE_PASSWORD} -destkeystore"
    for arguments in [
        f"{trust} trust.jks -storetype JKS",
        f"{trust} trust.p12",
        f"{trust} old-trust.p12 -J-Dkeystore.pkcs12.legacy",
        f"{key} key.jks -deststoretype JKS -destkeypass {KEY_PASSWORD}",
        f"{key} old-key.p12 -J-Dkeystore.pkcs12.legacy",
    ]:
        light = [f"-J{option}" for option in jvm.LIGHT]
        processes.run([programs.find("keytool"), *light, *arguments.split(), "-noprompt"], cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("trust", "key", "more"),
    [
        ("trust.jks", "key.jks", f"ssl.key.password={KEY_PASSWORD}"),  # Certificates in JKS need no password.
        ("trust.p12", "old-key.p12", f"ssl.truststore.password={STORE_PASSWORD}"),
        ("old-trust.p12", "old-key.p12", f"ssl.truststore.password={STORE_PASSWORD}"),
    ],
)
def test_keytools_stores_work_as_they_are(trust, key, more, stores, secured_kafka, load, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "guardian")
    text = f"{SSL}ssl.truststore.location={stores / trust}\nssl.keystore.location={stores / key}\n{more}"
    monkeypatch.setenv("GUARDIAN_KAFKA_SSL_KEYSTORE_PASSWORD", STORE_PASSWORD)
    settings = with_environment(load("MTLS", text))
    assert_usable(secured_kafka, settings | {"debug": "all"})
    key_line = clients.prepared(settings)["ssl.key.pem"].splitlines()[2]
    assert [each for each in (STORE_PASSWORD, KEY_PASSWORD, key_line) if each in caplog.text] == []


@pytest.mark.parametrize(
    ("kind", "name", "password", "message"),
    [
        ("trust", "trust.jks", "wr0ng", "ssl.truststore.password does not open"),
        ("trust", "trust.p12", "wr0ng", "ssl.truststore.password does not open"),
        ("trust", "trust.p12", "", "ssl.truststore.password does not open"),
        ("key", "key.jks", "wr0ng", "ssl.keystore.password does not open"),
        ("key", "key.jks", STORE_PASSWORD, "ssl.key.password does not open"),
        ("key", "trust.jks", STORE_PASSWORD, "0 private keys"),
        ("key", "trust.p12", STORE_PASSWORD, "no private key"),
    ],
)
def test_a_store_that_cannot_be_used_is_explained(kind, name, password, message, stores, tmp_path):
    def refusal(path):
        store = {f"ssl.{kind}store.location": str(path), f"ssl.{kind}store.password": password}
        with pytest.raises(ConfigError) as error:
            clients.prepared({"bootstrap.servers": "127.0.0.1:1"} | store)
        return str(error.value)

    assert message in refusal(stores / name)
    (tmp_path / name).write_bytes((stores / name).read_bytes()[:200])
    assert re.search(f"cannot use ssl.{kind}store.location: .*(cut short|damaged)", refusal(tmp_path / name))


def strimzi(**options):
    listed = " ".join(f'oauth.{name.replace("_", ".")}="{value}"' for name, value in options.items())
    return (
        f"{OAUTH}sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n"
        f"sasl.jaas.config={MODULES}.oauthbearer.OAuthBearerLoginModule required {listed};\n"
    )


def retriever(name, url="URL"):
    return (
        f"{OAUTH}sasl.oauthbearer.jwt.retriever.class={MODULES}.oauthbearer.{name}JwtRetriever\n"
        f"sasl.oauthbearer.jwt.validator.class={MODULES}.oauthbearer.DefaultJwtValidator\n"
        f"sasl.oauthbearer.token.endpoint.url={url}\nhttps.ca.location={{files}}/ca.pem\n"
    )


STRIMZI = {
    "token_endpoint_uri": "URL",
    "client_id": tokens.CLIENT_ID,
    "ssl_truststore_location": "STORES/trust.p12",
    "ssl_truststore_password": STORE_PASSWORD,
    "ssl_truststore_type": "PKCS12",
    "username_claim": "preferred_username",
}
CLIENT = f"sasl.oauthbearer.client.credentials.client.id={tokens.CLIENT_ID}\n"
SECRET = f"sasl.oauthbearer.client.credentials.client.secret={tokens.CLIENT_SECRET}\n"
CREDENTIALS_GRANT = {"grant_type": "client_credentials"}
ASSERTED = CREDENTIALS_GRANT | {
    "client_id": tokens.CLIENT_ID,
    "client_assertion": "TOKEN",
    "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
}
# A file, and the form that each client must send to the token endpoint.
JAVA_LOGINS = {
    "strimzi": (strimzi(**STRIMZI, client_secret=tokens.CLIENT_SECRET), CREDENTIALS_GRANT),
    "strimzi-audience": (
        strimzi(
            **STRIMZI, client_secret=tokens.CLIENT_SECRET, audience="a&b", scope="c d", sasl_extension_x="1,2"
        ),
        CREDENTIALS_GRANT | {"audience": "a&b", "scope": "c d"},
    ),
    "strimzi-refresh": (
        strimzi(**STRIMZI, refresh_token_location="FILE"),
        {"grant_type": "refresh_token", "refresh_token": "TOKEN", "client_id": tokens.CLIENT_ID},
    ),
    "strimzi-password": (
        strimzi(**STRIMZI, password_grant_username="u", password_grant_password=PASSWORD),
        {"grant_type": "password", "username": "u", "password": PASSWORD, "client_id": tokens.CLIENT_ID},
    ),
    "strimzi-token": (strimzi(access_token="TOKEN"), None),
    "credentials": (retriever("ClientCredentials") + CLIENT + SECRET, CREDENTIALS_GRANT),
    "client-assertion": (retriever("Default") + CLIENT + "sasl.oauthbearer.assertion.file=FILE", ASSERTED),
    "jwt-bearer": (
        retriever("JwtBearer") + "sasl.oauthbearer.assertion.file=FILE",
        {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": "TOKEN"},
    ),
    "file": (retriever("File", "file://FILE"), None),
}


@pytest.mark.parametrize("name", JAVA_LOGINS)
def test_a_java_oauth_file_works_as_it_is(name, stores, secured_kafka, load, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "guardian")
    text, form = JAVA_LOGINS[name]
    with tokens.start(600, secured_kafka.files / "broker.pem") as issuer:
        token = issuer.issue()[0]
        (tmp_path / "token").write_text(token)
        names = {"URL": issuer.url, "STORES": str(stores), "FILE": str(tmp_path / "token"), "TOKEN": token}
        settings = load("SASL", re.sub("|".join(names), lambda match: names[match[0]], text)) | {
            "debug": "all"
        }
        clients.reach(settings, timeout=60)
        log_in(settings, timeout=30)
    expected = [{field: names.get(value, value) for field, value in form.items()}] * 2 if form else []
    assert issuer.requests == expected
    assert [
        each for each in (token, PASSWORD, STORE_PASSWORD, tokens.CLIENT_SECRET) if each in caplog.text
    ] == []


WRONG = "wr0ng-s3cret"
FAILURES = {
    "password-plain": ("SASL", login("PLAIN", WRONG), "wrong user name or password"),
    "password-scram": ("SASL", login("SCRAM-SHA-512", WRONG), "wrong user name or password"),
    "client-secret": ("SASL", oidc(WRONG), "cannot get an OAuth token.*invalid_client"),
    "store-password": ("MTLS", SSL + P12 + WRONG, "ssl.keystore.password does not open"),
    "no-tls": ("TLS", "", "wrong protocol.*expects TLS"),
    "no-tls-with-login": ("SASLTLS", login("PLAIN"), "wrong protocol.*expects TLS"),
    "needless-tls": (None, SSL, "wrong protocol.*does not speak TLS"),
    "no-login": ("SASL", "", "wrong protocol.*expects a login"),
    "needless-login": (None, login("PLAIN"), "wrong protocol.*does not use SASL"),
    "no-mechanism": ("SASL", "security.protocol=SASL_PLAINTEXT", "set sasl.mechanism"),
    "no-tokens": ("SASL", OAUTH, "needs a source of tokens"),
    "unknown-authority": ("TLS", SSL, "certificate of .* is not trusted"),
    "missing-authority": ("TLS", SSL + "ssl.ca.location=absent.pem", "absent.pem does not exist"),
    "no-client-certificate": ("MTLS", SSL + TRUST, "requires a client certificate"),
    "advertised-listener": ("MISADVERTISED", "", "answers, but advertises .*advertised.listeners"),
    "nothing-listens": ("UNREACHABLE", "", "cannot reach Kafka.*Connection refused"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_each_failure_has_its_own_message(failure, load):
    listener, text, message = FAILURES[failure]
    with pytest.raises(GuardianError, match=message) as refusal:
        clients.reach(load(listener, text), timeout=60)
    assert WRONG not in str(refusal.value)
    assert PASSWORD not in str(refusal.value)


ADMIN_FAILURES = {
    "password-plain": ("SASL", login("PLAIN", WRONG), "(?i)password"),
    "password-scram": ("SASL", login("SCRAM-SHA-512", WRONG), "credentials|password"),
    "client-secret": FAILURES["client-secret"],
    "store-password": FAILURES["store-password"],
    "key-password": ("MTLS", SSL + LOCKED_KEY + f"ssl.key.password={WRONG}", "ssl.key.password must open"),
    "no-key-password": ("MTLS", SSL + LOCKED_KEY, "ssl.key.password must open"),
    "assertion-passphrase": ("SASL", ASSERTION + WRONG, "passphrase does not open"),
    "refused-token": (
        "SASL",
        UNSECURED + "principalClaimName=other",
        "refused the OAuth token.*invalid_token",
    ),
    "unknown-authority": ("TLS", SSL, "certificate"),
    "unknown-authority-probed": ("TLS", SSL + "ssl.ca.location=probe", "certificate"),
    "unknown-authority-of-issuer": ("SASL", HTTPS, "OAuth token.*certificate verify failed"),
    "another-host": ("TLS", SSL + TRUST + BY_NAME, "certificate"),
    "canonical-name": (
        "TLS",
        SSL + TRUST + "client.dns.lookup=resolve_canonical_bootstrap_servers_only",
        "certificate is not valid for 'localhost",
    ),
    "revoked": ("TLS", SSL + TRUST + "ssl.crl.location={files}/broker.crl", "certificate"),
}


@pytest.mark.parametrize("failure", ADMIN_FAILURES)
def test_the_admin_client_names_each_failure_and_no_secret(failure, load, caplog):
    caplog.set_level(logging.DEBUG)
    listener, text, message = ADMIN_FAILURES[failure]
    with pytest.raises(GuardianError, match=message) as refusal:
        log_in(load(listener, text) | {"debug": "all"})
    output = caplog.text + "".join(traceback.format_exception(refusal.value))
    for secret in [WRONG, PASSWORD, tokens.CLIENT_SECRET]:
        assert secret not in output


def test_a_port_that_never_answers_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(GuardianError, match="no answer in 1 s"),
    ):
        clients.reach({"bootstrap.servers": f"127.0.0.1:{silent.getsockname()[1]}"}, timeout=1)


@pytest.fixture
def fake_aws(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")


MSK = {
    "security.protocol": "SASL_SSL",
    "sasl.mechanism": "AWS_MSK_IAM",
    "sasl.jaas.config": "software.amazon.msk.auth.iam.IAMLoginModule required;",
    "sasl.client.callback.handler.class": "software.amazon.msk.auth.iam.IAMClientCallbackHandler",
}


def test_msk_tokens_are_signed_for_the_brokers_region(fake_aws):
    """No client is made, so the address is only read."""
    settings = msk.with_iam(
        normalized(MSK | {"bootstrap.servers": "b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098"})
    )
    token, expiry = settings["oauth_cb"](None)
    assert settings["sasl.mechanism"] == "OAUTHBEARER"
    assert re.search(r"MADEUPKEYID%2F\d+%2Feu-west-1", base64.urlsafe_b64decode(token + "==").decode())
    assert time.time() < expiry < time.time() + 3600


def test_an_msk_token_reaches_the_broker(fake_aws, load):
    """Apache Kafka cannot check it, and says so."""
    settings = load("SASLTLS", TRUST) | MSK | {"aws.region": "eu-west-1"}
    with pytest.raises(GuardianError, match="refused the OAuth token"):
        clients.reach(settings, timeout=60)
    with pytest.raises(GuardianError, match="refused the OAuth token"):
        log_in(settings)


def test_msk_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(ConfigError, match="pip install"):
        msk.with_iam(normalized(MSK))
