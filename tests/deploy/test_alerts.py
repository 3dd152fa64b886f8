"""The alerts and the scaling query, by `promtool test rules` on the cases in promtool/."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.deploy import chart
from tests.services import processes, programs

CASES = Path(__file__).with_name("promtool")
VALUES = {"prometheus": {"selector": 'job="g"'}, "protect": chart.EVERYTHING["protect"][:1]}


@pytest.fixture(scope="module")
def objects():
    return chart.render(chart.EVERYTHING, VALUES)


@pytest.mark.parametrize("cases", sorted(CASES.glob("*.yaml")), ids=lambda path: path.stem)
def test_promtool_cases(objects, cases, tmp_path):
    if cases.stem == "clusters":
        objects = chart.render(chart.CLUSTERS, {"prometheus": VALUES["prometheus"]})
        rules = chart.rules(objects)
    else:
        rules = [
            *chart.rules(objects),
            {"record": "replicas", "expr": chart.scaling_query(objects, "guardian-billing")},
        ]
    rules.append({"record": "indexers", "expr": chart.scaling_query(objects, "indexer")})
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "guardian", "rules": rules}]}))
    shutil.copy(cases, tmp_path)
    assert (
        "SUCCESS"
        in processes.run([programs.find("promtool"), "test", "rules", cases.name], cwd=tmp_path).stdout
    )


def test_each_alert_fires_in_a_case_and_has_a_paragraph(objects):
    tests = [test for path in CASES.glob("*.yaml") for test in yaml.safe_load(path.read_text())["tests"]]
    fired = {
        case["alertname"]
        for test in tests
        for case in test.get("alert_rule_test", ())
        if case.get("exp_alerts")
    }
    lines = (chart.ROOT / "docs/alerts.md").read_text().splitlines()
    explained = {line.removeprefix("## ") for line in lines if line.startswith("## Guardian")}
    assert {rule["alert"] for rule in chart.rules(objects)} == fired == explained


def test_an_alert_can_be_tuned_or_turned_off():
    alerts = {
        "GuardianStalled": {"enabled": False},
        "GuardianAboutToLoseData": {"threshold": 1209600, "for": "1h"},
    }
    tuned = {"alerts": alerts, "runbookUrl": "https://example.com/alerts", "alertLabels": {"team": "shop"}}
    rules = {
        rule["alert"]: rule for rule in chart.rules(chart.render(chart.EVERYTHING, {"prometheusRule": tuned}))
    }
    assert "GuardianStalled" not in rules
    rule = rules["GuardianAboutToLoseData"]
    assert "< 1209600)" in rule["expr"]
    assert (rule["for"], rule["labels"]["team"]) == ("1h", "shop")
    assert rule["annotations"]["runbook_url"] == "https://example.com/alerts#guardianabouttolosedata"
