"""Translating Java client properties. test_security.py connects with such files."""

import pytest

from guardian.errors import ConfigError
from guardian.kafka.settings import from_file, normalized
from guardian.kafka.validation import check_properties

MODULES = "org.apache.kafka.common.security"


def test_an_applications_whole_file_is_accepted(tmp_path):
    (tmp_path / "client.properties").write_text(
        rf"""
        security.protocol=SASL_SSL
        sasl.mechanism=PLAIN
        sasl.jaas.config={MODULES}.plain.PlainLoginModule   required \
            username='KEY' \
            password="a b;c=\\"d\\"";
        ssl.endpoint.identification.algorithm=
        ssl.protocol=TLSv1.3
        client.dns.lookup=use_all_dns_ips
        key.deserializer=org.apache.kafka.common.serialization.StringDeserializer
        partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor
        max.poll.records=500
        fetch.max.wait.ms=100
        schema.registry.url=https://registry.example
        basic.auth.user.info=a:b
        """
    )
    settings = from_file(tmp_path / "client.properties")
    check_properties(settings)
    assert settings == {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "KEY",
        "sasl.password": 'a b;c="d"',
        "ssl.endpoint.identification.algorithm": "none",
        "client.dns.lookup": "use_all_dns_ips",
        "partition.assignment.strategy": "cooperative-sticky",
        "fetch.wait.max.ms": "100",
    }
    assert normalized(settings) == settings


def test_an_oauth_login_keeps_its_scope_and_extensions():
    options = "clientId=id clientSecret='s' scope='a b' extension_logicalCluster='lkc' extension_pool='p'"
    settings = normalized(
        {"sasl.jaas.config": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required {options};"}
    )
    assert settings == {
        "sasl.oauthbearer.client.id": "id",
        "sasl.oauthbearer.client.secret": "s",
        "sasl.oauthbearer.scope": "a b",
        "sasl.oauthbearer.extensions": "logicalCluster=lkc,pool=p",
    }


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("sasl.jaas.config", 'PlainLoginModule required password="s3cret', "must read"),
        ("sasl.jaas.config", 'com.sun.Krb5LoginModule required keyTab="s3cret";', "Krb5LoginModule"),
        ("sasl.jaas.config", 'ScramLoginModule required password="s3cret" tokenauth=true;', "tokenauth"),
        ("sasl.login.callback.handler.class", "com.example.Vault", "Vault cannot run here"),
        ("ssl.truststore.location", "absent.jks", "cannot read absent.jks"),
    ],
)
def test_what_cannot_be_translated_is_refused_without_its_secret(name, value, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        normalized({name: value})
    assert "s3cret" not in str(refusal.value)


def test_a_login_on_several_lines_without_backslashes_gets_the_hint(tmp_path):
    path = tmp_path / "client.properties"
    path.write_text('sasl.jaas.config=a.PlainLoginModule required\n  username="u"\n  password="p";\n')
    with pytest.raises(ConfigError, match="backslash"):
        from_file(path)
