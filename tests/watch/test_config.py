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
    ("text", "message"),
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
        ("exclude: {group: [a]}", "unknown key exclude.group; did you mean groups?"),
        ("exclude: [a, '']", "exclude.groups[1]: "),
        ("- a", "expected keys"),
        ("\x00", "not YAML text"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, text, message):
    with pytest.raises(ConfigError) as raised:
        load(text)
    assert message in str(raised.value)
    assert "guardian.yaml" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "password", ["*hunter2", '"hunter2', "!hunter2 x", "a: hunter2", "{hunter2", "@hunter2"]
)
def test_a_password_that_breaks_the_yaml_is_not_quoted(load, password):
    with pytest.raises(ConfigError) as raised:
        load(f"kafka:\n  sasl.password: {password}\n")
    assert "hunter2" not in str(raised.value)


def alias_bomb(first, repeat):
    """Under 1 kB that expands to 9 to the power of 10 values."""
    levels = (f"&a{n + 1} " + repeat.format(",".join([f"*a{n}"] * 9)) for n in range(10))
    return f"[&a0 {first}, {', '.join(levels)}]"


HOSTILE_VALUES = {
    "aliases": (alias_bomb("x", "[{}]"), "aliases"),
    "aliases of nothing": (alias_bomb("[]", "[{}]"), "aliases"),
    "merge keys": (alias_bomb("{k: v}", "{{<<: [{}]}}"), "aliases"),
    "aliases of long text": (f"[&a {'x' * 5000}{', *a' * 5000}]", "aliases"),
    "recursive alias": ("&a [*a]", "alias is inside"),
    "recursive merge": ("&a {<<: *a}", "alias is inside"),
    "deep lists": ("[" * 100_000, "nested"),
    "deep mappings": ("{a: " * 100_000, "nested"),
    "deep by aliases": ("[&a0 x" + "".join(f", &a{n + 1} [*a{n}]" for n in range(2000)) + "]", "nested"),
    "escape over any integer": (r'"\UFFFFFFFF"', "escape"),
    "escape over Unicode": (r'"\U00110000"', "escape"),
    "half a character": (r'"\ud800"', "escape"),
    "NUL": (r'"a\0b"', "escape"),
    "Windows path": (r'"C:\Users\kafka"', "single quotes"),
    "list as an integer": ("!!int [1]", "not valid YAML"),
    "mapping as a timestamp": ("!!timestamp {a: b}", "not valid YAML"),
    "bytes": ("!!binary /w==", "not valid YAML"),
    "merge of text": ("{<<: a}", "not valid YAML"),
    "list as a key": ("{[a]: b}", "not valid YAML"),
    "control character": ("\x07", "not YAML text"),
}


@pytest.mark.timeout(30)
@pytest.mark.parametrize("case", HOSTILE_VALUES)
@pytest.mark.parametrize(
    "template", ["interval: @", "kafka: {bootstrap.servers: @}", "protect: [{max_age: @}]", "unknown: @"]
)
def test_yaml_that_would_exhaust_or_crash_the_parser_is_refused_at_its_line(load, template, case):
    value, message = HOSTILE_VALUES[case]
    with pytest.raises(ConfigError, match=rf"guardian\.yaml, line 2: .*{message}"):
        load(f"name: a\n{template.replace('@', value)}\nwindow: 1m\n")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("name: a\ninterval: " + "9" * 50_000, 2),
        ("name: a\ninterval: !!int 0x" + "f" * 50_000, 2),
        ("name: a\nwindow: 2024-13-45", 2),
        ("name: a\nwindow: !!timestamp soon", 2),
        (f"%YAML 1.{'9' * 50_000}\n---\nname: a", 1),
        ("protect:\n- {group: a, topic: t, max_age: 5s}\n- group: b\n  topic: t\n  max_age: 1s", 5),
        ("protect:\n- {group: a, topic: t, max_age: 5s}\n- group: b\n  topic: t", 3),
        ("protect:\n- &a {group: a, topic: t, max_age: 5s}\n- <<: *a\n  max_age: soon", 4),
        ("exclude:\n- a\n- [b]", 3),
        ("name: a\n~: b", 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_value_gets_a_short_error_with_its_line(load, tmp_path, text, line):
    with pytest.raises(ConfigError, match=f", line {line}: ") as raised:
        load(text)
    assert len(str(raised.value)) < len(str(tmp_path)) + 350


def test_anchors_and_merge_keys_work(load):
    config = load(
        "groups: &names [a, b]\ntopics: *names\nprotect:\n"
        "- &first {group: a, topic: t, max_age: 30s, mode: observe}\n"
        "- &second {<<: *first, max_age: 1m}\n"
        + "".join(f"- {{<<: *second, group: g{n}}}\n" for n in range(1000))
    )
    last = config.protect[-1]
    assert (config.topics, last.group, last.max_age, last.mode) == (["a", "b"], "g999", 60, "observe")


@pytest.mark.parametrize("password", ["=", "<<", "2024-13-45", "9" * 5000], ids=lambda text: text[:10])
def test_a_password_that_yaml_has_a_type_for_is_text(load, password):
    assert load(f"kafka:\n  sasl.password: {password}").kafka == {"sasl.password": password}


@pytest.mark.parametrize(
    ("text", "groups", "topics"),
    [
        ("exclude: [a*]", ["b"], ["a1", "b"]),
        ("exclude: a1", ["b"], ["a1", "b"]),
        ("exclude: {topics: a*}", ["a1", "b"], ["b"]),
        ("exclude:\n  groups: [b]\n  topics:", ["a1"], ["a1", "b"]),
        ("exclude:", ["a1", "b"], ["a1", "b"]),
        ("exclude: {groups: '*', topics: '*'}", [], []),
    ],
)
def test_what_is_excluded_is_neither_watched_nor_expected(load, text, groups, topics):
    everything, named = load(text).scope, load(f"groups: [a1, b]\ntopics: [a1, b]\n{text}").scope
    for scope in everything, named:
        assert list(filter(scope.has_group, ["a1", "b"])) == groups
        assert list(filter(scope.has_topic, ["a1", "b"])) == topics
    assert (named.named, named.named_topics) == (set(groups), topics)
    assert everything.named_topics is None


def test_what_is_protected_cannot_be_excluded(load):
    config = load(
        "exclude: {groups: b*, topics: o*}\nprotect: [{group: billing, topic: orders, max_age: 30s}]"
    )
    scope = config.scope
    assert list(filter(scope.has_group, ["billing", "batch"])) == ["billing"]
    assert list(filter(scope.has_topic, ["orders", "offers"])) == ["orders"]
    assert scope.named == {"billing"}


def test_values_stay_as_they_were_typed(load):
    config = load(
        "\ufeffkafka:\r\n  sasl.password: 0123\r\ngroups: [no, 1.10]\r\npartition_metrics: off\r\nprotect:\r\n"
    )
    assert (config.kafka, config.groups) == ({"sasl.password": "0123"}, ["no", "1.10"])
    assert (config.partition_metrics, config.protect) == (False, [])
    assert "0123" not in repr(config)


def test_the_most_specific_max_age_applies_and_what_is_protected_is_watched(load):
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
