"""The producers and the middleware in gunicorn's gevent worker."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.services import processes
from tests.services.ports import free_port, listening
from tests.services.waiting import until


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["plain", "preload"])
def test_no_wait_stops_the_worker(kafka, budgets, topic, unreachable, tmp_path, options):
    port = free_port()
    env = {
        "SHOP_KAFKA": kafka.bootstrap,
        "SHOP_DOWN": unreachable["bootstrap.servers"],
        "SHOP_TOPIC": topic,
        "GUARDIAN_SIGNAL_PREFIX": budgets.prefix,
        "HOME": tmp_path,  # where gunicorn puts its control socket
    }
    command = f"-m gunicorn tests.produce.gevent_shop:app -k gevent -b 127.0.0.1:{port} --timeout 0".split()
    with (
        ThreadPoolExecutor(8) as pool,
        processes.spawn(
            [sys.executable, *command, *options], env=env, cwd=Path(__file__).parents[2]
        ) as server,
    ):
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as shop:
            server.wait_until(lambda: listening(port))
            assert {response.status_code for response in pool.map(shop.post, ["/orders"] * 20)} == {200}

            budgets.set(topic, normal=0)
            until(lambda: shop.get("/healthz").json()["limited"])
            assert shop.post("/orders").status_code == 429
            calls = [
                pool.submit(shop.post, path) for path in ["/patient", "/buffers/a", "/buffers/b", "/outage"]
            ]
            until(lambda: shop.get("/healthz").json()["waiting"] == ["a", "b", "flush", "produce"])
            assert not any(call.done() for call in calls)

            budgets.set(topic)
            assert [call.result().status_code for call in calls[:3]] == [200] * 3
            shop.post("/purge")
            assert calls[3].result().json() == {"left": 0}
        server.terminate()
        assert server.wait(60) == 0
        assert "Traceback" not in server.output
    written = Counter(record.value() for record in kafka.read(topic))
    assert written == {b"order": 20, b"patient": 1, b"a": 10, b"b": 10}


def test_greenlets_and_buffers_that_compete_lose_no_wake_up_and_no_log_line(kafka, topic, unreachable):
    script = f"""
import gevent.monkey
gevent.monkey.patch_all()
import sys
from guardian import Buffer

def put(buffer):
    for _ in range(500):
        buffer.put(b"x")

buffers = [Buffer({kafka.settings}, {topic!r}, when_full="block", max_records=200, throttle="off") for _ in "ab"]
sys.setswitchinterval(1e-5)
gevent.joinall([gevent.spawn(put, buffer) for buffer in buffers * 4], raise_error=True)
down = Buffer({unreachable} | {{"message.timeout.ms": 10}}, "down", when_full="block", throttle="off")
down.put(b"lost")
"""
    assert "down: 1 undelivered so far" in processes.run([sys.executable, "-c", script]).stderr
    assert len(kafka.read(topic)) == 4000
