import contextlib
import json
import re
import tomllib

import jsonschema
import pytest
import yaml

from guardian.control.rules import Rule
from guardian.errors import ConfigError
from guardian.gate import config as gate_config
from guardian.service.config import Config
from tests.deploy import chart
from tests.deploy.chart import CHART, CLUSTERS, EVERYTHING, MINIMAL, ROOT, container, pod, render

APP = {"app": "billing:app"}
SCHEMA = json.loads((CHART / "values.schema.json").read_text())["properties"]


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def environment(objects, workload):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in container(objects, workload)["env"]
    }


@pytest.mark.parametrize("values", [MINIMAL, EVERYTHING, CLUSTERS], ids=["minimal", "everything", "clusters"])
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


def test_a_watcher_of_several_clusters_reads_its_config_and_has_no_shared_login(tmp_path, monkeypatch):
    objects = render(CLUSTERS, {"kafka": EVERYTHING["kafka"]})
    (watcher,) = objects["StatefulSet", "guardian-watcher"]["spec"]["template"]["spec"]["containers"]
    secrets = {"SLACK_URL", "US_PASSWORD", "GUARDIAN_WATCHER_PASSWORD"}
    assert {variable["name"] for variable in watcher["env"]} == {*secrets, "XDG_STATE_HOME"}
    for name in secrets:
        monkeypatch.setenv(name, "json://localhost")
    (tmp_path / "guardian.yaml").write_text(objects["ConfigMap", "guardian-watcher"]["data"]["guardian.yaml"])
    config = Config.load(tmp_path / "guardian.yaml")
    assert (list(config.clusters), config.history.keep) == (["eu", "us"], 3 * 86400)
    assert {watcher[probe]["httpGet"]["scheme"] for probe in ("livenessProbe", "readinessProbe")} == {"HTTPS"}


def test_a_notice_links_to_the_service_which_stays_open_while_kafka_is_down():
    objects = render(MINIMAL, {"watcher": {"settings": {"notify": ["${env:URL}"]}}})
    notify = yaml.safe_load(objects["ConfigMap", "guardian-watcher"]["data"]["guardian.yaml"])["notify"]
    assert notify == {"to": ["${env:URL}"], "link": "http://guardian-watcher.shop.svc:9308"}
    assert objects["Service", "guardian-watcher"]["spec"]["publishNotReadyAddresses"] is True
    # With a sizeLimit, a larger history.max_size would get the pod evicted.
    assert {"name": "guardian-state", "emptyDir": {}} in pod(objects, "watcher")["spec"]["volumes"]


def test_only_the_watcher_is_scraped_with_its_password_and_tls():
    objects = render(CLUSTERS)
    others, watcher = (objects["ServiceMonitor", name]["spec"] for name in ("guardian", "guardian-watcher"))
    assert [each["selector"]["matchExpressions"][0]["operator"] for each in (others, watcher)] == [
        "NotIn",
        "In",
    ]
    assert not {"basicAuth", "scheme"} & set(others["endpoints"][0])
    (endpoint,) = watcher["endpoints"]
    assert endpoint["basicAuth"]["password"] == {"name": "login", "key": "password"}
    assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == ("https", "guardian-watcher.shop.svc")


def test_an_existing_deployment_is_scaled_down_to_zero(everything):
    scaled = everything["ScaledObject", "indexer"]["spec"]
    assert (scaled["scaleTargetRef"], scaled["minReplicaCount"]) == ({"name": "indexer"}, 0)
    assert ("Deployment", "indexer") not in everything


def test_the_gate_reads_its_config(everything, tmp_path):
    path = tmp_path / "guardian.yaml"
    path.write_text(everything["ConfigMap", "guardian-gate"]["data"]["guardian.yaml"])
    values = EVERYTHING["gate"]
    assert gate_config.Config.load(path) == gate_config.Config(routes=values["routes"], admit=values["admit"])
    assert container(everything, "gate")["args"][-2:] == ["--listen", "0.0.0.0:9310"]
    assert environment(everything, "gate")["GUARDIAN_SIGNAL_PREFIX"] == "shop"
    doctor = everything["Pod", "guardian-gate-doctor"]["spec"]["containers"][0]
    assert doctor["args"] == ["doctor", "producer", "--topic", "shop.signal.demand"]


def test_gateways_reach_the_gate_alone_and_prometheus_scrapes_it(everything):
    policy, service = (
        everything["NetworkPolicy", "guardian-gate"]["spec"],
        everything["Service", "guardian-gate"],
    )
    assert policy["podSelector"]["matchLabels"] == service["spec"]["selector"]
    assert policy["ingress"][0]["from"] == EVERYTHING["gate"]["allowFrom"]
    assert (service["spec"]["type"], service["spec"].get("clusterIP")) == ("ClusterIP", None)
    scraped = everything["ServiceMonitor", "guardian"]["spec"]["selector"]["matchLabels"]
    assert scraped.items() <= service["metadata"]["labels"].items()


def test_the_schema_knows_every_setting():
    gate = SCHEMA["gate"]["properties"]
    assert set(gate["routes"]["items"]["properties"]) == set(gate_config.RouteRule.model_fields)
    assert set(gate["admit"]["items"]["properties"]) == set(gate_config.AdmitRule.model_fields)
    settings = SCHEMA["watcher"]["properties"]["settings"]["properties"]
    assert {*settings, "kafka", "listen", "protect", "password", "tls"} == set(Config.model_fields)
    assert set(SCHEMA["protect"]["items"]["properties"]) == set(Rule.model_fields)


