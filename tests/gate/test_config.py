import pytest

from guardian.errors import ConfigError
from guardian.gate.config import AdmitRule, Config, RouteRule
from tests.docs.pages import blocks, rows


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "gate.yaml").write_text(text)
        return Config.load(tmp_path / "gate.yaml")

    return load


def test_the_example_in_the_docs(load):
    config = load(blocks("docs/gate.md", "yaml")[0])
    assert config.routes[2] == RouteRule(match="* /clicks/*", topics=["clicks"], priority="low", records=5)
    assert config.admit[0] == AdmitRule(topic="orders", max_count=500)


def test_every_key_is_documented():
    keys = {*Config.model_fields, *RouteRule.model_fields, *AdmitRule.model_fields}
    assert rows("docs/gate.md", "The file").keys() == keys


def test_it_listens_on_loopback_by_default(load):
    assert load("").listen == load("listen:\nkafka:\nroutes:").listen == "127.0.0.1:9310"


def test_commenting_out_every_topic_allows_none(load):
    assert load("admit:\n  # - topic: orders").admit == []


ROUTE = "routes:\n  - match: POST /a\n    topics: a\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "line 1: expected keys"),
        (ROUTE + "rutes: []", "line 4: unknown key rutes; did you mean routes?"),
        (
            ROUTE + "  - match: POST /b\n    topic: b",
            "line 5: unknown key routes[1].topic; did you mean topics?",
        ),
        (ROUTE + "  - match: POST /b", "line 4: routes[1].topics is missing"),
        (ROUTE + "    priority: high", "line 4: routes[0].priority: it should be 'critical'"),
        (ROUTE + "    records: 0", "line 4: routes[0].records"),
        (ROUTE + "  - {match: post  /a, topics: b}", "line 4: POST /a is given twice"),
        (ROUTE + "  - POST /b", "line 4: routes[1]: it should be a valid dictionary"),
        (ROUTE + "  - match: * /b", "line 4: this is not valid YAML"),
        (ROUTE.replace("topics: a", "topics: a, b"), "line 3: routes[0].topics[0]: 'a, b' is not the name"),
        (ROUTE.replace("POST", "PSOT"), "line 2: routes[0].match: PSOT is not one of"),
        *(
            (ROUTE.replace("POST /a", match), "line 2: routes[0].match: cannot use")
            for match in (
                "/a",
                "POST a",
                "POST /a/:id",
                "POST /a?b=c",
                "POST /a%20b",
                "POST /a/..",
                "POST /*/a",
            )
        ),
        ("routes:\n  POST /a: a", "line 1: routes: it should be a valid list"),
        ("admit:\n  - topic: a\n    count: 5", "line 3: unknown key admit[0].count; did you mean max_count?"),
        ("\nlisten: everywhere", "line 2: listen: 'everywhere' is not HOST:PORT"),
        ("\nsignal_prefix: a b", "line 2: signal_prefix"),
        ("kafka:\n  sasl: {password: s3cret}", "line 1: kafka: sasl is nested"),
    ],
)
def test_a_mistake_is_refused_with_its_line(load, text, message):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert message in str(error.value)
    assert "s3cret" not in str(error.value)
