"""`guardian.Tracing`, with OpenTelemetry's own SDK."""

import asyncio
import subprocess
import sys
import time

import pytest
from confluent_kafka import Message
from opentelemetry import baggage, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import messaging_attributes as conventions
from opentelemetry.trace import SpanKind, StatusCode

from guardian import App, ConfigError, NeverRetry, RetryAfter, Tracing, testing
from guardian.consume.failures.dead_letters import DeadLetterReader
from guardian.consume.processing.engine import Engine
from guardian.consume.processing.offsets import OffsetTracker
from guardian.consume.processing.outputs import OutputError
from guardian.testing import record
from tests.docs.pages import blocks
from tests.failures.simulation import Event, Simulation


def traceparent(trace_id, span_id=None, flags=1):
    return f"00-{trace_id:032x}-{span_id or trace_id:016x}-{flags:02x}".encode()


def header_of(span):
    return traceparent(span.context.trace_id, span.context.span_id, span.context.trace_flags)


class Spans:
    def __init__(self):
        self.provider, self._exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("test")

    def __call__(self, prefix=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(prefix)]


@pytest.fixture
def spans():
    return Spans()


@pytest.fixture
def app(spans):
    app = App("billing")
    app.add_middleware(Tracing(spans.provider))
    return app


async def test_a_trace_passes_through_kafka_to_outputs_and_dead_letters(kafka, group, spans):
    topic, output, app = kafka.create_topic(), kafka.create_topic(), group.app()
    headers = [("traceparent", traceparent(7)), ("tracestate", b"shop=1"), ("baggage", b"tenant=acme")]
    kafka.produce(topic, [{"key": "k", "value": value, "headers": headers} for value in ("good", "bad")])
    app.add_middleware(Tracing(spans.provider))

    @app.handler(topic)
    async def bill(record):
        if record.value == b"bad":
            raise NeverRetry("no such account")
        app.produce(output, baggage.get_baggage("tenant"))

    async with app.running():
        await group.commits(topic, 2)

    good, bad = spans(f"process {topic}")
    [sent], [dead] = spans(f"send {output}"), spans(f"send {group.letters_topic(topic)}")
    assert (good.kind, good.parent.span_id, good.links[0].context.span_id) == (SpanKind.CONSUMER, 7, 7)
    assert {name: value for name, value in good.attributes.items() if not name.startswith("guardian.")} == {
        conventions.MESSAGING_SYSTEM: "kafka",
        conventions.MESSAGING_OPERATION_NAME: "process",
        conventions.MESSAGING_OPERATION_TYPE: "process",
        conventions.MESSAGING_CONSUMER_GROUP_NAME: group.name,
        conventions.MESSAGING_DESTINATION_NAME: topic,
        conventions.MESSAGING_DESTINATION_PARTITION_ID: "0",
        conventions.MESSAGING_KAFKA_OFFSET: 0,
        conventions.MESSAGING_KAFKA_MESSAGE_KEY: "k",
    }
    assert (sent.kind, sent.parent, dead.parent) == (SpanKind.PRODUCER, good.context, bad.context)
    assert {span.context.trace_id for span in spans()} == {7}
    [message], [letter] = kafka.read(output), group.letters(topic)
    assert (message.value(), message.headers()) == (b"acme", [("traceparent", header_of(sent)), *headers[1:]])
    assert dict(letter.headers())["traceparent"] == header_of(dead)
    reader = DeadLetterReader(kafka.settings, group.name)
    assert reader.open(letter).original.headers() == headers
    reader.close()


@pytest.mark.parametrize("plain", [False, True], ids=["async", "plain"])
def test_concurrent_calls_their_middleware_and_their_outputs_keep_their_own_traces(spans, plain):
    app = App("billing")

    @app.middleware
    async def audit(record, call_next):
        await call_next(record)
        app.produce("audit", record.value)

    def work(record):
        with spans.tracer.start_as_current_span("query"):
            app.produce("out", record.value)

    async def work_later(record):
        await asyncio.sleep(0.001)
        work(record)

    app.add_middleware(Tracing(spans.provider))
    app.handler("t", concurrency=4)(work if plain else work_later)
    records = [record("t", str(n), headers={"traceparent": traceparent(n)}) for n in range(1, 21)]
    produced = testing.run(app, records, timeout=60).produced
    assert len(produced) == 40
    assert all(int(dict(out.headers)["traceparent"][3:35], 16) == int(out.value) for out in produced)
    for child, parent in ("send out", "query"), ("query", "process t"), ("send audit", "process t"):
        assert {span.parent.span_id for span in spans(child)} == {s.context.span_id for s in spans(parent)}


