import sys
import textwrap
from pathlib import Path

import httpx
import psutil
import psycopg
import redis

from tests.services import processes, programs
from tests.services.waiting import until


def test_kafka_keeps_records_and_commits(kafka):
    topic, group = kafka.create_topic(partitions=2), kafka.unique("group")
    kafka.produce(topic, [b"a", (b"key", b"b"), {"value": b"c", "partition": 1}])
    kafka.commit(group, topic, {1: 1})
    assert sorted(record.value() for record in kafka.read(topic)) == [b"a", b"b", b"c"]
    assert kafka.committed(group, topic) == {1: 1}


def test_postgres_answers(postgres):
    with psycopg.connect(postgres) as connection:
        assert connection.execute("select 1").fetchone() == (1,)


def test_redis_answers(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        assert client.echo("hello") == b"hello"


def test_registry_takes_a_schema(registry):
    answer = httpx.post(
        f"{registry}/subjects/services-value/versions", json={"schema": '"string"'}, timeout=60
    )
    assert answer.json()["id"] > 0


def test_prometheus_is_found():
    assert "promtool" in processes.run([programs.find("promtool"), "--version"]).stdout


def test_nothing_outlives_a_process_that_is_killed():
    program = """
        import time
        from tests.services import processes
        with processes.scratch() as folder, processes.spawn(["sh", "-c", "sleep 200 & sleep 200"]):
            print(folder, "started", flush=True)
            time.sleep(200)
    """
    root = Path(__file__).parents[2]
    with processes.spawn([sys.executable, "-c", textwrap.dedent(program)], cwd=root) as owner:
        owner.wait_for_output("started")
        folder = Path(owner.output.split()[0])
        children = psutil.Process(owner.pid).children(recursive=True)
        assert children
        assert folder.exists()
        owner.kill()
        until(lambda: not folder.exists() and not any(map(alive, children)))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
