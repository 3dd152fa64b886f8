"""`guardian run` and `guardian dlq`, as processes."""

import json
import signal
import time
import urllib.request
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.services import ports
from tests.services.waiting import until

LOGGING_APP = """
    import asyncio, os, random
    from guardian import App

    app = App("{group}", grace={grace})
    log = os.open("handled", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    app.on_shutdown(lambda: print("closed", flush=True))

    @app.handler("{topic}", concurrency=32)
    async def bill(record):
        await asyncio.sleep(random.random() * 0.02)
        os.write(log, b"%s %s\\n" % (record.key, record.value))
"""


def handled(folder):
    path = folder / "handled"
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["SIGKILL", "SIGTERM"])
def test_a_consumer_stopped_in_mid_backlog_handles_every_record_in_key_order(
    kafka, group, guardian, write_app, tmp_path, how
):
    topic, total = kafka.create_topic(4), 12_000
    kafka.produce(topic, [(str(n % 100), str(n)) for n in range(total)])
    write_app(LOGGING_APP.format(group=group.name, topic=topic, grace=25))
    arguments = "run", "billing:app", "-b", kafka.bootstrap, "-X", "session.timeout.ms=6000"
    first = guardian.spawn(*arguments, cwd=tmp_path)
    first.wait_until(lambda: len(handled(tmp_path)) > 4000)
    first.send_signal(how)
    code = first.wait(60)
    assert len(handled(tmp_path)) < total
    second = guardian.spawn(*arguments, cwd=tmp_path)
    second.wait_until(lambda: sum(kafka.committed(group.name, topic).values()) == total)

    firsts = defaultdict(list)
    for key, value in dict.fromkeys(handled(tmp_path)):
        firsts[key].append(value)
    assert firsts == {key: list(range(key, total, 100)) for key in range(100)}
    if how == signal.SIGTERM:
        assert (code, "closed" in first.output, len(handled(tmp_path))) == (0, True, total)


def test_sigterm_ends_it_within_its_grace_while_the_broker_is_down(own_kafka, guardian, write_app, tmp_path):
    topic = own_kafka.create_topic()
    own_kafka.produce(topic, [("1", "1")] * 3000)
    write_app(LOGGING_APP.format(group="g", topic=topic, grace=3))
    session = "-X", "session.timeout.ms=120000"  # how long librdkafka would wait for the commit
    process = guardian.spawn("run", "billing:app", "-b", own_kafka.bootstrap, *session, cwd=tmp_path)
    process.wait_until(lambda: handled(tmp_path))
    own_kafka.stop_broker(kill=True)
    process.terminate()
    assert process.wait(30) in (0, 1)
    assert "grace time" in process.output