@pytest.mark.parametrize("header", [None, b"", b"\xff\x00", b"00-zz", traceparent(0)])
def test_a_record_with_no_valid_context_starts_a_trace_of_its_own(app, spans, header):
    app.handler("t", concurrency=1)(lambda record: None)
    records = [record("t", headers={"traceparent": traceparent(7)}), record("t", key=b"\0\0\0\0\1")]
    with spans.tracer.start_as_current_span("start-up"):
        testing.run(app, [*records, record("t", headers={"traceparent": header})], timeout=60)
    _, *roots = spans("process")
    assert [(span.parent, span.links) for span in roots] == [(None, ())] * 2
    assert roots[0].attributes[conventions.MESSAGING_KAFKA_MESSAGE_TOMBSTONE] is True
    assert conventions.MESSAGING_KAFKA_MESSAGE_KEY not in roots[0].attributes


def test_a_trace_that_is_not_sampled_is_passed_on_and_not_recorded(app, spans):
    app.handler("t")(lambda record: app.produce("out"))
    [output] = testing.run(app, [record("t", headers={"traceparent": traceparent(7, flags=0)})]).produced
    _, trace_id, _, flags = dict(output.headers)["traceparent"].split(b"-")
    assert (int(trace_id, 16), flags, spans()) == (7, b"00", [])


def test_an_outputs_own_context_is_kept_and_a_copy_of_the_inputs_is_replaced(app, spans):
    @app.handler("t")
    async def forward(record):
        app.produce("copied", headers=record.headers)
        app.produce("own", headers={"traceparent": traceparent(9)})

    copied, own = testing.run(app, [record("t", headers={"traceparent": traceparent(7), "a": "b"})]).produced
    assert copied.headers == [("a", b"b"), ("traceparent", header_of(spans("send copied")[0]))]
    [span] = spans("send own")
    assert own.headers == [("traceparent", traceparent(9))]
    assert (span.kind, span.links[0].context.trace_id) == (SpanKind.CLIENT, 9)


def test_a_batch_links_to_its_records_and_the_sampled_ones_outlast_the_limit(app, spans):
    app.handler("t", batch=200)(lambda records: None)
    headers = [{"traceparent": traceparent(n, flags=n <= 2)} for n in range(1, 201)]
    testing.run(app, [record("t", headers=each, partition=n % 2) for n, each in enumerate(headers)])
    [span] = spans("process t")
    assert (span.parent, span.attributes[conventions.MESSAGING_BATCH_MESSAGE_COUNT]) == (None, 200)
    assert conventions.MESSAGING_DESTINATION_PARTITION_ID not in span.attributes
    assert [
        (link.context.trace_id, link.attributes[conventions.MESSAGING_DESTINATION_PARTITION_ID])
        for link in span.links[-2:]
    ] == [(1, "0"), (2, "1")]


def test_dead_letters_of_a_batch_and_of_an_expired_record_stay_in_their_records_traces(app, spans):
    @app.handler("t", batch=10, expire_after="1h", expired="dead_letter")
    async def refuse(records):
        raise NeverRetry

    old = record("t", headers={"traceparent": traceparent(8)}, timestamp=1)
    testing.run(app, [record("t", headers={"traceparent": traceparent(7)}), old])
    [batch] = spans("process")
    letters = {span.parent.span_id: [link.context for link in span.links] for span in spans("send")}
    assert letters == {7: [batch.context], 8: []}


