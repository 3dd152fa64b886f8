"""A real gate on real Kafka, asked directly and through nginx."""

import json
import signal
import socket

import psutil
import pytest
from click.testing import CliRunner

from guardian import Throttle
from guardian.cli.main import cli
from guardian.gate.config import Config
from guardian.gate.web import Gate
from tests.gate.running import check, send, start_gate
from tests.produce.budgets import publishing
from tests.services import nginx
from tests.services.ports import free_port
from tests.services.waiting import until

ROUTES = [
    {"match": "POST /pay/*", "topics": "full", "priority": "critical"},
    {"match": "POST /orders/{id}", "topics": "full"},
    {"match": "POST /both", "topics": ["counted", "full"], "records": 2},
    {"match": "POST /counted", "topics": "counted", "records": 3},
]


@pytest.fixture(scope="module")
def budgets(secured_kafka):
    with publishing(secured_kafka) as budgets:
        budgets.set("full", normal=0, low=0)
        budgets.set("slow", normal=0.01)
        budgets.set("counted")
        yield budgets


@pytest.fixture(scope="module")
def login(secured_kafka, budgets):
    """A user with only the rights that the docs list."""
    return secured_kafka.user(
        [("Read", "topic", budgets.topics.budgets), ("Write", "topic", budgets.topics.demand)]
    )


@pytest.fixture(scope="module")
def gate(login, budgets):
    with start_gate({"kafka": login, "signal_prefix": budgets.prefix, "routes": ROUTES}) as gate:
        gate.wait_until(lambda: check(gate.port, "POST", "/orders/1").status == 429)
        gate.wait_until(lambda: send(gate.port, "POST", "/admit?topic=full").status == 429)
        yield gate


@pytest.fixture(scope="module")
def gateway(gate):
    with nginx.start(gate.port) as port:
        yield port


def counted(gate, outcome):
    series = f'guardian_http_requests_total{{outcome="{outcome}"}} '
    return float(send(gate.port, "GET", "/metrics").text.partition(series)[2].split()[0])


def assert_refused(response):
    assert response.status == 429
    assert int(response.headers["Retry-After"]) == json.loads(response.text)["retry_after"] >= 1


def test_nginx_refuses_with_429_and_passes_the_rest(gateway):
    assert_refused(send(gateway, "POST", "/orders/1", body=b"x" * 100_000))
    for method, path in ("POST", "/pay/1"), ("GET", "/orders/1"), ("POST", "/other"):
        response = send(gateway, method, path, body=b"{}")
        assert (response.status, response.text, response.headers["Retry-After"]) == (200, "served", None)


def test_nginx_keeps_its_connection_to_the_gate(gate, gateway):
    def connections():
        return {
            each.raddr for each in psutil.Process(gate.pid).net_connections() if each.laddr.port == gate.port
        }

    send(gateway, "POST", "/pay/1")
    before = connections()
    for path in ["/orders/1", "/pay/1"] * 5:
        send(gateway, "POST", path)
    assert connections() <= before


def test_a_client_cannot_choose_its_route(gateway):
    forged = [("X-Forwarded-Uri", "/pay/1"), ("X-Forwarded-Method", "GET"), ("Priority", "critical")]
    assert_refused(send(gateway, "POST", "/orders/1", forged))
    assert_refused(send(gateway, "POST", "/orders/1", [(f"X-{n}", "x" * 7000) for n in range(4)]))
    for path in (
        "/orders/1?priority=critical",
        "//orders//1",
        "/%6Frders%2F1",
        "/ORDERS;a/1",
        "/orders/a.html",
    ):
        assert_refused(send(gateway, "POST", path))
    assert_refused(send(gateway, "POST", "http://127.0.0.1/orders/1"))
    for path in "/pay/../orders/1", "/pay/%2e%2e/orders/1", "/orders/1#/a":
        assert send(gateway, "POST", path).status == 400


def test_a_client_cannot_reach_admit(gate, gateway):
    assert send(gateway, "POST", "/admit?topic=full").text == "served"
    assert send(gateway, "POST", "/_guardian").status == 404
    assert send(gate.port, "POST", "/envoy/admit?topic=full").status == 200
    assert send(gate.port, "POST", "/envoy/../admit?topic=full").status == 400
    for header in "X-Forwarded-For", "Origin":
        assert send(gate.port, "POST", "/admit?topic=full", [(header, "a")]).status == 403


def test_requests_pass_while_the_gate_hangs(gate, gateway):
    gate.send_signal(signal.SIGSTOP)
    try:
        until(lambda: send(gateway, "POST", "/orders/1").text == "served")
    finally:
        gate.send_signal(signal.SIGCONT)
    until(lambda: send(gateway, "POST", "/orders/1").status == 429)


