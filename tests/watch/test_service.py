"""`guardian watch`: its metrics, its API, and how the process starts and stops."""

import contextlib
import functools
import json
import re
import signal
import time
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from guardian.errors import GuardianError
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.service.source import open_source
from guardian.watch.scope import Scope
from tests.services import processes, programs
from tests.services.ports import free_port, listening
from tests.services.waiting import until


@pytest.fixture
def serve(kafka):
    with contextlib.ExitStack() as stack:

        def start(**settings):
            config = Config.parse({"kafka": kafka.settings, "listen": "0", "interval": 0.2} | settings)
            service = stack.enter_context(Service(config))
            http = stack.enter_context(httpx.Client(base_url=service.url, timeout=60))
            until(lambda: http.get("/readyz").status_code == 200)
            return http

        yield start


def series(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(each.name, *each.labels.items()): each.value for family in families for each in family.samples}


def test_the_metrics_have_kafka_exporters_names_and_pass_promtool(kafka, serve, behind):
    group, topic = behind(7, kafka.unique('a "quoted"\\ \n grüppe'), timestamp=int(time.time() - 100) * 1000)
    prefix = kafka.unique("signals")
    rule = {"group": group, "topic": topic, "max_age": "1h"}
    http = serve(groups=[group], protect=[rule], signal_prefix=prefix)
    g, t, p = ("consumergroup", group), ("topic", topic), ("partition", "0")
    found = until(lambda: ("guardian_group_time_to_max_age_seconds", g) in (now := series(http)) and now)
    expected = {
        ("kafka_brokers",): 1,
        ("kafka_topic_partitions", t): 1,
        ("kafka_topic_partition_current_offset", t, p): 12,
        ("kafka_topic_partition_oldest_offset", t, p): 0,
        ("kafka_topic_partition_in_sync_replica", t, p): 1,
        ("kafka_topic_partition_leader_is_preferred", t, p): 1,
        ("kafka_topic_partition_under_replicated_partition", t, p): 0,
        ("kafka_consumergroup_members", g): 0,
        ("kafka_consumergroup_current_offset", g, t, p): 5,
        ("kafka_consumergroup_current_offset_sum", g, t): 5,
        ("kafka_consumergroup_lag", g, t, p): 7,
        ("kafka_consumergroup_lag_sum", g, t): 7,
        ("guardian_group_verdict", g, ("verdict", "no_members")): 1,
        ("guardian_group_verdict", g, ("verdict", "healthy")): 0,
        ("guardian_group_topic_max_age_seconds", g, t): 3600,
        ("guardian_watcher_up",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert 100 <= found["guardian_group_age_seconds", g] < 300
    assert ("guardian_group_time_to_drain_seconds", g) not in found

    until(lambda: [each["topic"] for each in http.get("/api/v1/throttle").json()["topics"]] == [topic])
    page = http.get("/metrics").text
    assert "guardian_throttle_engaged" in page
    assert "secret-contents" not in page + http.get("/api/v1/groups").text
    processes.run([programs.find("promtool"), "check", "metrics"], input=page)


def test_partition_series_can_be_switched_off(serve, behind):
    page = serve(groups=[behind(1)[0]], partition_metrics=False).get("/metrics").text
    assert "kafka_consumergroup_lag_sum{" in page
    assert 'partition="' not in page


def test_the_series_of_a_deleted_group_or_topic_disappear(kafka, serve, behind):
    (group, kept), (other, topic) = behind(1), behind(1)
    unread = kafka.create_topic()
    http = serve(topics=[f"{name}*" for name in (kept, topic, unread)])
    until(lambda: all(name in http.get("/metrics").text for name in (group, other, topic, unread)))
    kafka.admin.delete_consumer_groups([group])[group].result()
    kafka.admin.delete_topics([topic])[topic].result()
    until(
        lambda: (
            "guardian_watcher_up 1" in (page := http.get("/metrics").text)
            and not re.search(f"{group}|{topic}", page)
        )
    )


def test_prometheus_scrapes_two_replicas_and_the_documented_queries_count_lag_once(serve, behind, tmp_path):
    group, _ = behind(42)
    targets = [serve(groups=[group]).base_url.netloc.decode() for _ in range(2)]
    job = {"job_name": "guardian", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    port = free_port()
    manual = (Path(__file__).parents[2] / "docs/watching.md").read_text()
    lag, *alerts = re.search(r"```promql\n(.*?)\n```", manual, re.S)[1].splitlines()

    def query(expression):
        answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression}, timeout=60)
        assert answer.status_code in (200, 503), answer.text
        return (
            [float(each["value"][1]) for each in answer.json()["data"]["result"]] if answer.is_success else []
        )

    with processes.spawn(
        [programs.find("prometheus"), f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path
    ) as server:
        server.wait_until(lambda: listening(port) and query("kafka_consumergroup_lag") == [42, 42])
        assert query(lag) == [42]
        assert [query(alert) for alert in alerts] == [[]] * len(alerts)


def test_the_api_filters_keeps_history_and_only_reads(kafka, serve, behind):
    group, topic = behind(3)
    _, second = behind(4, group)
    http = serve(groups=[group])
    until(lambda: len(http.get("/api/v1/groups?history=3").json()["groups"][0]["history"]) == 3)

    (part,) = http.get(
        "/api/v1/groups", params={"topic": second, "partitions": "false", "history": 1}
    ).json()["groups"]
    assert (part["lag"], part["history"][0]["lag"]) == (4, 7)
    assert [(each["topic"], each["partitions"]) for each in part["topics"]] == [(second, [])]
    (whole,) = http.get("/api/v1/groups", params={"group": group[:-1] + "?"}).json()["groups"]
    assert {each["topic"]: len(each["partitions"]) for each in whole["topics"]} == {topic: 1, second: 1}

    assert http.post("/api/v1/groups").status_code == 405
    for query in "history=-1", "partitions=maybe", "gruop=x", "&".join(["group=x"] * 101):
        assert http.get(f"/api/v1/groups?{query}").status_code == 400


def test_the_command_listens_on_loopback_and_stops_on_sigterm(kafka, guardian, behind, tmp_path):
    group, _ = behind(2)
    config = tmp_path / "guardian.yaml"
    config.write_text(
        f"kafka:\n  bootstrap.servers: {kafka.bootstrap}\nlisten: 0\ngroups: {group}\nmax_age: 1m\n"
    )
    process = guardian.spawn("watch", "-c", config)
    process.wait_for_output("reading 1 group")
    url = re.search(r"listening on (http://127\.0\.0\.1:\d+)", process.output)[1]
    assert httpx.get(f"{url}/api/v1/groups").json()["groups"][0]["max_age"] == 60

    second = guardian("watch", "-c", config, "--listen", url.removeprefix("http://"))
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert "already in use" in second.stderr

    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0
    assert "Traceback" not in process.output


def test_the_command_waits_for_a_cluster_that_is_away_and_serves_meanwhile(guardian):
    address, listen = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    process = guardian.spawn("watch", "-b", address, "--listen", listen)
    process.wait_for_output("listening on")
    assert f"Waiting for Kafka: cannot reach Kafka at {address}" in process.output
    with httpx.Client(base_url=f"http://{listen}", timeout=60) as http:
        for path in "/api/v1/clusters", "/api/v1/events":
            process.wait_until(lambda path=path: address in http.get(path).text)
        statuses = {"/": 200, "/healthz": 200, "/readyz": 503, "/api/v1/groups": 503}
        assert {path: http.get(path).status_code for path in statuses} == statuses


def test_both_sources_give_readings_history_and_the_throttles_state(kafka, serve, behind, monkeypatch):
    group, topic = behind(6)
    monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", kafka.unique("signals"))
    http = serve(groups=[group], protect=[{"group": group, "topic": topic, "max_age": "1h"}])
    until(lambda: http.get("/api/v1/throttle").json()["topics"])

    def answers(source):
        with contextlib.suppress(GuardianError):
            (reading,) = source.report([group], history=2).groups
            throttled = [each["topic"] for each in source.throttle()["topics"]]
            return ([point.lag for point in reading.history], throttled) == ([6, 6], [topic])

    for watcher in None, str(http.base_url):
        with open_source(kafka.settings, watcher, Scope([group])) as source:
            until(functools.partial(answers, source))