def test_sigterm_ends_it_though_c_code_keeps_the_gil(kafka, group, guardian, write_app, tmp_path):
    write_app(f"""
        import ctypes
        from guardian import App
        app = App("{group.name}", grace=3)
        app.handler("{kafka.create_topic()}", name="bill")(print)

        @app.on_shutdown
        def keep_the_gil():
            ctypes.PyDLL(None).sleep(120)
    """)
    process = guardian.spawn("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path)
    process.wait_for_output("assigned")
    process.terminate()
    assert process.wait(60) == 1
    assert "in keep_the_gil" in process.output or "grace time is over" in process.output


def test_probes_status_metrics_and_json_logs_under_back_pressure(kafka, group, guardian, write_app, tmp_path):
    topic, port = kafka.create_topic(), ports.free_port()
    kafka.produce(topic, ["x"] * 50)
    write_app(f"""
        from guardian import App, Pool
        app, pool = App("{group.name}"), Pool(1, name='a "pool"')
        pool.__enter__()
        app.handler("{topic}", name="bill", pools=[pool])(print)
    """)
    options = "-b", kafka.bootstrap, "--listen", str(port), "--log-format", "json"
    process = guardian.spawn("run", "billing", *options, cwd=tmp_path)
    process.wait_for_output("pausing partitions")

    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.read().decode()

    until(lambda: get("/healthz") == "paused\n")
    assert get("/readyz") == "ready\n"
    [handler] = json.loads(get("/status"))["handlers"]
    assert (handler["paused"], handler["limiting_pool"], handler["oldest"]["offset"]) == (
        {"pool": 1},
        'a "pool"',
        0,
    )
    families = text_string_to_metric_families(get("/metrics"))
    samples = {
        (s.name, s.labels.get("reason") or s.labels.get("pool")): s.value for f in families for s in f.samples
    }
    assert samples["guardian_consumer_paused_partitions", "pool"] == 1
    assert samples["guardian_consumer_pool_utilization_ratio", 'a "pool"'] == 1
    assert samples["guardian_consumer_in_flight_records", None] >= 1
    assert "warning" in [json.loads(line)["level"] for line in process.output.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "source", "message"),
    [
        (["nowhere:app"], "", "there is no module nowhere"),
        (["billing:ap"], "app = App('g')", "did you mean billing:app?"),
        (["billing app"], "", "is not MODULE:APP"),
        (["billing:app"], "import missing", "No module named 'missing'"),
        (["billing:app"], "App('g', grace='soon')", "grace: 'soon' is not a duration"),
        (
            ["billing:app"],
            "app = App('g', kafka={'fetch.max.byte': 1}); app.handler('t')(print)",
            "fetch.max.byte",
        ),
        (["billing:app", "-X", "enable.auto.commit=true"], "app = App('g')", "would lose them"),
        (["billing:app", "--listen", "here"], "app = App('g')", "is not HOST:PORT"),
        (["billing:app"], "app = App('g'); app.handler('t')(print)", "127.0.0.1"),
    ],
)
def test_bad_input_gets_one_line(guardian, write_app, tmp_path, arguments, source, message):
    write_app(f"from guardian import App\n{source}")
    result = guardian("run", *arguments, "-b", f"127.0.0.1:{ports.free_port()}", cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr


def test_dead_letters_are_listed_shown_and_replayed_for_this_group_alone(
    kafka, group, guardian, write_app, tmp_path
):
    topic, written = kafka.create_topic(2), int(time.time() * 1000) - 5000
    first = {"key": "k", "value": "mended", "partition": 1, "headers": {"h": "v"}, "timestamp": written}
    kafka.produce(topic, [first, {"key": "k", "value": "\x1b[2Jhopeless", "partition": 1}])
    write_app(f"""
        import os
        from guardian import App, NeverRetry
        app = App("{group.name}")

        @app.handler("{topic}", decode="text")
        def bill(record):
            if record.value != os.environ.get("MENDED"):
                raise NeverRetry(record.value)
            print(record, record.key, record.headers, round(record.timestamp * 1000))
    """)
    process = guardian.spawn("run", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path)
    process.wait_until(lambda: kafka.committed(group.name, topic).get(1) == 2)

    def dlq(*arguments):
        return guardian("dlq", *arguments, "-b", kafka.bootstrap, cwd=tmp_path, env={"MENDED": "mended"})

    listing, shown = dlq("list", "-g", group.name).stdout, dlq("show", "1", "-g", group.name).stdout
    assert f"{topic}[1]@0: NeverRetry: mended" in listing
    assert "value     \\x1b[2Jhopeless" in shown
    assert "\x1b" not in listing + shown + process.output

    replay = dlq("replay", "billing:app")
    assert f"<Record {topic}[1]@0> b'k' [('h', b'v')] {written}" in replay.stdout
    assert (replay.returncode, "1 handled, and 1 failed again" in replay.stdout) == (1, True)
    [left] = map(json.loads, dlq("list", "-g", group.name, "--json").stdout.splitlines())
    assert (left["id"], left["topic"], left["partition"], left["offset"]) == ("2", topic, 1, 1)
    replays = f"{group.name}.dlq-replay"
    kafka.admin.delete_consumer_groups([replays])[replays].result()  # as Kafka does after a week
    assert "0 handled, and 1 failed again" in dlq("replay", "billing:app").stdout
    assert len(kafka.read(topic)) == 2
