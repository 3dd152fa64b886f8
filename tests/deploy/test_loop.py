"""The chart's pods as local processes on Kafka with SASL, TLS and ACLs, scraped by Prometheus."""

import contextlib
import json
import re
import sys
from pathlib import Path

import httpx
import pytest
from confluent_kafka import Consumer

from tests.deploy import chart, kubelet
from tests.services import processes, prometheus
from tests.services.ports import free_port, listening
from tests.services.secured import PASSWORD
from tests.services.waiting import until

HERE = Path(__file__).parent
OUTAGE_ALERTS = {"GuardianWatcherBlind", "GuardianThrottleSignalLost"}
# Their metric has a series only while an error holds records.
HOLD_ALERTS = {"GuardianHolding", "GuardianStuck"}


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def status(container, probe):
    request = container[probe]["httpGet"]
    (port,) = [port["containerPort"] for port in container["ports"] if port["name"] == request["port"]]
    url = f"http://127.0.0.1:{port}{request['path']}"
    return listening(port) and httpx.get(url, timeout=60, trust_env=False).status_code


def dashboard_queries(objects):
    dashboard = json.loads(objects["ConfigMap", "guardian-dashboard"]["data"]["guardian.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    variables = {"__rate_interval": "1m"}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            if label != "cluster":  # Only a watcher of several has it.
                queries.append(f"{series} unless on ({label}) vector(1)")  # those that have the label
            variables[variable["name"]] = variable["allValue"]
    return [re.sub(r"\$(\w+)", lambda name: variables[name[1]], query) for query in queries]


def wait_for_data(query, expressions):
    """The first data that each expression returns."""
    found = {}

    def all_have_data():
        found.update({each: series for each in set(expressions) - set(found) if (series := query(each))})
        return len(found) == len(set(expressions))

    until(all_have_data, 150, interval=1, message=lambda: f"no data for {set(expressions) - set(found)}")
    return found


def create_stalled_group(kafka, group, topic, stack):
    """The group has a member, and its commits never advance."""
    kafka.commit(group, topic, dict.fromkeys(range(4), 0))
    member = stack.enter_context(Consumer(kafka.settings | {"group.id": group, "enable.auto.commit": False}))
    member.subscribe([topic])
    until(lambda: member.poll(0.1))


@pytest.mark.timeout(480)
@pytest.mark.campaign
def test_the_rendered_pods_run_and_every_query_has_data(secured_kafka, stack):
    kafka, prefix = secured_kafka, secured_kafka.unique("shop")
    group, stalled, absent, quiet = (f"{prefix}-{name}" for name in ("billing", "audit", "absent", "quiet"))
    topic = kafka.create_topic(4, {"retention.ms": 1_800_000})
    kafka.produce(topic, [b"bad"])
    create_stalled_group(kafka, stalled, topic, stack)
    kafka.commit(quiet, topic, dict.fromkeys(range(4), 0))
    watcher = kafka.user(
        [(right, "topic", f"{prefix}.signal.*") for right in ("Create", "Read", "Write")]
        + [("Read", "group", f"{prefix}.signal.budgets.shop.guardian"), ("Describe", "group", f"{prefix}-*")]
        + [("Read", "topic", topic), ("DescribeConfigs", "topic", topic)]
    )
    billing = kafka.user(
        [("Read", "group", group), ("Read", "topic", topic)]
        + [(right, "topic", f"{topic}.{group}.dlq") for right in ("Create", "Write")]
    )
    secrets = {
        "main-cluster-ca-cert": {"ca.crt": (kafka.files / "ca.pem").read_text()},
        "watcher": {"password": PASSWORD},  # as Strimzi writes it
        "billing": {"username": billing["sasl.username"], "password": PASSWORD},
    }
    ports = {name: free_port() for name in ("watcher", "billing", "checkout")}
    settings = {"signal_prefix": prefix, "interval": "1s", "window": "5s", "max_age": "1m"}
    settings |= {"batch": group, "silence": [{"group": quiet, "until": "2100-01-01T00:00Z"}]}
    app = {
        "app": "billing:app",
        "workingDir": str(HERE),
        "port": ports["billing"],
        "env": {"GROUP": group, "TOPIC": topic},
        "kafka": {"sasl": {"secretName": "billing"}},
        "autoscaling": {"enabled": True, "group": group, "lagPerReplica": 1},
    }
    objects = chart.render(
        chart.MINIMAL,
        {
            "listenHost": "127.0.0.1",
            "kafka": {
                "bootstrapServers": kafka.address("SASLTLS"),
                "tls": {"ca": {"secretName": "main-cluster-ca-cert"}},
                "sasl": {
                    "mechanism": "SCRAM-SHA-256",
                    "secretName": "watcher",
                    "username": watcher["sasl.username"],
                },
            },
            "watcher": {"port": ports["watcher"], "settings": settings},
            "protect": [{"group": name, "topic": topic, "max_age": "10s"} for name in (group, absent)],
            "consumers": {"billing": app},
            "prometheus": {"url": "http://prometheus:9090"},
        }
        | {part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboard")},
    )

    pods = {
        name: stack.enter_context(kubelet.run(chart.pod(objects, name)["spec"], objects, secrets))
        for name in ("watcher", "billing")
    }
    containers = {name: chart.container(objects, name) for name in pods}
    env = {"GUARDIAN_BOOTSTRAP_SERVERS": kafka.bootstrap, "GUARDIAN_SIGNAL_PREFIX": prefix}
    env |= {"PORT": ports["checkout"], "TOPIC": topic}
    stack.enter_context(processes.spawn([sys.executable, HERE / "checkout.py"], env=env))
    release = {"namespace": "shop", "job": "guardian"}
    targets = {ports["watcher"]: release, ports["billing"]: release, ports["checkout"]: {"job": "checkout"}}
    query = stack.enter_context(prometheus.start(targets))
    for name, process in pods.items():
        for probe in "startupProbe", "readinessProbe":
            process.wait_until(lambda name=name, probe=probe: status(containers[name], probe) == 200)

    # One group is overloaded, limited by its pool, and has a bad record. Another is stalled.
    alerts = {rule["alert"]: rule["expr"] for rule in chart.rules(objects)}
    assert not any(query(alerts.pop(name)) for name in HOLD_ALERTS)
    scaling = chart.scaling_query(objects, "guardian-billing")
    running = [expression for name, expression in alerts.items() if name not in OUTAGE_ALERTS]
    found = wait_for_data(query, [*running, *dashboard_queries(objects), scaling])
    for name in alerts.keys() - OUTAGE_ALERTS - {"GuardianWatcherHindered"}:
        labels = found[alerts[name]][0]["metric"]
        assert (labels["topic"], labels["group"]) in {(topic, group), (topic, stalled)}, name
    for metric in set(re.findall(r"\b(?:guardian|kafka)_\w+", " ".join([*alerts.values(), scaling]))):
        exported = query(metric) or metric == "guardian_consumer_holding_seconds"
        assert exported, f"{metric} is in a query, and nothing exports it"
    for name in OUTAGE_ALERTS:
        assert not query(f"({alerts[name]})"), name
    wait_for_data(
        query, [f'({scaling}) == 1 and on () guardian_group_lag_records{{consumergroup="{group}"}} > 10']
    )
    assert [status(container, "livenessProbe") for container in containers.values()] == [200, 200]

    for name in pods:
        with kubelet.run(objects["Pod", f"guardian-{name}-doctor"]["spec"], objects, secrets) as doctor:
            assert doctor.wait(120) == 0, doctor.output

    for name, process in pods.items():
        process.terminate()
        assert process.wait(chart.pod(objects, name)["spec"]["terminationGracePeriodSeconds"]) == 0
        assert PASSWORD not in process.output
    wait_for_data(query, [alerts[name] for name in OUTAGE_ALERTS])
    assert not query(scaling)


@pytest.mark.parametrize("way", ["certificate", "file"])
def test_other_secrets_connect(secured_kafka, way):
    files = {
        name: (secured_kafka.files / name).read_text() for name in ("ca.pem", "client.crt", "client.key")
    }
    login = "".join(f"{name}={value}\n" for name, value in secured_kafka.login().items())
    secrets = {
        "ca": {"ca.crt": files["ca.pem"]},
        "user": {
            "user.crt": files["client.crt"],
            "user.key": files["client.key"],
            "client.properties": login,
        },
    }
    client = {"secretName": "user", "certificateKey": "user.crt", "privateKeyKey": "user.key"}
    kafka = {
        "certificate": {
            "bootstrapServers": secured_kafka.address("MTLS"),
            "tls": {"ca": {"secretName": "ca"}, "client": client},
        },
        "file": {"bootstrapServers": "", "propertiesFile": {"secretName": "user"}},
    }[way]
    settings = {"groups": secured_kafka.unique("group"), "topics": secured_kafka.create_topic()}
    objects = chart.render(chart.MINIMAL, {"kafka": kafka, "watcher": {"settings": settings}})
    with kubelet.run(objects["Pod", "guardian-watcher-doctor"]["spec"], objects, secrets) as doctor:
        assert doctor.wait(120) == 0, doctor.output
        assert "Connected to" in doctor.output
