import pytest

from guardian.errors import ConfigError
from guardian.service.config import Config


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "guardian.yaml"
        path.write_bytes(text.encode())
        return Config.load(path)

    return load


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("protcet: []", "unknown key protcet; did you mean protect?"),
        (
            "protect: [{group: g, topic: t, maxage: 30s}]",
            "unknown key protect[0].maxage; did you mean max_age?",
        ),
        ("protect: [{group: g, max_age: 30s}]", "protect[0].topic is missing"),
        ("protect: [{group: g, topic: t, max_age: soon}]", "protect[0].max_age: 'soon' is not a duration"),
        ("protect: {group: g}", "protect: it should be a valid list"),
        ("bootstrap.servers: x", "Kafka's properties go under `kafka:`"),
        ("interval: 5 parsecs", "interval: '5 parsecs' is not a duration"),
        ("interval: 0", "interval: it should be greater than or equal to 0.1"),
        ("max_age: {billing: -3s}", "max_age.billing: '-3s' is not a duration"),
        ("max_age: {billing: 1:30}", "'1:30' is not a duration"),
        ("listen: localhost", "listen: 'localhost' is not HOST:PORT"),
        ("window: 1m\nwindow: 2m", "line 2: this is not valid YAML: window is given twice"),
        ("groups: [*-billing]", "quote a value that starts with *"),
        ("kafka:\n\ta: b", "indent with spaces"),
        ("kafka: {security: {protocol: SSL}}", "kafka: security is nested"),
        ("kafka: {security.protocol: }", "kafka: security.protocol has no value"),
        ("- a", "expected keys"),
        ("\x00", "not YAML text"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, text, complaint):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert complaint in str(refusal.value)
    assert "guardian.yaml" in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "password", ["*hunter2", '"hunter2', "!hunter2 x", "a: hunter2", "{hunter2", "@hunter2"]
)
def test_a_password_that_breaks_the_yaml_is_not_quoted(load, password):
    with pytest.raises(ConfigError) as refusal:
        load(f"kafka:\n  sasl.password: {password}\n")
    assert "hunter2" not in str(refusal.value)


def test_values_stay_as_they_were_typed(load):
    config = load(
        "\ufeffkafka:\r\n  sasl.password: 0123\r\ngroups: [no, 1.10]\r\npartition_metrics: off\r\nprotect:\r\n"
    )
    assert (config.kafka, config.groups) == ({"sasl.password": "0123"}, ["no", "1.10"])
    assert (config.partition_metrics, config.protect) == (False, [])
    assert "0123" not in repr(config)


def test_the_most_specific_max_age_holds_and_what_is_protected_is_watched(load):
    scope = load(
        "groups: [web-*]\nmax_age: {'*': 5m, 'batch-*': 2h, batch-1: 1m}\n"
        "protect: [{group: billing, topic: orders, max_age: 30s}]"
    ).scope
    assert [scope.limit(group, "t") for group in ("web-1", "batch-2", "batch-1", "billing")] == [
        300,
        7200,
        60,
        300,
    ]
    assert scope.limit("billing", "orders") == 30
    assert [scope.has_group(group) for group in ("web-1", "billing", "other")] == [True, True, False]
