import json
import re
import tomllib

import pytest
import yaml

from guardian.control.rules import Rule
from guardian.service.config import Config
from tests.deploy import chart
from tests.deploy.chart import CHART, EVERYTHING, MINIMAL, ROOT, container, pod, render

APP = {"app": "billing:app"}
SCHEMA = json.loads((CHART / "values.schema.json").read_text())["properties"]


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def environment(objects, workload):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in container(objects, workload)["env"]
    }


@pytest.mark.parametrize("values", [MINIMAL, EVERYTHING], ids=["minimal", "everything"])
def test_lint(values):
    assert "0 chart(s) failed" in chart.helm("lint", "--strict", CHART, values=[values]).stdout


def test_the_defaults_are_locked_down():
    objects = render(MINIMAL, {"consumers": {"billing": APP}})
    for workload in "watcher", "billing":
        assert pod(objects, workload)["spec"]["automountServiceAccountToken"] is False
        assert container(objects, workload)["securityContext"]["readOnlyRootFilesystem"] is True
        assert container(objects, workload)["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_the_watcher_reads_its_config(everything, tmp_path):
    path = tmp_path / "guardian.yaml"
    path.write_text(everything["ConfigMap", "guardian-watcher"]["data"]["guardian.yaml"])
    config = Config.load(path)
    assert config.protect == [Rule(**rule) for rule in EVERYTHING["protect"]]
    assert (config.name, config.max_age, config.kafka) == ("shop.guardian", {"*": 300}, {})


def test_the_schema_knows_every_setting():
    settings = SCHEMA["watcher"]["properties"]["settings"]["properties"]
    assert {*settings, "kafka", "listen", "protect"} == set(Config.model_fields)
    assert set(SCHEMA["protect"]["items"]["properties"]) == set(Rule.model_fields)


def test_a_workload_may_repeat_each_value_for_every_pod():
    part = (
        (CHART / "values.yaml").read_text().partition("# --- For every pod")[2].partition("# --- For the")[0]
    )
    shared = set(yaml.safe_load(part.partition("\n")[2]))
    assert shared <= set(SCHEMA["watcher"]["properties"])
    assert shared <= set(SCHEMA["consumers"]["additionalProperties"]["properties"])
    picked = (CHART / "templates/_workloads.tpl").read_text().partition("pick .Values")[2].partition("}}")[0]
    assert shared == set(re.findall(r'"(\w+)"', picked))


def test_a_consumers_own_values_override_the_shared_ones(everything):
    billing, sink = container(everything, "billing"), container(everything, "sink")
    assert (billing["image"], sink["image"].partition(":")[0]) == (
        "example.com/billing:1.4",
        "example.com/guardian",
    )
    assert (billing["resources"]["limits"], sink["resources"]["limits"]) == (
        {"memory": "1Gi"},
        {"memory": "512Mi"},
    )
    env = environment(everything, "billing")
    assert env["GUARDIAN_KAFKA_SASL_PASSWORD"] == {"secretKeyRef": {"name": "billing", "key": "password"}}
    assert env["GUARDIAN_KAFKA_MESSAGE_MAX_BYTES"] == "8000000"
    assert (env["GUARDIAN_LOG_FORMAT"], env["GUARDIAN_SIGNAL_PREFIX"]) == ("json", "shop")
    assert "DATABASE_URL" not in environment(everything, "sink")
    assert ("PodDisruptionBudget", "guardian-sink") not in everything
    assert everything["Deployment", "guardian-sink"]["spec"]["replicas"] == 0


def test_a_consumer_replaces_a_variable_or_a_list_whole():
    secret, other = (
        {"secretKeyRef": {"name": "a", "key": "b"}},
        {"configMapKeyRef": {"name": "c", "key": "d"}},
    )
    shared = {"env": {"A": secret, "B": secret, "C": "text"}, "envFrom": [{"secretRef": {"name": "a"}}]}
    own = {"env": {"A": other, "B": "text", "C": secret}, "envFrom": []}
    objects = render(MINIMAL, shared, {"consumers": {"billing": APP | own}})
    assert own["env"].items() <= environment(objects, "billing").items()
    assert shared["env"].items() <= environment(objects, "watcher").items()
    assert "envFrom" not in container(objects, "billing")


@pytest.mark.parametrize(
    ("kafka", "protocol"),
    [
        ({}, "SASL_PLAINTEXT"),
        ({"tls": {"enabled": True}}, "SASL_SSL"),
        ({"propertiesFile": {"secretName": "file"}}, None),
    ],
)
def test_a_login_never_turns_off_the_tls_of_a_properties_file(kafka, protocol):
    objects = render(MINIMAL, {"kafka": kafka | {"sasl": {"mechanism": "PLAIN", "secretName": "login"}}})
    assert environment(objects, "watcher").get("GUARDIAN_KAFKA_SECURITY_PROTOCOL") == protocol


def test_the_termination_period_is_longer_than_the_consumers_grace(everything):
    assert environment(everything, "billing")["GUARDIAN_GRACE"] == "60"
    assert pod(everything, "billing")["spec"]["terminationGracePeriodSeconds"] == 65


def test_an_upgrade_does_not_reset_an_autoscaled_consumers_replicas(everything):
    assert "replicas" not in everything["Deployment", "guardian-billing"]["spec"]


def test_a_digest_is_not_inherited_by_another_image():
    digest = "sha256:" + "0" * 64
    consumers = {"own": APP | {"image": {"repository": "example.com/own", "tag": "2"}}}
    consumers["next"] = APP | {"image": {"tag": "3"}}
    objects = render(MINIMAL, {"image": {"digest": digest}, "consumers": consumers})
    images = [container(objects, name)["image"] for name in ("watcher", "own", "next")]
    assert images == [f"example.com/guardian@{digest}", "example.com/own:2", "example.com/guardian:3"]


def test_a_service_selects_its_own_pods_alone(everything):
    pods = {name: pod(everything, name)["metadata"]["labels"] for name in ("watcher", "billing", "sink")}
    pods |= {name: each["metadata"]["labels"] for (kind, name), each in everything.items() if kind == "Pod"}
    for name in "watcher", "billing", "sink":
        selector = everything["Service", f"guardian-{name}"]["spec"]["selector"]
        assert [each for each, labels in pods.items() if selector.items() <= labels.items()] == [name]


def test_a_network_policy_without_sources_admits_nobody():
    policy = render(MINIMAL, {"networkPolicy": {"enabled": True, "from": []}})["NetworkPolicy", "guardian"][
        "spec"
    ]
    assert (policy["policyTypes"], policy.get("ingress")) == (["Ingress"], None)


def test_names_stay_text():
    group = 'a "b" \\ $1: {{ c }} #d'
    scaled = {"billing": {"autoscaling": {"group": group}}}
    objects = render(
        EVERYTHING, {"protect": [{"group": group, "topic": "no", "max_age": 30}], "consumers": scaled}
    )
    config = yaml.safe_load(objects["ConfigMap", "guardian-watcher"]["data"]["guardian.yaml"])
    assert config["protect"] == [{"group": group, "topic": "no", "max_age": 30}]
    assert f"consumergroup={json.dumps(group)}" in chart.scaling_query(objects, "billing")
    assert any(json.dumps(group.replace("$", "$$")) in rule["expr"] for rule in chart.rules(objects))


SCALED = {"consumers": {"billing": APP | {"autoscaling": {"enabled": True, "group": "billing"}}}}
REFUSED = {
    "misspelt key": ({"protects": []}, "protects"),
    "misspelt nested key": ({"kafka": {"bootstrapServer": "kafka:9092"}}, "bootstrapServer"),
    "misspelt setting": ({"watcher": {"settings": {"maxAge": "1m"}}}, "maxAge"),
    "misspelt exclusion": ({"watcher": {"settings": {"exclude": {"group": ["a"]}}}}, "group"),
    "misspelt key of a consumer": ({"consumers": {"billing": APP | {"replica": 2}}}, "replica"),
    "misspelt alert": (
        {"prometheusRule": {"alerts": {"GuardianStaled": {"enabled": False}}}},
        "GuardianStaled",
    ),
    "bad duration": ({"protect": [{"group": "a", "topic": "b", "max_age": "30 secs"}]}, "max_age"),
    "no image": ({"image": {"repository": ""}}, "set image.repository"),
    "no brokers": ({"kafka": {"bootstrapServers": ""}}, "set kafka.bootstrapServers"),
    "no tag": ({"consumers": {"billing": APP | {"image": {"repository": "own"}}}}, "billing needs a tag"),
    "no mechanism": ({"kafka": {"sasl": {"secretName": "login"}}}, "needs a mechanism"),
    "password": ({"kafka": {"properties": {"sasl.password": "s3cret"}}}, "kafka.secretProperties"),
    "jaas": (
        {"watcher": {"kafka": {"properties": {"sasl.jaas.config": "s3cret"}}}},
        "kafka.secretProperties",
    ),
    "registry login": ({"kafka": {"properties": {"basic.auth.user.info": "a:s3cret"}}}, "secretProperties"),
    "grace that the pod lacks": ({"consumers": {"billing": APP | {"env": {"GUARDIAN_GRACE": 90}}}}, ".grace"),
    "password in the config": ({"watcher": {"settings": {"kafka": {"sasl.password": "s3cret"}}}}, "kafka"),
    "throttle without watcher": (
        {"watcher": {"enabled": False}, "protect": EVERYTHING["protect"]},
        "needs the watcher",
    ),
    "consumer named watcher": ({"consumers": {"watcher": APP}}, "choose another"),
    "long name": ({"consumers": {"b" * 50: APP}}, "fullnameOverride"),
    "alerts without metrics": ({"prometheusRule": {"enabled": True}}, "serviceMonitor"),
    "scaling without metrics": (SCALED, "serviceMonitor"),
    "scaling without Prometheus": (SCALED | {"serviceMonitor": {"enabled": True}}, "prometheus.url"),
}


@pytest.mark.parametrize("mistake", REFUSED)
def test_a_mistake_is_refused_by_name(mistake):
    values, named = REFUSED[mistake]
    result = chart.helm("template", "guardian", CHART, values=[MINIMAL, values], check=False)
    assert result.returncode != 0
    assert named in result.stderr
    assert "s3cret" not in result.stderr


def test_the_examples_in_the_docs_render():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    assert len(examples) >= 4
    for example in examples:
        assert ("Deployment", "guardian-watcher") in render(MINIMAL, yaml.safe_load(example))


def test_chart_image_and_package_agree(everything):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container(everything, "watcher")["image"] == f"example.com/guardian:{version}"
    dockerfile, context = (
        (ROOT / "Dockerfile").read_text(),
        pod(everything, "watcher")["spec"]["securityContext"],
    )
    assert f"USER {context['runAsUser']}:{context['runAsGroup']}\n" in dockerfile
    copied = {
        path for line in re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M) for path in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / path).exists() for path in copied)