def test_a_workload_may_repeat_each_value_for_every_pod():
    part = (
        (CHART / "values.yaml").read_text().partition("# --- For every pod")[2].partition("# --- For the")[0]
    )
    shared = set(yaml.safe_load(part.partition("\n")[2]))
    assert shared <= set(SCHEMA["watcher"]["properties"])
    assert shared <= set(SCHEMA["gate"]["properties"])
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
    assert env["GUARDIAN_EXACTLY_ONCE"] == "true"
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
    pods = {
        name: pod(everything, name)["metadata"]["labels"] for name in ("watcher", "gate", "billing", "sink")
    }
    pods |= {name: each["metadata"]["labels"] for (kind, name), each in everything.items() if kind == "Pod"}
    for name in "watcher", "gate", "billing", "sink":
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
    assert f"consumergroup={json.dumps(group)}" in chart.scaling_query(objects, "guardian-billing")
    assert any(json.dumps(group.replace("$", "$$")) in rule["expr"] for rule in chart.rules(objects))


SCALED = {"consumers": {"billing": APP | {"autoscaling": {"enabled": True, "group": "billing"}}}}
ROUTE = {"match": "POST /a", "topics": "a"}
GATE = {"enabled": True, "routes": [ROUTE]}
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
    "consumer named gate": ({"gate": GATE, "consumers": {"gate": APP}}, "choose another"),
    "idle gate": ({"gate": {"enabled": True}}, "gate.routes"),
    "repeated route": ({"gate": GATE | {"routes": [ROUTE, ROUTE]}}, "given twice"),
    "public gate": ({"gate": GATE | {"service": {"type": "LoadBalancer"}}}, "type"),
    "long name": ({"consumers": {"b" * 50: APP}}, "fullnameOverride"),
    "alerts without metrics": ({"prometheusRule": {"enabled": True}}, "serviceMonitor"),
    "receiver's token": ({"watcher": {"settings": {"notify": ["slack://s3cret"]}}}, "${env:NAME}"),
    "cluster's password": (
        {"watcher": {"settings": {"clusters": {"eu": {"kafka": {"sasl.password": "s3cret"}}}}}},
        "clusters.eu.kafka",
    ),
    "rule of no cluster": (CLUSTERS | {"protect": EVERYTHING["protect"]}, "its cluster's protect"),
    "group of no cluster": (CLUSTERS | {"autoscaling": {"a": {"group": "a"}}}, "autoscaling.a.cluster"),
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


RULE = {"group": "a", "topic": "b", "max_age": "30s"}


@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        *(({"max_age": value}, {}) for value in ("1s", 1.5, "1999ms", "1m30")),
        ({"min_rate": 2e9}, {}),
        ({"capacity": 0}, {}),
        ({}, {"max_age": 0}),
        ({}, {"max_age": {"a": "1m", "b": "0s"}}),
        ({}, {"interval": "50ms"}),
        ({}, {"window": "1h 1s"}),
        ({}, {"age_budget": 31}),
        ({}, {"groups": ""}),
    ],
    ids=str,
)
def test_what_the_watcher_would_refuse_is_refused(rule, settings):
    with pytest.raises(ConfigError):
        Config.parse(settings | {"protect": [RULE | rule]})
    values = {"protect": [RULE | rule], "watcher": {"settings": settings}}
    result = chart.helm("template", "guardian", CHART, values=[MINIMAL, values], check=False)
    assert result.returncode != 0
    assert next(iter(rule | settings)) in result.stderr


def test_durations_at_the_watchers_limits_are_accepted(tmp_path):
    rules = [RULE | {"max_age": value} for value in (2, "2", "2000ms", "1s 1000ms", ".5m", 1_000_000)]
    settings = {"interval": "100ms", "window": "1h", "age_budget": 0, "max_age": {"a": "1ms"}}
    objects = render(MINIMAL, {"protect": rules, "watcher": {"settings": settings}})
    (tmp_path / "guardian.yaml").write_text(objects["ConfigMap", "guardian-watcher"]["data"]["guardian.yaml"])
    assert [rule.max_age for rule in Config.load(tmp_path / "guardian.yaml").protect] == [2, 2, 2, 2, 30, 1e6]


@pytest.mark.parametrize(
    "path",
    ["/", "/*", "/a/", "/a/{id}/*", "/v1/a:b", "/.a", "", "a", "//a", "/a/:id", "/a/..", "/a%20", "/*/a"],
)
def test_the_schema_accepts_the_routes_that_the_gate_does(path):
    schema = jsonschema.Draft7Validator(
        SCHEMA["gate"]["properties"]["routes"]["items"]["properties"]["match"]
    )
    with contextlib.nullcontext() if schema.is_valid(f"POST {path}") else pytest.raises(ValueError):
        gate_config.RouteRule(match=f"POST {path}", topics="a")


def test_the_examples_in_the_docs_render():
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    assert len(examples) >= 4
    for example in examples:
        assert ("Service", "guardian-watcher") in render(MINIMAL, yaml.safe_load(example))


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
