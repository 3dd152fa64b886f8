"""The middleware in FastAPI under uvicorn, and in Flask under gunicorn."""

import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import httpx
import pytest

from tests.services import processes
from tests.services.ports import free_port, listening
from tests.services.waiting import until

SERVERS = {
    "fastapi": "uvicorn tests.produce.fastapi_shop:app --host 127.0.0.1 --port {port} --no-access-log",
    "flask": "gunicorn tests.produce.flask_shop:app -b 127.0.0.1:{port} --preload --threads 16 --timeout 0",
}


class ShopClient(httpx.Client):
    def state(self):
        return self.get("/healthz").raise_for_status().json()

    def limit(self, **limits):
        self.budgets.set(self.topic, **limits)
        until(lambda: self.state()["limits"] == limits)

    def written(self):
        return len(self.budgets.cluster.read(self.topic))


@pytest.fixture(scope="module", params=SERVERS)
def server(request, kafka, postgres, publisher, tmp_path_factory):
    port, topic, release = free_port(), kafka.create_topic(), tmp_path_factory.mktemp("shop") / "release"
    env = {
        "SHOP_KAFKA": kafka.bootstrap,
        "SHOP_TOPIC": topic,
        "SHOP_DATABASE": postgres,
        "SHOP_RELEASE": release,
        "GUARDIAN_SIGNAL_PREFIX": publisher.prefix,
        "HOME": release.parent,  # where gunicorn puts its control socket
    }
    command = [sys.executable, "-m", *SERVERS[request.param].format(port=port).split()]
    with (
        processes.spawn(command, env=env, cwd=Path(__file__).parents[2]) as process,
        ShopClient(
            base_url=f"http://127.0.0.1:{port}",
            timeout=120,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        ) as shop,
    ):
        process.wait_until(lambda: listening(port))
        shop.budgets, shop.topic, shop.release = publisher, topic, release
        shop.post("/payments").raise_for_status()
        yield shop


@pytest.fixture
def shop(server):
    server.limit()
    server.release.unlink(missing_ok=True)
    yield server
    server.release.touch()


def refused(response, status, reason):
    assert (response.status_code, response.json()["reason"]) == (status, reason)
    assert response.headers["retry-after"] == str(response.json()["retry_after"])
    return int(response.headers["retry-after"]) >= 1


def test_a_spent_budget_is_a_429_before_the_endpoint_runs(shop):
    shop.limit(normal=0, low=0)
    calls, written = shop.state()["endpoint_calls"], shop.written()
    assert refused(shop.post("/orders/1"), 429, "budget")
    assert refused(shop.post("/orders/1?priority=critical", headers={"priority": "critical"}), 429, "budget")
    assert refused(shop.post("/events"), 429, "budget")
    assert (shop.state()["endpoint_calls"], shop.written()) == (calls, written)
    shop.limit(low=0)
    assert shop.post("/orders/1").status_code == 200
    assert refused(shop.post("/events"), 429, "budget")


def test_the_producer_does_not_refuse_what_the_middleware_admitted(shop):
    shop.limit(normal=0, low=0)
    written = shop.written()
    assert shop.post("/payments").status_code == 200  # the endpoint itself produces at normal priority
    assert shop.written() == written + 1


def test_each_record_is_charged_once_and_a_failed_request_not_at_all(shop):
    shop.limit(normal=1)  # The bucket starts with one token.
    for _ in range(5):
        assert shop.post("/orders/0").status_code == 400
    assert shop.post("/orders/100").status_code == 200
    response = shop.post("/orders/1")
    assert refused(response, 429, "budget")
    assert response.json()["retry_after"] > 30
    until(lambda: shop.state()["admitted"] == shop.written(), message=shop.state)


def test_a_refusal_inside_an_endpoint_is_a_429_too(shop):
    shop.limit(normal=0)
    assert refused(shop.post("/unlisted"), 429, "budget")


def test_a_full_queue_is_a_503_and_health_checks_still_pass(shop):
    calls = shop.state()["endpoint_calls"]
    with ThreadPoolExecutor(9) as pool:
        try:
            responses = as_completed([pool.submit(shop.get, "/hold") for _ in range(9)], 120)
            for _ in range(9 - 2 - 3):
                assert refused(next(responses).result(), 503, "queue")
            until(lambda: shop.state()["endpoint_calls"] == calls + 2)
            payment = pool.submit(shop.post, "/payments")
            assert refused(next(responses).result(), 503, "queue")  # Displaced by the payment.
        finally:
            shop.release.touch()
    assert [response.result().status_code for response in [*responses, payment]] == [200] * 5


def test_a_full_pool_is_a_503(shop):
    calls = shop.state()["endpoint_calls"]
    with ThreadPoolExecutor() as pool:
        try:
            holder = pool.submit(shop.get, "/hold?connection=1")
            until(lambda: shop.state()["endpoint_calls"] > calls)
            assert refused(shop.post("/orders/1"), 503, "pool")
        finally:
            shop.release.touch()
    assert holder.result().status_code == shop.post("/orders/1").status_code == 200


def test_one_client_over_its_rate_does_not_affect_another(shop):
    responses = [shop.post("/orders/1", headers={"X-Api-Key": "greedy"}) for _ in range(4)]
    assert [response.status_code for response in responses[:3]] == [200] * 3
    assert refused(responses[3], 429, "client_rate")
    assert shop.post("/orders/1", headers={"X-Api-Key": "modest"}).status_code == 200
    assert shop.get("/healthz", headers={"X-Api-Key": "greedy"}).status_code == 200


def test_an_endpoint_that_fails_releases_its_slot(shop):
    assert [shop.get("/crash").status_code for _ in range(8)] == [500] * 8