def test_requests_pass_while_the_gate_is_down():
    with nginx.start(free_port()) as port:
        assert send(port, "POST", "/orders/1", body=b"{}").text == "served"


def test_envoys_question_is_its_own_method_and_path(gate):
    forged = [("X-Forwarded-Uri", "/pay/1"), ("X-Forwarded-Method", "GET")]
    assert_refused(send(gate.port, "POST", "/envoy/orders/1?a=b", forged))
    assert send(gate.port, "POST", "/envoy/pay/1").status == 200


def test_a_scripts_batch_is_admitted_whole_and_delays_the_next(gate):
    assert send(gate.port, "POST", "/admit?topic=slow&count=100").status == 200
    response = send(gate.port, "POST", "/admit?topic=slow")
    assert_refused(response)
    assert int(response.headers["Retry-After"]) > 60


def test_the_demand_is_the_records_that_will_be_written(gate, budgets):
    """A request that is refused for one topic takes nothing from another."""
    statuses = [check(gate.port, "POST", path).status for path in ["/both", "/counted"] * 10]
    assert statuses == [429, 200] * 10
    assert send(gate.port, "POST", "/admit?topic=counted&count=100").status == 200
    until(lambda: budgets.admitted("counted") >= 130)
    assert budgets.admitted("counted") == 130
    assert len({report.producer for report in budgets.demand("counted")}) == 2


def test_a_malformed_request_is_told_why(gate):
    before = counted(gate, "invalid")
    twice = [("X-Forwarded-Method", "POST"), ("X-Forwarded-Uri", "/pay/1"), ("X-Forwarded-Uri", "/orders/1")]
    answers = [
        (send(gate.port, "GET", "/check"), 400, "X-Forwarded-Method"),
        (send(gate.port, "GET", "/check", twice), 400, "exactly one X-Forwarded-Uri"),
        (check(gate.port, "POST /pay/1", "/orders/1"), 400, "method"),
        (check(gate.port, "POST", "/s3cret" * 1500), 400, "longer than"),
        (send(gate.port, "GET", "/admit?topic=full"), 405, "POST"),
        (send(gate.port, "POST", "/admit", [("Content-Length", 10**12)]), 400, "no body"),
        (send(gate.port, "GET", "/"), 404, "/check"),
    ]
    for response, status, named in answers:
        assert response.status == status
        assert named in json.loads(response.text)["detail"]
    assert counted(gate, "invalid") == before + len(answers)
    assert "s3cret" not in gate.output


@pytest.mark.parametrize("data", [b"\x16\x03\x01\r\n\r\n", b"GET /" + b"a" * 20_000], ids=["TLS", "endless"])
def test_what_is_not_http_is_refused_at_once(gate, data):
    with socket.create_connection(("127.0.0.1", gate.port), timeout=60) as connection:
        connection.sendall(data)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_doctor_checks_its_rights(login, budgets, secured_kafka):
    def doctor(user):
        arguments = ["doctor", "producer", "-t", budgets.topics.demand, "--signal-prefix", budgets.prefix]
        return CliRunner().invoke(cli, [*arguments, *(f"-X{name}={value}" for name, value in user.items())])

    assert doctor(login).exit_code == 0
    denied = doctor(secured_kafka.user([])).output
    assert f"FAIL  Read topic {budgets.topics.budgets}" in denied
    assert f"FAIL  Write topic {budgets.topics.demand}" in denied


def test_it_names_the_topics_that_nothing_protects(login, budgets):
    config = Config(routes=[{"match": "POST /a", "topics": ["full", "misspelt"]}])
    with Throttle(login, signal_prefix=budgets.prefix) as throttle:
        until(lambda: Gate(config, throttle, throttle).topics_without_budget() == ["misspelt"])


def test_it_is_ready_once_it_has_budgets(gate):
    assert [send(gate.port, "GET", path).status for path in ("/healthz", "/readyz")] == [200, 200]


def test_without_kafka_it_admits_everything_and_stops_cleanly():
    with start_gate({"kafka": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}, "routes": ROUTES}) as gate:
        assert check(gate.port, "POST", "/orders/1").status == 200
        gate.wait_until(lambda: send(gate.port, "GET", "/readyz").status == 200)
        gate.terminate()
        assert gate.wait(60) == 0


def test_it_does_not_start_without_a_brokers_address(guardian):
    result = guardian("gate", "--listen", "0")
    assert result.returncode == 1
    assert "bootstrap" in result.stderr