def test_each_try_has_a_span_with_its_outcome_and_no_password(app, spans):
    @app.handler("t", timeout=1)
    async def bill(record):
        if record.attempt == 1:
            raise ValueError("cannot reach https://ada:" + "hunter2@billing.example")
        if record.attempt == 2:
            raise RetryAfter(1)
        if record.attempt == 3:
            await asyncio.Event().wait()

    testing.run(app, [record("t")], timeout=60)
    fields = "guardian.attempt", "guardian.outcome", "error.type"
    assert [(*map(span.attributes.get, fields), span.status.status_code) for span in spans()] == [
        (1, "failed", "ValueError", StatusCode.ERROR),
        (2, "deferred", None, StatusCode.UNSET),
        (3, "failed", "TimeoutError", StatusCode.ERROR),
        (4, "handled", None, StatusCode.UNSET),
    ]
    assert "in bill" in spans()[0].events[0].attributes["exception.stacktrace"]
    assert "ada:hunter2" not in spans()[0].to_json()


def test_a_dead_letters_hook_runs_in_the_span_that_failed_and_never_in_another_records(app, spans):
    seen = {}
    app.on_dead_letter(lambda record, error: seen.update({record.offset: trace.get_current_span()}))

    @app.handler("t", concurrency=1, expire_after="1h", expired="dead_letter")
    async def bill(record):
        await asyncio.sleep(0)
        if record.value:
            raise NeverRetry

    testing.run(app, [record("t"), record("t", timestamp=1), record("t", "bad")], timeout=60)
    assert (seen[1], seen[2].context) == (trace.INVALID_SPAN, spans("process")[1].context)


def test_waiting_is_told_from_working(app, spans, monkeypatch):
    class SlowOutputs(Simulation):
        async def send(self, outputs):
            await asyncio.sleep(3)

    def work(event, now):
        app.produce("out")
        return 2

    simulation = SlowOutputs([Event(1, key=0), Event(1, key=0)], work, app=app)
    monkeypatch.setattr("time.time", lambda: simulation.now() + 60)
    simulation.run(12)
    names = "wait.in_kafka", "wait.in_queue", "work", "wait.in_call"
    assert [[round(span.attributes[f"guardian.{name}"]) for name in names] for span in spans("process")] == [
        [60, 0, 2, 3],
        [60, 5, 2, 3],
    ]


async def test_outputs_that_were_acknowledged_are_not_sent_again_after_a_batch_is_split(app, spans):
    sent = []

    class Writer:
        async def send(self, outputs):
            sent.extend(output.value for output in outputs if output.value != b"bad")
            if unsent := [output for output in outputs if output.value == b"bad"]:
                raise OutputError("too large", "record", unsent)

        async def dead_letter(self, message, error, attempts):
            sent.append("dead letter")

    @app.handler("t", batch=2, backoff=0)
    async def forward(records):
        for each in records:
            app.produce("out", each.value, each.value)

    engine = Engine(app.handlers, Writer(), strict=True)
    engine.assign(("t", 0), OffsetTracker(0))
    runner, partition = engine.assigned["t", 0]
    runner.accept(partition, [0, 1], [Message("t", 0, 0, None, b"good"), Message("t", 0, 1, None, b"bad")])
    assert await engine.drain([partition], time.monotonic() + 60) == 0
    await engine.close()
    assert sent == [b"good", "dead letter"]
    results = {
        (s.attributes[conventions.MESSAGING_KAFKA_MESSAGE_KEY], s.status.is_ok) for s in spans("send out")
    }
    assert results == {("good", True), ("bad", False)}


def test_mistakes_are_named(app, spans):
    with pytest.raises(ConfigError, match=r"add_middleware\(Tracing\(\)\)"):
        app.add_middleware(Tracing)
    with pytest.raises(ConfigError, match="takes a TracerProvider"):
        Tracing(trace.get_tracer("test"))


def test_it_is_imported_only_on_use_and_the_manuals_example_prints_a_span():
    program = f"""
import sys, guardian.cli.run, guardian.testing as testing
assert not [name for name in sys.modules if name.startswith(("opentelemetry", "watchfiles"))]
{blocks("docs/tracing.md", "python")[0]}
testing.run(app, [testing.record("orders", "1")], timeout=60)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ('"name": "process orders"' in result.stdout, result.stderr) == (True, "")
