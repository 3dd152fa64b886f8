import click
import pytest
from click.testing import CliRunner

from guardian.cli.options import kafka_options
from guardian.errors import ConfigError
from guardian.kafka.secrets import redact
from guardian.kafka.settings import connection, from_file, with_environment
from guardian.kafka.validation import addresses, check_properties

SECRET = "hunter2-s3cret"


def from_options(*arguments):
    command = click.command()(kafka_options(lambda kafka: kafka))
    return CliRunner().invoke(command, arguments, standalone_mode=False, catch_exceptions=False).return_value


def test_each_source_wins_over_the_next(tmp_path, monkeypatch):
    names = ["bootstrap.servers", "client.id", "client.rack", "sasl.username", "sasl.password"]
    (tmp_path / "named").write_text("".join(f"{name}=file\n" for name in names[:3]))
    (tmp_path / "default").write_text("".join(f"{name}=default\n" for name in names))
    monkeypatch.setenv("GUARDIAN_COMMAND_CONFIG", str(tmp_path / "default"))
    monkeypatch.setenv("GUARDIAN_BOOTSTRAP_SERVERS", "variable")
    monkeypatch.setenv("GUARDIAN_KAFKA_CLIENT_RACK", "variable")
    monkeypatch.setenv("GUARDIAN_KAFKA_SASL_USERNAME", "variable")

    settings = from_options(
        "-b", "b", "-Xbootstrap.servers=x", "-Xclient.id=x", "-F", str(tmp_path / "named")
    )

    assert settings == dict(zip(names, ["b", "x", "file", "variable", "default"], strict=True))


def test_another_spelling_of_a_property_still_overrides_it(monkeypatch):
    monkeypatch.setenv("GUARDIAN_BOOTSTRAP_SERVERS", "variable:1")
    monkeypatch.setenv("GUARDIAN_KAFKA_SASL_MECHANISM", "PLAIN")
    given = {"metadata.broker.list": ["a:1", "b:2"], "sasl.mechanisms": "scram-sha-512"}
    assert with_environment(given) == {"bootstrap.servers": "a:1,b:2", "sasl.mechanism": "SCRAM-SHA-512"}


def test_variables_that_kubernetes_adds_are_not_properties(monkeypatch):
    for name in ["SERVICE_HOST", "SERVICE_PORT", "PORT", "BOOTSTRAP_PORT_9092_TCP_ADDR"]:
        monkeypatch.setenv(f"GUARDIAN_KAFKA_{name}", "1")
    assert with_environment({}) == {}


def test_guardians_own_clients_inherit_only_address_network_and_authentication():
    inherited = {"bootstrap.servers": "a:1", "sasl.password": "p", "ssl.ca.pem": "c", "oauth_cb": print}
    inherited |= {"socket.keepalive.enable": True, "connections.max.idle.ms": 180_000}
    own = {
        "socket.timeout.ms": 1,
        "transactional.id": "t",
        "group.id": "g",
        "client.id": "c",
        "error_cb": print,
        "acks": 0,
    }
    assert connection(inherited | own) == inherited


@pytest.mark.parametrize(
    "reference", ["${env:PASSWORD}", "${file:HERE/secret}", "${dir:HERE:secret}", "${file:HERE/all:kafka}"]
)
def test_a_secret_comes_from_a_variable_or_a_file(reference, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    (tmp_path / "secret").write_bytes(f"{SECRET}\r\n".encode())
    (tmp_path / "all").write_text(f"other=1\nkafka={SECRET}\n")
    given = {"sasl.password": reference.replace("HERE", str(tmp_path))}
    assert with_environment(given) == {"sasl.password": SECRET}


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("${env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"), ("${file:absent}", "cannot read absent")],
)
def test_a_missing_secret_is_named(reference, cause):
    with pytest.raises(ConfigError, match=f"sasl.password: .*{cause}"):
        with_environment({"sasl.password": reference})


@pytest.mark.parametrize(
    "content",
    [
        "client.id=é\nacks=all",
        "\ufeffclient.id=é\r\nacks=all\r\n",
        "# note\n\n  client.id = é  \n! note\nacks: all\t\n",
        "client.id=\\u00e9\nacks=a\\\n    ll\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "file").write_bytes(content.encode())
    assert from_file(tmp_path / "file") == {"client.id": "é", "acks": "all"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("acks=all".encode("utf-16"), "not UTF-8"),
        (f"# note\nsasl.password=\n{SECRET}\n".encode(), "line 3 is not NAME=VALUE"),
        (rb"ssl.ca.location=C:\users\ca.pem", "backslash"),
        (b"#" * 1_000_001, "1 MB"),
    ],
    ids=["utf-16", "wrapped", "backslash", "huge"],
)
def test_a_file_that_cannot_be_read_is_refused_without_quoting_it(content, cause, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ConfigError, match=cause) as refusal:
        from_file(tmp_path / "file")
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("entry", ["kafka", "a.b-c:9092", "[::1]:9092", "SASL_SSL://kafka_1:9093"])
def test_addresses_that_librdkafka_takes_are_accepted(entry):
    assert addresses({"bootstrap.servers": f"{entry}, {entry}"}) == [entry, entry]


@pytest.mark.parametrize("entry", ["a:port", "a:99999", "a:0", "http://a:1", "a:1;b:2", f"me:{SECRET}@a:1"])
def test_a_malformed_address_is_refused(entry):
    with pytest.raises(ConfigError, match="write HOST:PORT") as refusal:
        addresses({"bootstrap.servers": entry})
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sasl.pasword": SECRET}, "did you mean sasl.password"),
        ({"colour": "red"}, "unknown Kafka property 'colour'"),
        ({"acks": "all", "linger.ms": "soon"}, "property linger.ms: Invalid value"),
    ],
)
def test_a_bad_property_is_named(settings, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        check_properties(settings)
    assert SECRET not in str(refusal.value)


def test_secrets_are_redacted_from_text():
    settings = {"sasl.password": SECRET, "sasl.username": "alice", "sasl.oauthbearer.config": "a=1 key=k3y"}
    assert redact(f"alice:{SECRET} near key=k3y", settings) == "alice:*** near ***"
