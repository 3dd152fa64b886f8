"""Translating Java client properties. test_security.py connects with such files."""

import zlib

import pytest

from guardian import Producer
from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.admin.client import Admin
from guardian.kafka.settings import from_file, normalized
from guardian.kafka.validation import check_properties
from tests.services import jvm, processes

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
        (
            "sasl.oauthbearer.jwt.retriever.class",
            "com.example.FileJwtRetriever",
            "com.example.* cannot run here",
        ),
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


PRODUCER, CONSUMER = "org.apache.kafka.clients.producer", "org.apache.kafka.clients.consumer"
STRATEGY = "partition.assignment.strategy"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("partitioner.class", f"{PRODUCER}.internals.DefaultPartitioner", {"partitioner": "murmur2_random"}),
        ("partitioner.class", f"{PRODUCER}.RoundRobinPartitioner", {"partitioner": "random"}),
        ("partitioner.class", "", {}),
        ("partitioner.ignore.keys", "TRUE", {"partitioner": "random"}),
        ("partitioner.ignore.keys", False, {"partitioner": "murmur2_random"}),
        ("partitioner.rack.aware", "false", {}),
        (
            "interceptor.classes",
            "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor",
            {},
        ),
        (
            STRATEGY,
            f"{CONSUMER}.RoundRobinAssignor, {CONSUMER}.RangeAssignor",
            {STRATEGY: "roundrobin,range"},
        ),
        (STRATEGY, "range,roundrobin", {STRATEGY: "range,roundrobin"}),
    ],
)
def test_where_records_go_is_translated_whole(name, value, expected):
    settings = normalized({name: value})
    assert settings == expected == normalized(settings)
    check_properties(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("partitioner.class", "com.example.DefaultPartitioner"),
        ("partitioner.ignore.keys", "yes"),
        ("partitioner.rack.aware", "true"),
        ("partitioner.availability.timeout.ms", "500"),
        ("interceptor.classes", "io.opentelemetry.TracingProducerInterceptor,com.example.Encrypt"),
        ("exclude.internal.topics", "false"),
        (STRATEGY, f"{CONSUMER}.RangeAssignor,{CONSUMER}.CooperativeStickyAssignor"),
        (STRATEGY, f"{CONSUMER}.RangeAssignor,com.example.Assignor"),
        (STRATEGY, f"{CONSUMER}.StickyAssignor"),
    ],
)
def test_or_it_stops_producers_and_consumers_but_no_watcher(name, value):
    settings = normalized({"bootstrap.servers": "127.0.0.1:1", "group.id": "g", name: value})
    for client in Producer, clients.consumer:
        with pytest.raises(ConfigError, match=f"{name}={value} has no equivalent"):
            client(settings)
    check_properties(settings)
    Admin(settings).close()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("group.protocol", "streams"),
        ("auto.offset.reset", "by_duration:PT1H"),
        ("transaction.two.phase.commit.enable", "true"),
        ("partitioner.of.a.later.version", "true"),
    ],
)
def test_what_librdkafka_does_not_know_is_refused_by_name(name, value):
    with pytest.raises(ConfigError, match=name):
        check_properties(normalized({name: value}))


def test_keys_land_where_javas_producer_puts_them_only_if_its_partitioner_is_named(kafka):
    keys = [f"key-{number}" for number in range(40)]

    def placed(settings):
        topic = kafka.create_topic(7)
        with Producer(kafka.settings | settings, throttle="off") as producer:
            for key in keys:
                producer.produce(topic, "x", key)
            assert producer.flush(60) == 0
        return partitions(topic)

    def partitions(topic):
        return {record.key().decode(): record.partition() for record in kafka.read(topic)}

    topic = kafka.create_topic(7)
    options = ["--bootstrap-server", kafka.bootstrap, "--topic", topic, "--reader-property", "parse.key=true"]
    command = jvm.kafka_command("org.apache.kafka.tools.ConsoleProducer", *options)
    processes.run(command, input="".join(f"{key}\tx\n" for key in keys))

    assert placed({"partitioner.class": f"{PRODUCER}.internals.DefaultPartitioner"}) == partitions(topic)
    assert placed({}) == {key: zlib.crc32(key.encode()) % 7 for key in keys}
